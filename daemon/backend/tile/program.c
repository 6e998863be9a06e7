#include "backend/tile/program.h"

#include "base/common.h"
#include "plan/op_cost.h"

#include <stdlib.h>
#include <string.h>

/* Beyond these a search is not worth its time, and a tile's indices would need more than 32 bits. */
enum { MOST_POINTS = 1 << 24 };
enum { DEPTH_PARTS = 4 };

static const char *refusal_of_step(const struct plan *plan, const struct step *step)
{
    switch (step->kind) {
    case STEP_MAP:
    case STEP_REDUCE:
        for (int d = 0; d < step->map.rank; d++)
            if (!step->map.shape[d])
                return "it has an empty array";
        return step->length == NO_SLOT ? NULL : "it has a sparse array";
    case STEP_GEMM: return NULL;
    case STEP_ATTENTION: return TOO_LARGE_TO_TILE;
    case STEP_SORT:
        return plan->slots[step->length].kind == SLOT_CONSTANT && step->sort.keep &&
                       !size_varies(plan, plan->slots[step->length].value.i64)
                   ? NULL
                   : "it sorts rows of a varying length";
    case STEP_SCAN: return "it has a running sum";
    case STEP_LIBRARY: return "it has a factorisation or an FFT";
    case STEP_LOOP: return "it has a loop";
    default: return "it has a sparse array";
    }
}

static double points_of(const struct step *step, const struct plan *plan)
{
    if (step->kind == STEP_GEMM)
        return (double)step->gemm.batch * (double)step->gemm.m * (double)step->gemm.n * (double)step->gemm.k /
               64;
    if (step->kind == STEP_SORT)
        return (double)step->sort.rows * (double)plan->slots[step->length].value.i64;
    double points = 1;
    for (int d = 0; d < step->map.rank; d++)
        points *= (double)step->map.shape[d];
    return points;
}

/* Its own kernel takes half the time that tiles would. */
static bool is_one_large_chain(const struct plan *plan)
{
    const struct chain *chain = plan->n_steps ? plan->steps->chain : NULL;
    return chain && chain->n_steps == plan->n_steps && chain->rows * chain->length >= 1 << 20;
}

const char *tile_refusal(const struct plan *plan)
{
    if (plan->deterministic)
        return "it is deterministic, so every run takes the same kernels";
    if (plan->has_strips || is_one_large_chain(plan))
        return TOO_LARGE_TO_TILE;
    const char *refusal = plan->n_steps ? NULL : "it has no steps";
    for (int s = 0; s < plan->n_steps && !refusal; s++)
        if (!(refusal = refusal_of_step(plan, &plan->steps[s])) &&
            points_of(&plan->steps[s], plan) > MOST_POINTS)
            refusal = TOO_LARGE_TO_TILE;
    return refusal || plan->n_steps <= MAX_TILED_STEPS ? refusal : "it has more than 1,024 steps";
}

static struct access *add_access(struct nest *nest, enum use use, const struct operand *operand)
{
    struct access *access = &nest->accesses[nest->n_accesses++];
    *access = (struct access){use, operand->dtype, operand->slot, operand->offset, {0}};
    for (int d = 0; d < nest->rank; d++)
        access->stride[d] = nest->shape[d] > 1 ? operand->stride[d] : 0;
    return access;
}

static enum use use_of(enum opcode op, enum operand_kind kind)
{
    switch (op) {
    case OP_LOAD: return kind == OPERAND_ARRAY ? USE_LOAD : kind == OPERAND_INDEX ? USE_INDEX : USE_SCALAR;
    case OP_STORE: return USE_STORE;
    case OP_GATHER:
    case OP_SEARCH: return USE_GATHER;
    default: return USE_SCATTER;
    }
}

int effort_of(const struct slowness *slowness, const struct instruction *instruction)
{
    bool is_wide = dtype_size(instruction->type) == 8;
    if (instruction->op == OP_CAST)
        return (is_wide || dtype_size(instruction->arg) == 8 ? 6 : 2) +
               2 * (type_slowness(slowness, instruction->type) + type_slowness(slowness, instruction->arg) -
                    2);
    if (instruction->op < OP_FIRST_SCALAR)
        return instruction->op == OP_LOAD || instruction->op == OP_STORE ? 1 : 3;
    int additions = op_cost(instruction->op, instruction->type).additions;
    return (additions == 1 ? 1 : additions + 6) * (is_wide ? 2 : 1) *
           type_slowness(slowness, instruction->type);
}

static bool read_map(struct nest *nest, const struct map_step *map, const struct slowness *slowness)
{
    nest->rank = map->rank;
    nest->kept_rank = map->n_reductions ? map->kept_rank : map->rank;
    memcpy(nest->shape, map->shape, sizeof nest->shape);
    if (!(nest->code = calloc((size_t)map->n_instructions + 1, sizeof *nest->code)))
        return false;
    for (; nest->n_instructions < map->n_instructions; nest->n_instructions++) {
        struct instruction in = map->code[nest->n_instructions];
        nest->effort += effort_of(slowness, &in);
        if (in.op <= OP_SEARCH) {
            const struct operand *operand = &map->operands[in.arg];
            in.arg = (unsigned short)nest->n_accesses;
            add_access(nest, use_of(in.op, operand->kind), operand);
        }
        nest->code[nest->n_instructions] = in;
    }
    for (; nest->n_reductions < map->n_reductions; nest->n_reductions++) {
        const struct reduction *reduction = &map->reductions[nest->n_reductions];
        nest->reductions[nest->n_reductions] = *reduction;
        nest->effort += (reduction->kind == REDUCE_LOG_EXCESS ? 25
                         : reduction->kind > REDUCE_MAX       ? 6
                                                              : 2) *
                        type_slowness(slowness, reduction->type);
        struct access *result = add_access(nest, USE_STORE, &reduction->result);
        for (int d = nest->kept_rank; d < nest->rank; d++)
            result->stride[d] = 0;
    }
    return true;
}

/* Its strides are for (batch, row, column), which are these loops. */
static void add_matrix(struct nest *nest, enum use use, struct operand matrix, int rows, int columns)
{
    int64_t stride[HM_MAX_RANK] = {[GEMM_BATCH] = matrix.stride[0]};
    stride[rows] = matrix.stride[1];
    stride[columns] = matrix.stride[2];
    memcpy(matrix.stride, stride, sizeof stride);
    add_access(nest, use, &matrix);
}

static void read_gemm(struct nest *nest, const struct gemm_step *gemm)
{
    nest->rank = GEMM_RANK;
    nest->kept_rank = GEMM_K;
    memcpy(nest->shape, (int64_t[]){gemm->batch, gemm->m, gemm->n, gemm->k}, GEMM_RANK * sizeof(int64_t));
    add_matrix(nest, USE_LOAD, gemm->a, GEMM_M, GEMM_K);
    add_matrix(nest, USE_LOAD, gemm->b, GEMM_K, GEMM_N);
    add_matrix(nest, USE_STORE, gemm->c, GEMM_M, GEMM_N);
}

static void read_sort(struct nest *nest, const struct sort_step *sort, int64_t length)
{
    int64_t keep = sort->keep < 0 ? length : sort->keep;
    nest->rank = SORT_RANK;
    nest->kept_rank = SORT_LENGTH;
    memcpy(nest->shape, (int64_t[]){sort->rows, length, keep}, SORT_RANK * sizeof(int64_t));
    nest->descending = sort->descending;
    nest->gives_values = sort->values != NO_SLOT;
    nest->effort = 20;
    add_access(nest, USE_LOAD, &(struct operand){OPERAND_ARRAY, sort->dtype, sort->in, 0, {length, 1}});
    if (sort->values != NO_SLOT)
        add_access(
            nest, USE_STORE,
            &(struct operand){OPERAND_ARRAY, register_type(sort->dtype), sort->values, 0, {keep, 0, 1}});
    if (sort->positions != NO_SLOT)
        add_access(nest, USE_STORE,
                   &(struct operand){OPERAND_ARRAY, HM_INT64, sort->positions, 0, {keep, 0, 1}});
}

static bool read_step(struct nest *nest, const struct plan *plan, const struct step *step,
                      const struct slowness *slowness)
{
    bool is_map = step->kind == STEP_MAP || step->kind == STEP_REDUCE;
    int most = is_map ? step->map.n_instructions + step->map.n_reductions : 3;
    nest->kind = step->kind;
    if (!(nest->accesses = calloc((size_t)most + 1, sizeof *nest->accesses)))
        return false;
    if (step->kind == STEP_GEMM)
        read_gemm(nest, &step->gemm);
    if (step->kind == STEP_SORT)
        read_sort(nest, &step->sort, plan->slots[step->length].value.i64);
    return !is_map || read_map(nest, &step->map, slowness);
}

/* With few results and a long depth, each tile would read most of both operands. */
static bool is_deep(const struct plan *plan, const struct step *step)
{
    const struct gemm_step *gemm = &step->gemm;
    return step->kind == STEP_GEMM && gemm->batch == 1 && !size_varies(plan, gemm->k) &&
           gemm->k % (8 * DEPTH_PARTS) == 0 && gemm->k >= 1024 && gemm->k >= 2 * max64(gemm->m, gemm->n) &&
           min64(gemm->m, gemm->n) >= 16;
}

/* Makes the latest nest a stack of products over parts of its depth, and adds a nest that sums them. */
static bool split_depth(struct tile_program *program)
{
    struct nest *product = &program->nests[program->n_nests - 1], *sum = &program->nests[program->n_nests++];
    struct access *result = &product->accesses[GEMM_C];
    int64_t m = product->shape[GEMM_M], n = product->shape[GEMM_N];
    hm_dtype type = register_type(result->dtype);
    int slot = program->n_slots++;
    program->slots[slot].source =
        (struct slot_source){.kind = SLOT_ARENA, .bytes = DEPTH_PARTS * m * n * (int64_t)dtype_size(type)};

    struct operand operands[DEPTH_PARTS + 1];
    struct instruction code[2 * DEPTH_PARTS], *next = code;
    for (int part = 0; part < DEPTH_PARTS; part++) {
        operands[part] = (struct operand){OPERAND_ARRAY, type, slot, part * m * n, {n, 1}};
        *next++ = (struct instruction){OP_LOAD, type, .dst = part > 0, .arg = (unsigned short)part};
        if (part)
            *next++ = (struct instruction){OP_add, type, .b = 1};
    }
    operands[DEPTH_PARTS] = (struct operand){OPERAND_ARRAY,
                                             result->dtype,
                                             result->slot,
                                             result->offset,
                                             {result->stride[GEMM_M], result->stride[GEMM_N]}};
    *next = (struct instruction){OP_STORE, type, .arg = DEPTH_PARTS};

    product->shape[GEMM_BATCH] = DEPTH_PARTS;
    product->shape[GEMM_K] /= DEPTH_PARTS;
    for (struct access *operand = product->accesses; operand < result; operand++)
        operand->stride[GEMM_BATCH] = operand->stride[GEMM_K] * product->shape[GEMM_K];
    *result = (struct access){USE_STORE, type, slot, 0, {m * n, n, 1}};
    sum->step = product->step;
    return read_step(sum, NULL,
                     &(struct step){.kind = STEP_MAP,
                                    .map = {.rank = 2,
                                            .shape = {m, n},
                                            .n_instructions = COUNT_OF(code),
                                            .operands = operands,
                                            .code = code}},
                     &program->slowness);
}

static int64_t bytes_visited(const struct nest *nest, const struct access *access)
{
    int64_t bytes = (int64_t)dtype_size(access->dtype);
    for (int d = 0; d < nest->rank; d++)
        bytes *= access->stride[d] ? nest->shape[d] : 1;
    return bytes;
}

static void note_write(struct slot_facts *slot, const struct nest *nest, const struct access *access,
                       int step)
{
    slot->written_bytes += bytes_visited(nest, access);
    slot->overwritten |= access->use == USE_SCATTER;
    if (slot->first_write < 0)
        slot->first_write = step;
    slot->last_write = step;
}

static int64_t reach_of(const struct nest *nest, const struct access *access)
{
    int64_t last = access->offset;
    for (int d = 0; d < nest->rank; d++)
        last += max64(access->stride[d] * (nest->shape[d] - 1), 0);
    return access->use == USE_SCALAR ? 0 : (last + 1) * (int64_t)dtype_size(access->dtype);
}

static void note_access(struct slot_facts *slot, const struct nest *nest, const struct access *access,
                        int step)
{
    int64_t reach = reach_of(nest, access);
    slot->last_use = step;
    slot->reach_bytes = max64(slot->reach_bytes, reach);
    slot->is_used_whole &= access->use <= USE_STORE && !access->offset && reach == slot->source.bytes &&
                           bytes_visited(nest, access) == slot->source.bytes;
    if (access_writes(access))
        note_write(slot, nest, access, step);
}

/* Every element gets a value, so writes that add up to the slot's size cannot overlap. */
static void note_overwriting(struct slot_facts *slot, const struct access *access, int step)
{
    if (slot->first_write >= 0)
        slot->overwritten |=
            slot->written_bytes != slot->source.bytes || (access_reads(access) && step <= slot->last_write);
}

static void study_slots(struct tile_program *program)
{
    for (int s = 0; s < program->n_nests; s++)
        EACH_ACCESS(access, &program->nests[s])
            if (access->use != USE_INDEX)
                note_access(&program->slots[access->slot], &program->nests[s], access, s);
    for (int s = 0; s < program->n_nests; s++)
        EACH_ACCESS(access, &program->nests[s])
            if (access->use != USE_INDEX)
                note_overwriting(&program->slots[access->slot], access, s);
}

static void number_entries(struct tile_program *program)
{
    for (int w = 0; w < program->n_slots; w++) {
        struct slot_facts *slot = &program->slots[w];
        bool is_used = slot->last_use >= 0 || w == program->report || w == program->length_slot;
        if (is_used && slot->source.kind != SLOT_CONSTANT && slot->source.kind != SLOT_ARENA)
            program->entry_slots[slot->entry = program->n_entries++] = w;
        program->input_bytes += slot->first_write < 0 ? slot->reach_bytes : 0;
    }
    program->n_entries++;
}

struct tile_program *tile_program_new(const struct plan *plan, struct slowness slowness)
{
    struct tile_program *program = malloc(sizeof *program);
    if (!program)
        return NULL;
    size_t most_slots = (size_t)plan->n_slots + (size_t)plan->n_steps;
    *program = (struct tile_program){.slowness = slowness,
                                     .n_slots = plan->n_slots,
                                     .n_plan_slots = plan->n_slots,
                                     .nests = calloc(2 * (size_t)plan->n_steps, sizeof *program->nests),
                                     .slots = calloc(most_slots, sizeof *program->slots),
                                     .entry_slots = calloc((size_t)plan->n_slots, sizeof(int)),
                                     .report = plan->report,
                                     .length_slot = plan->length_unit ? plan->length_slot : NO_SLOT,
                                     .length_unit = plan->length_unit,
                                     .max_length = plan->max_length};
    bool ok = program->nests && program->slots && program->entry_slots;
    for (int s = 0; s < plan->n_steps && ok; s++) {
        program->nests[program->n_nests].step = s;
        ok = read_step(&program->nests[program->n_nests++], plan, &plan->steps[s], &slowness) &&
             (!is_deep(plan, &plan->steps[s]) || split_depth(program));
    }
    if (!ok) {
        tile_program_free(program);
        return NULL;
    }
    for (int w = 0; w < program->n_slots; w++)
        program->slots[w] = (struct slot_facts){w < plan->n_slots ? plan->slots[w] : program->slots[w].source,
                                                -1,
                                                -1,
                                                -1,
                                                .entry = -1,
                                                .is_used_whole = true};
    study_slots(program);
    number_entries(program);
    return program;
}

void tile_program_free(struct tile_program *program)
{
    if (!program)
        return;
    for (int s = 0; s < program->n_nests; s++) {
        free(program->nests[s].accesses);
        free(program->nests[s].code);
    }
    free(program->nests);
    free(program->slots);
    free(program->entry_slots);
    free(program);
}

bool tile_slots_are_aligned(const struct tile_program *program, const union slot *slots, int n_jobs)
{
    uintptr_t all = 0;
    for (; n_jobs--; slots += program->n_plan_slots)
        for (const int *w = program->entry_slots; w < program->entry_slots + program->n_entries - 1; w++)
            all |= program->slots[*w].reach_bytes ? (uintptr_t)slots[*w].address : 0;
    return all % SLOT_ALIGNMENT == 0;
}

void tile_row_fill(const struct tile_program *program, const union slot *slots, void *scratch,
                   unsigned long long *row)
{
    for (int e = 0; e < program->n_entries - 1; e++)
        row[e] = (unsigned long long)slots[program->entry_slots[e]].i64;
    row[program->n_entries - 1] = (uintptr_t)scratch;
}
