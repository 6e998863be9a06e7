#include "plan/lower/footprint.h"

#include <stdlib.h>

static void read_map(const struct map_step *map, struct footprint *out)
{
    out->rank = map->rank;
    out->kept_rank = map->n_reductions ? map->kept_rank : map->rank;
    memcpy(out->shape, map->shape, sizeof out->shape);
    for (int i = 0; i < map->n_operands; i++) {
        if (map->operands[i].kind == OPERAND_SCALAR)
            continue;
        struct touch *touch = &out->touches[out->n_touches++];
        touch->operand = map->operands[i];
        for (const struct instruction *in = map->code; in < map->code + map->n_instructions; in++) {
            if (in->op > OP_SEARCH || in->arg != i)
                continue;
            touch->writes |= in->op != OP_LOAD && in->op != OP_GATHER && in->op != OP_SEARCH;
            touch->is_irregular |= in->op != OP_LOAD && in->op != OP_STORE;
        }
    }
    for (int r = 0; r < map->n_reductions; r++)
        out->touches[out->n_touches++] = (struct touch){map->reductions[r].result, true, true, false};
}

/* Which of the loops (batch, m, n, k) each operand's axes are. */
static const int gemm_loops[3][3] = {[TOUCH_A] = {0, 1, 3}, [TOUCH_B] = {0, 3, 2}, [TOUCH_C] = {0, 1, 2}};

static void read_gemm(const struct gemm_step *gemm, struct footprint *out)
{
    *out = (struct footprint){4, 3, {gemm->batch, gemm->m, gemm->n, gemm->k}, .n_touches = 3};
    const struct operand *operands[] = {&gemm->a, &gemm->b, &gemm->c};
    for (int i = 0; i < 3; i++) {
        const struct operand *own = operands[i];
        out->touches[i] = (struct touch){
            {OPERAND_ARRAY, own->dtype, own->slot, own->offset, {0}}, i == TOUCH_C, i == TOUCH_C, false};
        for (int d = 0; d < 3; d++)
            out->touches[i].operand.stride[gemm_loops[i][d]] = own->stride[d];
    }
}

static void read_sort(const struct sort_step *sort, int64_t length, struct footprint *out)
{
    int64_t keep = sort->keep < 0 ? length : sort->keep;
    *out = (struct footprint){2, 1, {sort->rows, length}, .n_touches = 3};
    out->touches[TOUCH_IN].operand = (struct operand){OPERAND_ARRAY, sort->dtype, sort->in, 0, {length, 1}};
    out->touches[TOUCH_VALUES] = (struct touch){
        {OPERAND_ARRAY, register_type(sort->dtype), sort->values, 0, {keep}}, true, true, false};
    out->touches[TOUCH_POSITIONS] =
        (struct touch){{OPERAND_ARRAY, HM_INT64, sort->positions, 0, {keep}}, true, true, false};
}

bool footprint_of(const struct plan *plan, const struct step *step, struct footprint *out)
{
    *out = (struct footprint){0};
    if ((step->kind == STEP_MAP || step->kind == STEP_REDUCE) && step->length == NO_SLOT)
        read_map(&step->map, out);
    else if (step->kind == STEP_GEMM)
        read_gemm(&step->gemm, out);
    else if (step->kind == STEP_SORT && plan->slots[step->length].kind == SLOT_CONSTANT)
        read_sort(&step->sort, plan->slots[step->length].value.i64, out);
    return out->rank > 0;
}

static bool runs_on_into(const struct footprint *f, int outer, int inner)
{
    for (int i = 0; i < f->n_touches; i++)
        if (f->touches[i].operand.stride[outer] != f->touches[i].operand.stride[inner] * f->shape[inner])
            return false;
    return true;
}

/* Drops loops of one pass and merges others, as a MAP or a REDUCE has them. */
static void simplify(struct footprint *f)
{
    int rank = 0, kept_rank = 0;
    for (int d = 0; d < f->rank; d++) {
        bool is_kept = d<f->kept_rank, follows = rank>(is_kept ? 0 : kept_rank);
        if (f->shape[d] == 1 && (follows || d < f->rank - 1))
            continue;
        if (follows && runs_on_into(f, rank - 1, d))
            f->shape[rank - 1] *= f->shape[d];
        else
            f->shape[rank++] = f->shape[d];
        for (int i = 0; i < f->n_touches; i++)
            f->touches[i].operand.stride[rank - 1] = f->touches[i].operand.stride[d];
        kept_rank = is_kept ? rank : kept_rank;
    }
    for (int d = rank; d < HM_MAX_RANK; d++) {
        f->shape[d] = 0;
        for (int i = 0; i < f->n_touches; i++)
            f->touches[i].operand.stride[d] = 0;
    }
    f->rank = rank;
    f->kept_rank = kept_rank;
}

static void write_map(struct emitter *em, struct map_step *map, struct footprint *f)
{
    simplify(f);
    map->rank = f->rank;
    map->kept_rank = map->n_reductions ? f->kept_rank : 0;
    memcpy(map->shape, f->shape, sizeof map->shape);
    map->operands = pool_copy(em->pool, map->operands, sizeof *map->operands * (size_t)map->n_operands);
    map->reductions =
        pool_copy(em->pool, map->reductions, sizeof *map->reductions * (size_t)map->n_reductions);
    const struct touch *touch = f->touches;
    for (int i = 0; i < map->n_operands; i++)
        if (map->operands[i].kind != OPERAND_SCALAR)
            map->operands[i] = touch++->operand;
    for (int r = 0; r < map->n_reductions; r++)
        map->reductions[r].result = touch++->operand;
}

static void write_gemm(struct gemm_step *gemm, const struct footprint *f)
{
    *gemm = (struct gemm_step){.batch = f->shape[0], .m = f->shape[1], .n = f->shape[2], .k = f->shape[3]};
    struct operand *operands[] = {&gemm->a, &gemm->b, &gemm->c};
    for (int i = 0; i < 3; i++) {
        const struct operand *own = &f->touches[i].operand;
        *operands[i] = (struct operand){OPERAND_ARRAY, own->dtype, own->slot, own->offset, {0}};
        for (int d = 0; d < 3; d++)
            operands[i]->stride[d] = own->stride[gemm_loops[i][d]];
        blas_strides(f->shape[gemm_loops[i][1]], f->shape[gemm_loops[i][2]], operands[i]->stride + 1);
    }
    if (gemm->batch == 1)
        gemm->c.stride[0] = gemm->m * gemm->c.stride[1];
}

struct step step_with_footprint(struct emitter *em, const struct step *step, struct footprint footprint)
{
    struct step out = *step;
    if (step->kind == STEP_GEMM) {
        write_gemm(&out.gemm, &footprint);
    } else if (step->kind == STEP_SORT) {
        out.length = constant_slot(em, footprint.shape[1]);
        out.sort.rows = footprint.shape[0];
        out.sort.dtype = footprint.touches[TOUCH_IN].operand.dtype;
        out.sort.in = footprint.touches[TOUCH_IN].operand.slot;
        out.sort.values = footprint.touches[TOUCH_VALUES].operand.slot;
        out.sort.positions = footprint.touches[TOUCH_POSITIONS].operand.slot;
    } else {
        write_map(em, &out.map, &footprint);
    }
    return out;
}

int64_t bytes_touched(const struct footprint *footprint, const struct touch *touch)
{
    int64_t points = 1, span = 1;
    for (int d = 0; d < footprint->rank; d++) {
        points *= touch->operand.stride[d] ? footprint->shape[d] : 1;
        span += llabs(touch->operand.stride[d]) * (footprint->shape[d] - 1);
    }
    return touch->operand.slot == NO_SLOT ? 0
                                          : min64(points, span) * (int64_t)dtype_size(touch->operand.dtype);
}

int64_t lay_out_kept(const struct footprint *footprint, int64_t inner, int64_t *stride)
{
    memset(stride, 0, sizeof *stride * HM_MAX_RANK);
    for (int d = footprint->kept_rank - 1; d >= 0; inner *= footprint->shape[d--])
        stride[d] = inner;
    return inner;
}
