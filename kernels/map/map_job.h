/* One job's part of a kernel's arguments: where points are, and how to reach memory there.
 *
 * `Recipe` has the fields of a struct map_recipe that are used here. In a generated kernel they are
 * constants, so these loops unroll and the known strides fold away; the interpreter reads them as it runs.
 * Its `Index` is unsigned, so that the places of absent points may wrap, and its `Offset` is the same,
 * signed. */
#ifndef KERNELS_MAP_MAP_JOB_H
#define KERNELS_MAP_MAP_JOB_H

#include "kernels/map/map_arguments.h"
#include "kernels/map/map_values.h"

template <class S, int WIDTH> struct alignas(sizeof(S) * WIDTH) Pack {
    S at[WIDTH];
};

/* A pack that was loaded. Small elements that one access can bring stay side by side in their registers. */
template <class S, int WIDTH, bool IS_CONTIGUOUS,
          bool = IS_CONTIGUOUS && sizeof(S) < 4 && sizeof(S) * WIDTH >= 4>
struct Loaded : Pack<S, WIDTH> {
    DEVICE S operator[](int j) const
    {
        return this->at[j];
    }
    DEVICE void set(int j, S element)
    {
        this->at[j] = element;
    }
};

template <class S, int WIDTH> struct Loaded<S, WIDTH, true, true> : Pack<u32, sizeof(S) * WIDTH / 4> {
    DEVICE S operator[](int j) const
    {
        u32 word = this->at[j * sizeof(S) / 4];
        asm("" : "+r"(word)); /* or the compiler takes it apart at once, and so waits for each load in turn */
        return bits_as<S>(word >> j * sizeof(S) % 4 * 8);
    }
    /* In order, from 0 on. */
    DEVICE void set(int j, S element)
    {
        u32 &word = this->at[j * sizeof(S) / 4], shift = j * sizeof(S) % 4 * 8;
        word = (shift ? word : 0) | bits_as<u32>(element) << shift;
    }
};

DEVICE u32 high_product(u32 a, u32 b)
{
    return __umulhi(a, b);
}

DEVICE u64 high_product(u64 a, u64 b)
{
    return __umul64hi(a, b);
}

template <class Recipe> struct Job : Recipe {
    using Index = typename Recipe::Index;
    using Offset = typename Recipe::Offset;

    /* A pack: its first point, and how many of its points exist. */
    struct Place {
        Index at[Recipe::RANK_LIMIT];
        int count;
    };

    const map_header &header;
    const i64 *geometry, *words;

    DEVICE Job(const Recipe &recipe, const map_header &launch, const i64 *all_words, unsigned job)
        : Recipe(recipe), header(launch), geometry(all_words)
    {
        int stride_rows = position_row() + (this->n_reductions > 0);
        words = geometry + (DIMENSION_WORDS + stride_rows) * this->rank + job * (fault_word() + 1);
    }

    DEVICE int position_row() const
    {
        return this->n_views + this->n_reductions;
    }
    DEVICE int fault_word() const
    {
        return this->n_views + this->n_reductions + this->n_scalars;
    }
    DEVICE int packed_dimension() const
    {
        return (this->columns ? this->kept_rank : this->rank) - 1;
    }
    /* Running totals that a thread keeps for each reduction. */
    DEVICE int n_totals() const
    {
        return this->columns ? this->width : 1;
    }

    DEVICE Index spacing() const
    {
        return header.spacing;
    }

    /* Sets the coordinates first to end - 1 to those of an item of their group. */
    DEVICE void locate(Place &place, Index item, int first, int end) const
    {
        UNROLL
        for (int d = end - 1; d >= first; d--) {
            const i64 *dimension = geometry + d * DIMENSION_WORDS;
            Index outer = 0;
            if (d > first)
                outer = (high_product(item, (Index)dimension[DIMENSION_MAGIC]) + item) >>
                        (int)dimension[DIMENSION_SHIFT];
            place.at[d] = item - outer * (Index)dimension[DIMENSION_EXTENT];
            item = outer;
            if (d == packed_dimension()) {
                place.at[d] += (place.at[d] & -spacing()) * (this->width - 1);
                Index left = ((Index)header.length + spacing() - 1 - place.at[d]) >> header.spacing_bits;
                place.count = left < (Index)this->width ? (int)left : this->width;
            }
        }
    }

    DEVICE Index stride(int row, int d) const
    {
        if (!(this->moves(row) >> d & 1))
            return 0;
        if (d == packed_dimension() && this->is_contiguous(row))
            return 1;
        return (Index)geometry[(DIMENSION_WORDS + row) * this->rank + d];
    }
    /* Of a pack's point j, counting the first `rank` dimensions. */
    DEVICE Offset offset(int row, const Place &place, int j, int rank) const
    {
        Index sum = 0;
        UNROLL
        for (int d = 0; d < rank; d++)
            sum += place.at[d] * stride(row, d);
        return (Offset)(sum + j * (spacing() * stride(row, packed_dimension())));
    }

    /* Read as a pointer, which the compiler then knows to be global. __cvta_global_to_generic hangs
     * nvcc 13.0. */
    template <class S> DEVICE S *address(int word) const
    {
        return ((S *const *)words)[word];
    }
    template <class S> DEVICE S *element(int view, const Place &place, int j) const
    {
        return address<S>(view) + offset(view, place, j, this->rank);
    }
    DEVICE i64 index(int view, const Place &place, int j) const
    {
        return words[view] + offset(view, place, j, this->rank);
    }
    DEVICE void report(unsigned fault) const
    {
        *address<unsigned>(fault_word()) = fault;
    }

    /* WHOLE promises an aligned pack with all of its points. Otherwise the last point stands in for absent
     * ones, since a load with a condition takes twice the instructions. */
    template <bool WHOLE, class S, int WIDTH, bool IS_CONTIGUOUS>
    DEVICE void fetch(int view, const Place &place, Loaded<S, WIDTH, IS_CONTIGUOUS> &loaded) const
    {
        if constexpr (WHOLE && IS_CONTIGUOUS) {
            loaded = *(const Loaded<S, WIDTH, true> *)element<S>(view, place, 0);
        } else {
            bool repeats = !(this->moves(view) >> packed_dimension() & 1);
            UNROLL
            for (int j = 0; j < WIDTH; j++) {
                int last = place.count - 1, point = WHOLE || !j || j < last ? j : last;
                loaded.set(j, j && repeats ? loaded[0] : *element<S>(view, place, point));
            }
        }
    }

    template <class S, class T, int WIDTH>
    DEVICE void store(int view, const Place &place, const T (&values)[WIDTH]) const
    {
        Pack<S, WIDTH> pack;
        UNROLL
        for (int j = 0; j < WIDTH; j++)
            pack.at[j] = convert<S>(values[j]);
        if (this->is_contiguous(view) && header.stores_aligned && place.count == WIDTH) {
            *(Pack<S, WIDTH> *)element<S>(view, place, 0) = pack;
            return;
        }
        UNROLL
        for (int j = 0; j < WIDTH; j++)
            if (j < place.count)
                *element<S>(view, place, j) = pack.at[j];
    }
};

#endif
