/* ATTENTION steps. */
#include "backend/attention.h"
#include "backend/cuda/steps/runner.h"
#include "kernels/attention/attention.h"

/* The kernel needs POISON only at its end. So if the step before makes nothing else, they may overlap. */
static bool may_start_early(const struct launch *launch)
{
    if (!launch->early_blocks || launch->n_jobs > 1 || launch->section.count > 1 ||
        launch->step == launch->plan->steps)
        return false;
    const struct step *before = launch->step - 1;
    if (before->kind != STEP_REDUCE || before->map.n_reductions > 1)
        return false;
    for (int i = 0; i < before->map.n_instructions; i++)
        if (before->map.code[i].op == OP_STORE ||
            (before->map.code[i].op >= OP_SCATTER && before->map.code[i].op <= OP_SCATTER_MAX))
            return false;
    return before->map.reductions->result.slot ==
           launch->step->attention.operands[N_ATTENTION_ARRAYS + ATTENTION_POISON].slot;
}

static hm_status launch_step(struct launch *launch, struct error *err)
{
    const struct attention_step *step = &launch->step->attention;
    cudaError_t code = cudaSuccess;
    for (int job = 0; job < launch->n_jobs && code == cudaSuccess; job++) {
        struct attention_arguments arguments;
        unsigned blocks =
            attention_arguments_fill(step, launch_slots(launch, job), launch->section, &arguments);
        if (blocks)
            code = attention_launch(&arguments, step->operands[ATTENTION_Q].dtype, attention_width(step),
                                    blocks, launch->stream->handle, may_start_early(launch));
    }
    return check_cuda(code, "launching attention", err);
}

static void explain(const struct launch *launch, struct step_choice *choice)
{
    attention_explain(&launch->step->attention, choice);
}

const struct runner attention_runner = {.launch = launch_step, .explain = explain};
