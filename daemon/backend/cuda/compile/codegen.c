/* Writes the Body that kernels/map/map_sweep.h runs. Instruction i becomes an array vi with a value for each
 * point of a pack, so the gathers of a pack are in flight together, and what its points share is computed
 * once. */
#include "backend/cuda/compile/codegen.h"

#include "backend/cuda/compile/map_layout.h"
#include "backend/tile/spelling.h"

struct generator {
    struct blob *out;
    const struct map_recipe *recipe;
    int writer[MAX_REGISTERS]; /* the instruction that last wrote each */
    int uncast[MAX_REGISTERS]; /* if that is a cast, the one that gave its argument */
};

static void write_recipe(struct blob *out, const struct map_recipe *recipe)
{
    int bits = recipe->is_narrow ? 32 : 64;
    blob_printf(out,
                "struct Recipe {\n"
                "  using Index = u%d;\n"
                "  using Offset = i%d;\n"
                "  enum : int { rank = %d, kept_rank = %d, columns = %d, width = %d, depth = %d,\n"
                "    n_views = %d, n_scalars = %d, n_reductions = %d,\n"
                "    RANK_LIMIT = rank, DEPTH_LIMIT = depth, IS_GENERATED = true };\n"
                "  DEVICE bool is_contiguous(int row) const { return %d >> row & 1; }\n"
                "  DEVICE int moves(int row) const { return ",
                bits, bits, recipe->rank, recipe->kept_rank, recipe->columns, recipe->width, recipe->depth,
                recipe->n_views, recipe->n_scalars, recipe->n_reductions, recipe->contiguous);
    for (int view = 0; view < recipe->n_views; view++)
        blob_printf(out, "row == %d ? %d : ", view, recipe->moves[view]);
    blob_puts(out, "~0; }\n};\n");
}

static void write_loads(struct blob *out, const struct map_recipe *recipe)
{
    blob_puts(out, "  struct Inputs {\n");
    for (int view = 0; view < recipe->n_views; view++)
        if (recipe->loaded >> view & 1)
            blob_printf(out, "    Loaded<%s, width, %d> view%d;\n", spell_type(recipe->dtype[view]),
                        recipe->contiguous >> view & 1, view);
    blob_puts(out,
              "  };\n  template <bool WHOLE> DEVICE void load(const Place &place, Inputs &inputs) const {\n");
    for (int view = 0; view < recipe->n_views; view++)
        if (recipe->loaded >> view & 1)
            blob_printf(out, "    fetch<WHOLE>(%d, place, inputs.view%d);\n", view, view);
    blob_puts(out, "  }\n");
}

static void write_folds(struct blob *out, const struct map_recipe *recipe)
{
    for (int r = 0; r < recipe->n_reductions; r++) {
        blob_puts(out, "  Fold<");
        spell_reducer(out, recipe->reductions[r].kind, recipe->reductions[r].type);
        blob_printf(out, ", depth * width, columns ? width : 1> fold%d;\n", r);
    }
    blob_puts(out, "  template <class Visit> DEVICE void each_fold(Visit visit) {\n");
    for (int r = 0; r < recipe->n_reductions; r++)
        blob_printf(out, "    visit(fold%d, %d);\n", r, r);
    blob_puts(out, "  }\n");
}

static void write_element(const struct generator *g, int view)
{
    blob_printf(g->out, "element<%s>(%d, place, j)", spell_type(g->recipe->dtype[view]), view);
}

/* Writes an instruction that gives no value, and says whether this is one. */
static bool write_effect(const struct generator *g, struct instruction in)
{
    int a = g->writer[in.a], b = g->writer[in.b], c = g->writer[in.c];
    switch (in.op) {
    case OP_STORE:
        /* The store itself converts. */
        if (g->recipe->code[a].op == OP_CAST && g->recipe->code[a].arg == g->recipe->dtype[in.arg])
            a = g->uncast[in.a];
        blob_printf(g->out, "    store<%s>(%d, place, v%d);\n", spell_type(g->recipe->dtype[in.arg]), in.arg,
                    a);
        return true;
    case OP_REQUIRE:
        blob_printf(g->out, "    EACH if (j < place.count && !v%d[j]) report(%d);\n", a, in.arg);
        return true;
    case OP_SCATTER:
    case OP_SCATTER_ADD:
    case OP_SCATTER_MAX:
        blob_printf(g->out, "    EACH if (j < place.count && v%d[j]) %s(", c, spell_scatter(in.op));
        write_element(g, in.arg);
        blob_printf(g->out, " + v%d[j], v%d[j]);\n", b, a);
        return true;
    default: return false;
    }
}

/* The instruction's value at point j. */
static void write_value(const struct generator *g, struct instruction in)
{
    int a = g->writer[in.a], b = g->writer[in.b], c = g->writer[in.c];
    switch (in.op) {
    case OP_LOAD:
        if (in.arg >= g->recipe->n_views)
            blob_printf(g->out, "bits_as<%s>(words[%d])", spell_type(in.type), in.arg);
        else if (g->recipe->dtype[in.arg] == HM_NO_DTYPE)
            blob_printf(g->out, "index(%d, place, j)", in.arg);
        else
            blob_printf(g->out, "widen(inputs.view%d[j])", in.arg);
        break;
    case OP_GATHER:
        blob_puts(g->out, "gather(");
        write_element(g, in.arg);
        blob_printf(g->out, " + v%d[j], j < place.count && v%d[j])", b, c);
        break;
    case OP_SEARCH:
        blob_puts(g->out, "count_below(");
        write_element(g, in.arg);
        blob_printf(g->out, ", j < place.count ? v%d[j] : 0, v%d[j])", b, a);
        break;
    default: spell_formula(g->out, in, g->writer);
    }
}

static void write_compute(struct blob *out, const struct map_recipe *recipe)
{
    struct generator g = {.out = out, .recipe = recipe};
    blob_puts(out, "  DEVICE void compute(const Place &place, const Inputs &inputs, int u) {\n");
    for (int i = 0; i < recipe->n_instructions; i++) {
        if (write_effect(&g, recipe->code[i]))
            continue;
        blob_printf(out, "    VALUES(v%d, ", i);
        write_value(&g, recipe->code[i]);
        blob_puts(out, ");\n");
        g.uncast[recipe->code[i].dst] = g.writer[recipe->code[i].a];
        g.writer[recipe->code[i].dst] = i;
    }
    for (int r = 0; r < recipe->n_reductions; r++)
        blob_printf(out, "    EACH fold%d.values[u * width + j] = v%d[j];\n", r,
                    g.writer[recipe->reductions[r].source]);
    blob_puts(out, "  }\n");
}

static void write_entry(struct blob *out, const struct map_recipe *recipe)
{
    /* Such a kernel is bound by memory, and can spare the registers that would break its one wave in two. */
    bool is_light_reduction = recipe->n_reductions == 1 && recipe->depth > 1;
    int jobs = recipe->is_batch ? recipe_batch_jobs(recipe) : 1;
    blob_printf(out,
                "extern \"C\" __global__ void __launch_bounds__(MAP_THREADS%s)\n"
                "%s(const __grid_constant__ map_arguments<%d> arguments) {\n"
                "  Body body = {{Recipe(), arguments.header, arguments.words, %s}};\n"
                "  sweep(body);\n"
                "}\n",
                is_light_reduction ? ", REDUCE_BLOCKS" : "", MAP_ENTRY_NAME,
                recipe_geometry_words(recipe) + jobs * recipe_job_words(recipe),
                recipe->is_batch ? "blockIdx.z" : "0");
}

/* Each release of the toolkit brings its own exp, sin and the like, which may round differently. */
static void write_release_check(struct blob *out)
{
    blob_puts(out, "#if __CUDACC_VER_MAJOR__ * 1000000 + __CUDACC_VER_MINOR__ * 1000 + __CUDACC_VER_BUILD__ "
                   "!= " NVCC_NUMBER "\n"
                   "#error a deterministic job needs NVRTC " NVCC_VERSION
                   " here, to round as the interpreter does\n"
                   "#endif\n");
}

struct blob *codegen_source(const struct map_recipe *recipe)
{
    struct blob *out = blob_new(4096);
    if (!out)
        return NULL;
    if (recipe->must_match)
        write_release_check(out);
    blob_puts(out, "#include \"kernels/map/map_sweep.h\"\n" VALUE_MACROS);
    write_recipe(out, recipe);
    blob_puts(out, "struct Body : Job<Recipe> {\n"
                   "  enum { j }; /* lets VALUES name a value's type outside its loop */\n");
    write_loads(out, recipe);
    write_folds(out, recipe);
    write_compute(out, recipe);
    blob_puts(out, "};\n");
    write_entry(out, recipe);
    if (!out->failed)
        return out;
    blob_release(out);
    return NULL;
}
