// The k-th largest score of a row, by bisection: each step counts the scores that reach a pivot.

// A bracket at the mean of its ends shrinks fast on everyday scores. After this many steps it is split at the
// middle float instead, which takes at most one step a bit.
inline constexpr int STEPS_BY_VALUE = 24;

// The k-th largest lies from `low` to `high`, and `reached` scores are at least `low`. Both ends are scores,
// and so is `below`, the largest under `low`, unless there is none.
template <class Work>
struct Bracket {
    Work below, low, high;
    Place reached;

    INLINE bool is_exact(Place k) const { return reached == k || low == high; }

    // The (k + 1)-th largest, if the bracket is exact.
    INLINE Work next(Place k) const { return reached == k ? below : low; }
};

// The most of some scores, or NaN if one is; and the least of some.
template <class Work>
struct Ends {
    Work most, least;

    static INLINE Ends join(Ends a, Ends b) { return {max_or_nan(a.most, b.most), fmin(a.least, b.least)}; }
};

// All the unmasked scores. A NaN among them makes `reached` NOWHERE.
template <class Real, class Work, int Lanes>
INLINE Bracket<Work> bracket_all(const Row<Real, Work, Lanes>& row) {
    const Work masked = -infinity<Work>();
    Ends<Work> ends{masked, -masked};
    Tally reached;
    row.each([&](Place, Work score) {
        ends = {max_or_nan(ends.most, score), score > masked ? fmin(ends.least, score) : ends.least};
        reached.add(score > masked);
    });
    ends = row.team.reduce(ends, Ends<Work>::join);
    const Place count = row.team.sum(reached.total());
    return {masked, ends.least, ends.most, ends.most != ends.most ? NOWHERE : count};
}

// Until the bracket is exact, or no wider than `width`. At least k scores must reach it.
template <class Real, class Work, int Lanes>
INLINE Bracket<Work> narrow(const Row<Real, Work, Lanes>& row, Bracket<Work> bracket, Place k, double width) {
#pragma unroll 1
    for (int step = 0; !bracket.is_exact(k) && double(bracket.high) - double(bracket.low) > width; ++step) {
        Work pivot = Work(0.5) * bracket.low + Work(0.5) * bracket.high;
        if (step >= STEPS_BY_VALUE) {
            const Int64 low = ordinal(bracket.low), high = ordinal(bracket.high);
            from_ordinal((low & high) + ((low ^ high) >> 1), pivot);  // their mean, without overflow
        }
        pivot = pivot > bracket.low ? pivot : bracket.high;
        Ends<Work> ends{-infinity<Work>(), infinity<Work>()};  // of the scores under the pivot, and of the rest
        Tally own;
        row.each([&](Place, Work score) {
            if (score >= pivot) ends.least = fmin(ends.least, score);
            else ends.most = fmax(ends.most, score);
            own.add(score >= pivot);
        });
        ends = row.team.reduce(ends, Ends<Work>::join);
        const Place reached = row.team.sum(own.total());
        if (reached >= k) bracket = {ends.most, ends.least, bracket.high, reached};
        else bracket.high = ends.most;
    }
    return bracket;
}

// The k-th largest score, or the largest at k = 0; and for a gate, a mask of the k largest. Ties go to the
// first places, and a masked score is never taken.
template <class RealType, class WorkType, int LaneCount>
struct Selection {
    using Real = RealType;
    using Work = WorkType;
    static constexpr int Lanes = LaneCount;
    struct Scratch {};

    static INLINE void solve(const Batch<Real>& batch) {
        const Assignment<Selection> own(batch);
        if (own.row >= batch.rows) return;
        const Row<Real, Work, Lanes> row = own.scores(batch);
        const Place k = batch.order_of(own.row), rank = max(k, 1u);
        const Bracket<Work> all = bracket_all(row);
        const bool has_nan = all.reached == NOWHERE;
        const Bracket<Work> bracket = has_nan || all.reached < rank ? all : narrow(row, all, rank, 0.0);
        const double centre = has_nan ? not_a_number() : all.reached < rank ? -infinity() : double(bracket.low);
        if (row.team.me() == 0) batch.values[own.row] = encoded<Value<Real>>(centre);
        if (!batch.is_gate) return;

        const auto is_taken = [&](Place place, Work score, Place end) {
            return score > bracket.low || (score == bracket.low && place < end);
        };
        Place too_short = 0, end = k ? row.n : 0;  // of the places whose ties are taken
#pragma unroll 1
        while (!has_nan && bracket.reached > k && too_short + 1 < end) {
            const Place middle = too_short + (end - too_short) / 2;
            Tally taken;
            row.each([&](Place place, Work score) { taken.add(is_taken(place, score, middle)); });
            (row.team.sum(taken.total()) < k ? too_short : end) = middle;
        }
        row.in_batches([&](Place first, const Work* scores) {
            Real mask[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                mask[i] = Real(has_nan ? float(not_a_number()) : float(is_taken(first + i * Lanes, scores[i], end)));
            }
            row.store(batch.entries + own.row * batch.n, first, mask);
        });
    }
};
