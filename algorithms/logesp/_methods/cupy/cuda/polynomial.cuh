// Polynomials cut at a degree. Loops over it unroll, so that they stay in registers.

template <class Work, int Degree>
struct Polynomial {
    Work at[Degree + 1];

    static INLINE Polynomial power(int degree) {
        Polynomial monomial;
#pragma unroll
        for (int j = 0; j <= Degree; ++j) monomial.at[j] = Work(j == degree);
        return monomial;
    }

    // Multiply by 1 + w z. `top` is the highest coefficient that can change.
    INLINE void include(Work w, int top = Degree) {
#pragma unroll
        for (int j = Degree; j > 0; --j) {
            if (j <= top) at[j] = fma(w, at[j - 1], at[j]);
        }
    }

    // `start` plus what coefficient j gains from a product with `factor`. Both constant terms are 1.
    INLINE Work gain(int j, const Polynomial& factor, Work start) const {
#pragma unroll
        for (int i = Degree; i > 0; --i) {
            if (i <= j) start = i == j ? start + factor.at[i] : fma(factor.at[i], at[j - i], start);
        }
        return start;
    }

    // Both constant terms are 1.
    INLINE Polynomial operator*(const Polynomial& factor) const {
        Polynomial product = power(0);
#pragma unroll
        for (int j = Degree; j > 0; --j) product.at[j] = at[j] + gain(j, factor, Work(0));
        return product;
    }
};
