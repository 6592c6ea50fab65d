// Products of factors 1 + w z, cut at a degree. Loops over it unroll, so that they stay in registers.

template <class Number, int Degree>
struct Polynomial {
    Number at[Degree + 1];

    static INLINE Polynomial power(int degree) {
        Polynomial monomial;
#pragma unroll
        for (int j = 0; j <= Degree; ++j) monomial.at[j] = Number(j == degree);
        return monomial;
    }

    // Multiply by 1 + w z.
    INLINE void include(Number w) {
#pragma unroll
        for (int j = Degree; j > 0; --j) at[j] = fma(w, at[j - 1], at[j]);
    }

    // `start` plus what coefficient j gains from the terms in which neither polynomial gives its constant.
    template <int Other>
    INLINE Number cross_terms(int j, const Polynomial<Number, Other>& factor, Number start) const {
#pragma unroll
        for (int i = Other; i > 0; --i) {
            if (i < j && j - i <= Degree) start = fma(factor.at[i], at[j - i], start);
        }
        return start;
    }

    // Both constant terms are 1.
    template <int Cut = Degree, int Other>
    INLINE Polynomial<Number, Cut> times(const Polynomial<Number, Other>& factor) const {
        auto product = Polynomial<Number, Cut>::power(0);
#pragma unroll
        for (int j = 1; j <= Cut; ++j) {
            const Number gain = cross_terms(j, factor, j <= Other ? factor.at[j] : Number(0));
            product.at[j] = j <= Degree ? at[j] + gain : gain;
        }
        return product;
    }

    // Read as an adjoint, this holds the derivatives of some sum in the coefficients of a product. Give its
    // derivatives in the coefficients of the product without this factor.
    template <int Cut = Degree, int Other>
    INLINE Polynomial<Number, Cut> past(const Polynomial<Number, Other>& factor) const {
        Polynomial<Number, Cut> adjoint;
#pragma unroll
        for (int j = 0; j <= Cut; ++j) {
            adjoint.at[j] = at[j];
#pragma unroll
            for (int i = 1; i <= Other; ++i) {
                if (j + i <= Degree) adjoint.at[j] = fma(factor.at[i], at[j + i], adjoint.at[j]);
            }
        }
        return adjoint;
    }
};

// The product over Size weights, as a binary tree: no small weight is then rounded away by itself.
template <class Number, int Size, int Cut>
struct Tree {
    static constexpr int half = Size / 2, degree = Size < Cut ? Size : Cut;
    using Left = Tree<Number, half, Cut>;
    using Right = Tree<Number, Size - half, Cut>;
    using Product = Polynomial<Number, degree>;

    static INLINE Product multiply(const Number* weights) {
        if constexpr (Size == 1) return {Number(1), weights[0]};
        else return Left::multiply(weights).template times<degree>(Right::multiply(weights + half));
    }

    // Split a sum that is linear in the product, for each factor: call visit(i, the terms that take its 1,
    // the terms that take its w z). No factor is divided out, so nothing cancels.
    template <class Visit>
    static INLINE void split(const Number* weights, const Product& adjoint, Visit visit, int first = 0) {
        if constexpr (Size == 1) {
            visit(first, adjoint.at[0], weights[0] * adjoint.at[1]);
        } else {
            const Number* rest = weights + half;
            Left::split(weights, adjoint.template past<Left::degree>(Right::multiply(rest)), visit, first);
            Right::split(rest, adjoint.template past<Right::degree>(Left::multiply(weights)), visit, first + half);
        }
    }
};
