// The head of a row at small k: the scores above the 2k-th largest, and the subsets that they can form.

// One a lane, and twice the most scores sought, so that the first guess at a threshold nearly always serves.
inline constexpr int SLOTS = WARP;

template <class Work>
struct Head {
    __align__(16) Work maxima[SLOTS];  // of the scores in each residue class of places
    Work guess;
    Place found;  // how many scores are above a threshold
    Work found_scores[SLOTS];
    Place found_places[SLOTS];
    Work sorted[SLOTS];  // the largest scores, descending
    Place places[SLOTS];
};

// Write the maxima of the residue classes, to be read after a barrier. Return this thread's own maximum, or
// NaN if it met one.
template <class Real, class Work>
INLINE Work take_maxima(const Row<Real, Work, WARP>& row, Head<Work>& head) {
    const Team<WARP>& team = row.team;
    Work own = -infinity<Work>();
    row.each([&](Place, Work score) { own = max_or_nan(own, score); });
    Work maximum = own;
    if (team.warps() > 1) {
        Work* of_thread = reinterpret_cast<Work*>(team.exchange);
        of_thread[team.me()] = own;
        team.sync();
        for (unsigned i = team.me() + WARP; team.is_leading() && i < team.size(); i += WARP) {
            maximum = fmax(maximum, of_thread[i]);
        }
    }
    if (team.is_leading()) head.maxima[team.me()] = maximum;
    return own;
}

// A score that `count` scores reach: the count-th largest of the maxima.
template <class Work>
INLINE Work guess_threshold(const Team<WARP>& team, int count, Head<Work>& head) {
    if (team.is_leading()) {
        const Work mine = head.maxima[team.me()];
        int reached = 0;
#pragma unroll
        for (Work maximum : head.maxima) reached += maximum >= mine;
        const Work offer = reached >= count ? mine : -infinity<Work>();
        const Work guess = team.reduce_lanes(offer, [](Work a, Work b) { return fmax(a, b); });
        if (team.me() == 0) head.guess = guess, head.found = 0;
    }
    team.sync();
    return head.guess;
}

// Count the scores above the threshold, and keep as many as fit.
template <class Real, class Work>
INLINE Place gather(const Row<Real, Work, WARP>& row, Work threshold, Work own_maximum, Head<Work>& head) {
    const Team<WARP>& team = row.team;
    if (own_maximum > threshold) {
        row.in_batches([&](Place first, const Work* batch) {
            unsigned above = 0;
#pragma unroll
            for (int i = 0; i < BATCH; ++i) above |= batch[i] > threshold ? 1u << i : 0u;
            for (; above; above &= above - 1) {
                const Place slot = atomicAdd(&head.found, 1u), place = first + (__ffs(above) - 1) * WARP;
                if (slot < SLOTS) head.found_scores[slot] = row.at(place), head.found_places[slot] = place;
            }
        });
    }
    team.sync();
    return head.found;
}

// Leave the `count` largest scores at the start of head.sorted, whatever order the threads ran in. Only those
// above the last of them have their places.
template <class Real, class Work>
INLINE void select_largest(const Row<Real, Work, WARP>& row, int count, Work own_maximum, Head<Work>& head) {
    const Team<WARP>& team = row.team;
    Work threshold = guess_threshold(team, count, head);
    Place found = gather(row, threshold, own_maximum, head);
    if (found > SLOTS) {  // The large scores are crowded into few classes.
        threshold = narrow(row, bracket_all(row), count, 0.0).low;
        if (team.me() == 0) head.found = 0;
        team.sync();
        found = gather(row, threshold, own_maximum, head);
    }
    team.each(max(found, Place(count)), [&](unsigned slot) {
        if (slot >= found) return void(head.sorted[slot] = threshold);
        const Work mine = head.found_scores[slot];
        unsigned rank = 0;
#pragma unroll 4
        for (unsigned i = 0; i < found; ++i) {
            rank += i < slot ? head.found_scores[i] >= mine : head.found_scores[i] > mine;
        }
        head.sorted[rank] = mine, head.places[rank] = head.found_places[slot];
    });
    team.sync();
}

// A subset is the k largest with some dropped and others added. Counting the two apart keeps the leading
// term, which is exactly 1, out of every sum but the last: small weights would be lost against it.
template <class Work, int Degree>
struct Swaps {
    Polynomial<Work, Degree> dropped, added;

    // Coefficient k - m of the whole product: m more are dropped than are added.
    INLINE Work below_k(int m) const {
        Work sum = Work(0);
#pragma unroll
        for (int j = Degree; j >= 0; --j) {
            if (j + m >= 0 && j + m <= Degree) sum = fma(dropped.at[j + m], added.at[j], sum);
        }
        return sum;
    }
};

// The tail and every score of the head but one, smallest weights first. Places that the head is too short
// to fill count as dropped from the start.
template <class Work, int Degree>
INLINE Swaps<Work, Degree> multiply_head(
    const Polynomial<Work, Degree>& tail, const Work* weights, int size, int k, int left_out) {
    const int chosen = size < k ? size : k;
    Swaps<Work, Degree> swaps{Polynomial<Work, Degree>::power(k - chosen), tail};
#pragma unroll 1
    for (int i = 0; i < chosen; ++i) swaps.dropped.include(i == left_out ? Work(0) : weights[i]);
#pragma unroll 1
    for (int i = size - 1; i >= k; --i) swaps.added.include(i == left_out ? Work(0) : weights[i]);
    return swaps;
}

// The probability of the score that was left out or, for the loss, that less its probability at k - 1.
template <class Work, int Degree>
INLINE Work head_gradient(const Swaps<Work, Degree>& others, Work weight, bool is_chosen, bool is_loss) {
    const Work stays = others.below_k(0), stays_below = others.below_k(1);
    const Work swaps = weight * (is_chosen ? others.below_k(-1) : stays_below);
    if (!is_loss) return (is_chosen ? stays : swaps) / (stays + swaps);
    const Work swaps_below = weight * (is_chosen ? stays : others.below_k(2));
    const Work at_k = swaps / (stays + swaps), below = swaps_below / (stays_below + swaps_below);
    return is_chosen ? below - at_k : at_k - below;
}
