/* Captures runs as CUDA graphs: plain steps as they are, and a loop as conditional nodes (see
 * kernels/loop.h). */
#include "backend/cuda/core.h"

#define WHAT "building a graph"

/* Once `status` is an error, further calls on a capture do nothing. */
struct capture {
    struct cuda_backend *cuda;
    struct task_lane *lane;
    const struct run *run;
    struct launched *launched;
    struct error *err;
    hm_status status;
    bool open;
};

#define STEP(capture, call)                                                                                  \
    ((capture)->status == HM_OK ? (void)((capture)->status = check_cuda(call, WHAT, (capture)->err))         \
                                : (void)0)

static void begin(struct capture *capture, cudaGraph_t graph)
{
    STEP(capture, cudaStreamBeginCaptureToGraph(capture->lane->lane.stream, graph, NULL, NULL, 0,
                                                cudaStreamCaptureModeRelaxed));
    capture->open = capture->status == HM_OK;
    capture->launched->any = false;
}

static void end(struct capture *capture)
{
    if (!capture->open)
        return;
    cudaGraph_t graph;
    cudaError_t code = cudaStreamEndCapture(capture->lane->lane.stream, &graph);
    capture->open = false;
    STEP(capture, code);
    cudaGetLastError();
}

static void add_steps(struct capture *capture, int first, int last, bool may_signal)
{
    if (capture->status == HM_OK)
        capture->status = steps_launch(capture->cuda, capture->lane, capture->run, first, last, may_signal,
                                       capture->launched, capture->err);
}

/* Returns the node's body, to be filled once the present capture has ended. */
static cudaGraph_t add_conditional(struct capture *capture, cudaGraphConditionalHandle handle,
                                   enum cudaGraphConditionalNodeType type)
{
    cudaStream_t stream = capture->lane->lane.stream;
    enum cudaStreamCaptureStatus state;
    cudaGraph_t graph = NULL;
    const cudaGraphNode_t *before = NULL;
    const cudaGraphEdgeData *edges = NULL;
    size_t n_before = 0;
    STEP(capture, cudaStreamGetCaptureInfo(stream, &state, NULL, &graph, &before, &edges, &n_before));

    struct cudaGraphNodeParams params;
    memset(&params, 0, sizeof params);
    params.type = cudaGraphNodeTypeConditional;
    params.conditional.handle = handle;
    params.conditional.type = type;
    params.conditional.size = 1;
    cudaGraphNode_t node;
    STEP(capture, cudaGraphAddNode(&node, graph, before, edges, n_before, &params));
    STEP(capture,
         cudaStreamUpdateCaptureDependencies(stream, &node, NULL, 1, cudaStreamSetCaptureDependencies));
    return capture->status == HM_OK ? params.conditional.phGraph_out[0] : NULL;
}

/* A turn of a while costs as much as four small kernels, but a longer graph takes longer to build. */
static int passes_in_a_turn(const struct loop_step *loop, int64_t slice)
{
    enum { FEWEST_PASSES = 128, FEWEST_IN_A_SLICE = 32, MOST_IN_A_TURN = 8, MOST_STEPS = 96 };
    int passes = loop->stop == NO_WORD && loop->passes >= FEWEST_PASSES && slice >= FEWEST_IN_A_SLICE
                     ? MOST_IN_A_TURN
                     : 1;
    while (passes > 1 && passes * (loop->n_test + loop->n_body) > MOST_STEPS)
        passes /= 2;
    return passes;
}

struct while_node {
    struct loop_turn turn;
    cudaGraph_t body;
};

static struct while_node add_while(struct capture *capture, cudaGraph_t graph,
                                   const struct loop_control *control, bool is_first, int passes)
{
    struct loop_turn turn = {.is_first = is_first, .next = passes};
    STEP(capture, cudaGraphConditionalHandleCreate(&turn.again, graph, 0, 0));
    STEP(capture, loop_launch_decide(control, turn, 0, capture->lane->lane.stream));
    return (struct while_node){{.again = turn.again, .ran = passes, .next = passes},
                               add_conditional(capture, turn.again, cudaGraphCondTypeWhile)};
}

static void capture_loop(struct capture *capture, cudaGraph_t graph)
{
    const struct run *run = capture->run;
    const struct loop_step *loop = &run->plan->steps[run->first].loop;
    cudaStream_t stream = capture->lane->lane.stream;
    int test = run->first + 1, body = test + loop->n_test, longest_turn = passes_in_a_turn(loop, run->passes);
    struct loop_control control = loop_control_of(capture->lane, run);
    if (control.stop)
        STEP(capture, cudaGraphConditionalHandleCreate(&control.last, graph, 0, 0));

    begin(capture, graph);
    add_steps(capture, test, body, false);
    struct while_node whiles[2] = {add_while(capture, graph, &control, true, longest_turn)};
    if (longest_turn > 1)
        whiles[1] = add_while(capture, graph, &control, false, 1);
    STEP(capture, loop_launch_conclude(&control, stream));
    cudaGraph_t last_pass = control.stop ? add_conditional(capture, control.last, cudaGraphCondTypeIf) : NULL;
    end(capture);

    for (size_t i = 0; i < COUNT_OF(whiles) && whiles[i].body; i++) {
        begin(capture, whiles[i].body);
        for (int pass = 0; pass < whiles[i].turn.next; pass++) {
            add_steps(capture, body, run->end, false);
            add_steps(capture, test, body, false);
        }
        STEP(capture, loop_launch_decide(&control, whiles[i].turn, capture->cuda->gpu.early_blocks, stream));
        end(capture);
    }

    if (last_pass) {
        begin(capture, last_pass);
        add_steps(capture, body, run->end, false);
        end(capture);
    }
}

hm_status graph_build(struct cuda_backend *cuda, struct task_lane *lane, const struct run *run,
                      cudaGraphExec_t *out, struct launched *launched, struct error *err)
{
    struct capture capture = {.cuda = cuda, .lane = lane, .run = run, .launched = launched, .err = err};
    cudaGraph_t graph = NULL;
    STEP(&capture, cudaGraphCreate(&graph, 0));
    if (run_is_loop(run)) {
        capture_loop(&capture, graph);
    } else {
        begin(&capture, graph);
        add_steps(&capture, run->first, run->end, true);
        end(&capture);
    }
    STEP(&capture, cudaGraphInstantiate(out, graph, 0));
    if (graph)
        cudaGraphDestroy(graph);
    return capture.status;
}
