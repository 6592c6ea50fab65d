// The Hessian's product with a vector d on short rows: the same products, in dual numbers.
//
// An entry is a difference of logarithmic derivatives, each a sum of up to 2k entries of d. Lest they cancel,
// each side's mean is taken from d, and comes back as a multiple of the number of scores that change sides.

// A number and its derivative along d.
template <class Work>
struct Dual {
    Work value, slope;

    Dual() = default;
    INLINE explicit Dual(int constant) : value(Work(constant)), slope(Work(0)) {}
    INLINE Dual(Work value, Work slope) : value(value), slope(slope) {}

    INLINE Dual operator+(Dual b) const { return {value + b.value, slope + b.slope}; }
    INLINE Dual operator*(Dual b) const { return {value * b.value, fma(value, b.slope, slope * b.value)}; }
};

template <class Work>
INLINE Dual<Work> fma(Dual<Work> a, Dual<Work> b, Dual<Work> c) {
    return {fma(a.value, b.value, c.value), fma(a.value, b.slope, fma(a.slope, b.value, c.slope))};
}

template <class RealType, class Work, int Degree, int Share>
struct ShortHessian {
    using Real = RealType;
    using Number = Dual<Work>;
    using Product = Polynomial<Number, Degree>;

    struct Scratch {
        typename Sides<Work, Degree, Share>::Scratch sides;
        Tile<Work, Share> vector;
    };

    // Bring the vector to a size of about 1, with 0 wherever a score is infinite.
    static INLINE Magnification<Work> normalise(const TileRows<Share>& lanes, double divisor, Scratch& shared) {
        const Run<Work, Share> scores = shared.sides.tile.template own<Share>();
        Run<Work, Share> vector = shared.vector.template own<Share>();
        Work size = Work(0);
#pragma unroll
        for (int i = 0; i < Share; ++i) {
            if (!(magnitude(scores.at[i]) < infinity<Work>())) vector.at[i] = Work(0);
            size = fmax(size, magnitude(vector.at[i]));
        }
        const Magnification<Work> scale(lanes.reduce(size, [](Work a, Work b) { return fmax(a, b); }), divisor);
#pragma unroll
        for (Work& entry : vector.at) entry = scale.reduced(entry);
        shared.vector.template own<Share>() = vector;
        return scale;
    }

    // The sums of w and of w d. Any number would do for their ratio, so it need not be accurate.
    template <int Count>
    static INLINE Sums<Work, 2> weigh(const Work* weights, const Work* vector) {
        Sums<Work, 2> sums{};
#pragma unroll
        for (int i = 0; i < Count; ++i) sums = {sums.at[0] + weights[i], fma(weights[i], vector[i], sums.at[1])};
        return sums;
    }

    static INLINE Work mean_of(Sums<Work, 2> sums) { return quotient(sums.at[1], sums.at[0] + Work(0x1p-100)); }

    // What multiplies A_m B_m to give a probability. Each swap adds `step` to the logarithmic derivative.
    static INLINE Product normalisers(const Products<Number, Degree, Share>& products, Work step) {
        Number terms[Degree + 1];
        Work swaps = Work(0), slope = Work(0);
#pragma unroll
        for (int m = 0; m <= Degree; ++m) {
            terms[m] = products.of_few.at[m] * products.of_many.at[m];
            swaps = fma(Work(m), terms[m].value, swaps);
        }
        // Counted from about their mean, the swaps are few, and their sum does not cancel.
        const Work inverse = reciprocal(products.sigma().value), usual = rint(swaps * inverse);
#pragma unroll
        for (int m = 0; m <= Degree; ++m) slope += fma(step * (Work(m) - usual), terms[m].value, terms[m].slope);
        Product factors;
#pragma unroll
        for (int m = 0; m <= Degree; ++m) {
            factors.at[m] = {inverse, inverse * fma(step, Work(m) - usual, -slope * inverse)};
        }
        return factors;
    }

    static INLINE void solve(const Batch<Real>& batch) {
        SHARED(Scratch, shared);
        Tile<Work, Share>& tile = shared.sides.tile;
        const TileRows<Share> lanes(batch);
        const Team<WARP>& team = lanes.warp;
        const Place k = batch.order_of(lanes.row());
        tile.read(lanes, batch.scores, batch.row_stride);
        shared.vector.read(lanes, batch.vectors, batch.vector_stride);
        team.sync();
        const Magnification<Work> scale = normalise(lanes, batch.divisor, shared);
        const Sides<Work, Degree, Share> sides(lanes, max(k, 1u), batch.tau, shared.sides);

        Work few_weights[Degree] = {}, few_vector[Degree] = {};
#pragma unroll
        for (int i = 0; i < Degree; ++i) {
            const auto& member = shared.sides.few[i][lanes.row_in_tile()];
            if (i < sides.few_count) few_weights[i] = member.weight, few_vector[i] = shared.vector.at(member.index);
        }
        const Run<Work, Share> own_weights = tile.template own<Share>(), own = shared.vector.template own<Share>();
        const auto sums = lanes.reduce(weigh<Share>(own_weights.at, own.at), [](auto a, auto b) { return a + b; });
        const Work few_mean = mean_of(weigh<Degree>(few_weights, few_vector)), many_mean = mean_of(sums);
        Number few[Degree];
#pragma unroll
        for (int i = 0; i < Degree; ++i) few[i] = {few_weights[i], few_weights[i] * (few_mean - few_vector[i])};
        const auto many = [&](int first, Number* weights) {
            const Run<Work, BATCH> w = tile.template own<BATCH>(first), d = shared.vector.template own<BATCH>(first);
#pragma unroll
            for (int i = 0; i < BATCH; ++i) weights[i] = {w.at[i], w.at[i] * (d.at[i] - many_mean)};
        };
        const Products<Number, Degree, Share> products(lanes, few, sides.open_places, many);

        const Product factors = normalisers(products, many_mean - few_mean);
        Product of_few, of_many;
#pragma unroll
        for (int m = 0; m <= Degree; ++m) {
            of_few.at[m] = products.of_many.at[m] * factors.at[m];
            of_many.at[m] = products.of_few.at[m] * factors.at[m];
        }
        // The smaller of the two probabilities has the more accurate derivative.
        const auto entry = [&](Number stays, Number changes) {
            return scale.restored(changes.value < Work(0.5) ? changes.slope : -stays.slope);
        };
        team.sync();  // This keeps the compiler from holding the weights in registers.
        products.split_many(of_many, many, entry, tile);
        // No small step would change the subset, or there is none.
        const bool is_flat = k == 0 || batch.tau == 0 || !(magnitude(sides.centre) < infinity<Work>());
        if (is_flat || sides.has_nan) tile.fill_own(Work(sides.has_nan ? not_a_number() : 0.0));
        team.sync();
        const Place written = lanes.is_first() && !is_flat ? sides.few_count : 0;
        products.split_few(few, sides.open_places, of_few, [&](int i, Number stays, Number changes) {
            if (i < written) tile.at(shared.sides.few[i][lanes.row_in_tile()].index) = Work(0) - entry(stays, changes);
        });
        team.sync();
        tile.write(lanes, batch.entries);
    }
};
