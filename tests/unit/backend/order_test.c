/* SCAN and SORT. */
#include "backend/elements.h"

static const struct {
    int64_t outer, length, inner;
} scans[] = {{1, 0, 1},     {1, 1, 1},     {1, 1000, 1},  {1, 500003, 1}, {9000, 7, 1},
             {5, 20011, 1}, {1, 30000, 3}, {3, 50, 1300}, {40, 1, 9},     {4, 0, 4}};

TEST_EACH(scan_sums_along_the_middle, 4 * COUNT_OF(scans))
{
    hm_dtype type = register_types[_i % 4];
    int64_t count = scans[_i / 4].outer * scans[_i / 4].length * scans[_i / 4].inner;
    struct rig *rig = rig_new(_i, _i % 5 ? 1 : 2);
    struct step *step = rig_step(rig, STEP_SCAN);
    step->length = rig_length(rig, scans[_i / 4].length);
    step->scan =
        (struct scan_step){.dtype = type, .outer = scans[_i / 4].outer, .inner = scans[_i / 4].inner};
    step->scan.in = rig_array(rig, type, count, dtype_is_float(type) ? FILL_SMALL : FILL_WIDE);
    step->scan.out = rig_array(rig, type, count, FILL_JUNK);
    rig_check_and_free(rig);
}

struct sorting {
    int64_t rows, length, keep;
};

static struct sort_step *add_sort(struct rig *rig, hm_dtype type, struct sorting sizes, bool descending,
                                  enum fill fill)
{
    int64_t kept = sizes.rows * (sizes.keep < 0 ? sizes.length : sizes.keep), omitted = random_below(6);
    struct step *step = rig_step(rig, STEP_SORT);
    step->length = rig_length(rig, sizes.length);
    struct sort_step *sort = &step->sort;
    *sort = (struct sort_step){type, sizes.rows, sizes.keep, descending,
                               .in = rig_array(rig, type, sizes.rows * sizes.length, fill)};
    sort->values = omitted == 0 ? NO_SLOT : rig_array(rig, register_type(type), kept, FILL_JUNK);
    sort->positions = omitted == 1 ? NO_SLOT : rig_array(rig, HM_INT64, kept, FILL_JUNK);
    if (sort->values != NO_SLOT)
        rig->arrays[sort->values].signed_zeros = true;
    return sort;
}

static const struct sorting sorts[] = {
    {1, 0, -1},      {1, 1, -1},        {1, 50, -1},       {3000, 5, -1},      {150, 130, -1},
    {5, 4100, -1},   {2, 140001, -1},   {2000, 9, 1},      {60, 1000, 10},     {1, 100003, 1},
    {2, 50000, 10},  {2, 30000, 1000},  {7, 1000, 1000},   {1, 150000, 66000}, {999, 17, -1},
    {9, 2049, -1},   {3, 4096, -1},     {3, 8193, 8000},   {300, 300, 20},     {40, 3000, 100},
    {1, 100003, 64}, {3, 70001, 17000}, {1, 70001, 17000},
};

TEST_EACH(sort_is_stable_with_nan_largest, 4 * COUNT_OF(sorts))
{
    struct rig *rig = rig_new(_i, _i % 11 ? 1 : 2);
    add_sort(rig, register_types[_i % 4], sorts[_i / 4], random_below(2), FILL_SMALL + _i % 3);
    rig_check_and_free(rig);
}

TEST_EACH(sort_reads_halves, 2 * 3)
{
    static const struct sorting sizes[] = {{40, 9, -1}, {3, 5001, 7}, {2, 300, 299}};
    struct rig *rig = rig_new(_i, 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        add_sort(rig, _i % 2 ? HM_FLOAT16 : HM_BFLOAT16, sizes[i], random_below(2), FILL_SMALL + _i / 2);
    rig_check_and_free(rig);
}

TEST_EACH(sort_without_positions, 4 * 3 * 2)
{
    static const struct sorting sizes[] = {
        {40, 9, -1}, {3, 700, 699}, {1, 140001, -1}, {2, 9001, -1}, {2, 20001, 300}};
    struct rig *rig = rig_new(_i, 1);
    hm_dtype type = register_types[_i % 4];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct sort_step *sort = add_sort(rig, type, sizes[i], _i / 12, FILL_SMALL + _i / 4 % 3);
        sort->positions = NO_SLOT;
        sort->values = rig_array(rig, type, sizes[i].rows * sizes[i].length, FILL_JUNK);
        rig->arrays[sort->values].signed_zeros = true;
    }
    rig_check_and_free(rig);
}

/* On a GPU, rows this long are sorted one by one. */
TEST_EACH(several_rows_may_be_very_long, 6)
{
    if (rig_backend()->host_is_device)
        return;
    struct rig *rig = rig_new(_i, 1);
    struct sort_step *sort = add_sort(rig, _i < 4 ? HM_FLOAT32 : HM_INT64,
                                      (struct sorting){2, (1 << 21) + 3, -1}, _i / 2 == 1, FILL_EDGES);
    if (_i % 2 && sort->values != NO_SLOT)
        sort->positions = NO_SLOT;
    rig_check_and_free(rig);
}

TEST_EACH(selection_copes_with_sorted_input, 4)
{
    struct rig *rig = rig_new(_i, 1);
    struct sort_step *sort =
        add_sort(rig, HM_FLOAT32, (struct sorting){1, 20000, _i / 2 ? 100 : 3}, _i % 2, FILL_SMALL);
    for (int i = 0; i < 20000; i++)
        element_set(rig->arrays[sort->in].host[0], HM_FLOAT32, i, i - i % 3);
    rig_check_and_free(rig);
}
