#include "codegen/sketch.h"

#include <stdlib.h>

enum { MULTIPROCESSORS = 132, COUNTERS = 16384 };

static const int64_t shapes[][2] = {{3, 1000},    {3, 1001},    {1000000, 3}, {128, 10},
                                    {4096, 4096}, {2, 1 << 26}, {7, 3 * GIB}, {3 * GIB, 2}};
enum { N_NARROW_SHAPES = 6 };

TEST_EACH(sizes_offsets_and_slots_are_no_part_of_a_key, N_NARROW_SHAPES)
{
    struct sketch first, other;
    sketch_unary(&first, OP_exp, 5, 8);
    sketch_unary(&other, OP_exp, shapes[_i][0], shapes[_i][1]);
    other.operands[0].offset = _i;
    sketch_load(&first, 1, sketch_operand(&first, OPERAND_SCALAR, HM_FLOAT32, 0, 0));
    sketch_load(&other, 1, sketch_operand(&other, OPERAND_SCALAR, HM_FLOAT32, 0, 0));
    other.operands[2].slot = 40 + _i;
    ck_assert(same_key(&first.map, &other.map));
    sketch_reduce(&first, REDUCE_MAX, HM_FLOAT32);
    sketch_reduce(&other, REDUCE_MAX, HM_FLOAT32);
    ck_assert(same_key(&first.map, &other.map));
}

static bool is_narrow(const struct sketch *sketch)
{
    struct map_recipe *recipe = recipe_of(&sketch->map);
    bool narrow = recipe->is_narrow;
    free(recipe);
    return narrow;
}

TEST(a_kernel_counts_in_32_bits_only_where_points_and_offsets_fit)
{
    struct sketch sketch;
    sketch_unary(&sketch, OP_exp, 1 << 15, (1 << 16) - 2);
    ck_assert(is_narrow(&sketch));
    ck_assert(!map_is_narrow(&sketch.map, 1 << 16));
    sketch.operands[0].stride[1] = -(1 << 16);
    ck_assert(!is_narrow(&sketch));
    sketch_unary(&sketch, OP_exp, 1 << 15, 1 << 16);
    sketch.operands[0].stride[0] = sketch.operands[1].stride[0] = 0;
    ck_assert(!is_narrow(&sketch));
}

TEST(a_strips_results_may_lie_too_far_apart_for_32_bits)
{
    struct sketch sketch;
    sketch_unary(&sketch, OP_exp, 1024, 8);
    sketch_reduce(&sketch, REDUCE_MAX, HM_FLOAT32);
    ck_assert(is_narrow(&sketch));
    sketch.map.reductions->result.stride[0] = 1 << 22;
    ck_assert(!is_narrow(&sketch));
}

TEST_EACH(code_dtypes_and_stride_classes_are, 5)
{
    struct sketch first, other;
    sketch_unary(&first, OP_exp, 5, 8);
    sketch_unary(&other, _i == 0 ? OP_log : OP_exp, 5, 8);
    switch (_i) {
    case 1: other.operands[0].dtype = HM_FLOAT16; break;
    case 2: other.operands[0].stride[0] = 0; break;
    case 3: other.operands[0].stride[1] = 0; break;
    case 4: other.operands[0].stride[1] = 2; break;
    default: break;
    }
    ck_assert(!same_key(&first.map, &other.map));
}

static struct map_grid grid_of(const struct sketch *sketch, int64_t length, int *depth)
{
    struct map_layout layout;
    struct map_grid grid;
    struct error err;
    ck_assert_int_eq(map_layout_build(&sketch->map, false, &layout, &err), HM_OK);
    map_grid_choose(&sketch->map, &layout, length, 1, MULTIPROCESSORS, COUNTERS, &grid);
    *depth = layout.recipe->depth;
    free(layout.recipe);
    return grid;
}

TEST_EACH(a_large_reduction_fills_the_gpu_along_either_axis_within_its_limits, 2 * COUNT_OF(shapes))
{
    int64_t rows = shapes[_i / 2][0], columns = shapes[_i / 2][1];
    struct sketch sketch;
    if (_i % 2)
        sketch_begin(&sketch, columns, rows);
    else
        sketch_begin(&sketch, rows, columns);
    sketch_load(
        &sketch, 0,
        sketch_operand(&sketch, OPERAND_ARRAY, HM_FLOAT32, _i % 2 ? 1 : columns, _i % 2 ? columns : 1));
    sketch_reduce(&sketch, REDUCE_SUM, HM_FLOAT32);
    int depth;
    struct map_grid grid = grid_of(&sketch, sketch.map.shape[0], &depth);

    ck_assert_int_ge(grid.kept_blocks * (MAP_THREADS >> grid.lane_bits), grid.kept);
    ck_assert_int_le(grid.kept_blocks, grid.splits > 1 ? COUNTERS : INT32_MAX);
    ck_assert(grid.splits >= 1 && grid.splits <= 65535);
    ck_assert_int_le(divide_up(grid.swept, grid.splits * depth << grid.lane_bits), 64);
    if (rows * columns > MIB)
        ck_assert_int_ge(grid.kept_blocks * grid.splits, 2 * MULTIPROCESSORS);
}

TEST(with_a_length_of_zero_only_identities_are_written)
{
    struct sketch sketch;
    int depth;
    sketch_unary(&sketch, OP_exp, 5, 8);
    ck_assert_int_eq(grid_of(&sketch, 0, &depth).kept_blocks, 0);
    sketch_reduce(&sketch, REDUCE_SUM, HM_FLOAT32);
    ck_assert_int_eq(grid_of(&sketch, 0, &depth).kept_blocks, 0);
    sketch.map.kept_rank = 0;
    struct map_grid grid = grid_of(&sketch, 0, &depth);
    ck_assert_int_eq(grid.kept_blocks * grid.splits, 1);
}

TEST(packs_are_interleaved_where_one_access_cannot_reach_them)
{
    struct sketch sketch;
    int depth;
    sketch_unary(&sketch, OP_exp, 100, 4096);
    ck_assert_int_eq(grid_of(&sketch, 100, &depth).spacing_bits, 0);
    sketch.operands[1].offset = 1;
    ck_assert_int_eq(grid_of(&sketch, 100, &depth).spacing_bits, 5);
    sketch.operands[1].offset = 0;
    sketch.operands[1].stride[1] = 2;
    ck_assert_int_eq(grid_of(&sketch, 100, &depth).spacing_bits, 5);
    sketch_unary(&sketch, OP_exp, 100, 15);
    ck_assert_int_eq(grid_of(&sketch, 100, &depth).spacing_bits, 2);
}

TEST(a_transposed_operand_is_read_in_tiles)
{
    struct sketch sketch;
    int depth;
    sketch_unary(&sketch, OP_exp, 4096, 4096);
    ck_assert_int_eq(grid_of(&sketch, 4096, &depth).kept, 1);
    sketch.operands[0].stride[0] = 1;
    sketch.operands[0].stride[1] = 4096;
    struct map_grid grid = grid_of(&sketch, 4096, &depth);
    ck_assert_int_eq(grid.kept, 4096);
    ck_assert_int_eq(MAP_THREADS >> grid.lane_bits, 32);
}
