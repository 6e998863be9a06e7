/* Walks through the steps as a job would, twice round each loop, keeping track of which slots hold data. */
#include "validate.h"

#include "base/common.h"

#include <setjmp.h>
#include <stdlib.h>

/* Stands for any count but a constant that is not 0. */
enum { SOME_COUNT = 7, DEEPEST_REPEATED_LOOP = 5 };

struct slot_state {
    bool has_memory, has_data;
    int64_t count; /* of a SLOT_COUNT */
};

struct walk {
    const struct plan *plan;
    const struct argument *arguments;
    const struct plan_options *options;
    struct slot_state *slots;
    int step, depth;
    const char *broken;
    jmp_buf out;
};

static _Noreturn void give_up(struct walk *walk, const char *condition)
{
    walk->broken = condition;
    longjmp(walk->out, 1);
}

#define PROMISE(condition) ((condition) ? (void)0 : give_up(walk, #condition))

static const struct slot_source *slot_at(struct walk *walk, int slot)
{
    PROMISE(slot >= 0 && slot < walk->plan->n_slots);
    return &walk->plan->slots[slot];
}

static bool is_register_type(int dtype)
{
    return dtype_is_valid(dtype) && (int)register_type(dtype) == dtype;
}

static bool is_wide_float(hm_dtype dtype)
{
    return dtype == HM_FLOAT32 || dtype == HM_FLOAT64;
}

static int64_t length_in(struct walk *walk, int slot)
{
    const struct slot_source *source = slot_at(walk, slot);
    PROMISE(source->kind == SLOT_CONSTANT || (source->kind == SLOT_COUNT && walk->slots[slot].has_data));
    return source->kind == SLOT_COUNT ? walk->slots[slot].count : source->value.i64;
}

static int64_t bytes_of(struct walk *walk, int slot)
{
    const struct slot_source *source = slot_at(walk, slot);
    PROMISE(source->kind >= SLOT_REPORT);
    if (source->kind == SLOT_INPUT)
        return form_part_bytes(&walk->arguments[source->name].form, source->part);
    if (source->kind == SLOT_REPORT)
        return sizeof(int64_t);
    if (source->count == NO_SLOT)
        return source->bytes;
    PROMISE(walk->slots[slot].has_memory && walk->step <= source->last_step);
    return source->bytes * walk->slots[source->count].count;
}

static bool is_slow(const struct walk *walk, int slot)
{
    const struct slot_source *source = &walk->plan->slots[slot];
    return !walk->options->host_is_device && source->kind == SLOT_INPUT && source->mapped;
}

static void reads(struct walk *walk, int slot, int64_t bytes)
{
    const struct slot_source *source = slot_at(walk, slot);
    PROMISE(bytes <= bytes_of(walk, slot));
    PROMISE(source->kind != SLOT_MAPPED_OUTPUT && source->kind != SLOT_REPORT);
    PROMISE(source->kind == SLOT_INPUT || walk->slots[slot].has_data || bytes_of(walk, slot) == 0);
}

static bool overlap(const struct slot_source *a, const struct slot_source *b)
{
    return a->kind == SLOT_ARENA && b->kind == SLOT_ARENA && a->bytes && b->bytes &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

/* A step's writes are made before its reads, so that one that lands on an operand shows. */
static void writes(struct walk *walk, int slot, int64_t bytes)
{
    const struct slot_source *source = slot_at(walk, slot);
    PROMISE(bytes <= bytes_of(walk, slot) && source->kind != SLOT_INPUT);
    for (int other = 0; other < walk->plan->n_slots; other++)
        if (other != slot && overlap(source, &walk->plan->slots[other]))
            walk->slots[other].has_data = false;
}

/* How many bytes of its slot a view reaches. */
static int64_t reach(struct walk *walk, const struct operand *operand, int rank, const int64_t *shape)
{
    int64_t lowest = operand->offset, highest = operand->offset;
    for (int d = 0; d < rank; d++)
        *(operand->stride[d] < 0 ? &lowest : &highest) += (shape[d] - 1) * operand->stride[d];
    PROMISE(operand->kind == OPERAND_ARRAY && dtype_is_valid(operand->dtype) &&
            !dtype_is_complex(operand->dtype) && lowest >= 0);
    return (highest + 1) * (int64_t)dtype_size(operand->dtype);
}

static bool repeats(const struct operand *operand, int rank, const int64_t *shape)
{
    for (int d = 0; d < rank; d++)
        if (shape[d] > 1 && operand->stride[d] == 0)
            return true;
    return false;
}

static bool is_write(int op)
{
    return op == OP_STORE || op == OP_SCATTER || op == OP_SCATTER_ADD || op == OP_SCATTER_MAX;
}

static hm_dtype check_function(struct walk *walk, const struct instruction *in, const hm_dtype *types)
{
    enum { FLOATS, NUMBERS, ANY, BITS, SAME = 0, TRUTH };
    static const struct {
        int arity, takes, gives;
    } rows[] = {
#define SCALAR(name, arity, takes, gives, ...) {arity, takes, gives},
#include "kernels/common/scalar.def"
#undef SCALAR
    };
    PROMISE(in->op < N_OPCODES);
    int row = in->op - OP_FIRST_SCALAR;
    PROMISE(types[in->a] == in->type && (rows[row].arity == 1 ? in->b == 0 : types[in->b] == in->type));
    PROMISE(in->c == 0 && in->arg == 0);
    PROMISE(rows[row].takes != (dtype_is_float(in->type) ? BITS : FLOATS));
    PROMISE(in->op != OP__random_bits || in->type == HM_INT64);
    return rows[row].gives == TRUTH ? HM_INT32 : in->type;
}

/* Returns the type of its result, if it has one. */
static hm_dtype check_instruction(struct walk *walk, const struct map_step *map, const struct instruction *in,
                                  const hm_dtype *types)
{
    PROMISE(is_register_type(in->type));
    PROMISE(max64(max64(in->dst, in->a), max64(in->b, in->c)) < map->n_registers);
    if (in->op <= OP_SEARCH) {
        PROMISE(in->arg < map->n_operands && in->type == register_type(map->operands[in->arg].dtype));
        PROMISE(in->op == OP_LOAD || map->operands[in->arg].kind == OPERAND_ARRAY);
    }
    if (in->op >= OP_SCATTER_ADD && in->op <= OP_SEARCH) {
        const struct operand *array = &map->operands[in->arg];
        PROMISE(array->dtype == in->type && (in->op == OP_SCATTER_ADD || dtype_is_integer(in->type)));
        PROMISE(slot_at(walk, array->slot)->kind != SLOT_MAPPED_OUTPUT); /* these read it too */
    }
    if (in->op >= OP_GATHER && in->op <= OP_SCATTER_MAX)
        PROMISE(types[in->b] == HM_INT64 && types[in->c] == HM_INT32);
    if (in->op != OP_LOAD && in->op != OP_GATHER)
        PROMISE(types[in->a] == in->type);
    switch (in->op) {
    case OP_SEARCH: PROMISE(types[in->b] == HM_INT64); return HM_INT64;
    case OP_REQUIRE:
        PROMISE(in->arg >= 1 && in->arg <= walk->plan->n_faults && walk->plan->report != NO_SLOT);
        return HM_NO_DTYPE;
    case OP_SELECT: PROMISE(types[in->b] == in->type && types[in->c] == HM_INT32); return in->type;
    case OP_CAST: PROMISE(dtype_is_valid(in->arg)); return register_type(in->arg);
    case OP_SCATTER_ADD:
        PROMISE(!(walk->plan->deterministic && dtype_is_float(in->type)));
        return HM_NO_DTYPE;
    default:
        return in->op >= OP_FIRST_SCALAR ? check_function(walk, in, types)
               : is_write(in->op)        ? HM_NO_DTYPE
                                         : in->type;
    }
}

static void check_code(struct walk *walk, const struct map_step *map)
{
    PROMISE(map->n_registers <= MAX_REGISTERS && map->n_instructions <= MAX_INSTRUCTIONS);
    hm_dtype types[MAX_REGISTERS] = {0};
    for (const struct instruction *in = map->code; in < map->code + map->n_instructions; in++) {
        hm_dtype type = check_instruction(walk, map, in, types);
        if (type)
            types[in->dst] = type;
    }
    for (const struct reduction *r = map->reductions; r < map->reductions + map->n_reductions; r++) {
        bool gives_position = r->kind == REDUCE_ARGMIN || r->kind == REDUCE_ARGMAX;
        PROMISE(r->source < map->n_registers && types[r->source] == r->type);
        PROMISE(r->result.dtype == (gives_position ? HM_INT64 : r->type));
        PROMISE(r->kind < REDUCE_SQUARED_DEVIATIONS || dtype_is_float(r->type));
    }
}

static void check_space(struct walk *walk, const struct step *step)
{
    const struct map_step *map = &step->map;
    PROMISE(map->rank >= 1 && map->rank <= HM_MAX_RANK && map->kept_rank < map->rank);
    PROMISE((step->kind == STEP_REDUCE) == (map->n_reductions > 0) && map->n_reductions <= MAX_REDUCTIONS);
    int n_scalars = 0;
    for (const struct operand *operand = map->operands; operand < map->operands + map->n_operands;
         operand++) {
        if (operand->kind == OPERAND_SCALAR)
            PROMISE(is_register_type(operand->dtype) && slot_at(walk, operand->slot)->kind <= SLOT_COUNT);
        n_scalars += operand->kind == OPERAND_SCALAR;
    }
    PROMISE(n_scalars <= MAX_SCALAR_OPERANDS && map->n_operands - n_scalars <= MAX_ARRAY_OPERANDS);
    for (int d = 0; d < map->rank; d++) {
        PROMISE(map->shape[d] >= 1);
        bool could_merge = d > (step->length != NO_SLOT) && d != map->kept_rank;
        for (int i = 0; could_merge && i < map->n_operands; i++)
            could_merge = map->operands[i].stride[d - 1] == map->operands[i].stride[d] * map->shape[d];
        for (int r = 0; could_merge && r < map->n_reductions; r++)
            could_merge = map->reductions[r].result.stride[d - 1] ==
                          map->reductions[r].result.stride[d] * map->shape[d];
        PROMISE(!could_merge);
    }
}

static void check_read(struct walk *walk, const struct map_step *map, const struct instruction *in,
                       const int64_t *shape)
{
    const struct operand *operand = &map->operands[in->arg];
    reads(walk, operand->slot, in->op == OP_LOAD ? reach(walk, operand, map->rank, shape) : 0);
    if (is_slow(walk, operand->slot))
        PROMISE(in->op == OP_LOAD && !repeats(operand, map->rank, shape) && walk->depth == 0);
    for (const struct instruction *other = map->code; other < map->code + map->n_instructions; other++) {
        if (!is_write(other->op) || map->operands[other->arg].slot != operand->slot)
            continue;
        const struct operand *target = &map->operands[other->arg];
        PROMISE(in->op == OP_LOAD && other->op == OP_STORE && in < other &&
                target->offset == operand->offset);
        PROMISE(memcmp(target->stride, operand->stride, sizeof target->stride) == 0);
    }
    for (int r = 0; r < map->n_reductions; r++)
        PROMISE(map->reductions[r].result.slot != operand->slot);
}

static void check_map(struct walk *walk, const struct step *step)
{
    const struct map_step *map = &step->map;
    check_space(walk, step);
    check_code(walk, map);
    int64_t shape[HM_MAX_RANK];
    memcpy(shape, map->shape, sizeof shape);
    if (step->length != NO_SLOT)
        shape[0] = length_in(walk, step->length);
    int written[MAX_ARRAY_OPERANDS + MAX_REDUCTIONS], n_written = 0;
    for (const struct instruction *in = map->code; in < map->code + map->n_instructions; in++) {
        if (!is_write(in->op))
            continue;
        const struct operand *target = &map->operands[in->arg];
        PROMISE(in->op != OP_STORE || !repeats(target, map->rank, shape));
        writes(walk, written[n_written++] = target->slot,
               in->op == OP_STORE ? reach(walk, target, map->rank, shape) : 0);
    }
    for (const struct reduction *r = map->reductions; r < map->reductions + map->n_reductions; r++)
        writes(walk, written[n_written++] = r->result.slot, reach(walk, &r->result, map->kept_rank, shape));
    PROMISE(n_written > 0);
    for (const struct instruction *in = map->code; in < map->code + map->n_instructions; in++)
        if (in->op <= OP_SEARCH && !is_write(in->op) && map->operands[in->arg].kind == OPERAND_ARRAY)
            check_read(walk, map, in, shape);
    for (int i = 0; i < n_written; i++) {
        for (int j = 0; j < i; j++)
            PROMISE(written[i] == written[j] ||
                    !overlap(slot_at(walk, written[i]), slot_at(walk, written[j])));
        walk->slots[written[i]].has_data = true;
    }
}

static bool suits_blas(const int64_t *stride, int64_t rows, int64_t columns)
{
    return (stride[1] == 1 && stride[0] >= columns) || (stride[0] == 1 && stride[1] >= rows);
}

/* For steps that only the device's own memory is fast enough for. */
static void reads_whole(struct walk *walk, int slot, int64_t count, hm_dtype dtype, int result)
{
    reads(walk, slot, count * (int64_t)dtype_size(dtype));
    PROMISE(slot != result && !is_slow(walk, slot));
}

static void writes_whole(struct walk *walk, int slot, int64_t count, hm_dtype dtype)
{
    writes(walk, slot, 0);
    PROMISE(bytes_of(walk, slot) == count * (int64_t)dtype_size(dtype) &&
            slot_at(walk, slot)->kind != SLOT_MAPPED_OUTPUT);
    walk->slots[slot].has_data = true;
}

static void check_gemm(struct walk *walk, const struct gemm_step *gemm)
{
    const struct operand *a = &gemm->a, *b = &gemm->b, *c = &gemm->c;
    PROMISE(min64(min64(gemm->batch, gemm->m), min64(gemm->n, gemm->k)) >= 1);
    PROMISE(a->dtype == c->dtype && b->dtype == c->dtype &&
            (is_register_type(c->dtype) || dtype_is_half(c->dtype)));
    PROMISE(a->stride[0] >= 0 && suits_blas(a->stride + 1, gemm->m, gemm->k));
    PROMISE(b->stride[0] >= 0 && suits_blas(b->stride + 1, gemm->k, gemm->n));
    PROMISE(c->stride[0] >= gemm->m * c->stride[1] && c->stride[1] >= gemm->n && c->stride[2] == 1);
    PROMISE(c->stride[0] == gemm->m * gemm->n || walk->plan->has_strips);
    writes(walk, c->slot, reach(walk, c, 3, (int64_t[]){gemm->batch, gemm->m, gemm->n}));
    reads(walk, a->slot, reach(walk, a, 3, (int64_t[]){gemm->batch, gemm->m, gemm->k}));
    reads(walk, b->slot, reach(walk, b, 3, (int64_t[]){gemm->batch, gemm->k, gemm->n}));
    PROMISE(c->slot != a->slot && c->slot != b->slot);
    if (is_slow(walk, a->slot) || is_slow(walk, b->slot) ||
        slot_at(walk, c->slot)->kind == SLOT_MAPPED_OUTPUT)
        PROMISE(gemm_is_small(gemm) && walk->depth == 0);
    walk->slots[c->slot].has_data = true;
}

static void check_attention(struct walk *walk, const struct attention_step *step)
{
    const int64_t widths[N_ATTENTION_OPERANDS] = {step->key_width,   step->key_width, step->value_width,
                                                  step->value_width, step->keys,      step->keys};
    const struct operand *out = &step->operands[ATTENTION_OUT];
    PROMISE(dtype_is_half(out->dtype) && max64(step->key_width, step->value_width) <= ATTENTION_MOST_WIDTH);
    writes_whole(walk, out->slot, attention_heads(step) * step->queries * step->value_width, out->dtype);
    for (int i = 0; i < N_ATTENTION_OPERANDS; i++) {
        const struct operand *operand = &step->operands[i];
        PROMISE(i > ATTENTION_OUT || (operand->slot != NO_SLOT && operand->dtype == out->dtype));
        if (operand == out || operand->slot == NO_SLOT || operand->kind == OPERAND_SCALAR)
            continue;
        int64_t shape[HM_MAX_RANK];
        memcpy(shape, step->head_shape, sizeof shape);
        shape[step->head_rank] = i == ATTENTION_K || i == ATTENTION_V ? step->keys : step->queries;
        shape[step->head_rank + 1] = max64(widths[i], 1);
        PROMISE(operand->stride[step->head_rank + 1] == (widths[i] > 1) && !is_slow(walk, operand->slot));
        reads(walk, operand->slot, reach(walk, operand, step->head_rank + 2, shape));
    }
}

static void check_spmm(struct walk *walk, const struct spmm_step *spmm, int64_t nnz)
{
    const struct operand *b = &spmm->b, *c = &spmm->c;
    int64_t b_rows = spmm->transposed ? spmm->rows : spmm->columns,
            c_rows = spmm->rows + spmm->columns - b_rows;
    PROMISE(min64(min64(spmm->rows, spmm->columns), spmm->n) >= 1 &&
            !(spmm->transposed && walk->plan->deterministic));
    PROMISE(b->dtype == c->dtype && is_wide_float(c->dtype));
    PROMISE((spmm->n == 1 || suits_blas(b->stride, b_rows, spmm->n)) &&
            suits_blas(c->stride, c_rows, spmm->n));
    PROMISE(reach(walk, c, 2, (int64_t[]){c_rows, spmm->n}) == bytes_of(walk, c->slot));
    writes_whole(walk, c->slot, c_rows * spmm->n, c->dtype);
    reads_whole(walk, b->slot, reach(walk, b, 2, (int64_t[]){b_rows, spmm->n}), HM_BOOL, c->slot);
    reads_whole(walk, spmm->values, nnz, c->dtype, c->slot);
    reads_whole(walk, spmm->indices, nnz, HM_INT32, c->slot);
    reads_whole(walk, spmm->indptr, spmm->rows + 1, HM_INT32, c->slot);
}

static void check_spgemm(struct walk *walk, const struct spgemm_step *spgemm)
{
    int64_t in_a = length_in(walk, spgemm->a_entries), in_b = length_in(walk, spgemm->b_entries);
    int64_t written = spgemm->result == SPGEMM_COUNTS ? spgemm->rows : length_in(walk, spgemm->c_entries);
    PROMISE(spgemm->rows >= 1 && length_in(walk, spgemm->columns) >= 0 && is_register_type(spgemm->dtype));
    writes_whole(walk, spgemm->out, written, spgemm->dtype);
    reads_whole(walk, spgemm->starts, spgemm->rows + 1, HM_INT64, spgemm->out);
    reads_whole(walk, spgemm->a_indptr, spgemm->rows + 1, HM_INT32, spgemm->out);
    reads_whole(walk, spgemm->running, in_a, HM_INT32, spgemm->out);
    reads_whole(walk, spgemm->shifts, in_a, HM_INT32, spgemm->out);
    reads_whole(walk, spgemm->b_indices, in_b, HM_INT32, spgemm->out);
    if (spgemm->result != SPGEMM_COUNTS)
        reads_whole(walk, spgemm->c_indptr, spgemm->rows + 1, HM_INT32, spgemm->out);
    if (spgemm->result != SPGEMM_VALUES)
        return;
    reads_whole(walk, spgemm->c_indices, written, HM_INT32, spgemm->out);
    reads_whole(walk, spgemm->a_values, in_a, spgemm->dtype, spgemm->out);
    reads_whole(walk, spgemm->b_values, in_b, spgemm->dtype, spgemm->out);
}

static void check_scale(struct walk *walk, const struct scale_step *scale, int64_t nnz)
{
    PROMISE(scale->rows >= 1 && is_wide_float(scale->values_dtype) && is_wide_float(scale->dtype) &&
            dtype_size(scale->dtype) >= dtype_size(scale->values_dtype));
    writes_whole(walk, scale->out, nnz, scale->dtype);
    reads_whole(walk, scale->values, nnz, scale->values_dtype, scale->out);
    reads_whole(walk, scale->indices, nnz, HM_INT32, scale->out);
    reads_whole(walk, scale->indptr, scale->rows + 1, HM_INT32, scale->out);
    if (scale->row_factors != NO_SLOT)
        reads_whole(walk, scale->row_factors, scale->rows, scale->dtype, scale->out);
    if (scale->column_factors != NO_SLOT)
        reads_whole(walk, scale->column_factors, 1, scale->dtype, scale->out);
}

static void check_sort(struct walk *walk, const struct sort_step *sort, int64_t length)
{
    int64_t kept = sort->rows * (sort->keep < 0 ? length : sort->keep);
    PROMISE(is_register_type(sort->dtype) || dtype_is_half(sort->dtype));
    PROMISE(sort->rows >= 1 && sort->keep && sort->keep < length);
    PROMISE(sort->values != NO_SLOT || sort->positions != NO_SLOT);
    if (sort->values != NO_SLOT)
        writes_whole(walk, sort->values, kept, register_type(sort->dtype));
    if (sort->positions != NO_SLOT)
        writes_whole(walk, sort->positions, kept, HM_INT64);
    PROMISE(sort->values == NO_SLOT || walk->slots[sort->values].has_data);
    reads_whole(walk, sort->in, sort->rows * length, sort->dtype, sort->values);
    PROMISE(sort->in != sort->positions && !slot_at(walk, sort->in)->mapped);
}

static void check_library(struct walk *walk, const struct library_step *library)
{
    const struct routine_call *call = &library->call;
    PROMISE(is_wide_float(call->dtype) && min64(min64(call->batch, call->k), min64(call->m, call->n)) >= 1);
    for (int i = 0; i < routine_n_arrays(call); i++) {
        for (int other = 0; other < i; other++)
            PROMISE(library->arrays[other] != library->arrays[i]);
        if (routine_array(call, i)->use != ARRAY_READ)
            writes(walk, library->arrays[i], 0);
    }
    for (int i = 0; i < routine_n_arrays(call); i++) {
        int64_t bytes = call->batch * routine_item_bytes(call, i);
        if (routine_array(call, i)->use != ARRAY_WRITTEN)
            reads_whole(walk, library->arrays[i], bytes, HM_BOOL, NO_SLOT);
        if (routine_array(call, i)->use != ARRAY_READ)
            writes_whole(walk, library->arrays[i], bytes, HM_BOOL);
    }
}

static void check_resize(struct walk *walk, int count)
{
    const struct plan *plan = walk->plan;
    PROMISE(slot_at(walk, count)->kind == SLOT_COUNT && plan->report != NO_SLOT &&
            walk->slots[plan->report].has_data);
    walk->slots[plan->report].has_data = false;
    const struct map_step *reporter = &plan->steps[walk->step - 1].map;
    bool copies_slot = reporter->n_instructions == 2 && reporter->operands[0].kind == OPERAND_SCALAR;
    int64_t value = copies_slot ? length_in(walk, reporter->operands[0].slot) : SOME_COUNT;
    int lesson = plan->slots[count].name;
    bool is_learnt = lesson && lesson <= walk->options->n_learnt;
    if (is_learnt)
        value = walk->options->learnt[lesson - 1];
    if (is_learnt && copies_slot)
        walk->slots[reporter->operands[0].slot].count = value;
    walk->slots[count] =
        (struct slot_state){.has_data = true, .count = value || is_learnt ? value : SOME_COUNT};
    for (int slot = 0; slot < plan->n_slots; slot++)
        if (plan->slots[slot].count == count)
            walk->slots[slot] = (struct slot_state){.has_memory = true, .has_data = value == 0};
}

static void check_steps(struct walk *walk, int first, int end);

static void check_loop(struct walk *walk, int at)
{
    const struct loop_step *loop = &walk->plan->steps[at].loop;
    int body = at + 1 + loop->n_test, end = body + loop->n_body;
    bool needs_host = false;
    PROMISE(loop->passes >= 0 && end <= walk->plan->n_steps);
    PROMISE(walk->depth ? loop->number == -1 : loop->number >= 0 && loop->number < walk->plan->n_loops);
    for (int step = at + 1; step < end; step++)
        needs_host |= walk->plan->steps[step].kind >= STEP_LIBRARY;
    PROMISE(loop->on_device == (!needs_host && (loop->stop != NO_SLOT || loop->n_body > 0)));
    for (int pass = ++walk->depth > DEEPEST_REPEATED_LOOP; pass < 2; pass++) {
        check_steps(walk, at + 1, body);
        if (loop->stop != NO_SLOT)
            PROMISE((loop->stop == walk->plan->report) == needs_host && walk->slots[loop->stop].has_data);
        check_steps(walk, body, end);
    }
    walk->depth--;
}

static void check_steps(struct walk *walk, int first, int end)
{
    for (int at = first; at < end; at++) {
        const struct step *step = &walk->plan->steps[at];
        walk->step = at;
        PROMISE(step->summary);
        int64_t length =
            step->kind >= STEP_SPMM && step->kind <= STEP_SORT ? length_in(walk, step->length) : 0;
        switch (step->kind) {
        case STEP_MAP:
        case STEP_REDUCE: check_map(walk, step); break;
        case STEP_GEMM: check_gemm(walk, &step->gemm); break;
        case STEP_ATTENTION: check_attention(walk, &step->attention); break;
        case STEP_SPMM: check_spmm(walk, &step->spmm, length); break;
        case STEP_SPGEMM: check_spgemm(walk, &step->spgemm); break;
        case STEP_ROWS:
            writes_whole(walk, step->rows.out, length, HM_INT32);
            reads_whole(walk, step->rows.indptr, length_in(walk, step->rows.rows_slot) + 1, HM_INT32,
                        step->rows.out);
            break;
        case STEP_COLUMN_COUNTS:
            writes_whole(walk, step->column_counts.out, length_in(walk, step->column_counts.columns),
                         HM_INT32);
            reads_whole(walk, step->column_counts.indices, length,
                        step->column_counts.are_narrow ? HM_UINT16 : HM_INT32, step->column_counts.out);
            break;
        case STEP_SCALE: check_scale(walk, &step->scale, length); break;
        case STEP_SCAN:
            length *= step->scan.outer * step->scan.inner;
            PROMISE(is_register_type(step->scan.dtype) && min64(step->scan.outer, step->scan.inner) >= 1);
            writes_whole(walk, step->scan.out, length, step->scan.dtype);
            reads_whole(walk, step->scan.in, length, step->scan.dtype, step->scan.out);
            break;
        case STEP_SORT: check_sort(walk, &step->sort, length); break;
        case STEP_LIBRARY: check_library(walk, &step->library); break;
        case STEP_RESIZE: check_resize(walk, step->resize.count); break;
        case STEP_LOOP:
            check_loop(walk, at);
            at += step->loop.n_test + step->loop.n_body;
            PROMISE(at < end);
        }
    }
}

static void check_given(struct walk *walk, const struct result *result)
{
    const struct slot_source *source = slot_at(walk, result->part[PART_VALUES]);
    bool is_ids = result->role == RESULT_ROW_IDS;
    PROMISE(result->role != RESULT_WHOLE && !walk->plan->n_outputs &&
            is_ids == (result->out_of_range != NULL));
    PROMISE(!is_ids ||
            (dtype_is_integer(result->form.dtype) && form_values(&result->form) <= MOST_GIVEN_IDS));
    if (source->kind == SLOT_INPUT)
        PROMISE(source->mapped && bytes_of(walk, result->part[PART_VALUES]) == form_bytes(&result->form));
    else
        PROMISE(is_ids && form_values(&result->form) == 1 &&
                (source->kind == SLOT_CONSTANT || source->kind == SLOT_SCALAR_INPUT));
}

static void check_result(struct walk *walk, const struct result *result, int output)
{
    struct form form = result->form;
    PROMISE(form_check(&form, &(struct error){0}) == HM_OK);
    if (result->is_given) {
        check_given(walk, result);
        return;
    }
    if (form.layout == HM_CSR)
        form.nnz = length_in(walk, result->nnz);
    else if (result->nnz != NO_SLOT)
        form.shape[0] = length_in(walk, result->nnz);
    bool is_small = output >= 0 && result->nnz == NO_SLOT && !walk->options->n_learnt &&
                    form_bytes(&form) <= MAX_MAPPED_BYTES;
    for (int part = 0; part < form_parts(&form); part++) {
        int slot = result->part[part];
        const struct slot_source *source = slot_at(walk, slot);
        int64_t bytes = form_part_bytes(&form, part);
        PROMISE(bytes_of(walk, slot) == bytes &&
                (source->kind == SLOT_INPUT || !bytes || walk->slots[slot].has_data));
        if (is_small)
            PROMISE(source->kind == SLOT_MAPPED_OUTPUT && source->name == output);
        else
            PROMISE(source->kind == SLOT_BUFFER || (source->kind == SLOT_INPUT && !source->mapped));
    }
}

static void check_plan(struct walk *walk)
{
    const struct plan *plan = walk->plan;
    for (const struct slot_source *slot = plan->slots; slot < plan->slots + plan->n_slots; slot++) {
        PROMISE(slot->kind != SLOT_ARENA ||
                (slot->offset % 256 == 0 && slot->offset + slot->bytes <= plan->arena_bytes));
        PROMISE(slot->kind != SLOT_INPUT ||
                slot->mapped == (walk->arguments[slot->name].place == PLACE_MAPPED));
        PROMISE(slot->kind != SLOT_SCALAR_INPUT || walk->arguments[slot->name].place == PLACE_SCALAR ||
                walk->arguments[slot->name].form.layout == HM_CSR);
        PROMISE(slot->count == NO_SLOT ||
                (slot->kind == SLOT_BUFFER && slot_at(walk, slot->count)->kind == SLOT_COUNT));
    }
    check_steps(walk, 0, plan->n_steps);
    walk->step = plan->n_steps;
    for (int i = 0; i < plan->n_outputs; i++)
        check_result(walk, &plan->outputs[i], i);
    for (int i = 0; i < plan->n_stores; i++)
        check_result(walk, &plan->stores[i], -1);
}

static void try_plan(struct walk *walk)
{
    if (!setjmp(walk->out))
        check_plan(walk);
}

const char *broken_promise(const struct plan *plan, const struct argument *arguments,
                           const struct plan_options *options)
{
    struct walk walk = {.plan = plan, .arguments = arguments, .options = options};
    walk.slots = calloc((size_t)plan->n_slots + 1, sizeof *walk.slots);
    if (!walk.slots)
        abort();
    try_plan(&walk);
    free(walk.slots);
    return walk.broken;
}
