// log pi, the entropy, log P(A) and draws, from the tilted coins.
//
// Given k heads, the coins have the subset's distribution. With x their log odds, and E the sum of log(1 + w)
// plus log P(N = k):
//
//     S = E + sum P(i shows its unlikely side) |x_i|        log P(A) = -E - sum |x_i| over those that do in A

// A row's coins, if it has a distribution and k > 0. Ties have even odds before the tilt, also at tau = 0 and
// among infinite scores, so those need no case of their own.
template <class Real, class Work, int Lanes>
struct TiltedRow {
    Row<Real, Work, Lanes> gaps;
    Tilt<Work> tilt;
    bool is_forced;

    static INLINE TiltedRow of(const Row<Real, Work, Lanes>& row, Bracket<Work> all, Place k, double tau) {
        const Bracket<Work> bracket = narrow(row, all, k, CENTRE_SLACK * tau);
        const Row<Real, Work, Lanes> gaps = row.less(bracket.low);
        const float start = first_tilt(bracket, k, Scale<Work>(bracket.low, tau));
        return {gaps, find_tilt(gaps, Scale<Work>(Work(0), tau), k - 0.5, start), leaves_no_choice(bracket, k, tau)};
    }
};

// Gaps over tau, in double. No step overflows before the result does. At tau = 0 it is 0 or infinite.
struct OverTau {
    double half, lift, rate;

    INLINE explicit OverTau(double tau)
        : half(tau >= 1 ? 0.5 : 1.0), lift(tau < 0x1p-900 ? 0x1p200 : 1.0), rate(1 / (tau * half * lift)) {}

    INLINE double gap(double a, double b) const { return a == b ? 0.0 : fma(a, half, -half * b) * lift * rate; }
};

// log P(A) if the batch has subsets, the entropy if it has only values, and otherwise log pi.
template <class RealType, class WorkType, int LaneCount>
struct Distribution : AnyK<RealType, WorkType, LaneCount> {
    using Base = AnyK<RealType, WorkType, LaneCount>;
    using Real = RealType;
    using Work = WorkType;
    using Scores = typename Base::Scores;
    // Below this, pi is e^x sigma_(k-1)/sigma_k to within a rounding.
    static constexpr double far_tail = IS_DOUBLE<Real> ? -38 : -18;

    static INLINE void solve(const Batch<Real>& batch) {
        const Assignment<Distribution> own(batch);
        if (own.row >= batch.rows) return;
        const Scores row = own.scores(batch);
        const Team<LaneCount>& team = row.team;
        const bool* chosen = batch.chosen ? batch.chosen + own.row * batch.n : nullptr;
        Value<Real>* value = batch.values ? batch.values + own.row : nullptr;
        Real* out = batch.entries ? batch.entries + own.row * batch.n : nullptr;

        Sums<Place, 2> members{};  // all of them, and those that are masked
        if (chosen) {
            row.each([&](Place place, Work score) {
                if (place < row.n && chosen[place]) ++members.at[0], members.at[1] += score == -infinity<Work>();
            });
            members = team.sum(members);
        }
        const Place k = chosen ? members.at[0] : batch.order_of(own.row);
        const Bracket<Work> all = bracket_all(row);
        const bool has_nan = all.reached == NOWHERE;
        if (has_nan || all.reached < k || k == 0 || members.at[1]) {
            const double result = has_nan || all.reached < k ? not_a_number() : value && k == 0 ? 0.0 : -infinity();
            if (value && team.me() == 0) *value = Value<Real>(result);
            if (out) row.fill(out, value && !has_nan ? 0.0 : result);
            return;
        }

        const auto coins = TiltedRow<Real, Work, LaneCount>::of(row, all, k, batch.tau);
        const Tilt<Work>& tilt = coins.tilt;
        typename Base::Scratch& shared = *own.scratch;
        const int angles = Base::invert(coins.gaps, tilt, k, false, !chosen || out, shared);
        const Work centre = coins.gaps.origin, limit = near_limit(tilt);
        const double eta = coins.is_forced ? 0.0 : LN_2 * double(tilt.eta);
        const double log_ratio = shared.log_ratio;
        const OverTau over_tau(batch.tau);
        const double factor = batch.factor_of(own.row);
        Sum sum{0, 0};
        row.team.each(row.n, [&](Place place) {
            const Work score = row.at(place), against = tilt.log_odds_against(coins.gaps.at(place));
            const double x = over_tau.gap(double(score), double(centre));
            const bool is_high = coins.is_forced ? score >= centre : has_minus_sign(against);
            Work unlikely = Work(0);  // the probability of that side
            if (!coins.is_forced && (!chosen || out)) {
                const Coin<Work> coin(signed_weight(against));
                const Work average = magnitude(against) < limit ? near_average(coin, angles, shared.table)
                                                                : Series<Work>::evaluate(coin, shared.series);
                unlikely = fma(coin.v, average, coin.signed_q);
                unlikely = fmin(fmax(is_high ? -unlikely : unlikely, Work(0)), Work(1));
            }
            if (!value) {
                const Work near = is_high ? log1p(Work(0) - unlikely) : log(unlikely);
                out[place] = Real(!is_high && x - log_ratio < far_tail ? x - log_ratio : double(near));
                return;
            }
            const double share = chosen ? double(chosen[place] != is_high) : double(unlikely);
            if (share > 0) sum = sum + Sum{share * fabs(x - eta), 0};
            if (!out) return;
            const double surplus = is_high ? double(unlikely) - share : share - double(unlikely);  // 1_A - pi
            out[place] = Real(batch.tau > 0 ? over_tau.gap(surplus * factor, 0) : 0.0);
        });
        if (!value) return;
        sum = team.sum(sum);
        const double excess = coins.is_forced ? 0.0 : shared.log_norm;
        const double total = sum.rounded < infinity() ? fmax(sum.rounded + (sum.error + excess), 0.0) : infinity();
        if (team.me() == 0) *value = Value<Real>(chosen ? 0 - total : total);
    }
};

// The random bits at a place in the stream of SplitMix64.
INLINE unsigned long long random_word(unsigned long long seed, unsigned long long place) {
    unsigned long long word = seed + (place + 1) * 0x9e3779b97f4a7c15ull;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9ull;
    word = (word ^ word >> 27) * 0x94d049bb133111ebull;
    return word ^ word >> 31;
}

// Toss the coins until exactly k fall heads. A row that has no distribution gets no members, and the value NaN.
// A gate's draw is a mask in the type of the scores.
template <class RealType, class WorkType, int LaneCount>
struct Draws {
    using Real = RealType;
    using Work = WorkType;
    static constexpr int Lanes = LaneCount;
    struct Scratch {};

    static INLINE void solve(const Batch<Real>& batch) {
        const Assignment<Draws> own(batch);
        if (own.row >= batch.rows) return;
        const Row<Real, Work, Lanes> row = own.scores(batch);
        const Place k = batch.order_of(own.row);
        const Int64 seed = batch.seeds[own.row];
        const Int64 start = own.row * batch.n;
        const Bracket<Work> all = bracket_all(row);
        const bool is_undefined = all.reached == NOWHERE || all.reached < k;
        if (row.team.me() == 0) batch.values[own.row] = Value<Real>(is_undefined ? not_a_number() : 0.0);
        if (is_undefined || k == 0) {
            return batch.is_gate ? write_settled(row, batch.entries + start, all.reached == NOWHERE, k)
                                 : row.fill(batch.draws + start, 0);
        }

        const auto coins = TiltedRow<Real, Work, Lanes>::of(row, all, k, batch.tau);
#pragma unroll 1
        for (unsigned long long tossed = 0;; tossed += row.n) {
            Place heads = 0;
            coins.gaps.in_batches([&](Place first, const Work* gaps) {
                bool sides[BATCH];
                Real mask[BATCH];
#pragma unroll
                for (int i = 0; i < BATCH; ++i) {
                    const Work x = coins.tilt.log_odds_against(gaps[i]), w = exp2(minus_magnitude(x));
                    const Work number = Work(random_word(seed, tossed + first + i * Lanes) >> 11);
                    sides[i] = (fma(number, w, number) < w * Work(0x1p53)) != has_minus_sign(x);
                    heads += sides[i], mask[i] = Real(Work(sides[i]));
                }
                if (batch.is_gate) row.store(batch.entries + start, first, mask);
                else row.store(batch.draws + start, first, sides);
            });
            if (row.team.sum(heads) == k) return;
        }
    }
};
