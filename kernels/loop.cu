#include "kernels/loop.h"
#include "kernels/overlap.h"

namespace
{

struct decide_arguments {
    loop_control control;
    loop_turn turn;
};

__global__ void decide(decide_arguments in)
{
    const loop_control &control = in.control;
    await_earlier_kernel();
    loop_state state = in.turn.is_first ? loop_state{0, control.mail->passes} : *control.state;
    state.done += in.turn.ran;
    *control.state = state;
    bool again = control.stop ? !*control.stop && state.done + in.turn.next < state.limit
                              : state.done + in.turn.next <= state.limit;
    cudaGraphSetConditional(in.turn.again, again);
}

__global__ void conclude(loop_control control)
{
    bool converged = control.stop && *control.stop;
    bool one_more = control.stop && !converged;
    if (control.stop)
        cudaGraphSetConditional(control.last, one_more);
    *control.mail = {control.state->done + one_more, converged};
}

__global__ void report(loop_control control)
{
    control.mail->converged = *control.stop != 0;
}

} // namespace

cudaError_t loop_launch_decide(const loop_control *control, loop_turn turn, int early_blocks,
                               cudaStream_t stream)
{
    decide_arguments arguments = {*control, turn};
    return launch_overlapping((const void *)decide, 1, 1, &arguments, 0, stream, early_blocks);
}

cudaError_t loop_launch_conclude(const loop_control *control, cudaStream_t stream)
{
    conclude<<<1, 1, 0, stream>>>(*control);
    return cudaGetLastError();
}

cudaError_t loop_launch_report(const loop_control *control, cudaStream_t stream)
{
    report<<<1, 1, 0, stream>>>(*control);
    return cudaGetLastError();
}
