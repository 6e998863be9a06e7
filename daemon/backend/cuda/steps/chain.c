#include "backend/cuda/steps/chain.h"

#include "backend/cuda/compile/kernel_cache.h"
#include "backend/tile/chain.h"
#include "kernels/common/overlap.h"

#include <stdlib.h>

struct chain_kernel {
    const struct chain *chain;
    struct chain_layout layout;
    struct kernel *kernel;
};

hm_status chain_prepare(const struct gpu *gpu, const struct plan *plan, const struct chain *chain,
                        struct chain_kernel **out, struct error *err)
{
    struct chain_layout layout;
    *out = NULL;
    if (!chain_lay_out(plan, chain, gpu->team_blocks, &layout))
        return HM_OK;
    struct chain_kernel *own = malloc(sizeof *own);
    struct blob *source = own ? chain_source(plan, chain, &layout) : NULL;
    struct kernel *kernel = source ? kernel_acquire_chain(gpu->kernels, blob_text(source)) : NULL;
    blob_release(source);
    if (!kernel) {
        free(own);
        return fail_no_memory(err);
    }
    *own = (struct chain_kernel){chain, layout, kernel};
    *out = own;
    return HM_OK;
}

void chain_forget(const struct gpu *gpu, struct chain_kernel *own)
{
    if (own)
        kernel_release(gpu->kernels, own->kernel);
    free(own);
}

static const void *function_of(const struct gpu *gpu, const struct chain_kernel *own)
{
    return kernel_function(gpu->kernels, own->kernel);
}

bool chain_is_awaited(const struct gpu *gpu, const struct chain_kernel *own)
{
    return own && !function_of(gpu, own) && !kernel_failed(own->kernel);
}

bool chain_can_run(const struct gpu *gpu, const struct chain_kernel *own, const union slot *slots)
{
    return own && function_of(gpu, own) && chain_slots_are_aligned(own->chain, slots);
}

hm_status chain_launch(const struct chain_kernel *own, const struct launch *launch, struct error *err)
{
    cudaError_t code = cudaSuccess;
    for (int job = 0; job < launch->n_jobs && code == cudaSuccess; job++) {
        struct chain_arguments arguments;
        unsigned blocks = chain_arguments_fill(launch->plan, own->chain, &own->layout,
                                               launch_slots(launch, job), launch->section, &arguments);
        if (blocks)
            code = launch_overlapping(function_of(launch->gpu, own), (dim3){blocks, 1, 1}, TILE_THREADS,
                                      &arguments, CHAIN_SHARED_BYTES, launch->stream->handle, 0);
    }
    return check_cuda(code, "launching a chain of steps", err);
}

void chain_add_explanation(const struct gpu *gpu, const struct chain_kernel *own, int first_step,
                           struct step_choice *choice)
{
    struct step_choice chained;
    chain_explain(own->chain, first_step, &own->layout, &chained);
    if (function_of(gpu, own))
        *choice = chained;
    else if (!kernel_failed(own->kernel))
        choice_add(choice, "; once it is compiled, ", chained.why);
}
