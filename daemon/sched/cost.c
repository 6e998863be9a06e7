#include "sched/cost.h"

#include "base/common.h"
#include "plan/op_cost.h"

#include <math.h>

enum { LAUNCHES_PER_SLICE = 4096, LIGHT_WORK = 1 << 26, TINY_WORK = 1 << 20, MAX_LARGE_BATCH = 16 };
/* Sections are small, since the time of a formula can depend on its values by ten times or more. A product's
 * does not, and it loses speed when cut. */
enum { SECTIONS_PER_SLICE = 16, SLICES_OF_WHOLE_PRODUCT = 3 };

static double instruction_work(const struct instruction *instruction, bool on_cpu)
{
    switch (instruction->op) {
    case OP_GATHER:
    case OP_SCATTER:
    case OP_SCATTER_ADD:
    case OP_SCATTER_MAX: return 4;
    default: break;
    }
    double call = (dtype_size(instruction->type) == 8 ? 6 : 1.5) * (on_cpu ? 6 : 1);
    return fmax(op_cost(instruction->op, instruction->type).calls * call, 0.25);
}

static double map_work(const struct backend *backend, const struct map_step *map, double length)
{
    const struct slowness *slowness = &backend->slowness;
    double points = length, each = slowness->memory;
    for (int d = 1; d < map->rank; d++)
        points *= (double)map->shape[d];
    for (const struct instruction *in = map->code; in < map->code + map->n_instructions; in++) {
        bool moves = in->op <= OP_SEARCH;
        each += instruction_work(in, backend->host_is_device) *
                (moves ? slowness->memory : arithmetic_slowness(slowness, in->type));
    }
    for (int r = 0; r < map->n_reductions; r++)
        each += arithmetic_slowness(slowness, map->reductions[r].type);
    return points * each;
}

/* Multiply-adds in a unit of work. */
static double product_rate(const struct backend *backend, hm_dtype dtype, bool tf32)
{
    if (backend->host_is_device)
        return dtype_is_integer(dtype) ? 4.0 / (double)dtype_size(dtype) : dtype == HM_FLOAT32 ? 32 : 16;
    double rate = dtype_is_integer(dtype)       ? (dtype_size(dtype) == 8 ? 2 : 8)
                  : dtype_is_half(dtype)        ? 1024
                  : dtype == HM_FLOAT32 && tf32 ? 512
                                                : 64;
    return rate / product_slowness(&backend->slowness, dtype, tf32);
}

/* Multiply-adds for one matrix, weighed by how much slower than a product's they go. */
static double factorisation_terms(const struct routine_call *call)
{
    double m = (double)call->m, n = (double)call->n, k = (double)call->k;
    switch (call->routine) {
    case ROUTINE_LU:
    case ROUTINE_CHOLESKY: return 2 * n * n * n;
    case ROUTINE_SOLVE: return 2 * n * n * (n + k);
    case ROUTINE_SOLVE_LOWER:
    case ROUTINE_SOLVE_UPPER: return 2 * n * n * k;
    case ROUTINE_QR:
    case ROUTINE_FORM_Q: return 8 * m * n * k;
    case ROUTINE_EIGH:
    case ROUTINE_EIGVALSH: return 32 * n * n * n;
    case ROUTINE_SVD:
    case ROUTINE_SVDVALS: return 8 * m * n * fmax(k, n) + 64 * n * n * n;
    default: return 256 * n * n * n;
    }
}

/* For a step that does a few operations on each element that it moves. */
static double streaming_slowness(const struct backend *backend, hm_dtype dtype)
{
    enum { HIDDEN = 8 }; /* on an H100, such arithmetic could be this much slower and still wait for memory */
    return fmax(backend->slowness.memory, (double)arithmetic_slowness(&backend->slowness, dtype) / HIDDEN);
}

static double library_work(const struct backend *backend, const struct routine_call *call)
{
    bool on_cpu = backend->host_is_device;
    double batch = (double)call->batch, n = (double)call->n, parts = call->is_complex ? 2 : 1;
    double slowness = streaming_slowness(backend, call->dtype);
    if (routine_is_fft(call->routine))
        return batch * n * (on_cpu ? 4 * log2(2 * n) : 16) * slowness;
    double elements = n * fmax(fmax((double)call->m, (double)call->k), n) * parts;
    double each = elements * (routine_iterates(call->routine) ? 32 : 2) * (on_cpu ? 8 : 2) * slowness +
                  factorisation_terms(call) * parts * parts / product_rate(backend, call->dtype, false);
    if (on_cpu)
        return batch * (each + 512);
    /* On a GPU, a matrix that is called for by itself also waits for launches, column after column. */
    return batch * (each + (routine_is_batched_on_gpu(call) ? 1024 : work_of_launches(1, false) * (16 + n)));
}

static double gemm_work(const struct backend *backend, const struct gemm_step *gemm, bool tf32)
{
    double m = (double)gemm->m, n = (double)gemm->n, k = (double)gemm->k;
    double rate = product_rate(backend, gemm->c.dtype, tf32), memory = backend->slowness.memory;
    /* On a GPU, the tiniest matrix of a stack still takes a whole tile. */
    double least = backend->host_is_device ? 128 : fmax(64 * 64 * 16 / rate, 1024);
    return (double)gemm->batch * fmax((m * k + k * n + m * n) * memory + m * n * k / rate, least);
}

static double attention_work(const struct backend *backend, const struct attention_step *attention)
{
    const struct slowness *slowness = &backend->slowness;
    double width = (double)(attention->key_width + attention->value_width);
    double each_key =
        0.25 * slowness->arithmetic + width / 512 * product_slowness(slowness, HM_FLOAT16, false);
    return (double)attention_blocks(attention) * ATTENTION_QUERIES *
           (width * slowness->memory + (double)attention->keys * each_key);
}

/* A GPU sieves a few values out of many, and sorts in time that goes with the keys' width. */
static double sort_passes(const struct sort_step *sort, double length, bool on_cpu)
{
    enum { ON_CPU = 64, SIEVING = 4, FOR_EACH_BYTE = 4, LEAST_SIEVED_SHARE = 256 };
    if (on_cpu)
        return ON_CPU;
    bool sieves = sort->keep >= 0 && (double)sort->keep <= length / LEAST_SIEVED_SHARE;
    return sieves ? SIEVING : FOR_EACH_BYTE * (double)dtype_size(register_type(sort->dtype));
}

double step_work(const struct backend *backend, const struct plan *plan, const struct step *step,
                 const union slot *slots)
{
    struct step copy;
    step = step_at_length(plan, step, slots, &copy);
    double length = step->length == NO_SLOT ? 0 : (double)step_length(step, slots);
    double slowness = streaming_slowness(backend, HM_FLOAT32);
    bool on_cpu = backend->host_is_device;
    switch (step->kind) {
    case STEP_MAP:
    case STEP_REDUCE:
        return map_work(backend, &step->map, step->length == NO_SLOT ? (double)step->map.shape[0] : length);
    case STEP_GEMM: return gemm_work(backend, &step->gemm, plan->tf32);
    case STEP_ATTENTION: return attention_work(backend, &step->attention);
    case STEP_LIBRARY: return library_work(backend, &step->library.call);
    case STEP_SPMM:
        return (2 * length + (double)step->spmm.rows + (double)step->spmm.columns) * (double)step->spmm.n *
               streaming_slowness(backend, step->spmm.c.dtype);
    case STEP_SPGEMM: return 16 * (length * SPGEMM_UNIT + (double)step->spgemm.rows) * slowness;
    case STEP_ROWS: return length * slowness;
    case STEP_COLUMN_COUNTS: return (length + (double)slots[step->column_counts.columns].i64) * slowness;
    case STEP_SCALE: return (3 * length + (double)step->scale.rows) * slowness;
    case STEP_SCAN: return 2 * length * (double)step->scan.outer * (double)step->scan.inner * slowness;
    case STEP_SORT:
        return sort_passes(&step->sort, length, on_cpu) * length * (double)step->sort.rows * slowness;
    case STEP_RESIZE:
    case STEP_LOOP: break;
    }
    return 0;
}

/* The other kinds pass over their operands once, so memory bounds their time. */
static int64_t most_sections(const struct step *step, bool on_cpu)
{
    switch (step->kind) {
    case STEP_MAP:
    case STEP_REDUCE:
    case STEP_GEMM:
    case STEP_SPMM:
    case STEP_SPGEMM: return (int64_t)1 << 40;
    case STEP_ATTENTION: return attention_blocks(&step->attention);
    case STEP_SCAN: return step->scan.outer;
    case STEP_SORT: return step->sort.rows;
    /* On the CPU an item has one thread, so a section needs several. */
    case STEP_LIBRARY: return step->library.call.batch / (on_cpu ? 32 : 1);
    default: return 1;
    }
}

int64_t step_sections(const struct step *step, double work, bool on_cpu)
{
    double slice = (double)work_of_a_slice(on_cpu);
    bool is_product = step->kind == STEP_GEMM || step->kind == STEP_ATTENTION || step->kind == STEP_SPMM ||
                      step->kind == STEP_SPGEMM;
    if (work_is_light(work) || work <= (is_product ? SLICES_OF_WHOLE_PRODUCT * slice : slice / 4))
        return 1;
    int64_t sections = 1;
    while (sections < most_sections(step, on_cpu) &&
           work / (double)sections > (is_product ? slice : slice / SECTIONS_PER_SLICE))
        sections *= 2;
    return sections;
}

bool work_is_light(double work)
{
    return work <= LIGHT_WORK;
}

bool work_is_narrow(double work)
{
    return work <= TINY_WORK;
}

int64_t work_of_a_slice(bool on_cpu)
{
    return (int64_t)LIGHT_WORK * (on_cpu ? 2 : 64);
}

int64_t time_of_work_ns(double work, bool on_cpu)
{
    return (int64_t)fmin(work * (on_cpu ? 0.5 : 0.002), 0x1p60);
}

double work_of_launches(int n_steps, bool on_cpu)
{
    return (double)work_of_a_slice(on_cpu) / LAUNCHES_PER_SLICE * n_steps;
}

int batch_limit(double work)
{
    return work <= TINY_WORK ? MAX_BATCH : MAX_LARGE_BATCH;
}

struct shared_pass shared_pass_of(const struct backend *backend, const struct plan *plan, double work)
{
    enum { FEW_VECTORS = 4 };
    double slice = (double)work_of_a_slice(backend->host_is_device);
    if (work > slice / 2 || plan->length_unit)
        return (struct shared_pass){.max_batch = 1};
    for (const struct step *step = plan->steps; step < plan->steps + plan->n_steps; step++) {
        const struct gemm_step *gemm = &step->gemm;
        if (step->kind != STEP_GEMM || gemm->batch > 1 || min64(gemm->m, gemm->n) > FEW_VECTORS)
            continue;
        int slot = gemm->m > gemm->n ? gemm->a.slot : gemm->b.slot;
        double pass = (double)max64(gemm->m, gemm->n) * (double)gemm->k * backend->slowness.memory;
        if (plan->slots[slot].kind == SLOT_INPUT && pass > work / 2)
            return (struct shared_pass){slot, (int)fmin((slice - pass) / (work - pass), MAX_LARGE_BATCH)};
    }
    return (struct shared_pass){.max_batch = 1};
}
