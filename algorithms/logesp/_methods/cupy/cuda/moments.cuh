// The "far" coins, which hold little of the variance each, enter only through a few sums. The "near" ones are
// listed. docs/simd.md derives the limits between them.

template <class Work>
struct Series {
    static constexpr int terms = IS_DOUBLE<Work> ? 10 : 5;
    // A coin is near if its variance is above both this share of the whole and this floor.
    static constexpr int most_near = IS_DOUBLE<Work> ? 320 : 115;
    static constexpr double floor = IS_DOUBLE<Work> ? 0.005 : 0.007;
    // Higher powers add too little to need compensation.
    static constexpr int compensated_powers = 2;

    // Add power v^m and y power v^m to sums[2m] and sums[2m + 1], for m from 0.
    static INLINE void add_powers(const Coin<Work>& coin, Work power, Work* sums) {
#pragma unroll
        for (int m = 0; m < terms; ++m) {
            sums[2 * m] += power;
            sums[2 * m + 1] = fma(coin.y, power, sums[2 * m + 1]);
            power *= coin.v;
        }
    }

    // The sum over m of (series[2m] + y series[2m + 1]) v^m.
    static INLINE Work evaluate(const Coin<Work>& coin, const Work* series) {
        Work plain = series[2 * terms - 2], skew = series[2 * terms - 1];
#pragma unroll
        for (int m = terms - 2; m >= 0; --m) {
            plain = fma(plain, coin.v, series[2 * m]), skew = fma(skew, coin.v, series[2 * m + 1]);
        }
        return fma(coin.y, skew, plain);
    }
};

// The |x| under which a coin is near. Its variance is 1/(2 + 2^x + 2^-x).
template <class Work>
INLINE Work near_limit(const Tilt<Work>& tilt) {
    const float share = tilt.variance * float(1.0 / Series<Work>::most_near);
    const float cosh = quotient(0.5f, fmax(share, float(Series<Work>::floor))) - 1.0f;
    return cosh > 1.0f ? Work(__log2f(cosh + sqrt(fma(cosh, cosh, -1.0f)))) : Work(0);
}

// 0 for a near coin.
template <class Work>
INLINE Work far_weight(Work x, Work limit) {
    return signed_weight(magnitude(x) < limit ? infinity<Work>() : x);
}

template <class Work, int Lanes>
struct NearCoins {
    // The variance is rough, and the list ends with a weight of 0.
    static constexpr int most = Series<Work>::most_near + 2;
    static constexpr int room = (Lanes < WARP && most > LONGEST_FOR_EIGHT_LANES ? LONGEST_FOR_EIGHT_LANES : most) + 1;
    double weights[room];
    Place places[room], count;
};

// Over the far coins: the sums of the signed q, of log(1 + w), and then of v^m and y v^m for m from 1.
template <class Work>
struct Moments {
    enum { SIGNED_Q, LOG_NORM, POWERS, COUNT = POWERS + 2 * Series<Work>::terms };
    Sums<double, COUNT> sums;
};

// Write the far coins' moments and the list of the near coins.
template <class Real, class Work, int Lanes>
INLINE void sum_moments(const Row<Real, Work, Lanes>& row, const Tilt<Work>& tilt, bool wants_log_norm,
                        Moments<Work>& moments, NearCoins<Work, Lanes>& near) {
    using Index = Moments<Work>;
    const Team<Lanes>& team = row.team;
    const Work limit = near_limit(tilt);
    Totals<Work, Index::COUNT, Index::POWERS + 2 * Series<Work>::compensated_powers> totals;
    Tally own_near;
    row.in_batches([&](Place, const Work* batch) {
        Work excess = Work(0);  // of the product of 1 + w over 1, so that no 1 + w is rounded
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const Work x = tilt.log_odds_against(batch[i]), weight = far_weight(x, limit);
            const Coin<Work> coin(weight);
            own_near.add(magnitude(x) < limit);
            excess += fma(excess, magnitude(weight), magnitude(weight));
            totals.pending[Index::SIGNED_Q] += coin.signed_q;
            Series<Work>::add_powers(coin, coin.v, totals.pending + Index::POWERS);
        }
        if (wants_log_norm) totals.pending[Index::LOG_NORM] += log1p(excess);
        totals.fold();
    });
    team.write_sums(totals.template as<double>(), moments.sums.at);

    auto share = team.share_out(own_near.total());
    if (team.me() == 0) near.count = share.total;
    if (own_near.total()) {
        row.each([&](Place place, Work score) {
            if (magnitude(tilt.log_odds_against(score)) < limit) near.places[share.before++] = place;
        });
    }
    team.sync();
    team.each(share.total + 1, [&](Place i) {
        const Work score = i < share.total ? row.at(near.places[i]) : -infinity<Work>();
        near.weights[i] = double(signed_weight(tilt.log_odds_against(score)));
    });
    team.sync();
}
