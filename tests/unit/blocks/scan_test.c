/* Runs the GPU's running totals on the emulator. Its blocks run one by one in a random order, so many find
 * that the earlier tiles never come. */
#include "emulator.h"
#include "kernels/order/order.h"
#include "unit.h"

#include <math.h>

static const hm_dtype dtypes[] = {HM_FLOAT32, HM_INT64, HM_INT32, HM_FLOAT64};
static const enum reduction_kind kinds[] = {REDUCE_SUM, REDUCE_MAX, REDUCE_SUM, REDUCE_PRODUCT, REDUCE_MIN};

/* The totals are exact. */
static int64_t term_for(enum reduction_kind kind, int64_t i)
{
    int64_t small = random_below(19) - 9;
    switch (kind) {
    case REDUCE_SUM: return small;
    case REDUCE_PRODUCT: return small < 0 ? -1 : 1;
    default: return small + (kind == REDUCE_MAX ? i : -i) / 16;
    }
}

#define CHECK_SCAN(T)                                                                                        \
    do {                                                                                                     \
        T *in = emulator_allocate(count * (int64_t)sizeof(T)),                                               \
          *out = emulator_allocate(count * (int64_t)sizeof(T));                                              \
        for (int64_t i = 0; i < count; i++)                                                                  \
            in[i] = (T)term_for(p.kind, i);                                                                  \
        p.in = in, p.out = out;                                                                              \
        ck_assert(scan_load() == cudaSuccess && scan_launch(&p, NULL) == cudaSuccess);                       \
        for (int64_t i = 0; i < count; i++) {                                                                \
            double own = (double)in[i];                                                                      \
            wrong += (double)out[i] !=                                                                       \
                     (i / inner % length ? total_of(p.kind, (double)out[i - inner], own) : own);             \
        }                                                                                                    \
    } while (0)

static double total_of(enum reduction_kind kind, double a, double b)
{
    return kind == REDUCE_SUM       ? a + b
           : kind == REDUCE_PRODUCT ? a * b
           : kind == REDUCE_MAX     ? fmax(a, b)
                                    : fmin(a, b);
}

static void check_scan(int turn, int64_t outer, int64_t length, int64_t inner)
{
    struct scan_problem p = {dtypes[turn % 4], kinds[turn % 5], outer, length, inner, NULL, NULL, NULL};
    int64_t count = outer * length * inner, wrong = 0;
    p.scratch = emulator_allocate(scan_scratch_bytes(&p));
    switch (p.dtype) {
    case HM_INT32: CHECK_SCAN(int32_t); break;
    case HM_INT64: CHECK_SCAN(int64_t); break;
    case HM_FLOAT32: CHECK_SCAN(float); break;
    default: CHECK_SCAN(double);
    }
    ck_assert_msg(!wrong, "turn %d: %lldx%lldx%lld", turn, p.outer, p.length, p.inner);
}

TEST(columns_are_totalled_in_chunks)
{
    for (int turn = 0; turn < 40; turn++) {
        emulator_reset((uint64_t)turn);
        check_scan(turn, PICK(1, 3), 81 + random_below(turn % 7 ? 300 : 6000), PICK(2, 37));
    }
}

TEST(short_lines_are_totalled_in_slabs)
{
    for (int turn = 0; turn < 60; turn++) {
        emulator_reset((uint64_t)turn);
        int64_t inner = PICK(1, 1, 2, 37), length = 1 + random_below(PICK(4, 160 / inner));
        check_scan(turn, 1 + random_below(9000 / length / inner), length, inner);
    }
}

TEST(rows_are_totalled_in_tiles)
{
    for (int turn = 0; turn < 60; turn++) {
        emulator_reset((uint64_t)turn);
        int64_t length =
            PICK(64 + random_below(1000), 64 + random_below(20000), (576 << random_below(6)) + PICK(0, 1));
        check_scan(turn, 1 + random_below(length > 4096 ? 2 : 11), length, 1);
    }
}

TEST(a_long_row_has_a_tree_of_totals)
{
    for (int turn = 0; turn < 4; turn++) {
        emulator_reset((uint64_t)turn);
        check_scan(turn, 1, 310000 + random_below(9000), 1);
    }
}
