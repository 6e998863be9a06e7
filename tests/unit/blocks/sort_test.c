/* Runs the GPU's sorts on the emulator, against qsort. */
#include "emulator.h"
#include "kernels/order/order.h"
#include "unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const hm_dtype dtypes[] = {HM_FLOAT32, HM_INT32, HM_FLOAT64, HM_INT64};

enum pattern { ANY_BITS, FEW_VALUES, EDGES, CLOSE, ALL_ALIKE, RISING, FALLING, N_PATTERNS };

static int size_of(hm_dtype dtype)
{
    return dtype == HM_FLOAT32 || dtype == HM_INT32 ? 4 : 8;
}

static uint64_t bits_at(const void *array, hm_dtype dtype, int64_t i)
{
    return size_of(dtype) == 4 ? ((const uint32_t *)array)[i] : ((const uint64_t *)array)[i];
}

/* A long double holds every value of every dtype. */
static long double value_at(const void *array, hm_dtype dtype, int64_t i)
{
    switch (dtype) {
    case HM_INT32: return ((const int32_t *)array)[i];
    case HM_INT64: return ((const int64_t *)array)[i];
    case HM_FLOAT32: return ((const float *)array)[i];
    default: return ((const double *)array)[i];
    }
}

static void fill(void *array, hm_dtype dtype, int64_t count, enum pattern pattern)
{
    const int top = 8 * size_of(dtype) - 1;
    const uint64_t sign = (uint64_t)1 << top, infinity = top == 31 ? 0x7F800000 : 0x7FF0000000000000;
    const uint64_t edges[] = {0, 0, 0, 1, infinity - 1, infinity, infinity + 1, sign - 1};
    const uint64_t base = random_word(), spread = (uint64_t)1 << random_below(top);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = random_word(), any_sign = bits & sign;
        switch (pattern) {
        case FEW_VALUES: bits = any_sign | (bits % 3) << (top - 2); break;
        case EDGES: bits = any_sign | edges[bits % 8]; break;
        case CLOSE: bits = base + bits % spread; break;
        case ALL_ALIKE: bits = base % 2 ? any_sign : (base & sign) | edges[base / 2 % 8]; break;
        case RISING: bits = (uint64_t)i / 3; break;
        case FALLING: bits = (uint64_t)(count - i); break;
        default: break;
        }
        if (top == 31)
            ((uint32_t *)array)[i] = (uint32_t)bits;
        else
            ((uint64_t *)array)[i] = bits;
    }
}

struct entry {
    long double value;
    int64_t position;
    bool is_nan;
};

static int direction;

static int compare(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order =
        a->is_nan || b->is_nan ? a->is_nan - b->is_nan : (a->value > b->value) - (a->value < b->value);
    return order ? order * direction : (a->position > b->position) - (a->position < b->position);
}

/* Every bit counts, but those of a NaN that is sorted without its position. */
static int64_t count_wrong(const struct sort_problem *p)
{
    struct entry *entries = emulator_allocate(p->length * (int64_t)sizeof *entries);
    int64_t wrong = 0;
    direction = p->descending ? -1 : 1;
    for (int64_t row = 0; row < p->rows; row++) {
        for (int64_t i = 0; i < p->length; i++) {
            long double value = value_at(p->in, p->dtype, row * p->length + i);
            entries[i] = (struct entry){value, i, isnan(value)};
        }
        qsort(entries, (size_t)p->length, sizeof *entries, compare);
        for (int64_t rank = 0; rank < p->keep; rank++) {
            int64_t from = row * p->length + entries[rank].position, to = row * p->keep + rank;
            wrong += p->positions && p->positions[to] != entries[rank].position;
            if (p->values && !p->positions && entries[rank].is_nan)
                wrong += !isnan(value_at(p->values, p->dtype, to));
            else if (p->values)
                wrong += bits_at(p->values, p->dtype, to) != bits_at(p->in, p->dtype, from);
        }
    }
    return wrong;
}

/* Makes the float32 values bfloat16 ones, and returns those. */
static const void *halved(uint32_t *values, int64_t count)
{
    uint16_t *halves = emulator_allocate(count * (int64_t)sizeof *halves);
    for (int64_t i = 0; i < count; i++) {
        halves[i] = (uint16_t)(values[i] >> 16);
        values[i] = (uint32_t)halves[i] << 16;
    }
    return halves;
}

/* Turns follow one another through the dtypes, the results that are wanted, and the patterns. */
static void check_sort(int turn, int64_t rows, int64_t length, int64_t keep, enum sort_method method)
{
    struct sort_problem p = {.dtype = dtypes[turn % 4],
                             .rows = rows,
                             .length = length,
                             .keep = keep,
                             .descending = random_below(2),
                             .wants_positions = turn / 4 % 2};
    void *in = emulator_allocate(rows * length * size_of(p.dtype));
    fill(in, p.dtype, rows * length, turn % N_PATTERNS);
    p.in = in;
    if (p.wants_positions)
        p.positions = emulator_allocate(rows * keep * (int64_t)sizeof *p.positions);
    if (!p.wants_positions || random_below(4))
        p.values = emulator_allocate(rows * keep * size_of(p.dtype));
    struct sort_problem launched = p;
    if (p.dtype == HM_FLOAT32 && turn % 3 == 1)
        launched.dtype = HM_BFLOAT16, launched.in = halved(in, rows * length);
    launched.scratch = emulator_allocate(sort_scratch_bytes(&launched, method));
    ck_assert(sort_load() == cudaSuccess && sort_launch(&launched, method, NULL) == cudaSuccess);
    ck_assert_msg(!count_wrong(&p), "turn %d: %lld of %lldx%lld", turn, p.keep, p.rows, p.length);
}

enum { TURNS = 8 * N_PATTERNS };

static int64_t most_of(int64_t length)
{
    return random_below(2) ? length : length - random_below(length / 2 + 1);
}

TEST(short_rows_are_sorted_in_tiles)
{
    for (int turn = 0; turn < 6 * TURNS; turn++) {
        emulator_reset((uint64_t)turn);
        int64_t length = PICK(1 + random_below(17), 1 + random_below(300), 1 + random_below(4096),
                              (int64_t)1 << random_below(13));
        check_sort(turn, 1 + random_below(9000 / length), length, most_of(length), SORT_IN_TILES);
    }
}

TEST(middling_rows_are_merged)
{
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        emulator_reset((uint64_t)turn);
        int64_t length =
            turn % 25 ? PICK(4097, 8192, 8193, 4097 + random_below(17000)) : 66000 + random_below(9000);
        check_sort(turn, length > 16384 ? 2 : PICK(1, 2), length, most_of(length), SORT_BY_MERGING);
    }
}

TEST(rows_go_to_the_radix_sort_one_by_one)
{
    for (int turn = 0; turn < TURNS; turn++) {
        emulator_reset((uint64_t)turn);
        int64_t length = 1 + random_below(5000);
        check_sort(turn, PICK(1, 2), length, most_of(length), SORT_BY_RADIX);
    }
}

TEST(a_few_values_are_drawn)
{
    for (int turn = 0; turn < TURNS; turn++) {
        emulator_reset((uint64_t)turn);
        check_sort(turn, PICK(1, 3), PICK(256, 4096, 4097, 256 + random_below(15000)), 1 + random_below(10),
                   SORT_BY_DRAWING);
    }
}

TEST(many_values_are_selected_and_then_sorted)
{
    for (int turn = 0; turn < 3 * TURNS; turn++) {
        emulator_reset((uint64_t)turn);
        int64_t length = turn % 33
                             ? PICK(2048, 2048 + random_below(14000), 16385, 16385 + random_below(15000))
                             : 66000 + random_below(9000);
        int64_t keep = PICK(40, length / 4, 40 + random_below(length / 4 - 40));
        check_sort(turn, PICK(1, 2), length, keep, SORT_BY_RADIX_SELECT);
    }
}

TEST(a_few_of_very_many_are_sieved)
{
    for (int turn = 0; turn < TURNS; turn++) {
        emulator_reset((uint64_t)turn);
        int64_t length = turn % 19 ? PICK(64, 8192, 64 + random_below(9000)) : 140000 + random_below(9000);
        check_sort(turn, PICK(1, 3), length, PICK(1, 1 + random_below(length / 64)), SORT_BY_SIEVING);
    }
}

static enum sort_method method_for(int64_t rows, int64_t length, int64_t keep)
{
    return sort_method_for(
        &(struct sort_problem){.dtype = HM_FLOAT32, .rows = rows, .length = length, .keep = keep});
}

/* Each was the fastest by a fifth or more on an H200. */
TEST(the_method_suits_the_sizes)
{
    ck_assert_int_eq(method_for(1, 1 << 20, 4), SORT_BY_DRAWING);
    ck_assert_int_eq(method_for(1, 1 << 20, 128), SORT_BY_RADIX_SELECT);
    ck_assert_int_eq(method_for(512, 65536, 10), SORT_BY_SIEVING);
    ck_assert_int_eq(method_for(32768, 1024, 1), SORT_BY_SIEVING);
    ck_assert_int_eq(method_for(131072, 256, 1), SORT_IN_TILES);
    ck_assert_int_eq(method_for(1, 65536, 65536), SORT_BY_MERGING);
    ck_assert_int_eq(method_for(2, 1 << 22, 1 << 22), SORT_BY_RADIX);
}

TEST(a_merge_carries_only_narrow_positions_and_only_if_they_are_wanted)
{
    struct sort_problem p = {.dtype = HM_FLOAT32, .rows = 1024, .length = 65536, .keep = 65536};
    ck_assert_int_eq(sort_scratch_bytes(&p, SORT_BY_MERGING), p.rows * p.length * 2 * 4);
    p.wants_positions = true;
    ck_assert_int_eq(sort_scratch_bytes(&p, SORT_BY_MERGING), p.rows * p.length * 2 * (4 + 4));
}
