// F or the loss, and the gradient, for k up to 32: one block a row. docs/gpu.md derives it.
//
// The scores above the 2k-th largest are the head, and each has a thread that multiplies out all the other
// factors. The rest are the tail: their gradient is a Horner form, whose terms shrink because 2k scores are
// at least as large as any of them.
//
// Real is the type of the scores, Work that of the arithmetic, and Degree the largest k. Loops over Degree
// unroll, so that polynomials stay in registers. NVRTC has no standard headers, and CuPy saves this text in
// the locale's encoding: include nothing, and keep to ASCII.

#ifndef SHARED
#define SHARED(Type, name) __shared__ Type name
#endif
#define INLINE __device__ __forceinline__

using Int64 = long long;
using Place = unsigned;  // a position within a row

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr Place NOWHERE = 0xffffffffu;
// How many scores a thread reads at a time: for arithmetic, and for a scan that only waits on memory.
constexpr int BATCH = 4, SCAN = 8;
constexpr double LOG2_E = 1.4426950408889634;

// A block has a power of two of threads, from `slots` to `max_threads`.
template <int Degree>
struct Size {
    // Room for twice the 2k scores sought, so that the first guess at a threshold nearly always serves.
    static constexpr int slots = Degree <= 8 ? WARP : 4 * Degree;
    static constexpr int max_threads = Degree <= 8 ? 512 : 256;
};

// --------------------------------------------------------------------------------------------------- Numbers

constexpr int MAGNITUDE_32 = 0x7fffffff;  // every bit but the sign
constexpr Int64 MAGNITUDE_64 = 0x7fffffffffffffffLL;

INLINE double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
INLINE double not_a_number() { return __longlong_as_double(0x7ff8000000000000LL); }

// CuPy compiles with -ftz=true, under which even a cast reads a subnormal float as 0. At tiny tau such
// scores decide the answer; the launcher then asks for Work = double, and they are decoded from their bits.
INLINE void convert(float score, double& wide) {
    const int bits = __float_as_int(score), magnitude = bits & MAGNITUDE_32;
    wide = magnitude < (1 << 23) ? (bits < 0 ? -magnitude : magnitude) * 0x1p-149 : double(score);
}
template <class Real>
INLINE void convert(Real score, Real& same) { same = score; }

// Consecutive floats have consecutive ordinals.
INLINE Int64 ordinal(float x) {
    const int bits = __float_as_int(x);
    return bits < 0 ? -(bits & MAGNITUDE_32) : bits;
}
INLINE Int64 ordinal(double x) {
    const Int64 bits = __double_as_longlong(x);
    return bits < 0 ? -(bits & MAGNITUDE_64) : bits;
}
INLINE void from_ordinal(Int64 i, float& x) { x = __int_as_float(i < 0 ? int(-i) | ~MAGNITUDE_32 : int(i)); }
INLINE void from_ordinal(Int64 i, double& x) { x = __longlong_as_double(i < 0 ? -i | ~MAGNITUDE_64 : i); }

struct Sum { double rounded, error; };

// Knuth's. __dadd_rn is never contracted with a product into an FMA.
INLINE Sum two_sum(double a, double b) {
    const double total = __dadd_rn(a, b), b_rounded = total - a;
    return {total, __dadd_rn(a, b_rounded - total) + __dadd_rn(b, -b_rounded)};
}

// ----------------------------------------------------------------------------------------------- Polynomials

template <class Work, int Degree>
struct Polynomial {
    Work at[Degree + 1];

    static INLINE Polynomial power(int degree) {
        Polynomial monomial;
#pragma unroll
        for (int j = 0; j <= Degree; ++j) monomial.at[j] = Work(j == degree);
        return monomial;
    }

    // Multiply by 1 + w z.
    INLINE void include(Work w) {
#pragma unroll
        for (int j = Degree; j > 0; --j) at[j] = fma(w, at[j - 1], at[j]);
    }

    // `start` plus what coefficient j gains from a product with `factor`. Both constant terms are 1.
    template <int Other>
    INLINE Work gain(int j, const Polynomial<Work, Other>& factor, Work start) const {
#pragma unroll
        for (int i = Other; i > 0; --i) {
            if (i <= j) start = i == j ? start + factor.at[i] : fma(factor.at[i], at[j - i], start);
        }
        return start;
    }
};

// The product of the polynomials in each `width` lanes, the same to the bit in every lane.
template <class Work, int Degree>
INLINE void multiply_across_lanes(Polynomial<Work, Degree>& product, int width) {
#pragma unroll 1
    for (int distance = 1; distance < width; distance *= 2) {
        auto other = product;
#pragma unroll
        for (int j = 1; j <= Degree; ++j) other.at[j] = __shfl_xor_sync(ALL_LANES, product.at[j], distance);
#pragma unroll
        for (int j = Degree; j > 0; --j) product.at[j] = product.at[j] + product.gain(j, other, Work(0));
    }
#pragma unroll
    for (int j = 1; j <= Degree; ++j) product.at[j] = __shfl_sync(ALL_LANES, product.at[j], 0);
}

// ----------------------------------------------------------------------------------------------------- A row

// The scores of a row. The label's, and any past the end, read as masked.
template <class Real, class Work>
struct Row {
    const Real* scores;
    Place n, label;

    // Call visit(first, batch) on this thread's share, where batch[i] is at first + i blockDim.x.
    // Neighbouring threads read neighbouring scores, and a batch's loads are all in flight together.
    template <int Count, class Visit>
    INLINE void in_batches(Visit visit) const {
#pragma unroll 1
        for (Place first = threadIdx.x; first < n; first += Count * blockDim.x) {
            Real stored[Count];
            Work batch[Count];
#pragma unroll
            for (int i = 0; i < Count; ++i) {
                const Place place = first + i * blockDim.x;
                stored[i] = place < n && place != label ? scores[place] : Real(-infinity());
            }
#pragma unroll
            for (int i = 0; i < Count; ++i) convert(stored[i], batch[i]);
            visit(first, batch);
        }
    }

    template <int Count, class Visit>
    INLINE void each(Visit visit) const {
        in_batches<Count>([&](Place first, const Work* batch) {
#pragma unroll
            for (int i = 0; i < Count; ++i) visit(first + i * blockDim.x, batch[i]);
        });
    }
};

// A score's weight, exp(-|s - c|/tau), with c the k-th largest.
template <class Work>
struct Weigher {
    Work centre, lift, rate;

    // 1/tau may overflow, so it is held as two factors. The launcher never gives float a tau that small.
    INLINE Weigher(Work kth_largest, double tau) : centre(kth_largest) {
        const double power = sizeof(Work) == sizeof(double) && tau < 0x1p-900 ? 0x1p200 : 1.0;
        lift = Work(power);
        rate = Work(LOG2_E / (tau * power));
    }

    // Subtract, then divide. Equal infinities are ties.
    INLINE Work operator()(Work score) const {
        return score == centre ? Work(1) : exp2(-fabs(score - centre) * lift * rate);
    }
};

template <class Work, int Degree>
struct Scratch {
    static constexpr int slots = Size<Degree>::slots, max_threads = Size<Degree>::max_threads;

    Work maxima[max_threads];
    Place found;             // how many scores are above a trial threshold
    Work found_scores[slots];
    Place found_places[slots];
    Work sorted[slots];      // descending: first the maxima of groups, then the largest scores
    Place places[slots];     // where those scores are
    Work weights[slots];
    Polynomial<Work, Degree> of_warp[max_threads / WARP];
    Work below_k[Degree + 2];  // entry m is coefficient k - m of the whole product
    Work ratios[Degree];     // of the Horner form
    Work slope;              // the factor on the gradient: 1 for F
};

// -------------------------------------------------------------------------------------------------- The head

// Where values[threadIdx.x] goes in descending order.
template <class Work, int Count>
INLINE int rank_among(const Work (&values)[Count]) {
    const int me = threadIdx.x;
    const Work mine = values[me];
    int rank = 0;
#pragma unroll 8
    for (int i = 0; i < Count; ++i) rank += i < me ? values[i] >= mine : values[i] > mine;
    return rank;
}

// A score that 2k scores reach: the 2k-th largest of the maxima of groups of threads.
template <class Work, int Degree>
INLINE Work guess_threshold(int k, Scratch<Work, Degree>& shared) {
    constexpr int slots = Size<Degree>::slots;
    if (threadIdx.x < slots) {
        Work maximum = shared.maxima[threadIdx.x];
        for (unsigned i = threadIdx.x + slots; i < blockDim.x; i += slots) {
            maximum = fmax(maximum, shared.maxima[i]);
        }
        shared.found_scores[threadIdx.x] = maximum;
    }
    __syncthreads();
    if (threadIdx.x < slots) {
        shared.sorted[rank_among(shared.found_scores)] = shared.found_scores[threadIdx.x];
    }
    __syncthreads();
    return shared.sorted[2 * k - 1];
}

// Count the scores above the threshold and keep as many as fit. Spare slots hold the threshold.
template <class Real, class Work, int Degree>
INLINE Place gather(const Row<Real, Work>& row, Work threshold, Scratch<Work, Degree>& shared) {
    constexpr int slots = Size<Degree>::slots;
    if (threadIdx.x == 0) shared.found = 0;
    if (threadIdx.x < slots) {
        shared.found_scores[threadIdx.x] = threshold;
        shared.found_places[threadIdx.x] = NOWHERE;
    }
    __syncthreads();
    if (shared.maxima[threadIdx.x] > threshold) {
        row.template each<SCAN>([&](Place place, Work score) {
            if (!(score > threshold)) return;
            const Place slot = atomicAdd(&shared.found, 1u);
            if (slot >= slots) return;
            shared.found_scores[slot] = score;
            shared.found_places[slot] = place;
        });
    }
    __syncthreads();
    return shared.found;
}

// Leave the 2k largest scores at the start of shared.sorted, whatever order the threads ran in.
template <class Real, class Work, int Degree>
INLINE void select_largest(const Row<Real, Work>& row, int k, Scratch<Work, Degree>& shared) {
    constexpr int slots = Size<Degree>::slots;
    Work threshold = guess_threshold(k, shared);
    // Large scores crowded into few groups overfill the slots. Then bisect over the floats: too many scores
    // are above `low`, and fewer than 2k above `high`. If these become neighbours, `high` is the 2k-th.
    Int64 low = ordinal(threshold), high = ordinal(shared.sorted[0]), trial = low;
    for (bool surely_reached = true;;) {
        const Place found = gather(row, threshold, shared);
        if (found <= slots && (surely_reached || found >= Place(2 * k))) break;
        (found > slots ? low : high) = trial;
        surely_reached = low + 1 == high;
        trial = surely_reached ? high : (low & high) + ((low ^ high) >> 1);  // their mean, without overflow
        from_ordinal(trial, threshold);
        __syncthreads();
    }
    if (threadIdx.x < slots) {
        const int rank = rank_among(shared.found_scores);
        shared.sorted[rank] = shared.found_scores[threadIdx.x];
        shared.places[rank] = shared.found_places[threadIdx.x];
    }
    __syncthreads();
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

// -------------------------------------------------------------------------------------------------- The tail

// The product of 1 + w z over the scores that are not above the threshold, in every thread.
template <class Real, class Work, int Degree>
INLINE Polynomial<Work, Degree> multiply_tail(
    const Row<Real, Work>& row, Work threshold, const Weigher<Work>& weigh, Scratch<Work, Degree>& shared) {
    auto product = Polynomial<Work, Degree>::power(0);
    Work lost[Degree + 1] = {};
    row.template in_batches<BATCH>([&](Place, const Work* batch) {
        auto factor = Polynomial<Work, BATCH>::power(0);
#pragma unroll
        for (int i = 0; i < BATCH; ++i) factor.include(batch[i] > threshold ? Work(0) : weigh(batch[i]));
        // Kahan's compensation: a plain sum would drift on ties, and lose small weights after a large one.
#pragma unroll
        for (int j = Degree; j > 0; --j) {
            const Work before = product.at[j], gain = product.gain(j, factor, lost[j]);
            product.at[j] = before + gain;
            lost[j] = gain - (product.at[j] - before);
        }
    });
    multiply_across_lanes(product, WARP);
    const int warps = blockDim.x / WARP;
    if (warps == 1) return product;
    if (threadIdx.x % WARP == 0) shared.of_warp[threadIdx.x / WARP] = product;
    __syncthreads();
    product = shared.of_warp[threadIdx.x & (warps - 1)];
    multiply_across_lanes(product, warps);
    return product;
}

// Dividing 1 + w z out of the whole product gives w (r_1 - w (r_2 - ...)), where r_m = e_(k-m)/e_k.
template <class Real, class Work, int Degree>
INLINE void write_tail_gradient(const Row<Real, Work>& row, Work threshold, const Weigher<Work>& weigh,
                                const Scratch<Work, Degree>& shared, Real* grad) {
    const Work slope = shared.slope;
    Work ratios[Degree];
#pragma unroll
    for (int j = 0; j < Degree; ++j) ratios[j] = shared.ratios[j];
    row.template each<BATCH>([&](Place place, Work score) {
        const Work w = weigh(score);
        Work sum = ratios[Degree - 1];
#pragma unroll
        for (int j = Degree - 2; j >= 0; --j) sum = fma(-w, sum, ratios[j]);
        if (place >= row.n || score > threshold) return;
        grad[place] = Real(place == row.label ? Work(0) - slope : w * sum * slope);
    });
}

// ------------------------------------------------------------------------------------------------ The result

// `rest` plus the first k of the descending scores.
template <class Work>
INLINE double sum_of_largest(const Work* sorted, int k, double rest) {
    if (double(sorted[0]) == infinity()) return infinity();
    // A second try, scaled down, if the sum overflowed: it may have done so only on the way.
    for (double scale = 1;; scale = 0x1p-6) {
        double total = scale * rest, error = 0;
#pragma unroll 1
        for (int i = 0; i < k; ++i) {
            const Sum sum = two_sum(total, scale * double(sorted[i]));
            total = sum.rounded;
            error += sum.error;
        }
        if (scale < 1) return (total + error) * 0x1p6;
        if (fabs(total + error) < infinity()) return total + error;
    }
}

// k alpha + centre - own, to one rounding: near the hinge an error in it would grow like 1/tau.
INLINE double exact_margin(double centre, double own, double k, double alpha) {
    const double k_alpha = __dmul_rn(k, alpha);
    const Sum gap = two_sum(centre, -own);
    const Sum high = two_sum(gap.rounded, k_alpha), low = two_sum(gap.error, fma(k, alpha, -k_alpha));
    const Sum total = two_sum(high.rounded, high.error + low.rounded);
    return total.rounded + (total.error + low.error);
}

struct Outcome { double value, slope; };

// tau softplus(z) and sigmoid(z)/k.
INLINE Outcome loss_and_slope(double own, double centre, double log_ratio, int k, double tau, double alpha) {
    if (own == centre) own = centre = 0;  // equal infinities are ties
    const double margin = exact_margin(centre, own, k, alpha);
    const bool in_range = fabs(margin) < infinity();
    const double hinge = in_range ? margin / k : 2 * (alpha / 2 + (centre / 2 - own / 2) / k);
    const double z = (in_range ? margin : hinge) / (in_range ? k * tau : tau) + log_ratio;
    const double decay = exp(-fabs(z));
    const double loss = (z > 0 ? hinge + tau * log_ratio : 0.0) + tau * log1p(decay);
    return {loss, (z > 0 ? 1.0 : decay) / ((1 + decay) * k)};
}

// A row that needs no arithmetic: its gradient is NaN if its value is, and otherwise 0.
template <class Real>
INLINE void settle(double result, Place n, Real* value, Real* grad) {
    if (threadIdx.x == 0) *value = Real(result);
    const Real entry = Real(result != result ? result : 0.0);
    for (Place place = threadIdx.x; grad && place < n; place += blockDim.x) grad[place] = entry;
}

// Every branch that returns or holds a barrier is taken by the whole block.
template <class Real, class Work, int Degree>
INLINE void solve_row(const Row<Real, Work>& row, int k, double tau, double alpha, Real* value, Real* grad,
                      Scratch<Work, Degree>& shared) {
    const int me = threadIdx.x;
    const bool is_loss = row.label != NOWHERE;
    const Work masked = Work(-infinity());
    Work own = Work(0);
    if (is_loss) convert(row.scores[row.label], own);

    // First pass: each thread's maximum. Its barrier also ends the previous row, which is done with `maxima`.
    Work maximum = masked;
    bool has_nan = own != own;
    row.template each<SCAN>([&](Place, Work score) {
        maximum = fmax(maximum, score);
        has_nan |= score != score;
    });
    shared.maxima[me] = maximum;
    if (__syncthreads_or(has_nan)) return settle(not_a_number(), row.n, value, grad);
    if (k == 0) return settle(0.0, row.n, value, grad);
    if (own == masked) return settle(infinity(), row.n, value, grad);

    // Second pass, by the few threads that hold one of the largest.
    select_largest(row, k, shared);
    const Work centre = shared.sorted[k - 1], threshold = shared.sorted[2 * k - 1];
    if (centre == masked) return settle(is_loss ? 0.0 : -infinity(), row.n, value, grad);
    const Weigher<Work> weigh(centre, is_loss ? k * tau : tau);
    const bool in_head = me < 2 * k && shared.sorted[me] > threshold;
    if (in_head) shared.weights[me] = weigh(shared.sorted[me]);
    const int head_size = __syncthreads_count(in_head);

    // Third pass.
    const auto tail = multiply_tail(row, threshold, weigh, shared);

    // Tied scores leave out the same slot, and so agree to the bit. The first thread past the head leaves
    // out nothing, and so has the whole product.
    Work share = Work(0);
    if (me <= head_size) {
        int slot = me;
        while (in_head && slot > 0 && shared.sorted[slot - 1] == shared.sorted[me]) --slot;
        const auto swaps = multiply_head(tail, shared.weights, head_size, k, slot);
        if (in_head) {
            share = head_gradient(swaps, shared.weights[slot], slot < k, is_loss);
        } else {
#pragma unroll
            for (int m = 0; m <= Degree + 1; ++m) shared.below_k[m] = swaps.below_k(m);
        }
    }
    __syncthreads();

    const Work* e = shared.below_k;
    if (me < Degree) shared.ratios[me] = e[me + 1] / e[0] - (is_loss ? e[me + 2] / e[1] : Work(0));
    if (me == 0) {
        const double logarithm = log(double(is_loss ? e[0] / e[1] : e[0]));
        const Outcome outcome = is_loss
            ? loss_and_slope(double(own), double(centre), logarithm, k, tau, alpha)
            : Outcome{sum_of_largest(shared.sorted, k, tau * logarithm), 1.0};
        *value = Real(outcome.value);
        shared.slope = Work(outcome.slope);
    }
    if (!grad) return;
    __syncthreads();

    // Fourth pass.
    if (in_head) grad[shared.places[me]] = Real(share * shared.slope);
    write_tail_gradient(row, threshold, weigh, shared, grad);
}

// A null `orders` means `order` for every row; null `labels`, F; null `grads`, no gradient.
// Unless told how many blocks should fit, the assembler spills a few registers to make room for one more.
template <class Real, class Work, int Degree>
__global__ void __launch_bounds__(Size<Degree>::max_threads, sizeof(Work) == sizeof(float) ? 2 : 1)
solve_rows(const Real* __restrict__ scores, Int64 row_stride, Int64 rows, Place n,
           const Int64* __restrict__ orders, int order, const Int64* __restrict__ labels,
           double tau, double alpha, Real* __restrict__ values, Real* __restrict__ grads) {
    using Shared = Scratch<Work, Degree>;
    SHARED(Shared, shared);
    for (Int64 r = blockIdx.x; r < rows; r += gridDim.x) {
        Real* grad = grads ? grads + r * n : nullptr;
        // The host cannot check a label without waiting for the device.
        if (labels && (labels[r] < 0 || labels[r] >= n)) {
            settle(not_a_number(), n, values + r, grad);
            continue;
        }
        const Row<Real, Work> row{scores + r * row_stride, n, labels ? Place(labels[r]) : NOWHERE};
        solve_row(row, orders ? int(orders[r]) : order, tau, alpha, values + r, grad, shared);
    }
}

// NVRTC is asked for one variant at a time. Plain nvcc compiles them all.
#if defined(__NVCC__) && !defined(__CUDACC_RTC__)
#define VARIANT(Real, Work, Degree)                                                                       \
    template __global__ void solve_rows<Real, Work, Degree>(                                              \
        const Real*, Int64, Int64, Place, const Int64*, int, const Int64*, double, double, Real*, Real*);
VARIANT(float, float, 5)
VARIANT(float, float, 8)
VARIANT(float, double, 8)
VARIANT(float, double, 16)
VARIANT(float, double, 32)
VARIANT(double, double, 5)
VARIANT(double, double, 8)
VARIANT(double, double, 16)
VARIANT(double, double, 32)
#endif
