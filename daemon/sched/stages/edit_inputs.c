/* A client may write to its inputs at any moment. So ids are read once, and so are rows that go to the disk.
 */
#include "sched/stages/edit_inputs.h"

#include "sched/engine_state.h"

#include <stdlib.h>

static int64_t id_at(const volatile void *ids, hm_dtype dtype, int64_t index)
{
    switch (dtype) {
    case HM_INT8: return ((const volatile int8_t *)ids)[index];
    case HM_INT16: return ((const volatile int16_t *)ids)[index];
    case HM_INT32: return ((const volatile int32_t *)ids)[index];
    case HM_UINT8: return ((const volatile uint8_t *)ids)[index];
    case HM_UINT16: return ((const volatile uint16_t *)ids)[index];
    case HM_UINT32: return ((const volatile uint32_t *)ids)[index];
    default: return ((const volatile int64_t *)ids)[index];
    }
}

static int by_value(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Of repeated ids, the last wins. */
static void leave_out_repeats(int64_t *ids, int64_t count)
{
    int64_t keys[MOST_GIVEN_IDS];
    for (int64_t i = 0; i < count; i++)
        keys[i] = ids[i] * MOST_GIVEN_IDS + i;
    qsort(keys, (size_t)count, sizeof *keys, by_value);
    for (int64_t i = 1; i < count; i++)
        if (keys[i - 1] / MOST_GIVEN_IDS == keys[i] / MOST_GIVEN_IDS)
            ids[keys[i - 1] % MOST_GIVEN_IDS] = -1;
}

static hm_status take_ids(struct job *job, const struct result *result, int64_t n_rows, struct array *host)
{
    const struct slot_source *source = &job->cached->plan->slots[result->part[PART_VALUES]];
    bool is_array = source->kind == SLOT_INPUT;
    const void *given = is_array ? job->bindings[source->name].host->part[PART_VALUES]
                                 : &job->slots[result->part[PART_VALUES]];
    hm_dtype dtype = is_array ? result->form.dtype : register_type(result->form.dtype);
    int64_t count = form_values(&result->form);
    host->form = (struct form){HM_INT64, .rank = 1, .shape = {count}};
    if (array_allocate(host, job_error(job)) != HM_OK)
        return job_error(job)->status;
    int64_t *ids = host->part[PART_VALUES], lowest = result->form.dtype == HM_UINT64 ? 0 : -n_rows;
    bool ascends = true;
    for (int64_t i = 0; i < count; i++) {
        int64_t id = id_at(given, dtype, i);
        if (id < lowest || id >= n_rows)
            return (*job_error(job) = fault_at_length(result->out_of_range, n_rows)).status;
        ids[i] = id < 0 ? id + n_rows : id;
        ascends &= !i || ids[i] > ids[i - 1];
    }
    if (!ascends)
        leave_out_repeats(ids, count);
    return HM_OK;
}

hm_status edit_input_open(struct job *job, const struct result *result, int64_t n_rows,
                          struct edit_input *input)
{
    if (!result->is_given || result->role != RESULT_ROW_IDS) {
        input->value = slots_value_of(job, result);
        return HM_OK;
    }
    hm_status status = take_ids(job, result, n_rows, &input->host);
    input->value.form = input->host.form;
    return status;
}

static hm_status send_private_copy(struct engine *engine, struct job *job, struct edit_input *input)
{
    int64_t bytes = form_bytes(&input->host.form);
    if (engine->backend->host_is_device) {
        input->address = input->host.part[PART_VALUES];
    } else if ((input->address = staging_take(&engine->staging, bytes))) {
        input->is_staged = true;
        memcpy(input->address, input->host.part[PART_VALUES], (size_t)bytes);
    } else if (buffer_new(&engine->memory, bytes, &input->own, job_error(job)) == HM_OK) {
        input->address = input->own->address;
        return copy_add(job, TASK_UPLOAD, &input->host, PART_VALUES, input->own, "rows");
    }
    return job_error(job)->status;
}

hm_status edit_input_send(struct engine *engine, struct job *job, const struct result *result, bool is_kept,
                          struct edit_input *input)
{
    if (input->value.part[PART_VALUES])
        return HM_OK;
    if (result->role == RESULT_ROW_IDS) /* a lone one only goes into an address */
        return form_values(&input->value.form) > 1 ? send_private_copy(engine, job, input) : HM_OK;
    void *mapped = job->slots[result->part[PART_VALUES]].address;
    if (!is_kept) {
        input->address = mapped;
        return HM_OK;
    }
    input->host.form = input->value.form;
    if (array_allocate(&input->host, job_error(job)) != HM_OK)
        return job_error(job)->status;
    memcpy(input->host.part[PART_VALUES], mapped, (size_t)form_bytes(&input->host.form));
    return send_private_copy(engine, job, input);
}

void edit_input_close(struct engine *engine, struct edit_input *input)
{
    if (input->is_staged)
        staging_give(&engine->staging, input->address, form_bytes(&input->value.form));
    buffer_release(&engine->memory, &input->own);
    array_release(&input->host);
}
