/* Writes the tasks out as steps, and then the rest of the plan. */
#include "plan/graph/attention.h"
#include "plan/graph/library.h"
#include "plan/lower/chains.h"
#include "plan/lower/strips.h"

/* Its last two axes are a matrix, with strides as BLAS needs them if it can have such. */
static struct operand matrix_operand(struct emitter *em, struct node *node)
{
    const struct shape *shape = &node->shape;
    struct view view = view_contiguous(shape);
    struct operand operand = {
        .kind = OPERAND_ARRAY, .dtype = node->dtype, .slot = slot_of(em, located(node, shape, &view))};
    blas_strides(shape->size[shape->rank - 2], shape->size[shape->rank - 1], view.stride + shape->rank - 2);
    operand.offset = view.offset;
    memcpy(operand.stride, view.stride, sizeof operand.stride);
    return operand;
}

static void fill_gemm(struct emitter *em, struct node *node, struct step *step)
{
    const int64_t *size = node->shape.size;
    struct gemm_step *gemm = &step->gemm;
    step->kind = STEP_GEMM;
    *gemm =
        (struct gemm_step){.batch = size[0], .m = size[1], .n = size[2], .k = node->arg[0]->shape.size[2]};
    gemm->a = matrix_operand(em, node->arg[0]);
    gemm->b = matrix_operand(em, node->arg[1]);
    gemm->c = matrix_operand(em, node);
    gemm->c.stride[0] = gemm->m * gemm->n;
}

/* It stays in place along an axis of size 1. */
static struct operand broadcast_operand(struct emitter *em, struct node *node)
{
    if (!node)
        return (struct operand){.slot = NO_SLOT};
    struct view view = view_contiguous(&node->shape);
    struct node *memory = located(node, &node->shape, &view);
    struct operand operand = {node->kind == NODE_CONSTANT ? OPERAND_SCALAR : OPERAND_ARRAY,
                              node->dtype,
                              slot_of(em, memory),
                              view.offset,
                              {0}};
    for (int d = 0; d < node->shape.rank; d++)
        operand.stride[d] = node->shape.size[d] > 1 ? view.stride[d] : 0;
    return operand;
}

static void fill_attention(struct emitter *em, struct node *node, struct step *step)
{
    struct attention_step *attention = &step->attention;
    const int head_rank = (int)node->shape.rank - 2;
    step->kind = STEP_ATTENTION;
    *attention =
        (struct attention_step){.head_rank = head_rank,
                                .queries = node->shape.size[head_rank],
                                .keys = node->detail,
                                .key_width = attention_operand(node, ATTENTION_Q)->shape.size[head_rank + 1],
                                .value_width = node->shape.size[head_rank + 1],
                                .rounds = node->op & ATTENTION_ROUNDS,
                                .adds_fill = node->op & ATTENTION_ADDS_FILL,
                                .operands = POOL_NEW(em->pool, struct operand, N_ATTENTION_OPERANDS)};
    memcpy(attention->head_shape, node->shape.size, sizeof(int64_t) * (size_t)head_rank);
    for (int i = 0; i < N_ATTENTION_OPERANDS; i++)
        attention->operands[i] =
            broadcast_operand(em, i == ATTENTION_OUT ? node : attention_operand(node, i));
}

static void fill_spmm(struct emitter *em, struct node *node, struct step *step)
{
    struct spmm_step *spmm = &step->spmm;
    const int64_t *dense = node->arg[3]->shape.size;
    int64_t result_rows = node->size / dense[1];
    step->kind = STEP_SPMM;
    step->length = length_slot(em, &node->arg[0]->shape, node->arg[0]->size);
    spmm->transposed = node->op & SPMM_TRANSPOSED;
    spmm->rows = spmm->transposed ? dense[0] : result_rows;
    spmm->columns = spmm->transposed ? result_rows : dense[0];
    spmm->n = dense[1];
    spmm->values = slot_of(em, node->arg[0]);
    spmm->indptr = slot_of(em, node->arg[1]);
    spmm->indices = slot_of(em, node->arg[2]);
    spmm->b = matrix_operand(em, node->arg[3]);
    spmm->c = matrix_operand(em, node);
    if (node->op & SPMM_RESULT_TRANSPOSED) {
        spmm->c.stride[0] = 1;
        spmm->c.stride[1] = result_rows;
        blas_strides(result_rows, spmm->n, spmm->c.stride);
    }
}

static int optional_slot(struct emitter *em, struct node *node)
{
    return node ? slot_of(em, node) : NO_SLOT;
}

static void fill_spgemm(struct emitter *em, struct node *node, struct step *step)
{
    struct node *const *terms = node->arg[SPGEMM_TERMS]->arg, *const *sizes = node->arg[SPGEMM_SIZES]->arg;
    const struct node *factors = node->arg[SPGEMM_FACTORS];
    struct spgemm_step *spgemm = &step->spgemm;
    step->kind = STEP_SPGEMM;
    step->length = slot_of(em, sizes[0]);
    *spgemm = (struct spgemm_step){.result = node->op, .dtype = node->dtype, .rows = terms[0]->size - 1};
    spgemm->columns = slot_of(em, sizes[1]);
    spgemm->a_entries = slot_of(em, sizes[2]);
    spgemm->b_entries = slot_of(em, sizes[3]);
    spgemm->c_entries = optional_slot(em, node->shape.count);
    spgemm->starts = slot_of(em, terms[0]);
    spgemm->running = slot_of(em, terms[1]);
    spgemm->shifts = slot_of(em, terms[2]);
    spgemm->a_indptr = slot_of(em, terms[3]);
    spgemm->b_indices = slot_of(em, terms[4]);
    spgemm->c_indptr = optional_slot(em, node->arg[SPGEMM_C_INDPTR]);
    spgemm->c_indices = optional_slot(em, node->arg[SPGEMM_C_INDICES]);
    spgemm->a_values = optional_slot(em, factors ? factors->arg[0] : NULL);
    spgemm->b_values = optional_slot(em, factors ? factors->arg[1] : NULL);
    spgemm->out = slot_of(em, node);
}

static void fill_rows(struct emitter *em, struct node *node, struct step *step)
{
    step->kind = STEP_ROWS;
    step->length = length_slot(em, &node->shape, node->size);
    step->rows.indptr = slot_of(em, node->arg[0]);
    step->rows.out = slot_of(em, node);
    step->rows.rows_slot = constant_slot(em, node->arg[0]->size - 1);
}

static void fill_column_counts(struct emitter *em, struct node *node, struct step *step)
{
    step->kind = STEP_COLUMN_COUNTS;
    step->length = length_slot(em, &node->arg[0]->shape, node->arg[0]->size);
    step->column_counts.columns = length_slot(em, &node->shape, node->size);
    step->column_counts.indices = slot_of(em, node->arg[0]);
    step->column_counts.are_narrow = node->arg[0]->dtype == HM_UINT16;
    step->column_counts.out = slot_of(em, node);
}

static void fill_scale(struct emitter *em, struct node *node, struct step *step)
{
    struct node *const *arg = node->arg;
    struct scale_step *scale = &step->scale;
    step->kind = STEP_SCALE;
    step->length = length_slot(em, &node->shape, node->size);
    *scale = (struct scale_step){.dtype = node->dtype,
                                 .values_dtype = arg[SCALE_VALUES]->dtype,
                                 .norm = node->op,
                                 .rows = arg[SCALE_INDPTR]->size - 1};
    scale->values = slot_of(em, arg[SCALE_VALUES]);
    scale->indptr = slot_of(em, arg[SCALE_INDPTR]);
    scale->indices = slot_of(em, arg[SCALE_INDICES]);
    scale->row_factors = optional_slot(em, arg[SCALE_ROW_FACTORS]);
    scale->column_factors = optional_slot(em, arg[SCALE_COLUMN_FACTORS]);
    scale->out = slot_of(em, node);
}

static void fill_scan(struct emitter *em, struct node *node, struct step *step)
{
    int64_t length = node->shape.size[node->detail],
            inner = view_contiguous(&node->shape).stride[node->detail];
    step->kind = STEP_SCAN;
    step->length = length_slot(em, &node->shape, length);
    step->scan = (struct scan_step){
        .dtype = node->dtype, .outer = node->size / length / inner, .inner = inner, .kind = node->op};
    step->scan.in = slot_of(em, node->arg[0]);
    step->scan.out = slot_of(em, node);
}

static void fill_sort(struct emitter *em, struct node *node, struct step *step)
{
    struct node *values = node->op & SORT_POSITIONS ? node->twin : node, *input = node->arg[0];
    int64_t length = input->shape.size[input->shape.rank - 1], keep = node->shape.size[node->shape.rank - 1];
    step->kind = STEP_SORT;
    step->length = length_slot(em, &input->shape, length);
    step->sort = (struct sort_step){.dtype = input->dtype,
                                    .rows = input->size / length,
                                    .keep = keep == length ? -1 : keep,
                                    .descending = node->op & SORT_DESCENDING,
                                    .in = slot_of(em, input)};
    step->sort.values = values->placement ? slot_of(em, values) : NO_SLOT;
    step->sort.positions = values->twin->placement ? slot_of(em, values->twin) : NO_SLOT;
}

static void fill_library(struct emitter *em, const struct library_call *library, struct step *step)
{
    step->kind = STEP_LIBRARY;
    step->library.call = library->call;
    for (int i = 0; i < MAX_ROUTINE_ARRAYS; i++)
        step->library.arrays[i] =
            optional_slot(em, library->results[i] ? library->results[i] : library->inputs[i]);
}

static void emit_library(struct emitter *em, struct node *node)
{
    struct step step = {.length = NO_SLOT};
    switch (node->kind) {
    case NODE_GEMM: fill_gemm(em, node, &step); break;
    case NODE_ATTENTION: fill_attention(em, node, &step); break;
    case NODE_SPMM: fill_spmm(em, node, &step); break;
    case NODE_SPGEMM: fill_spgemm(em, node, &step); break;
    case NODE_ROWS: fill_rows(em, node, &step); break;
    case NODE_COLUMN_COUNTS: fill_column_counts(em, node, &step); break;
    case NODE_SCALE: fill_scale(em, node, &step); break;
    case NODE_SCAN: fill_scan(em, node, &step); break;
    case NODE_LIBRARY: fill_library(em, node->library, &step); break;
    default: fill_sort(em, node, &step);
    }
    add_step(em, &step, &node->span, 1);
}

static void emit_sequence(struct emitter *em, const struct sequence *sequence);

static void emit_loop(struct emitter *em, const struct node *end)
{
    const struct scope *scope = end->loop;
    struct plan *plan = em->plan;
    struct loop_extent *extent = POOL_NEW(&em->g->pool, struct loop_extent, 1);
    *extent = (struct loop_extent){.outer = em->loop, .earlier = em->latest_loop, .first = plan->n_steps};
    em->loop = em->latest_loop = extent;
    struct loop_step loop = {.passes = scope->passes,
                             .stop = NO_SLOT,
                             .on_device = !scope->sequence->first_open,
                             .number = scope->number};
    if (scope->stop)
        loop.stop = loop.on_device ? slot_of(em, scope->stop) : report_slot(em);
    add_step(em, &(struct step){.kind = STEP_LOOP, .length = NO_SLOT}, &end->span, 1);
    if (scope->sequence->test)
        emit_kernel(em, scope->sequence->test);
    loop.n_test = plan->n_steps - extent->first - 1;
    emit_sequence(em, scope->sequence);
    extent->last = plan->n_steps - 1;
    loop.n_body = extent->last - extent->first - loop.n_test;
    loop.on_device &= scope->stop || loop.n_body;
    plan->steps[extent->first].loop = loop;
    em->loop = extent->outer;
}

static void emit_sequence(struct emitter *em, const struct sequence *sequence)
{
    for (int i = 0; i < sequence->count; i++) {
        const struct planned_task *task = &sequence->tasks[i];
        if (task->kernel)
            emit_kernel(em, task->kernel);
        if (task->role == ROLE_LIBRARY)
            emit_library(em, task->node);
        if (task->role == ROLE_LOOP)
            emit_loop(em, task->node);
        if (task->role == ROLE_RESIZE)
            add_step(
                em,
                &(struct step){.kind = STEP_RESIZE, .length = NO_SLOT, .resize = {slot_of(em, task->node)}},
                &task->node->span, 1);
    }
}

/* The outputs come first, and then the stores. */
static void emit_results(struct emitter *em)
{
    const struct graph *g = em->g;
    struct plan *plan = em->plan;
    plan->outputs = POOL_NEW(em->pool, struct result, g->n_results);
    for (int r = 0; r < g->n_results; r++) {
        const struct graph_result *given = &g->results[r];
        struct result *result = &plan->outputs[r];
        *result = (struct result){.form = given->form,
                                  .name = given->name,
                                  .role = given->role,
                                  .base = given->base,
                                  .fits_any_base = given->fits_any_base,
                                  .is_given = given->is_given};
        if (given->out_of_range)
            result->out_of_range = pool_copy(em->pool, given->out_of_range, sizeof(struct error));
        result->nnz = given->nnz ? slot_of(em, given->nnz) : NO_SLOT;
        for (int part = 0; part < N_PARTS; part++)
            result->part[part] = given->part[part] ? slot_of(em, given->part[part]) : NO_SLOT;
        *(given->name < 0 ? &plan->n_outputs : &plan->n_stores) += 1;
    }
    plan->stores = plan->outputs + plan->n_outputs;
}

static void emit_guards(struct emitter *em)
{
    struct graph *g = em->g;
    for (int i = g->n_nodes - 1; i >= 0; i--) {
        const struct node *node = g->nodes[i];
        if (node->guarded && node->kind == NODE_SCALAR_INPUT)
            POOL_PUSH(&g->pool, em->plan->guards, em->plan->n_guards,
                      (struct guard){node->detail, node->value});
        /* A check's condition may hold a loop's test, whose scalars must stay free. */
        int n_args = node->kind == NODE_CHECK ? 1 : MAX_NODE_ARGS;
        for (int a = 0; node->guarded && a < n_args && node->arg[a]; a++)
            node->arg[a]->guarded = true;
    }
}

void emit_plan(struct graph *g, struct plan *plan, struct pool *pool)
{
    struct emitter em = {.g = g, .pool = pool, .plan = plan};
    /* A plan with no results has neither, and loops over them need an address even so. */
    *plan = (struct plan){.slots = pool_grow(&g->pool, NULL, 0, sizeof *plan->slots),
                          .steps = pool_grow(&g->pool, NULL, 0, sizeof *plan->steps),
                          .n_loops = g->n_loops,
                          .report = NO_SLOT,
                          .length_slot = NO_SLOT,
                          .tf32 = g->options->tf32,
                          .deterministic = g->options->deterministic};
    if (g->padding.unit)
        add_padding(&em);
    emit_sequence(&em, g->top.sequence);
    emit_results(&em);
    emit_guards(&em);
    mine_strips(&em);
    find_chains(&em);
    lay_out_slots(&em);
    plan->slots = pool_copy(pool, plan->slots, sizeof *plan->slots * (size_t)plan->n_slots);
    plan->steps = pool_copy(pool, plan->steps, sizeof *plan->steps * (size_t)plan->n_steps);
    plan->guards = pool_copy(pool, plan->guards, sizeof *plan->guards * (size_t)plan->n_guards);
    plan->n_range_guards = g->n_range_guards;
    plan->range_guards =
        pool_copy(pool, g->range_guards, sizeof *g->range_guards * (size_t)g->n_range_guards);
    plan->faults = pool_copy(pool, plan->faults, sizeof *plan->faults * (size_t)plan->n_faults);
}
