/* Values become unsigned keys in the wanted order. A row's candidates gather in a buffer of twice `keep`;
 * when it fills, the worse half goes, and from then on so does whatever cannot beat the rest. A full sort is
 * the case in which the buffer holds the whole row; if it needs no positions, it moves bare keys. */
#include "backend/cpu/radix.h"
#include "backend/cpu/steps.h"
#include "backend/cpu/view.h"
#include "kernels/common/scalar.h"

#include <tgmath.h>

/* A buffer this long is sorted by all the threads together, so that they need not have one each. */
#define SHARED_BUFFER 131072

struct sorting {
    const struct call *call;
    int64_t length, keep, capacity;
    int64_t grain;       /* rows */
    struct call one_row; /* with a pool only if all the threads share a row */
};

static struct sorting sorting_of(const struct call *call)
{
    const struct sort_step *sort = &call->step->sort;
    struct sorting work = {.call = call, .one_row = *call, .length = step_length(call->step, call->slots)};
    work.keep = sort->keep < 0 ? work.length : min64(sort->keep, work.length);
    work.capacity = min64(2 * work.keep + 8, work.length);
    work.one_row.pool = work.capacity >= SHARED_BUFFER ? call->pool : NULL;
    work.grain =
        work.one_row.pool ? max64(sort->rows, 1) : parallel_grain(2 * work.length + 30 * work.capacity);
    return work;
}

static inline float widened(hm_dtype dtype, const void *halves, int64_t i)
{
    uint16_t half = ((const uint16_t *)halves)[i];
    return dtype == HM_FLOAT16 ? f32_from_f16(half) : f32_from_bf16(half);
}

#define FLOAT_KEYS(T, Bits, element)                                                                         \
    for (int i = 0; i < count; i++) {                                                                        \
        T value = (element) + 0; /* -0 + 0 is 0 */                                                           \
        Bits bits, all = ~(Bits)0, sign = all - all / 2;                                                     \
        memcpy(&bits, &value, sizeof bits);                                                                  \
        keys[i] = (value != value ? all : bits & sign ? ~bits : bits | sign) ^ (Bits)flip;                   \
    }

VECTORIZED static void make_keys(const struct sort_step *sort, const void *values, int count,
                                 uint64_t *restrict keys)
{
    uint64_t flip = sort->descending ? UINT64_MAX : 0;
    switch (sort->dtype) {
    case HM_INT32:
        for (int i = 0; i < count; i++)
            keys[i] = ((const uint32_t *)values)[i] ^ (uint32_t)INT32_MIN ^ (uint32_t)flip;
        break;
    case HM_INT64:
        for (int i = 0; i < count; i++)
            keys[i] = ((const uint64_t *)values)[i] ^ (uint64_t)INT64_MIN ^ flip;
        break;
    case HM_FLOAT32: FLOAT_KEYS(float, uint32_t, ((const float *)values)[i]) break;
    case HM_FLOAT64: FLOAT_KEYS(double, uint64_t, ((const double *)values)[i]) break;
    case HM_FLOAT16: FLOAT_KEYS(float, uint32_t, widened(HM_FLOAT16, values, i)) break;
    default: FLOAT_KEYS(float, uint32_t, widened(HM_BFLOAT16, values, i))
    }
}

/* Returns the row's first `keep` items, in one of the two buffers; NULL if the sort is abandoned. */
static const struct item *best_of_row(const struct sorting *work, const char *row, struct item *items,
                                      struct item *spare)
{
    const struct sort_step *sort = &work->call->step->sort;
    int size = (int)dtype_size(sort->dtype), key_size = (int)dtype_size(register_type(sort->dtype));
    int64_t held = 0;
    uint64_t keys[BLOCK], bar = 0;
    bool has_bar = false;
    for (int64_t start = 0; start < work->length; start += BLOCK) {
        if (call_is_abandoned(work->call))
            return NULL;
        int count = (int)min64(BLOCK, work->length - start);
        make_keys(sort, row + start * size, count, keys);
        for (int i = 0; i < count; i++) {
            if (has_bar && keys[i] >= bar)
                continue;
            if (held == work->capacity) {
                if (radix_sort(&work->one_row, items, spare, held, sizeof *items, key_size) != items)
                    memcpy(items, spare, (size_t)work->keep * sizeof *items);
                held = work->keep;
                bar = items[held - 1].key;
                has_bar = true;
            }
            items[held++] = (struct item){keys[i], start + i};
        }
    }
    return radix_sort(&work->one_row, items, spare, held, sizeof *items, key_size);
}

struct sorted_row {
    const struct sorting *work;
    int64_t number;
    const char *values;
    const struct item *best;
};

/* Values are fetched by position, since a key forgets a zero's sign and a NaN's bits. */
#define FETCH(T)                                                                                             \
    for (int64_t i = first; i < end; i++)                                                                    \
    ((T *)slots[sort->values].address)[start + i] = ((const T *)row->values)[row->best[i].position]

static void write_piece(void *context, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const struct sorted_row *row = context;
    const struct sort_step *sort = &row->work->call->step->sort;
    const union slot *slots = row->work->call->slots;
    int64_t start = row->number * row->work->keep;
    if (call_is_abandoned(row->work->call))
        return;
    if (sort->values != NO_SLOT && dtype_is_half(sort->dtype))
        for (int64_t i = first; i < end; i++)
            ((float *)slots[sort->values].address)[start + i] =
                widened(sort->dtype, row->values, row->best[i].position);
    else if (sort->values != NO_SLOT)
        BY_SIZE(dtype_size(sort->dtype), FETCH)
    if (sort->positions != NO_SLOT)
        for (int64_t i = first; i < end; i++)
            ((int64_t *)slots[sort->positions].address)[start + i] = row->best[i].position;
}

/* Between values' bits and their keys, either way. In a value, `negative` is `sign`; in a key, it is 0. */
#define RECODE(Bits)                                                                                         \
    Bits all = ~(Bits)0, sign = all - all / 2, negative = to_keys ? sign : 0;                                \
    Bits mirror = dtype_is_float(sort->dtype) ? all : 0, flip = sort->descending ? all : 0;                  \
    for (int64_t i = 0; i < count; i++) {                                                                    \
        Bits bits = ((const Bits *)from)[i] ^ (to_keys ? 0 : flip);                                          \
        ((Bits *)to)[i] = bits ^ ((bits & sign) == negative ? mirror | sign : sign) ^ (to_keys ? flip : 0);  \
    }

VECTORIZED static void recode(const struct sort_step *sort, const void *restrict from, void *restrict to,
                              int64_t count, bool to_keys)
{
    if (dtype_size(sort->dtype) == 4) {
        RECODE(uint32_t)
    } else {
        RECODE(uint64_t)
    }
}

#define FIND_TWINS(T)                                                                                        \
    for (int64_t i = 0; i < count; i++) {                                                                    \
        T value = ((const T *)values)[i];                                                                    \
        found |= (value != value) | ((value == 0) & (copysign(1, value) < 0));                               \
    }

/* NaNs, and the two zeros, are equal with different bits: only positions can keep them in their order. */
VECTORIZED static bool needs_positions(hm_dtype dtype, const void *values, int64_t count)
{
    int found = 0;
    if (dtype == HM_FLOAT32)
        FIND_TWINS(float)
    if (dtype == HM_FLOAT64)
        FIND_TWINS(double)
    return found;
}

static bool sort_bare_keys(const struct sorted_row *row, char *scratch)
{
    const struct sorting *work = row->work;
    const struct sort_step *sort = &work->call->step->sort;
    if (sort->positions != NO_SLOT || sort->values == NO_SLOT || work->capacity < work->length ||
        dtype_is_half(sort->dtype) || needs_positions(sort->dtype, row->values, work->length))
        return false;
    int size = (int)dtype_size(sort->dtype);
    char *out = (char *)work->call->slots[sort->values].address + row->number * work->keep * size;
    recode(sort, row->values, scratch, work->length, true);
    void *keys = radix_sort(&work->one_row, scratch, scratch + work->length * size, work->length, size, size);
    if (!call_is_abandoned(work->call))
        recode(sort, keys, out, work->keep, false);
    return true;
}

static void sort_piece(void *context, int64_t first, int64_t end, int worker)
{
    const struct sorting *work = context;
    const struct call *call = work->call;
    const struct sort_step *sort = &call->step->sort;
    struct item *items = (struct item *)call->scratch + 2 * work->capacity * worker;
    for (struct sorted_row row = {.work = work, .number = first}; row.number < end; row.number++) {
        row.values = (char *)call->slots[sort->in].address +
                     row.number * work->length * (int64_t)dtype_size(sort->dtype);
        if (sort_bare_keys(&row, (char *)items))
            continue;
        row.best = best_of_row(work, row.values, items, items + work->capacity);
        parallel_for(call->pool, work->keep, work->one_row.pool ? parallel_grain(4) : work->keep, write_piece,
                     &row);
    }
}

static void run_sort(const struct call *call)
{
    struct sorting work = sorting_of(call);
    if (work.keep > 0)
        parallel_for_range(call->pool, share_of(call->section, call->step->sort.rows, 1), work.grain,
                           sort_piece, &work);
}

static int64_t sort_scratch_bytes(const struct call *call)
{
    struct sorting work = sorting_of(call);
    int64_t n_workers = min64(divide_up(call->step->sort.rows, work.grain), thread_pool_width(call->pool));
    return n_workers * 2 * work.capacity * (int64_t)sizeof(struct item);
}

static void explain_sort(const struct call *call, struct step_choice *choice)
{
    struct sorting work = sorting_of(call);
    if (work.capacity < work.length)
        choice_set(choice, "select",
                   "only %lld of each row are kept, so most values are passed over unsorted",
                   (long long)work.keep);
    else
        choice_set(choice, "radix sort", "it is stable, and takes linear time whatever the values");
}

const struct step_runner cpu_sort = {run_sort, explain_sort, sort_scratch_bytes};
