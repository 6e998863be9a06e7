#include "backend/cuda/compile/map_layout.h"

#include "base/common.h"
#include "plan/op_cost.h"

#include <math.h>
#include <stdlib.h>

enum {
    BYTES_IN_FLIGHT = 64, /* for each thread: enough to hide the latency of memory */
    MAX_PASS_COST = 800,  /* in machine instructions, roughly: bounds registers and the time to compile */
    MAX_PASSES = 64,      /* for each thread of a REDUCE, which bounds the rounding error of its sums */
    MAX_SPLITS = 65535,   /* a grid's height */
    LARGE_STEP = 1 << 20, /* in points: worth a kernel of its own for a very short dimension */
    TILE_BITS = 4,     /* of the lanes of a tile that writes point by point: fewer would fill few sectors */
    FEWEST_KEPT = 2048 /* in a window: enough for whole cache lines, and to keep the splits few */
};

static bool names_operand(const struct instruction *instruction)
{
    return instruction->op <= OP_SEARCH;
}

static bool is_streamed(const struct map_recipe *recipe, int view)
{
    return (recipe->loaded | recipe->stored) >> view & 1;
}

/* Orders the operands as a job's words are, and copies the code to match. */
static void number_operands(const struct map_step *map, struct map_layout *layout)
{
    struct map_recipe *recipe = layout->recipe;
    int word_of[MAX_ARRAY_OPERANDS + MAX_SCALAR_OPERANDS], words = 0;
    for (int i = 0; i < map->n_operands; i++) {
        const struct operand *operand = &map->operands[i];
        if (operand->kind == OPERAND_SCALAR)
            continue;
        recipe->dtype[recipe->n_views++] = operand->kind == OPERAND_ARRAY ? operand->dtype : HM_NO_DTYPE;
        word_of[i] = words;
        layout->operands[words++] = operand;
    }
    for (int r = 0; r < map->n_reductions; r++) {
        recipe->reductions[r].kind = map->reductions[r].kind;
        recipe->reductions[r].type = map->reductions[r].type;
        recipe->reductions[r].source = map->reductions[r].source;
        layout->operands[words++] = &map->reductions[r].result;
    }
    for (int i = 0; i < map->n_operands; i++) {
        if (map->operands[i].kind != OPERAND_SCALAR)
            continue;
        recipe->n_scalars++;
        word_of[i] = words;
        layout->operands[words++] = &map->operands[i];
    }

    for (int i = 0; i < map->n_instructions; i++) {
        struct instruction *instruction = &recipe->code[i];
        *instruction = map->code[i];
        layout->reports |= instruction->op == OP_REQUIRE;
        if (!names_operand(instruction))
            continue;
        bool is_array = map->operands[instruction->arg].kind == OPERAND_ARRAY;
        instruction->arg = word_of[instruction->arg];
        if (is_array && instruction->op == OP_LOAD)
            recipe->loaded |= 1u << instruction->arg;
        if (instruction->op == OP_STORE)
            recipe->stored |= 1u << instruction->arg;
    }
}

/* The dimension along which the operand's elements lie closest, or -1 if it never moves. */
static int closest_dimension(const struct map_step *map, const struct operand *operand)
{
    int closest = -1;
    for (int d = 0; d < map->rank; d++)
        if (operand->stride[d] &&
            (closest < 0 || llabs(operand->stride[d]) <= llabs(operand->stride[closest])))
            closest = d;
    return closest;
}

static double points_of(const struct map_step *map)
{
    double points = 1;
    for (int d = 0; d < map->rank; d++)
        points *= (double)map->shape[d];
    return points;
}

/* Packs go where most of the bytes are neighbours. A broadcast operand comes from cache, so it counts little.
 */
static int choose_packed_dimension(const struct map_step *map, const struct map_layout *layout)
{
    enum { LONG_DIMENSION = 16 };
    int64_t votes[HM_MAX_RANK] = {0};
    bool is_large = points_of(map) >= LARGE_STEP;
    for (int view = 0; view < layout->recipe->n_views; view++) {
        const struct operand *operand = layout->operands[view];
        int closest = closest_dimension(map, operand);
        if (closest < 0 || !is_streamed(layout->recipe, view))
            continue;
        int64_t weight = (int64_t)dtype_size(operand->dtype) + (layout->recipe->stored >> view & 1);
        for (int d = 0; d < map->rank; d++)
            if (operand->stride[d])
                weight *= is_large ? min64(map->shape[d], LONG_DIMENSION) : LONG_DIMENSION;
        votes[closest] += weight;
    }
    int packed = 0;
    for (int d = 1; d < map->rank; d++)
        packed = votes[d] >= votes[packed] ? d : packed;
    return packed;
}

/* A bit for each dimension to keep. A MAP keeps the one along which a transposed operand is contiguous: a
 * block then covers a tile, and uses the whole of each cache line on both sides. */
static unsigned choose_kept_dimensions(const struct map_step *map, const struct map_layout *layout,
                                       int packed)
{
    if (map->n_reductions)
        return (1u << map->kept_rank) - 1;
    for (int view = 0; view < layout->recipe->n_views; view++) {
        const struct operand *operand = layout->operands[view];
        int closest = closest_dimension(map, operand);
        if (closest >= 0 && is_streamed(layout->recipe, view) && llabs(operand->stride[packed]) > 1 &&
            closest != packed)
            return 1u << closest;
    }
    return 0;
}

static void order_dimensions(const struct map_step *map, struct map_layout *layout)
{
    struct map_recipe *recipe = layout->recipe;
    int packed = choose_packed_dimension(map, layout), placed = 0;
    unsigned kept = choose_kept_dimensions(map, layout, packed);
    recipe->kept_rank = __builtin_popcount(kept);
    recipe->columns = kept >> packed & 1;
    const unsigned groups[] = {kept, ~kept};
    for (size_t group = 0; group < COUNT_OF(groups); group++) {
        for (int d = 0; d < map->rank; d++)
            if (groups[group] >> d & 1 && d != packed)
                layout->dimension[placed++] = d;
        if (groups[group] >> packed & 1)
            layout->dimension[placed++] = packed;
    }

    for (int view = 0; view < recipe->n_views; view++) {
        const int64_t *stride = layout->operands[view]->stride;
        for (int d = 0; d < map->rank; d++)
            recipe->moves[view] |= (stride[layout->dimension[d]] != 0) << d;
        recipe->contiguous |= (stride[packed] == 1) << view;
    }
}

static int instruction_cost(const struct instruction *instruction)
{
    return op_cost(instruction->op, instruction->type).calls ? 6 * (int)dtype_size(instruction->type) : 1;
}

/* As many points as one access of the widest dtype moves. */
static int choose_width(const struct map_step *map, const struct map_layout *layout, int point_cost)
{
    enum { ACCESS_BYTES = 16, WIDEST = 8, USUAL = 4, NARROWEST = 2 };
    const struct map_recipe *recipe = layout->recipe;
    int width = WIDEST, packed = recipe_packed_dimension(recipe);
    if (recipe->columns || !(recipe->loaded & recipe->contiguous) ||
        WIDEST * point_cost > MAX_PASS_COST / 2 || WIDEST * recipe->n_reductions > MAX_FOLDED_VALUES)
        width = recipe->columns && USUAL * recipe->n_reductions > MAX_TOTALS ? NARROWEST : USUAL;
    for (int view = 0; view < recipe->n_views; view++) {
        if (recipe->dtype[view] == HM_NO_DTYPE ||
            (is_streamed(recipe, view) && !(recipe->moves[view] >> packed & 1)))
            continue;
        bool is_whole = is_streamed(recipe, view) && recipe->contiguous >> view & 1;
        width = (int)min64(width, is_whole ? ACCESS_BYTES / (int64_t)dtype_size(recipe->dtype[view]) : USUAL);
    }
    while (points_of(map) >= LARGE_STEP && width > NARROWEST &&
           width >= 2 * map->shape[layout->dimension[packed]])
        width /= 2;
    return width;
}

static void choose_width_and_depth(const struct map_step *map, struct map_layout *layout)
{
    struct map_recipe *recipe = layout->recipe;
    int point_bytes = 0, point_cost = 0;
    for (int view = 0; view < recipe->n_views; view++)
        if (recipe->loaded >> view & 1 && recipe->moves[view] == (1 << recipe->rank) - 1)
            point_bytes += (int)dtype_size(recipe->dtype[view]);
    for (int i = 0; i < recipe->n_instructions; i++)
        point_cost += instruction_cost(&recipe->code[i]);
    recipe->width = choose_width(map, layout, point_cost);

    /* A MAP has more threads at once than a REDUCE, so each needs fewer loads in flight. */
    int deepest = recipe->n_reductions || point_bytes * recipe->width < 16 ? MAX_DEPTH : 2;
    int points = recipe->width;
    while (points < deepest * recipe->width && points * point_bytes < BYTES_IN_FLIGHT &&
           2 * points * point_cost <= MAX_PASS_COST &&
           2 * points * max64(recipe->n_reductions, 1) <= MAX_FOLDED_VALUES)
        points *= 2;
    recipe->depth = points / recipe->width;
}

/* The addresses of the jobs have no say, since the order of a reduction follows from this. */
static bool is_better_interleaved(const struct map_layout *layout)
{
    const struct map_recipe *recipe = layout->recipe;
    int packed = recipe_packed_dimension(recipe);
    bool is_tiled = recipe->kept_rank && !recipe->n_reductions, is_better = false;
    for (int view = 0; view < recipe->n_views; view++) {
        const struct operand *operand = layout->operands[view];
        if (recipe->dtype[view] == HM_NO_DTYPE)
            continue;
        if (!is_streamed(recipe, view))
            return true;
        if (!(recipe->contiguous >> view & 1)) {
            is_better |= recipe->moves[view] >> packed & 1 && !(is_tiled && recipe->loaded >> view & 1);
            continue;
        }
        int64_t starts = operand->offset;
        for (int d = 0; d < recipe->rank; d++)
            starts |= d == packed ? 0 : operand->stride[layout->dimension[d]];
        is_better |= starts % recipe->width != 0;
    }
    return is_better;
}

static double reach_of(const struct map_step *map, const struct operand *operand, int rank, int64_t length)
{
    double reach = 0;
    for (int d = 0; d < rank; d++)
        reach += fabs((double)operand->stride[d]) * (double)(d ? map->shape[d] : length);
    return reach;
}

bool map_is_narrow(const struct map_step *map, int64_t length)
{
    double largest = (double)length;
    for (int d = 1; d < map->rank; d++)
        largest *= (double)max64(map->shape[d], 1);
    for (int i = 0; i < map->n_operands; i++)
        largest = fmax(largest, reach_of(map, &map->operands[i], map->rank, length));
    /* A strip's results may lie far apart. */
    for (int r = 0; r < map->n_reductions; r++)
        largest = fmax(largest, reach_of(map, &map->reductions[r].result, map->kept_rank, length));
    return largest <= INT32_MAX;
}

/* IEEE 754 fixes the rounding of all else. */
static bool calls_math_library(const struct map_step *map)
{
    bool calls = false;
    for (const struct instruction *in = map->code; in < map->code + map->n_instructions; in++)
        calls |= dtype_is_float(in->type) && op_cost(in->op, in->type).calls >= 1;
    for (int r = 0; r < map->n_reductions; r++)
        calls |= map->reductions[r].kind >= REDUCE_NORM;
    return calls;
}

hm_status map_layout_build(const struct map_step *map, bool deterministic, struct map_layout *layout,
                           struct error *err)
{
    struct map_recipe *recipe = calloc(1, sizeof *recipe + (size_t)map->n_instructions * sizeof *map->code);
    if (!recipe)
        return fail_no_memory(err);
    *layout =
        (struct map_layout){.recipe = recipe, .n_registers = map->n_registers > 1 ? map->n_registers : 1};
    recipe->rank = map->rank;
    recipe->n_instructions = map->n_instructions;
    recipe->n_reductions = map->n_reductions;
    recipe->must_match = deterministic && calls_math_library(map);
    number_operands(map, layout);
    order_dimensions(map, layout);
    choose_width_and_depth(map, layout);
    recipe->is_narrow = map_is_narrow(map, max64(map->shape[0], 1));
    layout->interleaves = is_better_interleaved(layout);
    return HM_OK;
}

/* The fewest bits that count to `items`, or `most`. */
static int bits_for(int64_t items, int most)
{
    int bits = 0;
    while (bits < most && (int64_t)1 << bits < items)
        bits++;
    return bits;
}

static int64_t kept_blocks(const struct map_grid *grid, int lane_bits)
{
    return divide_up(grid->kept, MAP_THREADS >> lane_bits);
}

static void spread_map(const struct map_recipe *recipe, int multiprocessors, struct map_grid *grid)
{
    grid->lane_bits = MAP_THREAD_BITS -
                      bits_for(grid->kept, grid->spacing_bits == TILE_BITS ? MAP_THREAD_BITS - TILE_BITS : 5);
    grid->lane_bits = recipe->kept_rank ? bits_for(grid->swept, grid->lane_bits) : grid->lane_bits;
    grid->kept_blocks = kept_blocks(grid, grid->lane_bits);
    /* One pass for each thread; a small step ends sooner with shallower passes on more multiprocessors. */
    int64_t rounds = divide_up(grid->swept, 1 << grid->lane_bits);
    int64_t splits =
        max64(divide_up(rounds, recipe->depth), min64(rounds, multiprocessors / grid->kept_blocks));
    grid->splits = divide_up(splits, divide_up(splits, MAX_SPLITS));
}

/* `wave` blocks fill the GPU. */
static int choose_lane_bits(const struct map_recipe *recipe, const struct map_grid *grid, int64_t wave)
{
    bool is_small = grid->kept * grid->swept <= wave * MAP_THREADS / 4;
    int bits = bits_for(is_small ? grid->swept : divide_up(grid->swept, recipe->depth), MAP_THREAD_BITS);
    int fewest = 5;
    if (recipe->columns) {
        /* Neighbours read at least a cache line of each row. Reading more leaves the last block more to
         * merge. */
        bits = (int)min64(bits, MAP_THREAD_BITS - bits_for(grid->kept, 3));
        bool has_long_runs = grid->extent[recipe->kept_rank - 1] >= 8;
        while (has_long_runs && bits > 3 && kept_blocks(grid, bits) > wave / 8)
            bits--;
        fewest = has_long_runs ? 0 : fewest;
    } else {
        bits = (int)max64(bits, bits_for(grid->swept, 1));
        /* Where a warp would have only a pass or two, starting and merging take most of its time. */
        fewest = (int)min64(fewest, max64(bits_for(divide_up(grid->swept, 4 * recipe->depth), fewest), 3));
    }
    /* With kept items to spare, fewer lanes mean less merging. */
    while (bits > fewest && kept_blocks(grid, bits - 1) >= 2 * wave)
        bits--;
    return bits;
}

static void spread_reduce(const struct map_recipe *recipe, int multiprocessors, int counters,
                          struct map_grid *grid)
{
    int64_t wave = REDUCE_BLOCKS * multiprocessors;
    grid->lane_bits = choose_lane_bits(recipe, grid, wave);
    grid->kept_blocks = kept_blocks(grid, grid->lane_bits);
    grid->splits = 1;
    /* Merging the splits costs about as much as two passes. */
    int64_t passes = divide_up(grid->swept, recipe->depth << grid->lane_bits);
    if (passes <= 2 || grid->kept_blocks > counters)
        return;
    /* One nearly full wave, or else several, so that the ragged last one matters little. */
    int64_t splits = grid->kept_blocks <= wave / 8
                         ? min64(passes, wave / grid->kept_blocks)
                         : min64(passes / 4, divide_up(3 * wave, grid->kept_blocks));
    grid->splits = min64(max64(splits, divide_up(passes, MAX_PASSES)), MAX_SPLITS);
}

struct window map_grid_window(const struct map_grid *grid, struct section section)
{
    return window_of(section, grid->all_kept, grid->all_swept, FEWEST_KEPT);
}

static int64_t packs_in(int64_t points, int width, int spacing_bits)
{
    int64_t spacing = 1 << spacing_bits, run = width * spacing;
    return points / run * spacing + min64(points % run, spacing);
}

/* Up to a warp's worth, unless that leaves many packs at a row's end nearly empty. */
static int choose_spacing_bits(const struct map_layout *layout, const int64_t *shape)
{
    enum { WARP_BITS = 5, FEW_ROWS = 8 };
    const struct map_recipe *recipe = layout->recipe;
    int64_t points = shape[layout->dimension[recipe_packed_dimension(recipe)]], rows = 1;
    for (int d = recipe->kept_rank; d < recipe->rank; d++)
        rows *= shape[layout->dimension[d]];
    /* Results are written point by point, which matters if each has few terms. */
    if (!layout->interleaves && !(recipe->columns && rows <= FEW_ROWS))
        return 0;
    int bits = recipe->kept_rank && !recipe->n_reductions ? TILE_BITS : WARP_BITS;
    int64_t fewest = divide_up(points, recipe->width);
    while (bits && packs_in(points, recipe->width, bits) > fewest + fewest / 4)
        bits--;
    return bits;
}

void map_grid_choose(const struct map_step *map, const struct map_layout *layout, int64_t length,
                     int64_t n_sections, int multiprocessors, int counters, struct map_grid *grid)
{
    const struct map_recipe *recipe = layout->recipe;
    *grid = (struct map_grid){.all_kept = 1, .all_swept = 1};
    for (int d = 0; d < map->rank; d++)
        grid->shape[d] = d ? map->shape[d] : length;
    grid->spacing_bits = choose_spacing_bits(layout, grid->shape);
    for (int d = 0; d < map->rank; d++) {
        int64_t points = grid->shape[layout->dimension[d]];
        grid->extent[d] = d == recipe_packed_dimension(recipe)
                              ? packs_in(points, recipe->width, grid->spacing_bits)
                              : points;
        *(d < recipe->kept_rank ? &grid->all_kept : &grid->all_swept) *= grid->extent[d];
    }
    struct window largest = map_grid_window(grid, (struct section){0, n_sections});
    grid->kept = range_size(largest.kept);
    grid->swept = range_size(largest.swept);
    if (grid->kept && recipe->n_reductions)
        spread_reduce(recipe, multiprocessors, counters, grid);
    else if (grid->kept && grid->swept)
        spread_map(recipe, multiprocessors, grid);
}
