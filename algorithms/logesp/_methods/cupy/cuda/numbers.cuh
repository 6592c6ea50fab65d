// Floating-point numbers: their bits, sums that do not drift, and gaps in units of the temperature.

#define INLINE __device__ __forceinline__

using Int64 = long long;
using Address = unsigned long long;
using Place = unsigned;  // a position within a row, or a count of scores

inline constexpr double PI = 3.141592653589793, LN_2 = 0.6931471805599453, LOG2_E = 1.4426950408889634;
inline constexpr int MAGNITUDE_32 = 0x7fffffff;  // every bit but the sign
inline constexpr Int64 MAGNITUDE_64 = 0x7fffffffffffffffLL;

template <class Real>
constexpr bool IS_DOUBLE = sizeof(Real) == sizeof(double);

template <class Real = double>
INLINE Real infinity() { return Real(__longlong_as_double(0x7ff0000000000000LL)); }
INLINE double not_a_number() { return __longlong_as_double(0x7ff8000000000000LL); }

INLINE float unflushed_product(float a, float b) { return __fmaf_ieee_rn(a, b, 0.0f); }
INLINE double unflushed_product(double a, double b) { return a * b; }

// In float this errs by up to 2 ulp, and takes two instructions in place of ten.
INLINE float quotient(float a, float b) { return __fdividef(a, b); }
INLINE double quotient(double a, double b) { return a / b; }

// These go by the bits, which under -ftz=true takes one instruction and tells -0 from 0.
INLINE bool has_minus_sign(float x) { return __float_as_int(x) < 0; }
INLINE bool has_minus_sign(double x) { return __double_as_longlong(x) < 0; }

template <class Real>
INLINE Real magnitude(Real x) { return fabs(x); }
template <class Real>
INLINE Real minus_magnitude(Real x) { return -fabs(x); }

template <class Real>
INLINE Real reciprocal(Real x) { return quotient(Real(1), x); }
template <class Real>
INLINE Real max_or_nan(Real a, Real b) { return b > a || b != b ? b : a; }

// The same in fewer instructions. Under -ftz=true the compiler would spend one on each change of sign.
#if __CUDA_ARCH__ >= 800
INLINE float reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
INLINE float max_or_nan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
INLINE float magnitude(float x) {
    asm("abs.f32 %0, %0;" : "+f"(x));
    return x;
}
INLINE float minus_magnitude(float x) {
    asm("abs.f32 %0, %0; neg.f32 %0, %0;" : "+f"(x));
    return x;
}
#endif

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

// A thread's count. In a float each step is one instruction, and no thread has more than 2^24 scores.
struct Tally {
    float count = 0.0f;

    INLINE void add(bool condition) {
        if (condition) count += 1.0f;
    }
    INLINE Place total() const { return Place(count); }
};

struct Sum { double rounded, error; };

// Knuth's. __dadd_rn is never contracted with a product into an FMA.
INLINE Sum two_sum(double a, double b) {
    const double total = __dadd_rn(a, b), b_rounded = total - a;
    return {total, __dadd_rn(a, b_rounded - total) + __dadd_rn(b, -b_rounded)};
}

INLINE Sum operator+(Sum a, Sum b) {
    const Sum sum = two_sum(a.rounded, b.rounded);
    return {sum.rounded, sum.error + (a.error + b.error)};
}

// Several sums that are taken side by side.
template <class Work, int Count>
struct Sums {
    Work at[Count];

    INLINE Sums operator+(const Sums& other) const {
        Sums sums;
#pragma unroll
        for (int j = 0; j < Count; ++j) sums.at[j] = at[j] + other.at[j];
        return sums;
    }
};

// Running sums, the first few with Kahan's compensation: a plain sum would drift on ties, and lose small
// terms after a large one. Terms are added to `pending`, and `fold` is called after every few.
template <class Work, int Count, int Compensated = Count>
struct Totals {
    Work pending[Count] = {}, settled[Compensated] = {};

    INLINE void fold() {
#pragma unroll
        for (int j = 0; j < Compensated; ++j) {
            const Work before = settled[j];
            settled[j] = before + pending[j];
            pending[j] = pending[j] - (settled[j] - before);
        }
    }

    template <class Wide>
    INLINE Sums<Wide, Count> as() const {
        Sums<Wide, Count> sums;
#pragma unroll
        for (int j = 0; j < Count; ++j) sums.at[j] = Wide(pending[j]);
#pragma unroll
        for (int j = 0; j < Compensated; ++j) sums.at[j] += Wide(settled[j]);
        return sums;
    }
};

// Gaps between scores, in binary units of the temperature.
template <class Work>
struct Scale {
    Work centre, lift, rate;

    // 1/tau may overflow, so it is held as two factors. At tau = 0 they put any gap out of reach, and yet leave
    // a tie at 0. The launcher never gives float a tau that small.
    INLINE Scale(Work centre, double tau) : centre(centre) {
        const bool is_hard = IS_DOUBLE<Work> && tau == 0;
        const double power = is_hard ? 0x1p1000 : IS_DOUBLE<Work> && tau < 0x1p-900 ? 0x1p200 : 1.0;
        lift = Work(power);
        rate = Work(is_hard ? power : LOG2_E / (tau * power));
    }

    // Subtract, then divide: the other order loses the gaps that decide the answer at tiny tau.
    INLINE Work log_odds_against(Work score, Work eta = Work(0)) const {
        return fma(IS_DOUBLE<Work> ? (centre - score) * lift : centre - score, rate, eta);
    }

    // exp(-|s - c|/tau). fmin passes over the NaN that equal infinities give, so they are ties.
    INLINE Work weight(Work score) const { return exp2(fmin(minus_magnitude(log_odds_against(score)), Work(0))); }
};
