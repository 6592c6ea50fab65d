// Each score is a coin with odds 2^-x, where x is its log odds against heads plus the tilt eta. The tilt is
// chosen so that the count N of heads has about a given mean.

// The mean may miss its aim by this many standard deviations.
inline constexpr double SPREAD = 0.8;
// The centre may lie this many temperatures under the k-th largest score.
inline constexpr double CENTRE_SLACK = 2;
// Newton's method needs one to four steps. After the first limit only bisection is trusted, and by the second
// that has run out of floats.
inline constexpr int NEWTON_STEPS = 8, MOST_STEPS = 64;

// A coin's weight is w = 2^-|x|, negative if it is "high": more likely heads than tails.
template <class Work>
INLINE Work signed_weight(Work x) { return copysign(exp2(minus_magnitude(x)), x); }

// The chance q of its less likely side, with the sign of its weight; its variance v; and y = 1 - 2 P(heads).
template <class Work>
struct Coin {
    Work signed_q, v, y;

    INLINE explicit Coin(Work weight) {
        const Work likely = reciprocal(Work(1) + magnitude(weight));
        signed_q = weight * likely;
        v = magnitude(signed_q) * likely;
        y = copysign(likely, weight) - signed_q;
    }
};

template <class Work>
struct Tilt {
    Scale<Work> scale;
    Work eta;
    Place high_count;
    float variance;  // of N, roughly

    INLINE Work log_odds_against(Work score) const { return scale.log_odds_against(score, eta); }
};

// Sums over the coins at one tilt. They only steer, so float serves for any scores.
struct Census {
    enum { LOW_Q, HIGH_Q, LOW_V, HIGH_V, COUNT };
    Sums<float, COUNT> sums;
    Place high_count;
};

template <class Real, class Work, int Lanes>
INLINE Census take_census(const Row<Real, Work, Lanes>& row, const Scale<Work>& scale, Work eta) {
    Totals<float, Census::COUNT> totals;
    Tally high;
    row.in_batches([&](Place, const Work* batch) {
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const Work x = scale.log_odds_against(batch[i], eta);
            const float w = exp2(minus_magnitude(float(x))), q = quotient(w, 1.0f + w), v = fma(-q, q, q);
            float* sums = totals.pending;
            if (has_minus_sign(x)) sums[Census::HIGH_Q] += q, sums[Census::HIGH_V] += v;
            else sums[Census::LOW_Q] += q, sums[Census::LOW_V] += v;
            high.add(has_minus_sign(x));
        }
        totals.fold();
    });
    return {row.team.sum(totals.template as<float>()), row.team.sum(high.total())};
}

// The k-th largest is somewhere in the bracket, so its middle is a better guess than its lower end, the centre.
template <class Work>
INLINE float first_tilt(const Bracket<Work>& bracket, Place k, const Scale<Work>& scale) {
    return bracket.is_exact(k) ? float(0) : fmin(-0.5f * float(scale.log_odds_against(bracket.high)), 1.5f);
}

// `mean` is about the centre's rank less 1/2. The search starts at `eta`, which is within the centre's slack.
template <class Real, class Work, int Lanes>
INLINE Tilt<Work> find_tilt(
    const Row<Real, Work, Lanes>& row, const Scale<Work>& scale, double mean, float eta = 0.0f) {
    // The root lies within log 2n of the k-th largest.
    float upper = __log2f(float(row.n)) + float(2 + CENTRE_SLACK * LOG2_E), lower = -upper;
#pragma unroll 1
    for (int steps = 0;; ++steps) {
        const Census census = take_census(row, scale, Work(eta));
        const float* sums = census.sums.at;
        const float surplus = float(census.high_count - mean);
        const float variance = sums[Census::LOW_V] + sums[Census::HIGH_V];
        const float rising = sums[Census::LOW_Q] + fmax(surplus, 0.0f);
        const float falling = sums[Census::HIGH_Q] - fmin(surplus, 0.0f);
        // This near, P(N = k) and P(N = k - 1) are both within a small factor of the largest.
        if (fabs(rising - falling) <= float(SPREAD) * sqrt(variance) - 0.2f || steps == MOST_STEPS) {
            return {scale, Work(eta), census.high_count, variance};
        }
        (rising > falling ? lower : upper) = eta;
        // The logarithm of their ratio is nearly straight in eta, where their difference is exponential.
        const float slope = quotient(sums[Census::LOW_V], rising) + quotient(sums[Census::HIGH_V], falling);
        eta += quotient(__log2f(quotient(rising, falling)), slope);
        if (!(steps < NEWTON_STEPS && eta > lower && eta < upper)) eta = 0.5f * (lower + upper);
    }
}
