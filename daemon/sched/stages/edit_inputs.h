/* The rows and ids of an edit: what steps have left on the device, or what the job was given. */
#ifndef SCHED_STAGES_EDIT_INPUTS_H
#define SCHED_STAGES_EDIT_INPUTS_H

#include "sched/stage.h"
#include "sched/write.h"

/* Given ids are checked against `n_rows`, and `host` then has them as struct row_copy wants them. */
hm_status edit_input_open(struct job *job, const struct result *result, int64_t n_rows,
                          struct edit_input *input);
/* Brings it within the device's reach, or adds the copy that will. If it `is_kept`, the client can change
 * neither `host` nor what the device reads. */
hm_status edit_input_send(struct engine *engine, struct job *job, const struct result *result, bool is_kept,
                          struct edit_input *input);
void edit_input_close(struct engine *engine, struct edit_input *input);

static inline void *edit_input_address(const struct edit_input *input, enum part part)
{
    return input->address ? input->address : input->value.part[part]->address;
}

#endif
