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

// All the unmasked scores. A NaN among them makes `reached` NOWHERE.
template <class Real, class Work, int Lanes>
INLINE Bracket<Work> bracket_all(const Row<Real, Work, Lanes>& row) {
    const Work masked = -infinity<Work>();
    Bracket<Work> all{masked, -masked, masked, 0};
    bool has_nan = false;
    row.each([&](Place, Work score) {
        if (score > masked) all.low = fmin(all.low, score), ++all.reached;
        all.high = fmax(all.high, score);
        has_nan |= score != score;
    });
    if (has_nan) all.reached = NOWHERE;
    return row.team.reduce(all, [=](Bracket<Work> a, Bracket<Work> b) {
        const Place reached = max(a.reached, b.reached) == NOWHERE ? NOWHERE : a.reached + b.reached;
        return Bracket<Work>{masked, fmin(a.low, b.low), fmax(a.high, b.high), reached};
    });
}

// The scores on either side of a pivot: the largest under it, and the least and the number of the rest.
template <class Work>
struct Split { Work below, above; Place reached; };

template <class Real, class Work, int Lanes>
INLINE Split<Work> split_at(const Row<Real, Work, Lanes>& row, Work pivot) {
    Split<Work> split{-infinity<Work>(), infinity<Work>(), 0};
    row.each([&](Place, Work score) {
        if (score >= pivot) split.above = fmin(split.above, score), ++split.reached;
        else split.below = fmax(split.below, score);
    });
    return row.team.reduce(split, [](Split<Work> a, Split<Work> b) {
        return Split<Work>{fmax(a.below, b.below), fmin(a.above, b.above), a.reached + b.reached};
    });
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
        const Split<Work> split = split_at(row, pivot > bracket.low ? pivot : bracket.high);
        if (split.reached >= k) bracket = {split.below, split.above, bracket.high, split.reached};
        else bracket.high = split.below;
    }
    return bracket;
}
