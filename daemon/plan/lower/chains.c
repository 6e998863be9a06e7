#include "plan/lower/chains.h"

#include "plan/lower/footprint.h"
#include "plan/op_cost.h"

#include <stdlib.h>

/* No backend keeps longer rows on the chip. The other two bound the time to compile a chain. */
enum { LONGEST_ROW = 1 << 18, MOST_INSTRUCTIONS = 200, MOST_CALLS = 6 };
enum { MOST_STRANGERS = 4 };
/* A thread or a few can hold such a row by themselves; and a shorter one's result weighs much beside it. */
enum { LONGEST_STRIDED_ROW = 128, SHORT_ROW = 16 };

struct candidate {
    int64_t rows, length;
    int n_steps, n_operands, n_instructions;
    double calls;
    int n_strangers, strangers[MOST_STRANGERS]; /* steps among its own that can come before them all */
    struct footprint steps[MAX_CHAIN_STEPS];    /* each with its rows' loops, and then one along a row */
};

static int64_t row_length(const struct footprint *f)
{
    return f->shape[f->kept_rank];
}

static void move_to_end(int64_t *values, int from, int count)
{
    int64_t moved = values[from];
    memmove(&values[from], &values[from + 1], sizeof *values * (size_t)(count - from - 1));
    values[count - 1] = moved;
}

/* Splits a MAP's loop `along` into rows, or gives one with a point for each row a loop of one pass. */
static bool arrange_in_rows(const struct plan *plan, const struct candidate *c, int along,
                            struct footprint *f)
{
    if (along < f->rank - 1) {
        if (f->kept_rank < f->rank || f->shape[along] != c->length)
            return false;
        move_to_end(f->shape, along, f->rank);
        for (struct touch *touch = f->touches; touch < f->touches + f->n_touches; touch++)
            move_to_end(touch->operand.stride, along, f->rank);
    }
    int64_t points = 1;
    for (int d = 0; d < f->rank; d++) {
        if (d && size_varies(plan, f->shape[d]))
            return false;
        points *= f->shape[d];
    }
    if (f->kept_rank < f->rank)
        return f->kept_rank == f->rank - 1 && row_length(f) == c->length && points == c->rows * c->length;
    int64_t length = points == c->rows ? 1 : c->length;
    int last = f->rank - 1;
    if (points != c->rows * length || f->shape[last] % length || f->rank == HM_MAX_RANK)
        return false;
    if (f->shape[last] > length) {
        f->shape[last] /= length;
        f->shape[f->rank++] = length;
        for (struct touch *touch = f->touches; touch < f->touches + f->n_touches; touch++) {
            touch->operand.stride[last + 1] = length > 1 ? touch->operand.stride[last] : 0;
            touch->operand.stride[last] *= length;
        }
    }
    f->kept_rank = f->rank - 1;
    return true;
}

static int64_t stride_in_row(const struct footprint *f, const struct touch *touch)
{
    return touch->is_result ? 0 : touch->operand.stride[f->kept_rank];
}

/* Whether two touches of a slot, of which one writes, always meet in one thread. */
static bool may_meet(const struct footprint *f, const struct touch *earlier, const struct footprint *g,
                     const struct touch *later)
{
    struct row_loops first = row_loops_of(f->kept_rank, f->shape, &earlier->operand),
                     second = row_loops_of(g->kept_rank, g->shape, &later->operand);
    return earlier->operand.offset == later->operand.offset &&
           earlier->operand.dtype == later->operand.dtype && memcmp(&first, &second, sizeof first) == 0 &&
           stride_in_row(f, earlier) == stride_in_row(g, later) &&
           (!later->writes || (!earlier->writes && stride_in_row(g, later)));
}

/* Whether neighbouring threads reach neighbouring elements: of one row, or else of neighbouring rows. */
static bool is_reached_well(const struct footprint *f, const struct touch *touch)
{
    enum { SECTOR = 8, TINY_ROW = 4 };
    struct row_loops loops = row_loops_of(f->kept_rank, f->shape, &touch->operand);
    int64_t last = loops.rank - 1;
    if (llabs(stride_in_row(f, touch)) <= 1 || !loops.rank || (loops.rank == 1 && !loops.stride[0]))
        return true;
    return row_length(f) <= LONGEST_STRIDED_ROW && llabs(loops.stride[last]) <= 2 &&
           (loops.size[last] >= SECTOR || row_length(f) <= TINY_ROW);
}

/* Checks the candidate's next step against those before it. `is_linked`: it shares an array with one. */
static bool can_follow(const struct candidate *c, const struct footprint *f, bool *is_linked)
{
    for (const struct touch *touch = f->touches; touch < f->touches + f->n_touches; touch++) {
        if (touch->operand.slot == NO_SLOT)
            continue;
        if (touch->is_irregular || !is_reached_well(f, touch))
            return false;
        for (const struct footprint *before = c->steps; before <= f; before++) {
            const struct touch *end = before == f ? touch : before->touches + before->n_touches;
            for (const struct touch *other = before->touches; other < end; other++) {
                if (other->operand.slot != touch->operand.slot)
                    continue;
                *is_linked |= before < f;
                if ((other->writes || touch->writes) && !may_meet(before, other, f, touch))
                    return false;
            }
        }
    }
    return true;
}

static bool take(const struct plan *plan, const struct step *step, struct candidate *c, bool *is_linked)
{
    const struct map_step *map = &step->map;
    struct footprint *f = &c->steps[c->n_steps];
    if (step->kind != STEP_MAP && step->kind != STEP_REDUCE)
        return false;
    int along = map->rank - 1;
    while (
        !(footprint_of(plan, step, f) && arrange_in_rows(plan, c, along, f) && can_follow(c, f, is_linked)))
        if (--along < 0)
            return false;
    for (const struct instruction *in = map->code; in < map->code + map->n_instructions; in++) {
        if (in->op == OP_REQUIRE)
            return false;
        c->calls += row_length(f) > 1 ? op_cost(in->op, in->type).calls : 0;
    }
    c->n_operands += map->n_operands + map->n_reductions;
    c->n_instructions += map->n_instructions;
    return c->n_operands <= CHAIN_WORDS && c->n_instructions <= MOST_INSTRUCTIONS && c->calls <= MOST_CALLS;
}

/* Whether a step is small, and shares no array with the candidate's: as one that stages a bias. */
static bool is_stranger(const struct plan *plan, const struct step *step, const struct candidate *c)
{
    struct footprint own;
    if (step->kind != STEP_MAP || !footprint_of(plan, step, &own))
        return false;
    for (const struct touch *touch = own.touches; touch < own.touches + own.n_touches; touch++) {
        if (bytes_touched(&own, touch) >= c->rows * c->length)
            return false;
        for (const struct footprint *f = c->steps; f < c->steps + c->n_steps; f++)
            for (const struct touch *other = f->touches; other < f->touches + f->n_touches; other++)
                if (other->operand.slot == touch->operand.slot && touch->operand.slot != NO_SLOT)
                    return false;
    }
    return true;
}

/* A chain starts with a reduction, and ends with a step that goes over the rows again, unless they are short.
 */
static int count_steps(const struct emitter *em, int first, int end, struct candidate *c)
{
    const struct plan *plan = em->plan;
    const struct map_step *map = &plan->steps[first].map;
    c->length = map->shape[map->rank - 1];
    c->rows = 1;
    for (int d = 0; d < map->kept_rank; d++)
        c->rows *= map->shape[d];
    int64_t most_rows = size_at_length(plan, c->rows, plan->max_length);
    if (c->length < 2 || c->length > LONGEST_ROW || size_varies(plan, c->length) ||
        most_rows > MOST_CHAIN_ROWS || most_rows * c->length < em->g->options->least.chain_points)
        return 0;
    int count = 0, n_strangers = 0;
    c->n_steps = c->n_operands = c->n_instructions = 0;
    c->calls = 0;
    for (int step = first; step < end && c->n_steps < MAX_CHAIN_STEPS; step++) {
        bool is_linked = false;
        if (n_strangers < MOST_STRANGERS && is_stranger(plan, &plan->steps[step], c)) {
            c->strangers[n_strangers++] = step;
            continue;
        }
        if (!take(plan, &plan->steps[step], c, &is_linked))
            break;
        if ((row_length(&c->steps[c->n_steps++]) > 1 || c->length <= SHORT_ROW) && is_linked) {
            count = c->n_steps;
            c->n_strangers = n_strangers;
        }
    }
    return count;
}

static void move_up(struct emitter *em, int from, int to)
{
    struct step *steps = em->plan->steps, moved = steps[from];
    memmove(&steps[to + 1], &steps[to], sizeof *steps * (size_t)(from - to));
    steps[to] = moved;
    for (int i = 0; i < moved.map.n_operands; i++)
        if (moved.map.operands[i].kind == OPERAND_ARRAY)
            note_use(em, moved.map.operands[i].slot, to);
}

static struct map_step step_in_rows(struct emitter *em, struct map_step map, const struct footprint *f)
{
    map.rank = f->rank;
    map.kept_rank = f->kept_rank;
    memcpy(map.shape, f->shape, sizeof map.shape);
    map.operands = pool_copy(em->pool, map.operands, sizeof *map.operands * (size_t)map.n_operands);
    const struct touch *touch = f->touches;
    for (int i = 0; i < map.n_operands; i++)
        if (map.operands[i].kind != OPERAND_SCALAR)
            map.operands[i] = touch++->operand;
    return map;
}

/* One row may be at the last step while another is at the first, so no two arrays can share memory. */
static void note_slots(struct emitter *em, const struct footprint *f, int step, int first, int last)
{
    for (const struct touch *touch = f->touches; touch < f->touches + f->n_touches; touch++) {
        int slot = touch->operand.slot;
        if (slot == NO_SLOT || em->plan->slots[slot].kind != SLOT_ARENA)
            continue;
        const struct lifetime *lifetime = &em->lifetimes[slot];
        bool *is_own = &em->plan->slots[slot].is_of_chain;
        *is_own |= touch->writes && lifetime->first >= first && lifetime->last <= last && !lifetime->loop;
        note_use(em, slot, step);
        if (!*is_own) {
            note_use(em, slot, first);
            note_use(em, slot, last);
        }
    }
}

/* Where the loop's test or body that holds a step ends, or else the plan. */
static int end_of_stretch(const struct emitter *em, int step)
{
    int end = em->plan->n_steps;
    for (const struct loop_extent *loop = em->latest_loop; loop; loop = loop->earlier) {
        int body = loop->first + 1 + em->plan->steps[loop->first].loop.n_test;
        if (loop->last >= step)
            end = (int)min64(end, body > step ? body : loop->last + 1);
    }
    return end;
}

void find_chains(struct emitter *em)
{
    struct plan *plan = em->plan;
    if (!em->g->options->least.chain_points || plan->deterministic)
        return;
    struct candidate *c = NULL;
    for (int first = 0, count; first < plan->n_steps; first += count ? count : 1) {
        count = 0;
        if (plan->steps[first].kind != STEP_REDUCE || plan->steps[first].length != NO_SLOT)
            continue;
        c = c ? c : POOL_NEW(&em->g->pool, struct candidate, 1);
        if (!(count = count_steps(em, first, end_of_stretch(em, first), c)))
            continue;
        int start = first;
        for (int i = 0; i < c->n_strangers; i++)
            move_up(em, c->strangers[i], first++);
        struct chain *chain = POOL_NEW(em->pool, struct chain, 1);
        *chain = (struct chain){c->rows, c->length, count, POOL_NEW(em->pool, struct map_step, count)};
        for (int s = 0; s < count; s++) {
            chain->steps[s] = step_in_rows(em, plan->steps[first + s].map, &c->steps[s]);
            note_slots(em, &c->steps[s], first + s, start, first + count - 1);
        }
        plan->steps[first].chain = chain;
    }
}
