// F or the loss, and the gradient, for k up to Degree.
//
// Each score of the head has a thread that multiplies out all the other factors. The rest are the tail: their
// gradient is a Horner form, whose terms shrink because 2k scores are at least as large as any of them.

template <class RealType, int Degree, int LaneCount>
struct SmallK {
    using Real = RealType;
    using Work = Real;
    static constexpr int Lanes = LaneCount, max_threads = Lanes < WARP ? WARP : IS_DOUBLE<Real> ? 512 : 1024;
    using Scores = Row<Real, Work, Lanes>;
    using Product = Polynomial<Work, Degree>;
    static_assert(4 * Degree <= SLOTS);

    struct Scratch {
        Head<Work> head;
        Work weights[2 * Degree], shares[2 * Degree];  // of the head
        Work below_k[Degree + 2];                      // entry m is coefficient k - m of the whole product
        Work ratios[Degree];                           // of the Horner form
        Work slope;                                    // the factor on the gradient: 1 for F
    };

    // exp(-|s - c|/tau). fmin passes over the NaN that equal infinities give, so they are ties.
    static INLINE Work weight(const Scale<Work>& scale, Work score) {
        return exp2(fmin(minus_magnitude(scale.log_odds_against(score)), Work(0)));
    }

    // The product of 1 + w z over the scores that are not above the threshold.
    static INLINE Product multiply_tail(const Scores& row, Work threshold, const Scale<Work>& scale) {
        Product product = Product::power(0);
        Work lost[Degree + 1] = {};
        row.in_batches([&](Place, const Work* batch) {
            Product factor = Product::power(0);
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                factor.include(batch[i] > threshold ? Work(0) : weight(scale, batch[i]), i + 1);
            }
#pragma unroll
            for (int j = Degree; j > 0; --j) {  // with Kahan's compensation
                const Work before = product.at[j], gain = product.gain(j, factor, lost[j]);
                product.at[j] = before + gain;
                lost[j] = gain - (product.at[j] - before);
            }
        });
        // The product's rounding does not commute, and tied scores in different lanes must agree.
        return row.team.from_lane(row.team.reduce(product, [](Product a, Product b) { return a * b; }), 0);
    }

    // Dividing 1 + w z out of the whole product gives w (r_1 - w (r_2 - ...)), where r_m = e_(k-m)/e_k.
    static INLINE void write_tail_gradient(
        const Scores& row, const Scale<Work>& scale, const Scratch& shared, Real* grad) {
        const Work slope = shared.slope;
        Work ratios[Degree];
#pragma unroll
        for (int j = 0; j < Degree; ++j) ratios[j] = shared.ratios[j];
        row.write(grad, [&](Work score) {
            const Work w = weight(scale, score);
            Work sum = ratios[Degree - 1];
#pragma unroll
            for (int j = Degree - 2; j >= 0; --j) sum = fma(-w, sum, ratios[j]);
            return w * sum * slope;
        });
    }

    // `rest` plus the first k of the descending scores.
    static INLINE double sum_of_largest(const Work* sorted, int k, double rest) {
        if (sorted[0] == infinity<Work>()) return infinity();
        return without_overflow([&](double scale) {
            Sum sum{scale * rest, 0};
#pragma unroll 1
            for (int i = 0; i < k; ++i) sum = sum + Sum{scale * double(sorted[i]), 0};
            return sum;
        });
    }

    static INLINE void solve(const Scores& row, const Task<Real>& task, Scratch& shared) {
        const Team<Lanes>& team = row.team;
        const int k = task.k;
        const Work own_maximum = take_maxima(row, shared.head);
        if (settle_if_degenerate(row, task, team.any(own_maximum != own_maximum))) return;

        select_largest(row, 2 * k, own_maximum, shared.head);
        const Work* sorted = shared.head.sorted;
        const Work centre = sorted[k - 1], threshold = sorted[2 * k - 1];
        if (centre == -infinity<Work>()) return settle_too_few(row, task);
        const Scale<Work> scale(centre, task.temperature());
        int size = 2 * k - 1;
        while (size > 0 && sorted[size - 1] == threshold) --size;
        team.each(size, [&](int i) { shared.weights[i] = weight(scale, sorted[i]); });
        team.sync();  // A shuffle does not order memory.

        // Tied scores leave out the same slot, and so agree to the bit. The slot past the head leaves out
        // nothing, and so has the whole product.
        const Product tail = multiply_tail(row, threshold, scale);
        team.each(size + 1, [&](int i) {
            int slot = i;
            while (slot > 0 && sorted[slot - 1] == sorted[i]) --slot;
            const auto swaps = multiply_head(tail, shared.weights, size, k, slot);
            if (i < size) {
                shared.shares[i] = head_gradient(swaps, shared.weights[slot], slot < k, task.is_loss);
                return;
            }
#pragma unroll
            for (int m = 0; m <= Degree + 1; ++m) shared.below_k[m] = swaps.below_k(m);
        });
        team.sync();

        const Work* e = shared.below_k;
        team.each(Degree, [&](int m) {
            shared.ratios[m] = e[m + 1] / e[0] - (task.is_loss ? e[m + 2] / e[1] : Work(0));
        });
        if (team.me() == 0) {
            const double logarithm = log(double(task.is_loss ? e[0] / e[1] : e[0]));
            const Outcome outcome = task.is_loss
                ? loss_and_slope(task, double(centre), logarithm)
                : Outcome{sum_of_largest(sorted, k, task.tau * logarithm), 1.0};
            *task.value = Real(outcome.value);
            shared.slope = Work(outcome.slope);
        }
        if (!task.grad) return;
        team.sync();

        write_tail_gradient(row, scale, shared, task.grad);
        team.sync();
        team.each(size, [&](int i) { task.grad[shared.head.places[i]] = shared.shares[i] * shared.slope; });
        write_label_gradient(row, task, shared.slope);
    }
};
