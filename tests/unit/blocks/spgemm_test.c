/* Runs the GPU's sparse product on the emulator, against plain loops. */
#include "base/common.h"
#include "emulator.h"
#include "kernels/sparse/sparse.h"
#include "unit.h"

#include <string.h>

static void *zeros(int64_t count, size_t size)
{
    return memset(emulator_allocate(count * (int64_t)size), 0, (size_t)count * size);
}

static void run_pass(struct spgemm_pass pass, struct spgemm_launching how, int64_t sections)
{
    int64_t share = pass.starts[pass.rows] / sections + 1;
    for (pass.end = 0; sections--;) {
        pass.first = pass.end;
        pass.end += share;
        how.scratch = emulator_allocate(spgemm_scratch_bytes(&pass, &how));
        ck_assert(spgemm_load() == cudaSuccess && spgemm_launch(&pass, &how, NULL) == cudaSuccess);
    }
}

struct matrix {
    int32_t *indptr, *indices;
    double *values;
};

/* Its rows come in runs of about one length, from empty to full. Its columns are `spacing` apart. */
static struct matrix random_matrix(int rows, int columns, int spacing)
{
    struct matrix m = {zeros(rows + 1, sizeof(int32_t)), NULL, NULL};
    for (int row = 0, length = 0; row < rows; row++) {
        length = row && random_below(3) ? length : (int)PICK(0, 0, 1, 3, 8, 20, 200, 512, 513);
        m.indptr[row + 1] = m.indptr[row] + (int32_t)min64(length, columns);
    }
    m.indices = zeros(m.indptr[rows], sizeof(int32_t));
    m.values = zeros(m.indptr[rows], sizeof(double));
    for (int row = 0; row < rows; row++) {
        for (int entry = m.indptr[row], column = 0; entry < m.indptr[row + 1]; column++) {
            if (random_below(columns - column) < m.indptr[row + 1] - entry) {
                m.indices[entry] = column * spacing;
                m.values[entry++] = 1 + (int)random_below(9);
            }
        }
    }
    return m;
}

TEST_EACH(the_blocks_of_a_sparse_product_agree_with_plain_loops, 80)
{
    emulator_reset((uint64_t)_i);
    int rows = (int)PICK(1, 7, 30), depth = (int)PICK(1, 5, 8, 40),
        columns = (int)PICK(1, 33, 1024, 1025, 9000);
    int spacing = (int)PICK(1, 1, 37, 3001);
    int64_t sections = PICK(1, 1, 2, 4);
    struct spgemm_launching how = {.multiprocessors = (int)PICK(1, 2),
                                   .most_scratch_bytes = PICK(1, 9000, 1 << 23)};
    struct matrix a = random_matrix(rows, depth, 1), b = random_matrix(depth, columns, spacing);
    int64_t *starts = zeros(rows + 1, sizeof *starts), terms = 0;
    uint32_t *running = zeros(a.indptr[rows], sizeof *running),
             *shifts = zeros(a.indptr[rows], sizeof *shifts);
    double *dense = zeros((int64_t)rows * columns, sizeof *dense);
    for (int row = 0; row < rows; starts[++row] = terms) {
        for (int entry = a.indptr[row]; entry < a.indptr[row + 1]; entry++) {
            int k = a.indices[entry];
            for (int met = b.indptr[k]; met < b.indptr[k + 1]; met++, terms++)
                dense[row * columns + b.indices[met] / spacing] += a.values[entry] * b.values[met];
            running[entry] = (uint32_t)terms;
            shifts[entry] = (uint32_t)b.indptr[k + 1] - running[entry];
        }
    }

    struct matrix c = {zeros(rows + 1, sizeof(int32_t)), NULL, NULL};
    memset(c.indptr + 1, -1, sizeof(int32_t) * (size_t)rows);
    struct spgemm_pass pass = {SPGEMM_COUNTS,        HM_FLOAT64,           rows,
                               columns * spacing,    .starts = starts,     .running = running,
                               .shifts = shifts,     .a_indptr = a.indptr, .b_indices = b.indices,
                               .a_values = a.values, .b_values = b.values, .out = c.indptr + 1};
    run_pass(pass, how, sections);
    for (int row = 0; row < rows; row++) {
        int count = 0;
        for (int column = 0; column < columns; column++)
            count += dense[row * columns + column] != 0;
        ck_assert_int_eq(c.indptr[row + 1], count);
        c.indptr[row + 1] += c.indptr[row];
    }
    pass.result = SPGEMM_COLUMNS;
    pass.c_indptr = c.indptr;
    pass.out = c.indices = zeros(c.indptr[rows], sizeof(int32_t));
    run_pass(pass, how, sections);
    pass.result = SPGEMM_VALUES;
    pass.c_indices = c.indices;
    for (int in_order = 0; in_order < 2; in_order++) {
        pass.out = c.values = zeros(c.indptr[rows], sizeof(double));
        how.in_order = in_order;
        run_pass(pass, how, sections);
        int wrong = 0;
        for (int at = 0, entry = 0; at < rows * columns; at++) {
            if (dense[at] == 0)
                continue;
            wrong += c.indices[entry] != at % columns * spacing || c.values[entry] != dense[at];
            entry++;
        }
        ck_assert_int_eq(wrong, 0);
    }
}
