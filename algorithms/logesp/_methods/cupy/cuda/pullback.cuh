// The gradient of the sum of g log pi is a Hessian's product plus a rest. docs/mathematics.md derives both.
//
// A score is "near" if its pi is large enough to divide by. The g of the others, the "far", are added up and
// shared among the near scores, each in proportion to pi e^-x.

// Each row of the entries holds the Hessian's vector, and then the rest.
template <class RealType, class WorkType, int LaneCount>
struct Pullback {
    using Real = RealType;
    using Work = WorkType;
    static constexpr int Lanes = LaneCount;
    struct Scratch {};

    static INLINE void solve(const Batch<Real>& batch) {
        const Assignment<Pullback> own(batch);
        if (own.row >= batch.rows) return;
        const Row<Real, Work, Lanes> row = own.scores(batch), vector = own.vector(batch);
        const Row<Real, Work, Lanes> logs(row.team, batch.logs + own.row * batch.n, batch.n, NOWHERE, own.room, 0);
        // Under this log pi, all the scores together hold less than a rounding error.
        const Work limit = Work((IS_DOUBLE<Real> ? -37.0f : -17.0f) - log(float(row.n)));
        // Call visit(place, score, log pi, g). A masked score has no g.
        const auto each = [&](auto visit) {
            row.in_batches([&](Place first, const Work* scores) {
                Work log_pi[BATCH], incoming[BATCH];
                logs.read(first, log_pi), vector.read(first, incoming);
#pragma unroll
                for (int i = 0; i < BATCH; ++i) {
                    const Work g = scores[i] > -infinity<Work>() ? incoming[i] : Work(0);
                    visit(first + i * Lanes, scores[i], log_pi[i], g);
                }
            });
        };

        Work lowest = infinity<Work>();  // of the near scores
        each([&](Place, Work score, Work log_pi, Work) { lowest = log_pi > limit ? fmin(lowest, score) : lowest; });
        lowest = row.team.reduce(lowest, [](Work a, Work b) { return fmin(a, b); });
        const Scale<Work> scale(lowest, batch.tau);
        Totals<Work, 2> totals;
        each([&](Place, Work score, Work log_pi, Work g) {
            totals.pending[0] += log_pi > limit ? Work(0) : g;
            totals.pending[1] += log_pi > limit ? scale.weight(score) * exp(log_pi) : Work(0);
            totals.fold();
        });
        const Sums<double, 2> sums = row.team.sum(totals.template as<double>());
        const bool is_live = lowest < infinity<Work>() && batch.tau > 0;
        const Work factor = Work(is_live ? sums.at[0] / sums.at[1] : 0.0);
        const OverTau over_tau(batch.tau);
        Real* out = batch.entries + 2 * own.row * batch.n;
        each([&](Place place, Work score, Work log_pi, Work g) {
            const Work pi = exp(log_pi), share = scale.weight(score) * factor;  // over pi
            const Work rest = log_pi > limit ? -share * pi : g;
            if (place >= row.n) return;
            out[place] = Real(log_pi > limit ? quotient(g, pi) + share : Work(0));
            (out + row.n)[place] = Real(is_live ? over_tau.gap(double(rest), 0) : 0.0);
        });
    }
};
