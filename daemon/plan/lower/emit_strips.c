/* Writes a run of steps out again, strip by strip. */
#include "plan/lower/merges.h"
#include "plan/lower/strips.h"

#include <inttypes.h>
#include <stdio.h>

/* A GPU's kernel must have this much to do for its launch not to show. */
#define GPU_STRIP_BYTES (64 * MIB)
#define CPU_STRIP_BYTES (16 * MIB)
enum { STRIPS_IN_BUDGET = 32, LEAST_STRIP_BYTES = 4096 };
/* A temporary is large if it makes so many strips. The other two bound a plan's size, and the time to make
 * it.
 */
enum { FEWEST_STRIPS = 4, MOST_STRIPS = 1024, MOST_ATTEMPTS = 1024 };

struct mining {
    struct emitter *em;
    struct run run;
    struct strips strips;
    struct step *steps; /* that take the run's place */
    int n_steps;
    /* For each step that folds the axis and each of its touches, a slot for what all the strips give. */
    int partial[MAX_RUN][MAX_TOUCHES + MAX_REDUCTIONS];
    int own_slot[MAX_RUN_SLOTS]; /* the strip in hand's, for each private one */
};

static void append(struct mining *m, struct step step, char *summary)
{
    step.summary = summary;
    POOL_PUSH(&m->em->g->pool, m->steps, m->n_steps, step);
}

static int new_array(struct mining *m, hm_dtype dtype, int64_t elements)
{
    return temporary_slot(m->em, elements * (int64_t)dtype_size(dtype));
}

/* Puts another loop outside the one at `loop`, which keeps `size` of its passes. */
static void split_loop(struct footprint *f, int loop, int64_t size)
{
    size_t later = sizeof(int64_t) * (size_t)(f->rank++ - loop);
    f->kept_rank += loop < f->kept_rank;
    memmove(&f->shape[loop + 1], &f->shape[loop], later);
    f->shape[loop] /= size;
    f->shape[loop + 1] = size;
    for (int t = 0; t < f->n_touches; t++) {
        int64_t *stride = &f->touches[t].operand.stride[loop];
        memmove(stride + 1, stride, later);
        *stride *= size;
    }
}

static struct footprint strip_of_step(const struct mining *m, int step, int64_t start, int64_t width)
{
    const struct run_step *own = &m->run.steps[step];
    struct footprint f = own->footprint;
    int loop = m->strips.in[step].loop;
    int64_t passes = m->strips.in[step].passes, length = m->strips.length;
    if (f.shape[loop] > length * passes)
        split_loop(&f, loop++, length * passes);
    f.shape[loop] = width * passes;
    for (int t = 0; t < f.n_touches; t++) {
        struct operand *operand = &f.touches[t].operand;
        if (own->slot[t] < 0 || !m->run.slots[own->slot[t]].is_private) {
            operand->offset += start * passes * operand->stride[loop];
            continue;
        }
        int64_t period = m->strips.stride[own->slot[t]] * length;
        operand->slot = m->own_slot[own->slot[t]];
        operand->offset = operand->offset / period * (period / length * width) + operand->offset % period;
        for (int d = 0; d < f.rank; d++)
            if (operand->stride[d] % period == 0)
                operand->stride[d] = operand->stride[d] / length * width;
    }
    return f;
}

/* A sort's results as an array of rows x keep. */
static struct footprint kept_by_sort(const struct run_step *own, int64_t rows)
{
    return (struct footprint){
        2, 2, {rows, own->footprint.touches[TOUCH_VALUES].operand.stride[0]}, .n_touches = 0};
}

static struct operand as_rows(hm_dtype dtype, int slot, int64_t offset, int64_t row_stride)
{
    return (struct operand){OPERAND_ARRAY, dtype, slot, offset, {row_stride, 1}};
}

/* A sort takes whole slots, so what belongs in a part of one is copied there. */
static void append_sort(struct mining *m, int step, struct footprint f, int64_t strip, char *summary)
{
    const struct run_step *own = &m->run.steps[step];
    struct footprint kept = kept_by_sort(own, f.shape[0]);
    int64_t keep = kept.shape[1], count = m->strips.count;
    struct step copies[2];
    int n_copies = 0;
    for (int t = TOUCH_VALUES; t <= TOUCH_POSITIONS; t++) {
        struct operand *result = &f.touches[t].operand;
        struct operand to = as_rows(result->dtype, result->slot, result->offset, keep);
        if (folds_strips(&m->run, &m->strips, step))
            to = as_rows(result->dtype, m->partial[step][t], strip * keep, count * keep);
        if (to.slot == NO_SLOT || (own->slot[t] >= 0 && m->run.slots[own->slot[t]].is_private))
            continue;
        result->slot = new_array(m, result->dtype, f.shape[0] * keep);
        copies[n_copies++] = copying(m->em, &kept, as_rows(result->dtype, result->slot, 0, keep), to);
    }
    append(m, step_with_footprint(m->em, &own->step, f), summary);
    for (int i = 0; i < n_copies; i++)
        append(m, copies[i], summary);
}

static void merge_sort(struct mining *m, int step)
{
    const struct run_step *own = &m->run.steps[step];
    struct footprint f = own->footprint, kept = kept_by_sort(own, f.shape[0]);
    int64_t keep = kept.shape[1];
    int positions = own->step.sort.positions, *order = &f.touches[TOUCH_POSITIONS].operand.slot;
    f.shape[1] = m->strips.count * keep;
    f.touches[TOUCH_IN].operand.slot = m->partial[step][TOUCH_VALUES];
    f.touches[TOUCH_IN].operand.dtype = f.touches[TOUCH_VALUES].operand.dtype;
    if (positions != NO_SLOT)
        *order = new_array(m, HM_INT64, f.shape[0] * keep);
    append(m, step_with_footprint(m->em, &own->step, f), own->step.summary);
    if (positions == NO_SLOT)
        return;
    struct candidates candidates = {
        {OPERAND_ARRAY, HM_INT64, m->partial[step][TOUCH_POSITIONS], 0, {f.shape[1]}},
        1,
        keep,
        m->strips.width * m->strips.in[step].passes};
    append(m,
           picking(m->em, &kept, &candidates, as_rows(HM_INT64, *order, 0, keep),
                   as_rows(HM_INT64, positions, 0, keep)),
           own->step.summary);
}

/* One strip's results, of a REDUCE or a GEMM that folds the axis. Each strip's lie together. */
static struct operand partial_result(const struct footprint *f, hm_dtype dtype, int slot, int64_t strip)
{
    struct operand operand = {OPERAND_ARRAY, dtype, slot, 0, {0}};
    operand.offset = strip * lay_out_kept(f, 1, operand.stride);
    return operand;
}

/* Which of a step's reductions a touch is the result of. NULL for a GEMM's. */
static const struct reduction *reduction_at(const struct run_step *own, int touch)
{
    const struct map_step *map = &own->step.map;
    return own->step.kind == STEP_GEMM
               ? NULL
               : &map->reductions[touch + map->n_reductions - own->footprint.n_touches];
}

static bool is_position(const struct reduction *reduction)
{
    return reduction && gives_position(reduction->kind);
}

/* The values that go with the positions at touch t are at t + MAX_REDUCTIONS. */
static void make_partials(struct mining *m, int step)
{
    const struct run_step *own = &m->run.steps[step];
    bool is_sort = own->step.kind == STEP_SORT;
    int64_t unused[HM_MAX_RANK];
    int64_t elements =
        lay_out_kept(&own->footprint, m->strips.count * (is_sort ? own->step.sort.keep : 1), unused);
    for (int t = 0; t < own->footprint.n_touches; t++) {
        const struct touch *touch = &own->footprint.touches[t];
        bool is_wanted = touch->is_result && (touch->operand.slot != NO_SLOT || t == TOUCH_VALUES);
        m->partial[step][t] = is_wanted ? new_array(m, touch->operand.dtype, elements) : NO_SLOT;
        if (is_wanted && !is_sort && is_position(reduction_at(own, t)))
            m->partial[step][t + MAX_REDUCTIONS] = new_array(m, reduction_at(own, t)->type, elements);
    }
}

static void append_partial(struct mining *m, int step, struct footprint f, int64_t strip, char *summary)
{
    const struct run_step *own = &m->run.steps[step];
    struct step partial = own->step;
    struct reduction reductions[MAX_REDUCTIONS];
    if (partial.kind == STEP_REDUCE)
        partial.map.reductions =
            memcpy(reductions, partial.map.reductions, sizeof *reductions * (size_t)partial.map.n_reductions);
    for (int t = 0; t < own->footprint.n_touches; t++) {
        struct touch *touch = &f.touches[t];
        if (!touch->is_result)
            continue;
        touch->operand = partial_result(&f, touch->operand.dtype, m->partial[step][t], strip);
        if (!is_position(reduction_at(own, t)))
            continue;
        struct reduction value = *reduction_at(own, t);
        value.kind = value.kind == REDUCE_ARGMIN ? REDUCE_MIN : REDUCE_MAX;
        reductions[partial.map.n_reductions++] = value;
        f.touches[f.n_touches++].operand =
            partial_result(&f, value.type, m->partial[step][t + MAX_REDUCTIONS], strip);
    }
    append(m, step_with_footprint(m->em, &partial, f), summary);
}

static void merge_partials(struct mining *m, int step)
{
    const struct run_step *own = &m->run.steps[step];
    const struct footprint *f = &own->footprint;
    int64_t count = m->strips.count, unused[HM_MAX_RANK], kept = lay_out_kept(f, 1, unused);
    for (int t = 0; t < f->n_touches; t++) {
        if (!f->touches[t].is_result)
            continue;
        const struct reduction *reduction = reduction_at(own, t);
        struct operand to = f->touches[t].operand, from = partial_result(f, to.dtype, m->partial[step][t], 0);
        if (!is_position(reduction)) {
            append(m, folding(m->em, f, reduction ? reduction->kind : REDUCE_SUM, from, count, kept, to),
                   own->step.summary);
            continue;
        }
        struct operand values = partial_result(f, reduction->type, m->partial[step][t + MAX_REDUCTIONS], 0);
        struct operand best = partial_result(f, HM_INT64, new_array(m, HM_INT64, kept), 0);
        struct candidates candidates = {from, kept, 1, m->strips.width * m->strips.in[step].passes};
        for (int d = f->kept_rank + 1; d < f->rank; d++)
            candidates.width *= f->shape[d];
        append(m, folding(m->em, f, reduction->kind, values, count, kept, best), own->step.summary);
        append(m, picking(m->em, f, &candidates, best, to), own->step.summary);
    }
}

static void append_strip(struct mining *m, int64_t strip)
{
    const struct run *run = &m->run;
    int64_t start = strip * m->strips.width;
    int64_t width = strip == m->strips.count - 1 ? m->strips.length - start : m->strips.width;
    for (int i = 0; i < run->n_slots; i++)
        if (run->slots[i].is_private)
            m->own_slot[i] = temporary_slot(m->em, m->em->plan->slots[run->slots[i].slot].bytes /
                                                       m->strips.length * width);
    for (int s = 0; s < run->n_steps; s++) {
        const struct run_step *own = &run->steps[s];
        if (own->when != IN_STRIPS)
            continue;
        char text[200];
        int size = snprintf(text, sizeof text, "%.120s (strip %" PRId64 " of %" PRId64 ")", own->step.summary,
                            strip + 1, m->strips.count);
        char *summary = pool_copy(m->em->pool, text, (size_t)size + 1);
        struct footprint f = strip_of_step(m, s, start, width);
        if (own->step.kind == STEP_SORT)
            append_sort(m, s, f, strip, summary);
        else if (folds_strips(run, &m->strips, s))
            append_partial(m, s, f, strip, summary);
        else
            append(m, step_with_footprint(m->em, &own->step, f), summary);
    }
}

static void emit_run(struct mining *m)
{
    const struct run *run = &m->run;
    m->steps = NULL;
    m->n_steps = 0;
    for (int s = 0; s < run->n_steps; s++) {
        if (run->steps[s].when == BEFORE_STRIPS)
            append(m, run->steps[s].step, run->steps[s].step.summary);
        else if (run->steps[s].when == IN_STRIPS && folds_strips(run, &m->strips, s))
            make_partials(m, s);
    }
    for (int64_t strip = 0; strip < m->strips.count; strip++)
        append_strip(m, strip);
    for (int s = 0; s < run->n_steps; s++) {
        if (run->steps[s].when == AFTER_STRIPS)
            append(m, run->steps[s].step, run->steps[s].step.summary);
        else if (run->steps[s].when == IN_STRIPS && folds_strips(run, &m->strips, s))
            (run->steps[s].step.kind == STEP_SORT ? merge_sort : merge_partials)(m, s);
    }
    replace_steps(m->em, run->first, run->n_steps, m->steps, m->n_steps);
    for (int s = 0; s < m->n_steps; s++) {
        struct footprint f;
        footprint_of(m->em->plan, &m->steps[s], &f);
        for (int t = 0; t < f.n_touches; t++)
            if (f.touches[t].operand.slot != NO_SLOT)
                note_use(m->em, f.touches[t].operand.slot, run->first + s);
    }
    for (int i = 0; i < run->n_slots; i++)
        if (run->slots[i].is_private)
            m->em->plan->slots[run->slots[i].slot].bytes = 0;
}

static int64_t goal_for(const struct emitter *em)
{
    const struct plan_options *options = em->g->options;
    int64_t goal = options->host_is_device ? CPU_STRIP_BYTES : GPU_STRIP_BYTES, share = 0;
    if (options->memory_budget)
        goal = min64(goal, max64(options->memory_budget / STRIPS_IN_BUDGET, LEAST_STRIP_BYTES));
    for (const struct slot_source *slot = em->plan->slots; slot < em->plan->slots + em->plan->n_slots; slot++)
        if (slot->kind == SLOT_ARENA && slot->bytes >= FEWEST_STRIPS * goal)
            share += slot->bytes / MOST_STRIPS;
    return max64(goal, share);
}

/* The largest comes first. A strip may be large too, and then has strips of its own. */
void mine_strips(struct emitter *em)
{
    struct plan *plan = em->plan;
    struct mining *m = NULL;
    int64_t goal = goal_for(em), last_bytes = INT64_MAX;
    for (int attempt = 0, last = NO_SLOT; attempt < MOST_ATTEMPTS; attempt++) {
        int slot = NO_SLOT;
        int64_t bytes = FEWEST_STRIPS * goal - 1;
        for (int w = 0; w < plan->n_slots; w++) {
            const struct slot_source *source = &plan->slots[w];
            if (source->kind == SLOT_ARENA && source->bytes > bytes &&
                (source->bytes < last_bytes || (source->bytes == last_bytes && w > last)))
                bytes = plan->slots[slot = w].bytes;
        }
        if (slot == NO_SLOT)
            return;
        last = slot;
        last_bytes = bytes;
        if (em->g->options->limit_effort) /* it may take long */
            graph_spend(em->g, INT32_MAX);
        m = m ? m : POOL_NEW(&em->g->pool, struct mining, 1);
        m->em = em;
        if (!find_strips(em, slot, goal, &m->run, &m->strips))
            continue;
        if (em->g->padding.unit)
            refuse_padding(em->g);
        emit_run(m);
        plan->has_strips = true;
    }
}
