#include "backend/reference.h"

#include "backend/elements.h"

#include <math.h>
#include <stdlib.h>

/* Floats add up in float64, and integers modulo 2^64. */
struct sum {
    double real;
    uint64_t wrapped;
};

static void add_product(struct sum *sum, hm_dtype dtype, union slot a, union slot b)
{
    switch (dtype) {
    case HM_INT32: sum->wrapped += (uint64_t)a.i32 * (uint64_t)b.i32; break;
    case HM_INT64: sum->wrapped += (uint64_t)a.i64 * (uint64_t)b.i64; break;
    case HM_FLOAT64: sum->real += a.f64 * b.f64; break;
    default: sum->real += (double)a.f32 * b.f32;
    }
}

static void store_sum(void *array, hm_dtype dtype, int64_t index, struct sum sum)
{
    if (dtype_is_integer(dtype))
        element_set_wrapped(array, dtype, index, sum.wrapped);
    else
        element_set(array, dtype, index, sum.real);
}

static void multiply(const struct gemm_step *gemm, const union slot *slots)
{
    const void *a = operand_address(&gemm->a, slots), *b = operand_address(&gemm->b, slots);
    const int64_t *as = gemm->a.stride, *bs = gemm->b.stride;
    hm_dtype dtype = gemm->c.dtype;
    for (int64_t index = 0; index < gemm->batch * gemm->m * gemm->n; index++) {
        int64_t batch = index / gemm->n / gemm->m, i = index / gemm->n % gemm->m, j = index % gemm->n;
        struct sum sum = {0};
        for (int64_t p = 0; p < gemm->k; p++)
            add_product(&sum, dtype, element_load(a, dtype, batch * as[0] + i * as[1] + p * as[2]),
                        element_load(b, dtype, batch * bs[0] + p * bs[1] + j * bs[2]));
        store_sum(operand_address(&gemm->c, slots), dtype, index, sum);
    }
}

static void multiply_sparse(const struct spmm_step *spmm, const union slot *slots)
{
    const int32_t *indptr = slots[spmm->indptr].address, *indices = slots[spmm->indices].address;
    const void *b = operand_address(&spmm->b, slots);
    hm_dtype dtype = spmm->c.dtype;
    int64_t height = spmm->transposed ? spmm->columns : spmm->rows;
    for (int64_t j = 0; j < spmm->n; j++) {
        struct sum *sums = calloc((size_t)height, sizeof *sums);
        ck_assert_ptr_nonnull(sums);
        for (int64_t row = 0; row < spmm->rows; row++)
            for (int64_t entry = indptr[row]; entry < indptr[row + 1]; entry++) {
                int64_t from = spmm->transposed ? row : indices[entry],
                        to = spmm->transposed ? indices[entry] : row;
                add_product(&sums[to], dtype, element_load(slots[spmm->values].address, dtype, entry),
                            element_load(b, dtype, from * spmm->b.stride[0] + j * spmm->b.stride[1]));
            }
        for (int64_t i = 0; i < height; i++)
            store_sum(operand_address(&spmm->c, slots), dtype, i * spmm->c.stride[0] + j * spmm->c.stride[1],
                      sums[i]);
        free(sums);
    }
}

static void expand_rows(const struct rows_step *rows, const union slot *slots)
{
    const int32_t *indptr = slots[rows->indptr].address;
    for (int32_t row = 0; row < slots[rows->rows_slot].i64; row++)
        for (int32_t entry = indptr[row]; entry < indptr[row + 1]; entry++)
            ((int32_t *)slots[rows->out].address)[entry] = row;
}

static void column_counts(const struct column_counts_step *step, int64_t entries, const union slot *slots)
{
    const int32_t *indices = slots[step->indices].address;
    int32_t *counts = slots[step->out].address;
    for (int64_t column = 0; column < slots[step->columns].i64; column++)
        counts[column] = 0;
    while (entries--)
        counts[indices[entries]]++;
}

static long double factor_at(const struct scale_step *step, const union slot *slots, int slot, int64_t index)
{
    return slot == NO_SLOT ? 1 : element_get(slots[slot].address, step->dtype, index);
}

static void scale(const struct scale_step *step, const union slot *slots)
{
    const int32_t *indptr = slots[step->indptr].address, *indices = slots[step->indices].address;
    void *out = slots[step->out].address;
    for (int64_t row = 0; row < step->rows; row++) {
        long double sums[] = {[ROW_NORM_NONE] = 1, [ROW_NORM_2] = 0};
        for (int32_t entry = indptr[row]; entry < indptr[row + 1]; entry++) {
            long double value = element_get(slots[step->values].address, step->values_dtype, entry) *
                                factor_at(step, slots, step->column_factors, indices[entry]) *
                                factor_at(step, slots, step->row_factors, row);
            element_set(out, step->dtype, entry, value);
            sums[ROW_NORM_SUM] += value;
            sums[ROW_NORM_1] += fabsl(value);
            sums[ROW_NORM_2] += value * value;
        }
        sums[ROW_NORM_2] = sqrtl(sums[ROW_NORM_2]);
        for (int32_t entry = indptr[row]; entry < indptr[row + 1]; entry++)
            element_set(out, step->dtype, entry, element_get(out, step->dtype, entry) / sums[step->norm]);
    }
}

static void scan(const struct scan_step *step, int64_t length, const union slot *slots)
{
    union slot one = {0};
    element_set(&one, step->dtype, 0, 1);
    for (int64_t line = 0; line < step->outer * step->inner; line++) {
        struct sum sum = {0};
        for (int64_t i = 0; i < length; i++) {
            int64_t index = (line / step->inner * length + i) * step->inner + line % step->inner;
            add_product(&sum, step->dtype, element_load(slots[step->in].address, step->dtype, index), one);
            store_sum(slots[step->out].address, step->dtype, index, sum);
        }
    }
}

struct ranked {
    long double value;
    bool is_nan, descending;
    int64_t position;
};

static int compare_ranked(const void *first, const void *second)
{
    const struct ranked *a = first, *b = second;
    int order =
        a->is_nan || b->is_nan ? a->is_nan - b->is_nan : (a->value > b->value) - (a->value < b->value);
    if (order == 0)
        return a->position < b->position ? -1 : 1;
    return a->descending ? -order : order;
}

static void sort(const struct sort_step *step, int64_t length, const union slot *slots)
{
    const void *in = slots[step->in].address;
    int64_t keep = step->keep < 0 ? length : step->keep;
    struct ranked *ranks = calloc((size_t)length + 1, sizeof *ranks);
    ck_assert_ptr_nonnull(ranks);
    for (int64_t row = 0; row < step->rows; row++) {
        for (int64_t i = 0; i < length; i++) {
            long double value = element_get(in, step->dtype, row * length + i);
            ranks[i] = (struct ranked){value, isnan(value), step->descending, i};
        }
        qsort(ranks, (size_t)length, sizeof *ranks, compare_ranked);
        for (int64_t i = 0; i < keep; i++) {
            if (step->values != NO_SLOT)
                element_set(slots[step->values].address, register_type(step->dtype), row * keep + i,
                            ranks[i].value);
            if (step->positions != NO_SLOT)
                ((int64_t *)slots[step->positions].address)[row * keep + i] = ranks[i].position;
        }
    }
    free(ranks);
}

static void run_steps(const struct plan *plan, int first, int end, const union slot *slots)
{
    for (const struct step *step = plan->steps + first; step < plan->steps + end; step++)
        switch (step->kind) {
        case STEP_GEMM: multiply(&step->gemm, slots); break;
        case STEP_SPMM: multiply_sparse(&step->spmm, slots); break;
        case STEP_ROWS: expand_rows(&step->rows, slots); break;
        case STEP_COLUMN_COUNTS: column_counts(&step->column_counts, step_length(step, slots), slots); break;
        case STEP_SCALE: scale(&step->scale, slots); break;
        case STEP_SCAN: scan(&step->scan, step_length(step, slots), slots); break;
        case STEP_SORT: sort(&step->sort, step_length(step, slots), slots); break;
        default: reference_map(plan, step, slots);
        }
}

void reference_run(const struct plan *plan, const union slot *slots, int64_t *passes, bool *converged)
{
    if (plan->steps->kind != STEP_LOOP) {
        run_steps(plan, 0, plan->n_steps, slots);
        return;
    }
    const struct loop_step *loop = &plan->steps->loop;
    for (*passes = 0; *passes < loop->passes; ++*passes) {
        run_steps(plan, 1, 1 + loop->n_test, slots);
        *converged = loop->stop != NO_SLOT && *(int64_t *)slots[loop->stop].address != 0;
        if (*converged)
            return;
        run_steps(plan, 1 + loop->n_test, plan->n_steps, slots);
    }
}
