// F or the loss, and the gradient, at any k and tau, in O(n): tilt, sum the moments, and read P(N = k) off
// the characteristic function.

// Whether the k largest are the only subset within reach: no other would change a result by a rounding.
template <class Work>
INLINE bool leaves_no_choice(const Bracket<Work>& bracket, Place k, double tau) {
    constexpr double negligible_bits = IS_DOUBLE<Work> ? 900 : 100;
    return bracket.reached == k && double(bracket.low) - double(bracket.below) > negligible_bits * LN_2 * tau;
}

template <class RealType, class WorkType, int LaneCount>
struct AnyK {
    using Real = RealType;
    using Work = WorkType;
    static constexpr int Lanes = LaneCount;
    using Scores = Row<Real, Work, Lanes>;

    struct Scratch {
        Moments<Work> moments;
        NearCoins<Work, Lanes> near;
        Table<Work> table;
        Work series[2 * Series<Work>::terms];
        double log_norm;   // the sum of log(1 + w), plus log P(N = k)
        double log_ratio;  // of sigma_k to sigma_(k-1), about the centre
        Work slope;        // of the loss
    };

    // The limit tau = 0, in which the scores tied at the k-th place share what is left.
    static INLINE void solve_hard(const Scores& row, const Task<Real>& task, Work centre, bool has_infinity) {
        const Team<Lanes>& team = row.team;
        Sums<Place, 2> counts{};
        row.each([&](Place, Work score) { counts.at[0] += score > centre, counts.at[1] += score == centre; });
        counts = team.sum(counts);
        const double left = task.k - counts.at[0], ties = counts.at[1];
        Outcome outcome{infinity(), task.factor()};
        if (task.is_loss) {
            outcome = loss_and_slope(task, double(centre), log((ties - left + 1) / left));
        } else if (!has_infinity) {
            const auto is_above = [=](Work score) { return score > centre; };
            outcome.value = sum_chosen(row, is_above, left, double(centre), 0);
        }
        if (team.me() == 0) task.write_value(outcome.value);
        if (!task.wants_grad) return;
        const Work above = Work(task.is_loss ? 0.0 : outcome.slope);
        const Work tied = Work((task.is_loss ? 1.0 : left) * outcome.slope / ties);
        row.write(task.grad(), [=](Work score) {
            return score > centre ? above : score == centre ? tied : Work(0);
        });
        team.sync();
        write_label_gradient(row, task, Work(outcome.slope));
    }

    // Write the two logarithms, and the gradient's numerators and series. Return the number of angles.
    static INLINE int invert(
        const Scores& row, const Tilt<Work>& tilt, Place k, bool is_loss, bool wants_grad, Scratch& shared) {
        const Team<Lanes>& team = row.team;
        sum_moments(row, tilt, !is_loss, shared.moments, shared.near);
        Spectrum spectrum = choose_angles<Work>(tilt.variance, SPREAD);
        if (team.is_leading()) {
            spectrum = find_spectrum(team, spectrum, k, tilt, shared.moments, shared.near, shared.table);
            // phi/P(k), less phi e^it/P(k - 1) for the loss.
            const double plus = 1 / spectrum.at_k, minus = is_loss ? 1 / spectrum.below_k : 0.0;
            const auto weight = [=](int, const Angle& angle) {
                return Complex{fma(angle.chord, minus / 2, plus - minus), -minus * angle.sin};
            };
            if (wants_grad) expand_average(team, spectrum.count, weight, shared.table, shared.series);
            // Two lanes take a logarithm each.
            const double logarithm = log(spectrum.at_k / (team.me() ? spectrum.below_k : spectrum.period));
            if (team.me() == 0) shared.log_norm = shared.moments.sums.at[Moments<Work>::LOG_NORM] + logarithm;
            if (team.me() == 1) shared.log_ratio = LN_2 * double(tilt.eta) + logarithm;
        }
        team.sync();
        return spectrum.count;
    }

    // P(heads), which the loss's difference of two orders cancels, plus the average of g.
    static INLINE void write_gradient(const Scores& row, const Task<Real>& task, const Tilt<Work>& tilt,
                                      Work slope, int angles, const Scratch& shared) {
        const Team<Lanes>& team = row.team;
        const Work share = Work(!task.is_loss);
        const auto probability = [=](const Coin<Work>& coin, Work average) {
            const Work rest = fma(coin.signed_q, share, coin.v * average);
            return has_minus_sign(coin.signed_q) ? share + rest : rest;
        };
        Work series[2 * Series<Work>::terms];
#pragma unroll
        for (int j = 0; j < 2 * Series<Work>::terms; ++j) series[j] = shared.series[j];
        row.write(task.grad(), [&](Work score) {
            const Coin<Work> coin(signed_weight(tilt.log_odds_against(score)));
            return slope * probability(coin, Series<Work>::evaluate(coin, series));
        });
        team.sync();
        team.each(shared.near.count, [&](Place i) {
            const Coin<Work> coin(Work(shared.near.weights[i]));
            const Work entry = probability(coin, near_average(coin, angles, shared.table));
            task.grad()[shared.near.places[i]] = Real(slope * fmin(fmax(entry, Work(0)), Work(1)));
        });
        write_label_gradient(row, task, slope);
    }

    static INLINE void solve(const Batch<Real>& batch) {
        const Assignment<AnyK> own(batch);
        if (own.row >= batch.rows) return;
        const Task<Real> task(batch, own.row);
        const Scores row = own.scores(batch, task.label);
        const Bracket<Work> all = bracket_all(row);
        const bool has_nan = all.reached == NOWHERE;
        if (task.is_degenerate(has_nan) || all.reached < task.k) return settle(row, task, has_nan);

        const double tau = task.temperature();
        const Bracket<Work> bracket = narrow(row, all, task.k, CENTRE_SLACK * tau);
        const Work centre = bracket.low;
        const bool has_infinity = all.high == infinity<Work>();
        const bool is_forced = !task.is_loss && leaves_no_choice(bracket, task.k, tau);
        if (tau == 0 || centre == infinity<Work>() || is_forced) {
            return solve_hard(row, task, centre, has_infinity);
        }

        const Scale<Work> scale(centre, tau);
        const Tilt<Work> tilt = find_tilt(row, scale, task.k - 0.5, first_tilt(bracket, task.k, scale));
        Scratch& shared = *own.scratch;
        const int angles = invert(row, tilt, task.k, task.is_loss, task.wants_grad, shared);
        const Team<Lanes>& team = row.team;
        if (task.is_loss) {
            if (team.me() == 0) {
                const Outcome outcome = loss_and_slope(task, double(centre), shared.log_ratio);
                task.write_value(outcome.value);
                shared.slope = Work(outcome.slope);
            }
            team.sync();
        } else {
            const auto is_high = [&](Work score) { return has_minus_sign(tilt.log_odds_against(score)); };
            const double left = double(task.k) - tilt.high_count;
            const double rest = tau * (left * (LN_2 * double(tilt.eta)) + shared.log_norm);
            const double value = has_infinity ? infinity() : sum_chosen(row, is_high, left, double(centre), rest);
            if (team.me() == 0) task.write_value(value);
        }
        if (!task.wants_grad) return;
        write_gradient(row, task, tilt, task.is_loss ? shared.slope : Work(task.factor()), angles, shared);
    }
};
