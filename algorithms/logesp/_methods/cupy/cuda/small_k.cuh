// F or the loss, and the gradient, of longer rows at k up to Degree.
//
// Each score of the head has a thread that multiplies out all the other factors. The rest are the tail: their
// gradient is a Horner form, whose terms shrink because 2k scores are at least as large as any of them.

template <class RealType, class WorkType, int Degree>
struct SmallK {
    using Real = RealType;
    using Work = WorkType;
    static constexpr int Lanes = WARP;
    using Scores = Row<Real, Work, Lanes>;
    using Product = Polynomial<Work, Degree>;
    static_assert(4 * Degree <= SLOTS);

    struct Scratch {
        Head<Work> head;
        Work weights[2 * Degree], shares[2 * Degree];  // of the head
        Work below_k[Degree + 2];                      // entry m is coefficient k - m of the whole product
        Work ratios[Degree];                           // of the Horner form
        Work slope;                                    // the factor on the gradient
    };

    // The product of 1 + w z over the scores that are not above the threshold.
    static INLINE Product multiply_tail(const Scores& row, Work threshold, const Scale<Work>& scale) {
        Product product = Product::power(0);
        Work lost[Degree + 1] = {};
        row.in_batches([&](Place, const Work* batch) {
            Work weights[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) weights[i] = batch[i] > threshold ? Work(0) : scale.weight(batch[i]);
            const Product factor = Tree<Work, BATCH, Degree>::multiply(weights);
#pragma unroll
            for (int j = Degree; j > 0; --j) {  // with Kahan's compensation
                const Work before = product.at[j], gain = product.cross_terms(j, factor, lost[j] + factor.at[j]);
                product.at[j] = before + gain;
                lost[j] = gain - (product.at[j] - before);
            }
        });
        // The product's rounding does not commute, and tied scores in different lanes must agree.
        return row.team.from_lane(row.team.reduce(product, [](Product a, Product b) { return a.times(b); }), 0);
    }

    // Dividing 1 + w z out of the whole product gives w (r_1 - w (r_2 - ...)), where r_m = e_(k-m)/e_k.
    static INLINE void write_tail_gradient(
        const Scores& row, const Scale<Work>& scale, const Scratch& shared, Real* grad) {
        const Work slope = shared.slope;
        Work ratios[Degree];
#pragma unroll
        for (int j = 0; j < Degree; ++j) ratios[j] = shared.ratios[j];
        row.write(grad, [&](Work score) {
            const Work w = scale.weight(score);
            Work sum = ratios[Degree - 1];
#pragma unroll
            for (int j = Degree - 2; j >= 0; --j) sum = fma(-w, sum, ratios[j]);
            return w * sum * slope;
        });
    }

    static INLINE void solve(const Batch<Real>& batch) {
        const Assignment<SmallK> own(batch);
        const Task<Real> task(batch, own.row);
        const Scores row = own.scores(batch, task.label);
        const Team<Lanes>& team = row.team;
        Scratch& shared = *own.scratch;
        const int k = task.k;
        const Work own_maximum = take_maxima(row, shared.head);
        const bool has_nan = team.any(own_maximum != own_maximum);
        if (task.is_degenerate(has_nan)) return settle(row, task, has_nan);

        select_largest(row, 2 * k, own_maximum, shared.head);
        const Work* sorted = shared.head.sorted;
        const Work centre = sorted[k - 1], threshold = sorted[2 * k - 1];
        if (centre == -infinity<Work>()) return settle(row, task, false);
        const Scale<Work> scale(centre, task.temperature());
        int size = 2 * k - 1;
        while (size > 0 && sorted[size - 1] == threshold) --size;
        team.each(size, [&](int i) { shared.weights[i] = scale.weight(sorted[i]); });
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
                : Outcome{sum_of_largest<Degree>(sorted, k, batch.tau * logarithm), task.factor()};
            task.write_value(outcome.value);
            shared.slope = Work(outcome.slope);
        }
        if (!task.wants_grad) return;
        team.sync();

        write_tail_gradient(row, scale, shared, task.grad());
        team.sync();
        team.each(size, [&](int i) { task.grad()[shared.head.places[i]] = Real(shared.shares[i] * shared.slope); });
        write_label_gradient(row, task, shared.slope);
    }
};
