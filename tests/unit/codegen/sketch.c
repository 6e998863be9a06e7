#include "codegen/sketch.h"

#include "backend/cuda/compile/codegen.h"
#include "backend/cuda/compile/nvrtc_compile.h"

#include <elf.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

void sketch_begin(struct sketch *sketch, int64_t rows, int64_t columns)
{
    sketch->map = (struct map_step){.rank = 2,
                                    .shape = {rows, columns},
                                    .n_registers = MAX_REGISTERS,
                                    .operands = sketch->operands,
                                    .code = sketch->code,
                                    .reductions = sketch->reductions};
}

int sketch_operand(struct sketch *sketch, enum operand_kind kind, hm_dtype dtype, int64_t row_stride,
                   int64_t column_stride)
{
    int number = sketch->map.n_operands++;
    sketch->operands[number] =
        (struct operand){.kind = kind, .dtype = dtype, .slot = number, .stride = {row_stride, column_stride}};
    return number;
}

int sketch_array(struct sketch *sketch, hm_dtype dtype)
{
    return sketch_operand(sketch, OPERAND_ARRAY, dtype, sketch->map.shape[1], 1);
}

void sketch_emit(struct sketch *sketch, struct instruction instruction)
{
    ck_assert_int_lt(sketch->map.n_instructions, MAX_INSTRUCTIONS);
    sketch->code[sketch->map.n_instructions++] = instruction;
}

static hm_dtype type_of(const struct sketch *sketch, int operand)
{
    return register_type(sketch->operands[operand].dtype);
}

void sketch_load(struct sketch *sketch, int dst, int operand)
{
    sketch_emit(sketch, (struct instruction){OP_LOAD, type_of(sketch, operand), .dst = dst, .arg = operand});
}

void sketch_store(struct sketch *sketch, int operand, int source)
{
    sketch_emit(sketch,
                (struct instruction){OP_STORE, type_of(sketch, operand), .a = source, .arg = operand});
}

void sketch_reduce(struct sketch *sketch, enum reduction_kind kind, hm_dtype type)
{
    hm_dtype gives = kind == REDUCE_ARGMIN || kind == REDUCE_ARGMAX ? HM_INT64 : type;
    sketch->map.kept_rank = 1;
    sketch->reductions[sketch->map.n_reductions++] =
        (struct reduction){.kind = kind, .type = type, .result = {.dtype = gives, .stride = {1}}};
}

void sketch_unary(struct sketch *sketch, enum opcode op, int64_t rows, int64_t columns)
{
    sketch_begin(sketch, rows, columns);
    sketch_load(sketch, 0, sketch_array(sketch, HM_FLOAT32));
    sketch_emit(sketch, (struct instruction){.op = op, .type = HM_FLOAT32});
    sketch_store(sketch, sketch_array(sketch, HM_FLOAT32), 0);
}

struct map_recipe *recipe_of(const struct map_step *map)
{
    struct map_layout layout;
    struct error err;
    ck_assert_int_eq(map_layout_build(map, false, &layout, &err), HM_OK);
    return layout.recipe;
}

bool same_key(const struct map_step *left, const struct map_step *right)
{
    struct map_recipe *a = recipe_of(left), *b = recipe_of(right);
    bool same = recipe_bytes(a) == recipe_bytes(b) && memcmp(a, b, recipe_bytes(a)) == 0;
    free(a);
    free(b);
    return same;
}

void assert_compiles(const struct map_step *map)
{
    struct map_recipe *recipe = recipe_of(map);
    struct blob *source = codegen_source(recipe), *cubin;
    struct error err;
    ck_assert_ptr_nonnull(source);
    ck_assert_msg(nvrtc_compile(blob_text(source), 90, &cubin, &err) == HM_OK, "%s", err.message);
    ck_assert_mem_eq(cubin->data, ELFMAG, SELFMAG);
    ck_assert_ptr_nonnull(
        memmem(cubin->data, cubin->size, ".text." MAP_ENTRY_NAME, sizeof ".text." MAP_ENTRY_NAME));
    blob_release(cubin);
    blob_release(source);
    free(recipe);
}

char *folder_new(void)
{
    char *path = strdup(P_tmpdir "/hotmat-kernels-XXXXXX");
    ck_assert(path && mkdtemp(path));
    return path;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void folder_remove(char *path)
{
    ck_assert_int_eq(nftw(path, remove_one, 4, FTW_DEPTH | FTW_PHYS), 0);
    free(path);
}
