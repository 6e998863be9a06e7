#include "backend/builder.h"

#include <float.h>

static const struct extents shapes[] = {
    {1, 0, {1}},
    {1, 0, {7}},
    {1, 0, {1024}},
    {1, 0, {4099}},
    {1, 0, {600001}},
    {2, 0, {50000, 3}},
    {2, 0, {3, 50000}},
    {2, 0, {333, 517}},
    {2, 0, {256, 128}},
    {2, 0, {40, 17}},
    {3, 0, {33, 1, 70}},
    {3, 0, {70, 40, 35}},
    {4, 0, {900, 2, 3, 2}},
    {8, 0, {3, 2, 4, 3, 2, 5, 2, 3}},
};

/* out = where(mask, x * y, scalar - x) */
static void emit_blend(struct rig *rig, hm_dtype dtype, const enum layout layouts[4])
{
    hm_dtype type = register_type(dtype);
    emit_load(rig, 0, add_array(rig, dtype, layouts[0], FILL_WIDE));
    emit_load(rig, 1, add_array(rig, dtype, layouts[1], FILL_WIDE));
    emit_load(rig, 2, add_array(rig, HM_BOOL, layouts[2], FILL_WIDE));
    emit_load(rig, 3, add_scalar(rig, type, 1));
    emit_op(rig, OP_multiply, type, 1, 0, 1);
    emit_op(rig, dtype == HM_BOOL ? OP_bitwise_xor : OP_subtract, type, 3, 3, 0);
    emit(rig, (struct instruction){OP_SELECT, type, .dst = 2, .a = 1, .b = 3, .c = 2});
    emit_store(rig, add_array(rig, dtype, layouts[3], FILL_JUNK), 2);
}

static const enum layout all_row_major[4] = {ROW_MAJOR};

TEST_EACH(map_follows_any_view, 4 * COUNT_OF(shapes))
{
    static const enum layout layouts[4][4] = {{ROW_MAJOR},
                                              {COLUMN_MAJOR, ROW_MAJOR, BROADCAST, ROW_MAJOR},
                                              {SHUFFLED, BROADCAST, SHUFFLED, SHUFFLED},
                                              {BROADCAST, BROADCAST, BROADCAST, ROW_MAJOR}};
    struct rig *rig = rig_new(_i, 1);
    begin_map(rig, STEP_MAP, shapes[_i / 4]);
    emit_blend(rig, all_dtypes[_i % COUNT_OF(all_dtypes)], layouts[_i % 4]);
    if (_i % 3 == 0)
        use_dynamic_length(rig);
    rig_check_and_free(rig);
}

TEST(a_batch_has_its_own_arrays_scalars_and_lengths)
{
    static const int64_t lengths[] = {5000, 0, 1, 17, 4999};
    struct rig *rig = rig_new(0, COUNT_OF(lengths));
    struct step *step = begin_map(rig, STEP_MAP, (struct extents){2, 0, {5000, 3}});
    emit_blend(rig, HM_FLOAT32, all_row_major);
    use_dynamic_length(rig);
    array_at(rig, 1)->shared = true;
    int scalar = operand_at(rig, 3)->slot;
    rig->slots[scalar].kind = SLOT_SCALAR_INPUT;
    for (int job = 0; job < rig->n_jobs; job++) {
        rig->scalars[job][step->length].i64 = lengths[job];
        rig->scalars[job][scalar].f32 = (float)job;
    }
    rig_check_and_free(rig);
}

TEST_EACH(map_reads_and_writes_mapped_memory, 2)
{
    struct rig *rig = rig_new(_i, 1 + 2 * _i);
    begin_map(rig, STEP_MAP, (struct extents){1, 0, {3001}});
    emit_blend(rig, HM_FLOAT32, all_row_major);
    array_at(rig, 0)->mapped = array_at(rig, 4)->mapped = true;
    rig->slots[operand_at(rig, 4)->slot].kind = SLOT_MAPPED_OUTPUT;
    rig_check_and_free(rig);
}

TEST(a_loaded_value_outlives_a_store_over_it)
{
    struct rig *rig = rig_new(0, 1);
    begin_map(rig, STEP_MAP, (struct extents){1, 0, {4096}});
    int x = add_array(rig, HM_FLOAT32, ROW_MAJOR, FILL_WIDE);
    rig->slots[operand_at(rig, x)->slot].kind = SLOT_BUFFER;
    emit_load(rig, 0, x);
    emit_op(rig, OP_square, HM_FLOAT32, 1, 0, 0);
    emit_store(rig, add_operand(rig, *operand_at(rig, x)), 1);
    emit_store(rig, add_array(rig, HM_FLOAT32, ROW_MAJOR, FILL_JUNK), 0);
    rig_check_and_free(rig);
}

TEST_EACH(an_index_is_its_offset, COUNT_OF(shapes))
{
    struct rig *rig = rig_new(_i, 1);
    begin_map(rig, STEP_MAP, shapes[_i]);
    int index = add_index(rig, _i % 2 ? SHUFFLED : BROADCAST);
    operand_at(rig, index)->offset += (int64_t)(_i % 3 - 1) * 8 * GIB;
    operand_at(rig, index)->stride[0] *= _i % 4 == 3 ? 8 * GIB : 1;
    emit_load(rig, 0, index);
    emit_store(rig, add_array(rig, HM_INT64, ROW_MAJOR, FILL_JUNK), 0);
    rig_check_and_free(rig);
}

TEST(every_register_holds_a_value_of_its_own)
{
    struct rig *rig = rig_new(0, 1);
    begin_map(rig, STEP_MAP, (struct extents){1, 0, {2500}});
    for (int r = 0; r < MAX_REGISTERS; r++)
        emit_load(rig, r,
                  r < MAX_ARRAY_OPERANDS - 1 ? add_array(rig, HM_INT64, SHUFFLED, FILL_WIDE)
                                             : add_scalar(rig, HM_INT64, r));
    for (int r = MAX_REGISTERS - 2; r >= 0; r--)
        emit_op(rig, r % 2 ? OP_subtract : OP_multiply, HM_INT64, r, r, r + 1);
    emit_store(rig, add_array(rig, HM_INT64, ROW_MAJOR, FILL_JUNK), 0);
    rig_check_and_free(rig);
}

enum takes { FLOATS, NUMBERS, ANY, BITS };
enum gives { SAME, TRUTH };

static const struct {
    int arity;
    enum takes takes;
    enum gives gives;
} formulas[N_OPCODES] = {
#define SCALAR(name, arity, takes, gives, ...) [OP_##name] = {arity, takes, gives},
#include "kernels/common/scalar.def"
#undef SCALAR
};

enum { FORMULAS_AT_ONCE = 8, FORMULA_GROUPS = (N_OPCODES - OP_FIRST_SCALAR - 1) / FORMULAS_AT_ONCE + 1 };

static bool is_approximate(enum opcode op)
{
    bool exact = op == OP_divide || op == OP_rint || op == OP_sqrt || op == OP_copysign || op == OP_nextafter;
    return op == OP_pow || (formulas[op].takes == FLOATS && !exact);
}

/* Results are slots 2 and up, in the order of scalar.def. */
TEST_EACH(each_formula_holds_at_the_edges, 4 * FORMULA_GROUPS)
{
    hm_dtype type = register_types[_i % 4];
    struct rig *rig = rig_new(_i, 1);
    begin_map(rig, STEP_MAP, (struct extents){1, 0, {9001}});
    emit_load(rig, 0, add_array(rig, type, ROW_MAJOR, FILL_EDGES));
    emit_load(rig, 1, add_array(rig, type, ROW_MAJOR, FILL_EDGES));
    int first = OP_FIRST_SCALAR + _i / 4 * FORMULAS_AT_ONCE;
    for (int op = first; op < min64(first + FORMULAS_AT_ONCE, N_OPCODES); op++) {
        bool applies = formulas[op].takes != (dtype_is_float(type) ? BITS : FLOATS) &&
                       (op != OP__random_bits || type == HM_INT64);
        emit_op(rig, applies ? op : OP_maximum, type, 2, 0, !applies || formulas[op].arity > 1);
        int out =
            add_array(rig, applies && formulas[op].gives == TRUTH ? HM_BOOL : type, ROW_MAJOR, FILL_JUNK);
        emit_store(rig, out, 2);
        struct rig_array *result = array_at(rig, out);
        result->signed_zeros = true;
        if (dtype_is_float(type) && is_approximate(op)) {
            bool is_single = type == HM_FLOAT32 || op == OP__gelu_of_half; /* whose exp2 is float32's */
            result->relative = 12 * (is_single ? FLT_EPSILON : DBL_EPSILON);
            /* The two terms of logaddexp may cancel. */
            result->absolute = op == OP_logaddexp ? result->relative : is_single ? FLT_MIN : DBL_MIN;
        }
    }
    rig_check_and_free(rig);
}

/* A step has too few operands for every cast at once. */
enum {
    CASTS_AT_ONCE = (MAX_ARRAY_OPERANDS - 1) / 2,
    CAST_GROUPS = (COUNT_OF(all_dtypes) - 1) / CASTS_AT_ONCE + 1
};

TEST_EACH(each_cast_holds_at_the_edges, CAST_GROUPS *COUNT_OF(all_dtypes))
{
    hm_dtype from = all_dtypes[_i / CAST_GROUPS];
    struct rig *rig = rig_new(_i, 1);
    begin_map(rig, STEP_MAP, (struct extents){1, 0, {5003}});
    emit_load(rig, 0, add_array(rig, from, ROW_MAJOR, FILL_EDGES));
    for (size_t i = _i % CAST_GROUPS; i < COUNT_OF(all_dtypes); i += CAST_GROUPS) {
        emit_cast(rig, register_type(from), all_dtypes[i], 1, 0);
        emit_store(rig, add_array(rig, all_dtypes[i], ROW_MAJOR, FILL_JUNK), 1);
        emit_store(rig, add_array(rig, register_type(all_dtypes[i]), ROW_MAJOR, FILL_JUNK), 1);
    }
    for (int slot = 0; slot < rig->plan.n_slots; slot++)
        rig->arrays[slot].signed_zeros = true;
    rig_check_and_free(rig);
}

/* Whole aligned packs, a ragged end, and then a start that is aligned only to an element. */
TEST_EACH(each_dtype_streams_through_a_map, 2 * COUNT_OF(all_dtypes))
{
    struct rig *rig = rig_new(_i, 1);
    struct step *step = begin_map(rig, STEP_MAP, (struct extents){1, 0, {4099}});
    emit_blend(rig, all_dtypes[_i / 2], all_row_major);
    step->map.shape[0] -= _i % 2;
    operand_at(rig, 0)->offset = operand_at(rig, 4)->offset = _i % 2;
    rig_check_and_free(rig);
}

TEST_EACH(a_large_step_may_have_rows_of_two, 2)
{
    static const enum layout layouts[4] = {ROW_MAJOR, COLUMN_MAJOR, ROW_MAJOR, ROW_MAJOR};
    struct rig *rig = rig_new(_i, 1);
    begin_map(rig, STEP_MAP, (struct extents){2, 0, {(1 << 19) + 1, 2}});
    emit_blend(rig, _i ? HM_FLOAT16 : HM_INT8, layouts);
    rig_check_and_free(rig);
}

TEST_EACH(each_dtype_feeds_a_reduction_along_either_axis, 2 * COUNT_OF(all_dtypes))
{
    hm_dtype dtype = all_dtypes[_i / 2], type = register_type(dtype);
    struct rig *rig = rig_new(_i, 1);
    begin_map(rig, STEP_REDUCE, (struct extents){2, 1, {132, 260}});
    emit_load(rig, 0,
              add_array(rig, dtype, _i % 2 ? COLUMN_MAJOR : ROW_MAJOR,
                        dtype_is_float(dtype) ? FILL_SMALL : FILL_WIDE));
    add_reduction(rig, REDUCE_SUM, type, 0, ROW_MAJOR);
    add_reduction(rig, REDUCE_MIN, type, 0, ROW_MAJOR);
    rig_check_and_free(rig);
}
