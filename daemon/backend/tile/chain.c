/* The operands and results of all the steps are numbered as the kernel's words are. In the source, aN points
 * to the thread's part of word N's array, and hN holds it. */
#include "backend/tile/chain.h"

#include "backend/tile/source.h"
#include "backend/tile/spelling.h"

#include <inttypes.h>
#include <stdlib.h>

#define PUT(...) blob_printf(w->out, __VA_ARGS__)

/* Of a thread's registers, for its part of a row. It takes the first while a block has lanes to spare, since
 * more threads then fit a multiprocessor. */
enum { USUAL_BYTES = 256, MOST_BYTES = 512, MOST_VALUES = 64 };
enum { WIDEST = 8 };

struct word {
    struct operand operand;
    int step;
    bool is_written, is_stored; /* by the chain; to memory */
    bool is_full;               /* an array that moves along a row */
    bool moves;                 /* from row to row */
    int holder;                 /* the first word that has the same values */
    int last_step;              /* of a holder */
};

struct words {
    const struct chain *chain;
    int count, first[MAX_CHAIN_STEPS + 1];
    struct word at[CHAIN_WORDS];
};

static int64_t stride_in_row(const struct words *words, const struct word *word)
{
    return word->is_full ? word->operand.stride[words->chain->steps[word->step].kept_rank] : 0;
}

/* It is in registers for whole steps, rather than loaded pack by pack from the cache. */
static bool is_held(const struct word *word)
{
    return word->operand.kind == OPERAND_ARRAY && (word->is_written || word->moves || !word->is_full);
}

static struct row_loops row_loops(const struct words *words, const struct word *word)
{
    const struct map_step *map = &words->chain->steps[word->step];
    return row_loops_of(map->kept_rank, map->shape, &word->operand);
}

static bool has_same_values(const struct words *words, const struct word *earlier, const struct word *word)
{
    const struct operand *a = &earlier->operand, *b = &word->operand;
    if (a->kind != OPERAND_ARRAY || b->kind != OPERAND_ARRAY || a->slot != b->slot || word->is_written)
        return false;
    struct row_loops first = row_loops(words, earlier), second = row_loops(words, word);
    return earlier->is_written || (is_held(word) && a->offset == b->offset && a->dtype == b->dtype &&
                                   stride_in_row(words, earlier) == stride_in_row(words, word) &&
                                   memcmp(&first, &second, sizeof first) == 0);
}

static void add_word(const struct plan *plan, struct words *words, int step, int index)
{
    const struct map_step *map = &words->chain->steps[step];
    bool is_result = index >= map->n_operands;
    const struct operand *operand =
        is_result ? &map->reductions[index - map->n_operands].result : &map->operands[index];
    struct word *word = &words->at[words->count];
    *word = (struct word){*operand, step, .is_written = is_result, .holder = words->count++};
    for (int i = 0; i < map->n_instructions; i++)
        word->is_written |= map->code[i].op == OP_STORE && map->code[i].arg == index;
    word->is_stored = word->is_written && !plan->slots[operand->slot].is_of_chain;
    word->is_full = operand->kind != OPERAND_SCALAR && !is_result && operand->stride[map->kept_rank];
    for (int d = 0; d < map->kept_rank; d++)
        word->moves |= operand->stride[d] != 0;
    for (const struct word *earlier = words->at; earlier < word; earlier++)
        if (has_same_values(words, earlier, word))
            word->holder = earlier->holder;
    words->at[word->holder].last_step = step;
}

static void list_words(const struct plan *plan, const struct chain *chain, struct words *words)
{
    words->chain = chain;
    words->count = words->first[0] = 0;
    for (int s = 0; s < chain->n_steps; words->first[++s] = words->count)
        for (int i = 0; i < chain->steps[s].n_operands + chain->steps[s].n_reductions; i++)
            add_word(plan, words, s, i);
}

static bool is_holder(const struct words *words, const struct word *word)
{
    return is_held(word) && word->holder == word - words->at;
}

/* For each of a row's elements: what is in registers as a step starts, or as it ends. */
static int64_t most_held_bytes(const struct words *words)
{
    int64_t most = 1;
    for (int s = 0; s < words->chain->n_steps; s++) {
        const struct map_step *map = &words->chain->steps[s];
        int64_t before = 0, after = 0;
        for (int r = 0; r < map->n_reductions; r++)
            if (!r || map->reductions[r].source != map->reductions[r - 1].source)
                after += (int64_t)dtype_size(map->reductions[r].type);
        for (const struct word *word = words->at; word < words->at + words->first[s + 1]; word++) {
            int64_t bytes =
                is_holder(words, word) && word->is_full ? (int64_t)dtype_size(word->operand.dtype) : 0;
            bytes = bytes ? max64(bytes, 4) : 0;
            before += word->last_step >= s && !(word->is_written && word->step == s) ? bytes : 0;
            after += word->last_step > s ? bytes : 0;
        }
        most = max64(most, max64(before, after));
    }
    return most;
}

/* Neighbouring threads should use whole sectors of memory. They do with a row each if it is strided, since
 * the rows are then neighbours, and the cache makes up for a short one that is only read. */
static int64_t fewest_lanes(const struct words *words)
{
    enum { SECTOR_BYTES = 32, LANES = 4 };
    for (const struct word *word = words->at; word < words->at + words->count; word++) {
        int64_t bytes = words->chain->length * (int64_t)dtype_size(word->operand.dtype);
        if (is_holder(words, word) && word->moves && llabs(stride_in_row(words, word)) == 1 &&
            (word->is_stored || (!word->is_written && bytes > SECTOR_BYTES)))
            return LANES;
    }
    return 1;
}

bool chain_lay_out(const struct plan *plan, const struct chain *chain, int most_blocks,
                   struct chain_layout *out)
{
    struct words words;
    list_words(plan, chain, &words);
    int64_t width = WIDEST, bytes = most_held_bytes(&words), lanes = 1;
    for (const struct word *word = words.at; word < words.at + words.count; word++)
        if (is_holder(&words, word) && word->is_full && word->is_stored == word->is_written)
            width = min64(width, SLOT_ALIGNMENT / (int64_t)dtype_size(word->operand.dtype));
    while (chain->length % width || (width > 1 && width * bytes > USUAL_BYTES))
        width /= 2;
    int64_t packs = chain->length / width;
    int64_t usual = max64(min64(USUAL_BYTES / bytes, MOST_VALUES / 2) / width, 1);
    int64_t most = max64(min64(MOST_BYTES / bytes, MOST_VALUES) / width, 1);
    int64_t fewest = min64(packs, fewest_lanes(&words));
    while (lanes < fewest || lanes * (lanes < TILE_THREADS ? usual : most) < packs)
        lanes *= 2;
    *out = (struct chain_layout){(int)lanes, (int)divide_up(packs, lanes), (int)width};
    return lanes <= (int64_t)TILE_THREADS * most_blocks;
}

struct chain_writer {
    struct blob *out;
    const struct chain_layout *layout;
    struct words words;
    int n_folds;
};

static bool is_aligned(const struct chain_writer *w, const struct word *word)
{
    const struct operand *operand = &word->operand;
    int64_t all = operand->offset;
    for (int d = 0; d < w->words.chain->steps[word->step].kept_rank; d++)
        all |= operand->stride[d];
    return stride_in_row(&w->words, word) == 1 &&
           all % min64(w->layout->width, SLOT_ALIGNMENT / (int64_t)dtype_size(operand->dtype)) == 0;
}

/* The outermost loop's size stays out of it. */
static void write_origin(struct chain_writer *w, int number)
{
    const struct word *word = &w->words.at[number];
    struct row_loops loops = row_loops(&w->words, word);
    int64_t inner = 1;
    if (word->operand.kind == OPERAND_INDEX)
        PUT("const i64 a%d = (i64)in.words[%d]", number, number);
    else
        PUT("auto *const a%d = array_of<%s>(in, %d)", number, spell_type(word->operand.dtype), number);
    for (int64_t d = loops.rank - 1; d >= 0; inner *= loops.size[d--]) {
        PUT(" + row.number / %" PRId64 "u", inner);
        if (d)
            PUT(" %% %" PRId64 "u", loops.size[d]);
        PUT(" * %" PRId64 "LL", loops.stride[d]);
    }
    PUT(" + row.first * %" PRId64 "LL;\n", stride_in_row(&w->words, word));
}

/* What a step needs before its loop. All its loads from memory are then in flight together. */
static void write_word(struct chain_writer *w, int number)
{
    const struct word *word = &w->words.at[number];
    const char *type = spell_type(word->operand.dtype);
    if (word->operand.kind == OPERAND_SCALAR || word->holder != number)
        return;
    write_origin(w, number);
    if (!is_held(word))
        return;
    if (word->is_full)
        PUT("Pack<%s, %d> h%d[%d] = {};\n", type, w->layout->width, number, w->layout->packs);
    else
        PUT("Pack<%s, 1> h%d = {};\n", type, number);
    if (!word->is_written && word->is_full)
        PUT("row.fetch<%d>(h%d, a%d, %" PRId64 "LL);\n", is_aligned(w, word), number, number,
            stride_in_row(&w->words, word));
    else if (!word->is_written)
        PUT("h%d = load<1, true>(a%d);\n", number, number);
}

static void write_load(struct chain_writer *w, int number, int value)
{
    const struct word *word = &w->words.at[w->words.at[number].holder];
    int64_t stride = stride_in_row(&w->words, word), gap = stride * w->layout->lanes * w->layout->width;
    if (word->operand.kind == OPERAND_SCALAR)
        PUT("VALUES(v%d, bits_as<%s>(in.words[%d]));\n", value, spell_type(word->operand.dtype), number);
    else if (word->operand.kind == OPERAND_INDEX)
        PUT("VALUES(v%d, a%d + u * %" PRId64 "LL + j * %" PRId64 "LL);\n", value, number, gap, stride);
    else if (is_held(word))
        PUT("VALUES(v%d, widen(h%d%s));\n", value, word->holder, word->is_full ? "[u].at[j]" : ".at[0]");
    else
        PUT("auto loaded%d = load<width, %d>(a%d + u * %" PRId64 "LL, %" PRId64
            "LL);\nVALUES(v%d, widen(loaded%d.at[j]));\n",
            value, is_aligned(w, word), number, gap, stride, value, value);
}

static void write_store(struct chain_writer *w, int number)
{
    const struct word *word = &w->words.at[number];
    int64_t stride = stride_in_row(&w->words, word);
    if (word->is_stored && word->is_full)
        PUT("if (row.exists) store<%d>(h%d[u], a%d + u * %" PRId64 "LL, %" PRId64 "LL);\n",
            is_aligned(w, word), number, number, stride * w->layout->lanes * w->layout->width, stride);
    else if (word->is_stored)
        PUT("if (row.exists && !row.first) store<true>(h%d, a%d);\n", number, number);
}

static void write_value(struct chain_writer *w, int step, struct instruction in, int value, const int *writer)
{
    if (in.op == OP_LOAD)
        write_load(w, w->words.first[step] + in.arg, value);
    else if (in.op == OP_CAST && in.type == HM_FLOAT32 && dtype_is_half(in.arg))
        PUT("const auto narrow%d = narrowed<%s>(v%d);\nVALUES(v%d, widen(narrow%d.at[j]));\n", value,
            spell_type(in.arg), writer[in.a], value, value);
    else
        spell_values(w->out, in, value, writer);
}

/* Writes the instructions whose values are the same all along a row, each as MAX_INSTRUCTIONS past its
 * number. */
static void write_row_values(struct chain_writer *w, int step, bool *is_of_row)
{
    static const unsigned char arities[N_OPCODES] = {
        [OP_SELECT] = 3,
        [OP_CAST] = 1,
#define SCALAR(name, arity, ...) [OP_##name] = arity,
#include "kernels/common/scalar.def"
#undef SCALAR
    };
    const struct map_step *map = &w->words.chain->steps[step];
    int writer[MAX_REGISTERS] = {0}; /* 0 for a value that differs */
    for (int i = 0; i < map->n_instructions; i++) {
        struct instruction in = map->code[i];
        if (in.op == OP_STORE)
            continue;
        const int sources[] = {in.a, in.b, in.c};
        is_of_row[i] = in.op != OP_LOAD || !w->words.at[w->words.first[step] + in.arg].is_full;
        for (int source = 0; source < 3; source++)
            is_of_row[i] &= source >= arities[in.op] || writer[sources[source]];
        if (is_of_row[i])
            write_value(w, step, in, MAX_INSTRUCTIONS + i, writer);
        writer[in.dst] = is_of_row[i] ? MAX_INSTRUCTIONS + i : 0;
    }
}

static void write_code(struct chain_writer *w, int step, const bool *is_of_row)
{
    const struct map_step *map = &w->words.chain->steps[step];
    int writer[MAX_REGISTERS] = {0};
    for (int i = 0; i < map->n_instructions; i++) {
        struct instruction in = map->code[i];
        if (in.op == OP_STORE) {
            int number = w->words.first[step] + in.arg;
            const struct word *word = &w->words.at[number];
            PUT("h%d%s = narrowed<%s>(v%d);\n", number, word->is_full ? "[u]" : "",
                spell_type(word->operand.dtype), writer[in.a]);
            write_store(w, number);
            continue;
        }
        if (is_of_row[i])
            PUT("VALUES(v%d, +v%d[0]);\n", i, MAX_INSTRUCTIONS + i);
        else
            write_value(w, step, in, i, writer);
        writer[in.dst] = i;
    }
    for (int r = 0; r < map->n_reductions; r++)
        PUT("EACH group%d.values[u * width + j] = v%d[j];\n", r, writer[map->reductions[r].source]);
}

/* Each of a row's lanes runs a step that has one point for each row. */
static void write_step(struct chain_writer *w, int step)
{
    const struct map_step *map = &w->words.chain->steps[step];
    bool is_of_row[MAX_INSTRUCTIONS];
    for (int number = w->words.first[step]; number < w->words.first[step + 1]; number++)
        write_word(w, number);
    PUT("{\nenum { j, u = 0, width = 1 };\n");
    write_row_values(w, step, is_of_row);
    for (int r = 0; r < map->n_reductions; r++)
        PUT("auto group%d = row.values<%s>();\n", r, spell_type(map->reductions[r].type));
    if (map->shape[map->kept_rank] > 1)
        PUT("UNROLL for (int u = 0; u < %d; u++) {\nenum { width = %d };\nif (!row.has(u)) continue;\n",
            w->layout->packs, w->layout->width);
    else
        PUT("{\n");
    write_code(w, step, is_of_row);
    PUT("}\n");
    for (int r = 0; r < map->n_reductions; r++) {
        int number = w->words.first[step] + map->n_operands + r;
        PUT("h%d = row.fold<%s>(", number, spell_type(map->reductions[r].result.dtype));
        spell_reducer(w->out, map->reductions[r].kind, map->reductions[r].type);
        PUT("(), group%d, %d);\n", r, w->n_folds++);
        write_store(w, number);
    }
    PUT("}\n");
}

struct blob *chain_source(const struct plan *plan, const struct chain *chain,
                          const struct chain_layout *layout)
{
    struct chain_writer *w = &(struct chain_writer){.out = blob_new(4096), .layout = layout};
    if (!w->out)
        return NULL;
    list_words(plan, chain, &w->words);
    PUT("#include \"kernels/tile/chain.h\"\n" VALUE_MACROS
        "extern \"C\" __global__ void __launch_bounds__(TILE_THREADS, 2) ");
    if (layout->lanes > TILE_THREADS)
        PUT("__cluster_dims__(%d, 1, 1) ", layout->lanes / TILE_THREADS);
    PUT(TILE_ENTRY_NAME "(const __grid_constant__ chain_arguments in) {\nconst Row<%" PRId64
                        ", %d, %d, %d> row(in);\n",
        chain->length, layout->lanes, layout->packs, layout->width);
    for (int s = 0; s < chain->n_steps; s++)
        write_step(w, s);
    PUT("row.finish();\n}\n");
    if (!w->out->failed)
        return w->out;
    blob_release(w->out);
    return NULL;
}

void chain_explain(const struct chain *chain, int first_step, const struct chain_layout *layout,
                   struct step_choice *choice)
{
    choice_set(choice, "chain",
               "one kernel runs steps %d to %d, with each row in the registers of %d thread%s",
               first_step + 1, first_step + chain->n_steps, layout->lanes, layout->lanes == 1 ? "" : "s");
}

bool chain_slots_are_aligned(const struct chain *chain, const union slot *slots)
{
    uintptr_t all = 0;
    for (const struct map_step *map = chain->steps; map < chain->steps + chain->n_steps; map++)
        for (const struct operand *operand = map->operands; operand < map->operands + map->n_operands;
             operand++)
            all |= operand->kind == OPERAND_ARRAY ? (uintptr_t)slots[operand->slot].address : 0;
    return all % SLOT_ALIGNMENT == 0;
}

unsigned chain_arguments_fill(const struct plan *plan, const struct chain *chain,
                              const struct chain_layout *layout, const union slot *slots,
                              struct section section, struct chain_arguments *in)
{
    struct range rows = share_of(section, true_size(plan, chain->rows, slots), 1);
    *in = (struct chain_arguments){.first_row = (unsigned)rows.first, .end_row = (unsigned)rows.end};
    unsigned long long *word = in->words;
    for (const struct map_step *map = chain->steps; map < chain->steps + chain->n_steps; map++) {
        for (const struct operand *operand = map->operands; operand < map->operands + map->n_operands;
             operand++)
            *word++ = operand->kind == OPERAND_ARRAY    ? (uintptr_t)operand_address(operand, slots)
                      : operand->kind == OPERAND_SCALAR ? (uint64_t)slots[operand->slot].i64
                                                        : (uint64_t)operand->offset;
        for (int r = 0; r < map->n_reductions; r++)
            *word++ = (uintptr_t)operand_address(&map->reductions[r].result, slots);
    }
    return (unsigned)divide_up(range_size(rows) * layout->lanes, TILE_THREADS);
}
