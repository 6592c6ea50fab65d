// The Hessian's product with a vector d, at any k, in O(n).
//
// With g = v (i sin t - y C/2)/(1 - v C) for each coin and G the sum of d g, tau times an entry is
//
//     E[(G - E[G]) g] + d v E[(cos t + v C + i y sin t)/(1 - v C)^2]

// If P(N = k + 1)/P(N = k) is smaller, the chosen scores' chance of being left out would lose digits.
inline constexpr double LEAST_RATIO = 0.2;

// Brings a vector to a size of about 1, and brings a product back, over the divisor. That takes two factors:
// their ratio may overflow where the product is 0.
template <class Work>
struct Magnification {
    Work factor = Work(1), gain = Work(1);

    Magnification() = default;
    INLINE Magnification(Work largest_entry, double divisor) {
        constexpr double limit = IS_DOUBLE<Work> ? 0x1p1022 : 0x1p126;
        const Work size = fmin(fmax(largest_entry, Work(1 / limit)), Work(limit));
        factor = Work(1) / size;
        gain = Work(fmin(sqrt(double(size)) / sqrt(divisor), limit));
    }

    INLINE Work reduced(Work entry) const { return unflushed_product(entry, factor); }
    INLINE Work restored(Work product) const { return product * gain * gain; }
};

// The vector, at a size of about 1, less a mean, which the Hessian ignores.
template <class Real, class Work, int Lanes>
struct Direction {
    const Row<Real, Work, Lanes>& vector;
    Magnification<Work> scale;
    Work mean = Work(0);

    INLINE Direction(const Row<Real, Work, Lanes>& row, const Row<Real, Work, Lanes>& vector, double divisor)
        : vector(vector) {
        Work size = Work(0);
        in_batches(row, [&](Place, const Work*, const Work* entries) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) size = fmax(size, magnitude(entries[i]));
        });
        scale = {row.team.reduce(size, [](Work a, Work b) { return fmax(a, b); }), divisor};
    }

    // Take out the mean by variance. The two terms would cancel it, but in double they have no digits to spare.
    INLINE void centre(const Row<Real, Work, Lanes>& row, const Tilt<Work>& tilt) {
        Sums<float, 2> sums{};
        in_batches(row, [&](Place, const Work* scores, const Work* entries) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const float v = Coin<float>(exp2(minus_magnitude(float(tilt.log_odds_against(scores[i]))))).v;
                sums = {sums.at[0] + v, fma(v, float(entries[i]), sums.at[1])};
            }
        });
        sums = row.team.sum(sums);
        mean += Work(quotient(sums.at[1], sums.at[0] + float(0x1p-100)));
    }

    INLINE Work at(Place place) const { return scale.reduced(vector.at(place)) - mean; }

    // Call visit(first, scores, entries). An infinite score's entry is 0, whatever the vector holds there.
    template <class Visit>
    INLINE void in_batches(const Row<Real, Work, Lanes>& row, Visit visit) const {
        row.in_batches([&](Place first, const Work* scores) {
            Work entries[BATCH];
            vector.read(first, entries);
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const bool is_finite = magnitude(scores[i]) < infinity<Work>();
                entries[i] = is_finite ? scale.reduced(entries[i]) - mean : Work(0);
            }
            visit(first, scores, entries);
        });
    }
};

template <class RealType, class WorkType, int LaneCount>
struct Hessian {
    using Real = RealType;
    using Work = WorkType;
    static constexpr int Lanes = LaneCount, size = 2 * Series<Work>::terms;
    using Scores = Row<Real, Work, Lanes>;
    using Vector = Direction<Real, Work, Lanes>;

    struct Scratch {
        Moments<Work> moments;
        NearCoins<Work, Lanes> near;
        struct { Work d_v, y; } weighted[NearCoins<Work, Lanes>::room];
        Table<Work> table;
        Complex change[Table<Work>::most_angles];  // G
        Numerator<Work> own_numerators[Table<Work>::most_angles];
        Sums<double, size> weighted_moments;
        Work series[size], own_series[size];
        Spectrum spectrum;
    };

    // Write the sums of d v^m and d y v^m over the far coins, for m from 1.
    static INLINE void sum_weighted_moments(
        const Scores& row, const Vector& direction, const Tilt<Work>& tilt, Scratch& shared) {
        const Work limit = near_limit(tilt);
        Totals<Work, size, 2 * Series<Work>::compensated_powers> totals;
        direction.in_batches(row, [&](Place, const Work* scores, const Work* entries) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const Coin<Work> coin(far_weight(tilt.log_odds_against(scores[i]), limit));
                Series<Work>::add_powers(coin, entries[i] * coin.v, totals.pending);
            }
            totals.fold();
        });
        row.team.write_sums(totals.template as<double>(), shared.weighted_moments.at);
    }

    // Write G at each angle, and return E[G].
    static INLINE double find_change(const Team<Lanes>& team, const Spectrum& spectrum, Place near_count,
                                     Scratch& shared) {
        const Sums<double, size>& far = shared.weighted_moments;
        double mean = 0;
        team.each(spectrum.count, [&](int j) {
            const Angle angle = shared.table.angles[j];
            const HalfAngle<Work> half = shared.table.halves[j];
            Totals<Work, 2> near;
#pragma unroll 2
            for (Place i = 0; i < near_count; ++i) {
                const Work y = shared.weighted[i].y;
                const Work term = quotient(shared.weighted[i].d_v, half.denominator(y));
                near.pending[0] += term, near.pending[1] = fma(y, term, near.pending[1]);
                near.fold();
            }
            Sums<double, 2> sums{};
#pragma unroll
            for (int m = size - 2; m >= 0; m -= 2) {
                sums = {fma(sums.at[0], angle.chord, far.at[m]), fma(sums.at[1], angle.chord, far.at[m + 1])};
            }
            sums = sums + near.template as<double>();
            shared.change[j] = {-0.5 * angle.chord * sums.at[1], angle.sin * sums.at[0]};
            mean += (angle.phi * shared.change[j]).real;
        });
        return team.sum_lanes(mean) / spectrum.at_k;
    }

    // The numerators and the series of the term in a coin's own d.
    static INLINE void expand_own(const Team<Lanes>& team, const Spectrum& spectrum, Scratch& shared) {
        const double norm = 1 / spectrum.at_k;
        Sums<double, size> sums{};
        team.each(spectrum.count, [&](int j) {
            const Angle angle = shared.table.angles[j];
            double plain = norm * angle.phi.real, skew = -angle.sin * norm * angle.phi.imag;
            shared.own_numerators[j] = {Work(plain), Work(skew)};
#pragma unroll
            for (int m = 0; m < size / 2; ++m) {
                sums.at[2 * m] += plain * fma(angle.cos(), m + 1.0, double(m));
                sums.at[2 * m + 1] += skew * (m + 1);
                plain *= angle.chord, skew *= angle.chord;
            }
        });
        team.write_lane_sums(sums, shared.own_series);
    }

    static INLINE Work near_own(const Coin<Work>& coin, int count, const Scratch& shared) {
        Work sum = Work(0);
#pragma unroll 2
        for (int j = count - 1; j >= 0; --j) {
            const HalfAngle<Work> half = shared.table.halves[j];
            const Numerator<Work> numerator = shared.own_numerators[j];
            const Work level = fma(-coin.y * coin.y, half.sin2, half.cos2);  // cos t + v C
            const Work denominator = half.denominator(coin.y);
            sum += quotient(fma(level, numerator.plain, coin.y * numerator.skew), denominator * denominator);
        }
        return sum;
    }

    // Write the entries of the scores from `start` up.
    static INLINE void write_products(const Scores& row, const Vector& direction, const Tilt<Work>& tilt,
                                      Place near_count, Work start, const Scratch& shared, Real* out) {
        const Team<Lanes>& team = row.team;
        const auto entry = [&](const Coin<Work>& coin, Work d, Work own, Work others) {
            return Real(direction.scale.restored(coin.v * fma(d, own, others)));
        };
        Work series[size], own_series[size];
#pragma unroll
        for (int j = 0; j < size; ++j) series[j] = shared.series[j], own_series[j] = shared.own_series[j];
        direction.in_batches(row, [&](Place first, const Work* scores, const Work* entries) {
            Real products[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const Coin<Work> coin(signed_weight(tilt.log_odds_against(scores[i])));
                const Work own = Series<Work>::evaluate(coin, own_series);
                products[i] = entry(coin, entries[i], own, Series<Work>::evaluate(coin, series));
            }
            if (start == -infinity<Work>()) return row.store(out, first, products);
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                if (scores[i] >= start) (out + first)[i * Lanes] = products[i];
            }
        });
        team.sync();
        team.each(near_count, [&](Place i) {
            const Place place = shared.near.places[i];
            if (!(row.at(place) >= start)) return;
            const Coin<Work> coin(Work(shared.near.weights[i]));
            const int count = shared.spectrum.count;
            const Work others = near_average(coin, count, shared.table);
            out[place] = entry(coin, direction.at(place), near_own(coin, count, shared), others);
        });
    }

    static INLINE void solve(const Batch<Real>& batch) {
        const Assignment<Hessian> own(batch);
        if (own.row >= batch.rows) return;
        const Scores row = own.scores(batch), vector = own.vector(batch);
        const Team<Lanes>& team = row.team;
        const Place k = batch.order_of(own.row);
        const double tau = batch.tau;
        Real* out = batch.entries + own.row * batch.n;
        Scratch& shared = *own.scratch;
        Bracket<Work> bracket = bracket_all(row);
        if (bracket.reached == NOWHERE) return row.fill(out, not_a_number());
        if (k == 0 || tau == 0 || bracket.reached <= k) return row.fill(out, 0);
        bracket = narrow(row, bracket, k, CENTRE_SLACK * tau);
        // No small step would change the subset.
        if (bracket.low == infinity<Work>() || leaves_no_choice(bracket, k, tau)) return row.fill(out, 0);

        Vector direction(row, vector, batch.divisor);
        // If need be a second tilt, one place further down, solves the scores from the k-th largest up again.
#pragma unroll 1
        for (bool is_second = false;; is_second = true) {
            const Scale<Work> scale(is_second ? bracket.next(k) : bracket.low, tau);
            const Tilt<Work> tilt = find_tilt(row, scale, k + (is_second ? 0.5 : -0.5), first_tilt(bracket, k, scale));
            if constexpr (IS_DOUBLE<Work>) direction.centre(row, tilt);
            sum_moments(row, tilt, false, shared.moments, shared.near);
            const Place near_count = shared.near.count;
            if (team.is_leading()) {
                Spectrum spectrum = choose_angles<Work>(tilt.variance, 2 * SPREAD);
                spectrum = find_spectrum(team, spectrum, k, tilt, shared.moments, shared.near, shared.table);
                if (team.me() == 0) shared.spectrum = spectrum;
            }
            team.each(near_count, [&](Place i) {
                const Coin<Work> coin(Work(shared.near.weights[i]));
                shared.weighted[i] = {direction.at(shared.near.places[i]) * coin.v, coin.y};
            });
            sum_weighted_moments(row, direction, tilt, shared);
            team.sync();

            const Spectrum spectrum = shared.spectrum;
            if (team.is_leading()) {
                const double mean = find_change(team, spectrum, near_count, shared);
                const double norm = 1 / spectrum.at_k;
                const auto weight = [&](int j, const Angle&) {
                    return Complex{(shared.change[j].real - mean) * norm, shared.change[j].imag * norm};
                };
                expand_average(team, spectrum.count, weight, shared.table, shared.series);
                expand_own(team, spectrum, shared);
            }
            team.sync();
            const Work start = is_second ? bracket.low : -infinity<Work>();
            write_products(row, direction, tilt, near_count, start, shared, out);
            if (is_second || spectrum.above_k > LEAST_RATIO * spectrum.at_k) return;
            bracket = narrow(row, bracket, k, 0.0);
            team.sync();  // A shuffle does not order memory.
        }
    }
};
