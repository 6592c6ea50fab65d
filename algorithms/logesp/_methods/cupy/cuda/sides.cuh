// The two sides of a short row: the few, which are the scores above the (k + 1)-th largest, and the many.
//
// With A and B their products of 1 + w z, sigma_k over its largest term is the sum of A_m B_m, since m scores
// leave the few when m enter. Where a tie spans the k-th place the few are fewer than k, and the places that
// they leave open count as left from the start.

template <class Work>
INLINE void put_in_order(Work& larger, Work& smaller) {
    const Work a = larger, b = smaller;
    larger = fmax(a, b), smaller = fmin(a, b);
}

// The largest scores, descending.
template <class Work, int Count>
struct Largest {
    Work at[Count];

    // Of eight scores, by Batcher's network.
    static INLINE Largest of(const Work* scores) {
        constexpr int pairs[][2] = {{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {1, 3}, {4, 6}, {5, 7}, {1, 2}, {5, 6},
                                    {0, 4}, {1, 5}, {2, 6}, {3, 7}, {2, 4}, {3, 5}, {1, 2}, {3, 4}, {5, 6}};
        Work sorted[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) sorted[i] = scores[i];
#pragma unroll
        for (const auto& pair : pairs) put_in_order(sorted[pair[0]], sorted[pair[1]]);
        Largest largest;
#pragma unroll
        for (int i = 0; i < Count; ++i) largest.at[i] = i < BATCH ? sorted[i] : -infinity<Work>();
        return largest;
    }

    // The larger of each pair from opposite ends fall and then rise, and so need only a bitonic merge.
    INLINE Largest with(const Largest& other) const {
        Largest both;
#pragma unroll
        for (int i = 0; i < Count; ++i) both.at[i] = fmax(at[i], other.at[Count - 1 - i]);
#pragma unroll
        for (int level = 3; level >= 0; --level) {
#pragma unroll
            for (int i = 0; i < Count; ++i) {
                const int later = i + (1 << level);
                if (later < Count && !((Count - 1 - later) >> level & 1)) put_in_order(both.at[i], both.at[later]);
            }
        }
        return both;
    }

    // Indexing by a variable would move the list out of registers.
    INLINE Work ranked(int rank) const {
        Work score = at[0];
#pragma unroll
        for (int i = 1; i < Count; ++i) score = fmin(score, i <= rank ? at[i] : score);
        return score;
    }
};

// Finding the sides turns the tile's scores into the many's weights, with 0 in the places of the few.
template <class Work, int Degree, int Share>
struct Sides {
    struct Scratch {
        Tile<Work, Share> tile;
        struct { Work weight; Place index; } few[Degree][WARP];  // of each row, in the order of their places
    };

    Largest<Work, Degree + 1> largest;
    Work centre;
    bool has_nan = false;
    Place few_count, open_places;

    INLINE Sides(const TileRows<Share>& lanes, Place k, double tau, Scratch& shared) {
        const Team<WARP>& team = lanes.warp;
        Run<Work, Share> own = shared.tile.template own<Share>();
        largest = largest.of(own.at);
#pragma unroll
        for (int i = BATCH; i < Share; i += BATCH) largest = largest.with(largest.of(own.at + i));
        largest = lanes.reduce(largest, [](const auto& a, const auto& b) { return a.with(b); });
        centre = largest.ranked(k - 1);

        const Scale<Work> scale(centre, tau);
        const Work next = largest.ranked(k);
        unsigned few = 0;
#pragma unroll
        for (int i = 0; i < Share; ++i) {
            has_nan |= own.at[i] != own.at[i];
            if (own.at[i] > next) few |= 1u << i;
            own.at[i] = scale.weight(own.at[i]);
        }
        shared.tile.template own<Share>() = own;

        // A NaN upsets the networks, and so is counted as more scores than the few can be.
        auto share = team.scan_lanes(has_nan ? WARP * Share + 1 : __popc(few), lanes.width);
        has_nan = share.total > Degree;
        few_count = has_nan ? 0 : share.total, open_places = k - few_count;
        for (; few && !has_nan; few &= few - 1) {
            const Place index = team.lane() * Share + __ffs(few) - 1;
            shared.few[share.before++][lanes.row_in_tile()] = {shared.tile.at(index), index};
            shared.tile.at(index) = Work(0);
        }
        team.sync();
    }
};

// The products of both sides. `many(first, weights)` gives eight of this thread's weights.
template <class Number, int Degree, int Share>
struct Products {
    using Block = Tree<Number, BATCH, Degree>;
    using Few = Tree<Number, Degree, Degree>;
    using Product = Polynomial<Number, Degree>;
    static constexpr int blocks = Share / BATCH;

    Product of_few, of_many;
    Product of_blocks[blocks], of_other_lanes;

    template <class Many>
    INLINE Products(const TileRows<Share>& lanes, const Number* few, Place open_places, Many many)
        : of_few(Few::multiply(few)), of_other_lanes(Product::power(0)) {
#pragma unroll 1
        for (Place i = 0; i < open_places; ++i) {
#pragma unroll
            for (int j = Degree; j >= 0; --j) of_few.at[j] = j ? of_few.at[j - 1] : Number(0);
        }
#pragma unroll
        for (int i = 0; i < blocks; ++i) {
            Number weights[BATCH];
            many(i * BATCH, weights);
            of_blocks[i] = Block::multiply(weights);
        }
        of_many = lanes.reduce(multiply_blocks<blocks>(0), [&](const Product& own, const Product& other) {
            of_other_lanes = of_other_lanes.times(other);
            return own.times(other);
        });
    }

    // The sum of A_(m + fewer) B_m, which belongs to sigma_(k - fewer).
    INLINE Number sigma(int fewer = 0) const {
        Number sum(0);
#pragma unroll
        for (int m = Degree; m >= fewer; --m) sum = fma(of_few.at[m], of_many.at[m - fewer], sum);
        return sum;
    }

    // Given the adjoint of A, call visit(i, the terms in which the i-th of the few stays, those in which it
    // changes sides).
    template <class Visit>
    static INLINE void split_few(const Number* few, Place open_places, Product adjoint, Visit visit) {
#pragma unroll 1
        for (Place i = 0; i < open_places; ++i) {
#pragma unroll
            for (int j = 0; j <= Degree; ++j) adjoint.at[j] = j < Degree ? adjoint.at[j + 1] : Number(0);
        }
        Few::split(few, adjoint, visit);
    }

    // Given the adjoint of B, replace each of this thread's weights by entry(stays, changes sides).
    template <class Work, class Many, class Entry>
    INLINE void split_many(const Product& adjoint, Many many, Entry entry, Tile<Work, Share>& tile) const {
        split_blocks<blocks>(0, adjoint.past(of_other_lanes), [&](int first, const Product& of_block) {
            Number weights[BATCH];
            Run<Work, BATCH> entries;
            many(first, weights);
            Block::split(weights, of_block, [&](int i, Number stays, Number changes) {
                entries.at[i] = entry(stays, changes);
            });
            tile.template own<BATCH>(first) = entries;
        });
    }

private:
    // Above the blocks the tree is kept. Below them it is multiplied again, which spares the registers.
    template <int Count>
    INLINE Product multiply_blocks(int first) const {
        constexpr int half = Count / 2;
        if constexpr (Count == 1) return of_blocks[first];
        else return multiply_blocks<half>(first).times(multiply_blocks<Count - half>(first + half));
    }

    template <int Count, class Visit>
    INLINE void split_blocks(int first, const Product& adjoint, Visit visit) const {
        if constexpr (Count == 1) {
            visit(first * BATCH, adjoint);
        } else {
            constexpr int half = Count / 2;
            split_blocks<half>(first, adjoint.past(multiply_blocks<Count - half>(first + half)), visit);
            split_blocks<Count - half>(first + half, adjoint.past(multiply_blocks<half>(first)), visit);
        }
    }
};
