// The types in which scores are stored. Real is always one of those, and Work is that of the arithmetic.

// NVRTC has no headers for half precision. A double is rounded to float first, as the backends would do.
struct Half {
    unsigned short bits;

    Half() = default;
    INLINE explicit Half(double x) : Half(float(x)) {}
#ifdef __CUDACC__
    INLINE explicit Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    INLINE float widened() const {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
#else
    explicit Half(float x) : bits(__builtin_bit_cast(unsigned short, _Float16(double(x)))) {}
    float widened() const { return float(double(__builtin_bit_cast(_Float16, bits))); }
#endif
};

struct BFloat {
    unsigned short bits;

    BFloat() = default;
    INLINE explicit BFloat(double x) : BFloat(float(x)) {}
    INLINE explicit BFloat(float x) {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
        const unsigned whole = __float_as_int(x);
        bits = x != x ? 0x7fff : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
#endif
    }
    INLINE float widened() const { return __int_as_float(unsigned(bits) << 16); }
};

// A row's value is at least a float, since a sum of losses overflows half precision long before their mean.
template <class Real> struct AtLeastFloat { using Type = float; };
template <> struct AtLeastFloat<double> { using Type = double; };
template <class Real>
using Value = typename AtLeastFloat<Real>::Type;

template <class Real>
INLINE Real masked() { return Real(-infinity<Value<Real>>()); }

// CuPy compiles with -ftz=true, under which even a cast reads a subnormal float as 0. At tiny tau such
// scores decide the answer; the launcher then asks for Work = double, and they are decoded without a cast.
template <class Work, class Real>
INLINE Work decoded(Real stored) {
    if constexpr (sizeof(Real) < sizeof(float)) {
        return decoded<Work>(stored.widened());
    } else if constexpr (sizeof(Real) < sizeof(Work)) {
#ifdef __CUDACC__
        double wide;
        asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(stored));
        return wide;
#else
        return llabs(ordinal(stored)) < 1 << 23 ? ordinal(stored) * 0x1p-149 : double(stored);
#endif
    } else {
        return stored;
    }
}

// The reverse, for a number that was decoded.
template <class Out>
INLINE Out encoded(double score) {
    Out stored = Out(score);
    if (!IS_DOUBLE<Out> && fabs(score) < 0x1p-126) from_ordinal(Int64(score * 0x1p149), stored);
    return stored;
}
