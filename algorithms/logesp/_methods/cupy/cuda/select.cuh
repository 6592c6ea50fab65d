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
