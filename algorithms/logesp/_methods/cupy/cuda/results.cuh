// The last steps to a row's value: the sum of the chosen scores, or the loss.

// The gradient of a row that needs no arithmetic: NaN or 0, but 1 for each score that a gate takes.
template <class Real, class Work, int Lanes>
INLINE void write_settled(const Row<Real, Work, Lanes>& row, Real* out, bool is_nan, bool takes_all) {
    row.write(out, [=](Work score) {
        return is_nan ? Work(not_a_number()) : Work(takes_all && score > -infinity<Work>());
    });
}

template <class Real, class Work, int Lanes>
INLINE void settle(const Row<Real, Work, Lanes>& row, const Task<Real>& task, bool has_nan) {
    const double value = task.settled_value(has_nan);
    if (row.team.me() == 0) task.write_value(value);
    if (task.wants_grad) write_settled(row, task.grad(), value != value, task.batch.is_gate && task.k);
}

// scaled_sum(1), or a second try scaled down if that overflows: it may have done so only on the way.
template <class ScaledSum>
INLINE double without_overflow(ScaledSum scaled_sum) {
#pragma unroll 1
    for (double scale = 1;; scale = 0x1p-34) {
        const Sum sum = scaled_sum(scale);
        if (scale < 1) return (sum.rounded + sum.error) * 0x1p34;
        if (fabs(sum.rounded + sum.error) < infinity()) return sum.rounded + sum.error;
    }
}

// `rest` plus the first k of the descending scores. A double holds a sum of floats well enough.
template <int Most, class Work>
INLINE double sum_of_largest(const Work* sorted, int k, double rest) {
    const double total = without_overflow([&](double scale) {
        Sum sum{scale * rest, 0};
#pragma unroll
        for (int i = 0; i < Most; ++i) {
            const double term = double(i < k ? sorted[i] : Work(0));
            if constexpr (IS_DOUBLE<Work>) sum = sum + Sum{scale * term, 0};
            else sum.rounded = fma(scale, term, sum.rounded);
        }
        return sum;
    });
    return sorted[0] == infinity<Work>() ? infinity() : total;
}

// The sum of the chosen scores, plus `left` times the centre, plus `rest`. All of them are finite.
template <class Real, class Work, int Lanes, class IsChosen>
INLINE double sum_chosen(
    const Row<Real, Work, Lanes>& row, IsChosen is_chosen, double left, double centre, double rest) {
    return without_overflow([&](double scale) {
        Sum sum{0, 0};
        row.each([&](Place, Work score) {
            const double term = double(is_chosen(score) ? score : Work(0));
            if constexpr (IS_DOUBLE<Real>) sum = sum + Sum{scale * term, 0};
            else sum.rounded = fma(scale, term, sum.rounded);
        });
        const double product = __dmul_rn(left, scale * centre);
        return row.team.sum(sum) + Sum{product, fma(left, scale * centre, -product)} + Sum{scale * rest, 0};
    });
}

// k alpha + centre - own, to one rounding: near the hinge an error in it would grow like 1/tau.
INLINE double exact_margin(double centre, double own, double k, double alpha) {
    const double k_alpha = __dmul_rn(k, alpha);
    const Sum gap = two_sum(centre, -own);
    const Sum high = two_sum(gap.rounded, k_alpha), low = two_sum(gap.error, fma(k, alpha, -k_alpha));
    const Sum total = two_sum(high.rounded, high.error + low.rounded);
    return total.rounded + (total.error + low.error);
}

// The slope is the factor on the gradient.
struct Outcome { double value, slope; };

// tau softplus(z) and sigmoid(z)/k, where log_ratio is (F_k - F_(k-1) - centre)/(k tau) among the rivals.
template <class Real>
INLINE Outcome loss_and_slope(const Task<Real>& task, double centre, double log_ratio) {
    const double k = task.k, tau = task.batch.tau, alpha = task.batch.alpha;
    double own = task.own();
    if (own == centre) own = centre = 0;  // equal infinities are ties
    const double margin = exact_margin(centre, own, k, alpha);
    const bool in_range = fabs(margin) < infinity();
    const double hinge = in_range ? margin / k : 2 * (alpha / 2 + (centre / 2 - own / 2) / k);
    const double scaled = (in_range ? margin : hinge) / (in_range ? k * tau : tau);
    const double z = (margin == 0 ? 0.0 : scaled) + log_ratio;
    const double decay = exp(-fabs(z));
    const double loss = (z > 0 ? hinge + tau * log_ratio : 0.0) + tau * log1p(decay);
    return {loss, (z > 0 ? 1.0 : decay) / ((1 + decay) * k) * task.factor()};
}

// Only after a barrier, since a pass over the row has written the label's place too.
template <class Real, class Work, int Lanes>
INLINE void write_label_gradient(const Row<Real, Work, Lanes>& row, const Task<Real>& task, Work slope) {
    if (task.is_loss && row.team.me() == 0) task.grad()[row.label] = Real(Work(0) - slope);
}
