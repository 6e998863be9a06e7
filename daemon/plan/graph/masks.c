/* A mask is read once, into words of 32 bits. The running sum is then over the words alone, and an element's
 * place follows from its word's sum and bits. */
#include "plan/graph/masks.h"

enum { WORD_SHIFT = 5, WORD_BITS = 1 << WORD_SHIFT };

/* A long mask of a known size is seen as rows of a word each, and a shorter last row. That needs no gather.
 */
enum { SHORTEST_IN_ROWS = 1 << 16 };

struct word_rows {
    int64_t first, count, width;
};

/* Returns how many of the two parts there are: none if the mask is not seen in rows. */
static int rows_of_mask(const struct node *mask, struct word_rows *parts)
{
    parts[0] = (struct word_rows){0, mask->size / WORD_BITS, WORD_BITS};
    parts[1] = (struct word_rows){parts[0].count, 1, mask->size % WORD_BITS};
    return mask->shape.count || mask->size < SHORTEST_IN_ROWS ? 0 : 1 + (parts[1].width > 0);
}

static struct node *elements_in_rows(struct graph *g, struct node *vector, struct word_rows rows)
{
    struct shape shape = matrix_shape(rows.count, rows.width);
    return view_of(g, vector, &shape, &(struct view){rows.first * WORD_BITS, {WORD_BITS, 1}});
}

static struct node *words_in_rows(struct graph *g, struct node *words, struct word_rows rows)
{
    struct shape shape = matrix_shape(rows.count, rows.width);
    return view_of(g, words, &shape, &(struct view){rows.first, {1, 0}});
}

static struct node *packed(struct graph *g, struct node *bits)
{
    struct node *lane = cast(g, coordinates(g, &bits->shape, 1), HM_INT32);
    return reduced(g, REDUCE_SUM, apply(g, OP_bitwise_left_shift, cast(g, bits, HM_INT32), lane), 1u << 1);
}

static struct node *words_of(struct graph *g, struct node *mask)
{
    struct node *length = length_of(g, &mask->shape);
    struct shape shape =
        counted_shape(g, apply_integer(g, OP_bitwise_right_shift,
                                       apply_integer(g, OP_add, length, WORD_BITS - 1), WORD_SHIFT));
    struct word_rows parts[2];
    if (rows_of_mask(mask, parts) == 2) {
        struct node *piece = NULL;
        for (int i = 0; i < 2; i++)
            piece = piece_stored(g, piece, flattened(g, packed(g, elements_in_rows(g, mask, parts[i]))),
                                 &(struct view){parts[i].first, {1}});
        return assembled(g, &shape, HM_INT32, piece);
    }
    shape.size[shape.rank++] = WORD_BITS;
    if (!mask->shape.count && mask->size % WORD_BITS == 0)
        return packed(g, reshaped(g, mask, &shape));
    struct node *position = positions(g, &shape, &(struct view){.stride = {WORD_BITS, 1}});
    return packed(g, elements_at(g, mask, position, apply(g, OP_less, position, length)));
}

static struct node *bits_set(struct graph *g, struct node *word, const struct node *mask)
{
    return cast(g, apply(g, OP__bit_count, word, NULL), mask->size <= INT32_MAX ? HM_INT32 : HM_INT64);
}

/* Each compaction has ordinals of its own: places that two shared would be stored, at 8 bytes each. */
static struct node *own_ordinals(struct graph *g, const struct node *values, const struct shape *shape,
                                 int axis)
{
    return pointwise(g, &(struct node){.kind = NODE_COPY,
                                       .dtype = HM_INT64,
                                       .detail = values->id,
                                       .arg = {coordinates(g, shape, axis)}});
}

/* Each value comes with its word, that word's running sum, and its place in the word. */
static struct node *piece_selected(struct graph *g, struct node *before, const struct node *mask,
                                   struct node *values, struct node *word, struct node *running,
                                   struct node *lane)
{
    struct node *from_here = apply(g, OP__unsigned_right_shift, word, lane);
    struct node *place = apply(g, OP_subtract, running, bits_set(g, from_here, mask));
    struct node *is_set = cast(g, apply_integer(g, OP_bitwise_and, from_here, 1), HM_BOOL);
    return piece_scattered(g, before, OP_SCATTER, values, place, is_set);
}

/* Only such values make a kernel go along the rows. Otherwise it would follow the words, and scatter widely.
 */
static bool lies_in_memory(const struct node *values)
{
    const struct node *whole = values->kind == NODE_VIEW ? values->arg[0] : values;
    return node_is_memory(whole) && whole->size >= values->size;
}

struct node *compacted(struct graph *g, struct node *values, struct node *mask)
{
    if (g->padding.unit)
        refuse_padding(g);
    if (mask->size == 0)
        return values;
    struct node *words = words_of(g, mask), *running = scanned(g, bits_set(g, words, mask), 0);
    struct node *last = apply_integer(g, OP_subtract, length_of(g, &words->shape), 1);
    struct node *total = elements_at(g, running, last, apply_integer(g, OP_greater_equal, last, 0));
    struct shape shape = counted_shape(g, cast(g, total, HM_INT64));
    struct counted_mask counts = {mask, reduced(g, REDUCE_SUM, cast(g, mask, HM_INT64), 1)};
    shape.count->counts = pool_copy(&g->pool, &counts, sizeof counts);

    struct word_rows parts[2];
    struct node *piece = NULL;
    for (int i = 0, n_parts = lies_in_memory(values) ? rows_of_mask(mask, parts) : 0; i < n_parts; i++) {
        struct node *own = elements_in_rows(g, values, parts[i]);
        piece = piece_selected(g, piece, mask, own, words_in_rows(g, words, parts[i]),
                               words_in_rows(g, running, parts[i]),
                               cast(g, own_ordinals(g, values, &own->shape, 1), HM_INT32));
    }
    if (!piece) {
        struct node *ordinal = own_ordinals(g, values, &mask->shape, 0);
        struct node *word = apply_integer(g, OP_bitwise_right_shift, ordinal, WORD_SHIFT);
        struct node *lane = apply_integer(g, OP_bitwise_and, cast(g, ordinal, HM_INT32), WORD_BITS - 1);
        struct node *bits = elements_at(g, words, word, NULL);
        piece = piece_selected(g, NULL, mask, values, bits, elements_at(g, running, word, NULL), lane);
    }
    struct node *result = assembled(g, &shape, values->dtype, piece);
    result->in_all_rows = values;
    return result;
}

struct node *true_positions(struct graph *g, struct node *mask)
{
    return compacted(g, coordinates(g, &mask->shape, 0), mask);
}

struct node *coordinates_at(struct graph *g, struct node *position, const struct shape *shape, int axis)
{
    int64_t stride = view_contiguous(shape).stride[axis];
    if (stride > 1)
        position = apply_integer(g, OP__unsigned_quotient, position, stride);
    return axis ? apply_integer(g, OP__unsigned_remainder, position, shape->size[axis]) : position;
}

static bool stretches(const struct node *a, unsigned rigid, int i)
{
    return !(rigid >> i & 1) && !a->shape.count && a->shape.size[0] == 1;
}

/* Whether each first size is `length`, or is 1 and may stretch. */
static struct node *checked_lengths(struct graph *g, struct node *witness, struct node *length,
                                    struct node *const *arrays, int count, unsigned rigid)
{
    struct node *holds = number(g, HM_BOOL, 1);
    for (int i = 0; i < count; i++) {
        struct node *own = arrays[i]->shape.count;
        if (!own)
            continue;
        struct node *fits = apply(g, OP_equal, own, length);
        if (!(rigid >> i & 1))
            fits = apply(g, OP_bitwise_or, fits, apply_integer(g, OP_equal, own, 1));
        holds = apply(g, OP_bitwise_and, holds, fits);
    }
    return checked(g, witness, holds, HM_SHAPE,
                   "the sizes in %s do not match: one depends on values, such as how many a mask selects",
                   excerpt_of(g->text, g->span).text);
}

void match_lengths(struct graph *g, struct node **arrays, int count, unsigned rigid)
{
    if (!g->has_counts)
        return;
    struct shape common = {0};
    struct node *length = NULL, *zero = integer(g, 0);
    bool differ = false;
    for (int i = 0; i < count; i++) {
        const struct shape *own = &arrays[i]->shape;
        if (stretches(arrays[i], rigid, i))
            continue;
        differ |= common.rank && own->count != common.count;
        if (!common.rank || (common.count && !own->count))
            common = *own;
        struct node *size = length_of(g, own);
        length =
            length && length != size ? choose(g, apply_integer(g, OP_equal, length, 1), size, length) : size;
    }
    if (!differ)
        return;
    if (common.count)
        common = counted_shape(g, checked_lengths(g, length, length, arrays, count, rigid));
    else
        zero = checked_lengths(g, zero, length_of(g, &common), arrays, count, rigid);
    for (int i = 0; i < count; i++) {
        struct node *a = arrays[i], *own = a->shape.count;
        /* An empty array checks nothing. */
        if (own && common.size[0] == 0 && can_be_learnt(g, own)) {
            arrays[i] = with_size_learnt(g, a);
        } else if (own) {
            struct shape shape = with_length_of(a->shape, &common);
            struct stored_view source = strided(g, a);
            struct node *row = choose(g, apply_integer(g, OP_equal, own, 1), zero, coordinates(g, &shape, 0));
            struct node *offset = apply_integer(g, OP_multiply, row, source.view.stride[0]);
            source.view.stride[0] = 0;
            arrays[i] = gathered(g, &source, &shape, offset, apply(g, OP_less, row, own));
        }
    }
}

void broadcast_lengths(struct graph *g, struct node **arrays, int count)
{
    struct node *leading[MAX_MATCHED] = {0};
    int rank = 1, n_leading = 0;
    for (int i = 0; i < count; i++)
        rank = (int)max64(rank, arrays[i] ? arrays[i]->shape.rank : 0);
    for (int i = 0; i < count; i++) {
        if (arrays[i] && arrays[i]->shape.rank == rank)
            leading[n_leading++] = arrays[i];
        else if (arrays[i])
            arrays[i] = with_size_learnt(g, arrays[i]);
    }
    match_lengths(g, leading, n_leading, 0);
    for (int i = 0, next = 0; i < count; i++)
        if (arrays[i] && arrays[i]->shape.rank == rank)
            arrays[i] = leading[next++];
}
