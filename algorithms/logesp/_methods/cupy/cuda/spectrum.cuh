// The characteristic function phi of N - k on a few angles t, in double and a lane an angle.
//
// Throughout, the chord is C = |e^it - 1|^2 = 4 sin^2(t/2). The angles are 2 pi j/L for an odd period L;
// their negatives give the conjugates, so only j >= 0 is computed. Only a team's leading lanes come here.

struct Complex {
    double real, imag;

    INLINE Complex operator*(Complex other) const {
        return {fma(real, other.real, -imag * other.imag), fma(real, other.imag, imag * other.real)};
    }
};

struct Angle {
    double sin, chord;
    Complex phi;  // doubled, if it stands for its conjugate too

    INLINE double cos() const { return fma(chord, -0.5, 1.0); }

    // Times 1 + w e^(+-it). That factor is never rounded by itself: ties would repeat the error.
    INLINE Complex times_coin(Complex z, double weight) const {
        const Complex change = z * Complex{fabs(weight) * cos(), weight * sin};
        return {z.real + change.real, z.imag + change.imag};
    }
};

// An average over the angles of (plain + y skew)/(1 - v C), or of such a fraction with the square below.
template <class Work>
struct Numerator { Work plain, skew; };

template <class Work>
struct HalfAngle {
    Work sin2, cos2;

    // 1 - v C, in a form that does not cancel.
    INLINE Work denominator(Work y) const { return fma(y * y, sin2, cos2); }
};

template <class Work>
struct Table {
    // Aliases and the angles left out are below e^-depth. No variance then needs more angles than these.
    static constexpr int depth = IS_DOUBLE<Work> ? 38 : 18, most_angles = IS_DOUBLE<Work> ? 32 : 18;
    Angle angles[most_angles];
    HalfAngle<Work> halves[most_angles];
    Numerator<Work> numerators[most_angles];
};

// The three sums of phi are P(N = k), P(N = k - 1) and P(N = k + 1), each times L and times the product of
// 1 + w over the near coins.
struct Spectrum {
    int count;
    double period, at_k, below_k, above_k;
};

// For orders up to `spread` standard deviations from the mean.
template <class Work>
INLINE Spectrum choose_angles(float variance, double spread) {
    const float depth = float(Table<Work>::depth), third = float(Table<Work>::depth / 3.0);
    // Bernstein's bound on the tails of N, and then the distance from its mean to the orders that are read.
    const float tail = third + sqrt(third * third + 2.0f * depth * variance);
    const float reach = tail + float(spread) * sqrt(variance);
    const int half_period = int(double(reach) / 2) + 1, period = 2 * half_period + 1;
    // Without any one coin, |phi| <= exp(-(V - 1/4) C/2).
    const float decay = 2.0f * variance - 0.5f;
    const double widest = decay > depth ? double(asin(sqrt(quotient(depth, decay)))) : PI / 2;  // of t/2
    const int last = int(widest * period * (1 / PI));
    return {min(last, half_period) + 1, double(period), 0, 0, 0};
}

// The far coins' part of phi. `drift` is their mean, plus the high coins, less k.
template <class Work>
INLINE Complex far_factor(const Moments<Work>& moments, double drift, double t_over_pi, const Angle& angle) {
    const double* powers = moments.sums.at + Moments<Work>::POWERS;
    double log_modulus = 0, twist = 0, power = 1, integral = PI * t_over_pi;
#pragma unroll
    for (int m = 1; m <= Series<Work>::terms; ++m) {
        integral = ((4 * m - 2) * integral - 2 * angle.sin * power) * (1.0 / m);  // of C^m from 0, by parts
        power *= angle.chord;
        log_modulus = fma(power, powers[2 * m - 2] * (1.0 / m), log_modulus);
        twist = fma(integral, powers[2 * m - 1], twist);
    }
    const double modulus = exp(-0.5 * log_modulus);
    double sin, cos;
    sincospi(fma(t_over_pi, drift, twist * (-0.5 / PI)), &sin, &cos);
    return {modulus * cos, modulus * sin};
}

template <class Work, int Lanes>
INLINE Spectrum find_spectrum(const Team<Lanes>& team, Spectrum spectrum, Place k, const Tilt<Work>& tilt,
                              const Moments<Work>& moments, const NearCoins<Work, Lanes>& near,
                              Table<Work>& table) {
    const double drift = moments.sums.at[Moments<Work>::SIGNED_Q] + (double(tilt.high_count) - k);
    Sums<double, 3> sums{};
    team.each(spectrum.count, [&](int j) {
        const double turns = j / spectrum.period;
        const double sin_half = sinpi(turns), cos_half = sinpi((spectrum.period / 2 - j) / spectrum.period);
        Angle angle{2 * sin_half * cos_half, 4 * sin_half * sin_half, {}};
        // Two products side by side, since one would wait on itself.
        Complex even = far_factor(moments, drift, 2 * turns, angle), odd{j ? 2.0 : 1.0, 0};
#pragma unroll 1
        for (Place i = 0; i < near.count; i += 2) {
            even = angle.times_coin(even, near.weights[i]), odd = angle.times_coin(odd, near.weights[i + 1]);
        }
        angle.phi = even * odd;
        const double along = angle.phi.real * angle.cos(), across = angle.phi.imag * angle.sin;
        sums = sums + Sums<double, 3>{angle.phi.real, along - across, along + across};
        table.angles[j] = angle;
        table.halves[j] = {Work(angle.chord / 4), Work(cos_half * cos_half)};
    });
    sums = team.sum_lanes(sums);
    return {spectrum.count, spectrum.period, sums.at[0], sums.at[1], sums.at[2]};
}

// The average of g = v (i sin t - y C/2)/(1 - v C), with weight(angle) on each. Write its numerators for the
// near coins, and its series in v for the far ones.
template <class Work, int Lanes, class Weight>
INLINE void expand_average(
    const Team<Lanes>& team, int count, Weight weight, Table<Work>& table, Work* series) {
    Sums<double, 2 * Series<Work>::terms> sums{};
    team.each(count, [&](int j) {
        const Angle angle = table.angles[j];
        const Complex weighted = angle.phi * weight(j, angle);
        double plain = -angle.sin * weighted.imag, skew = -0.5 * angle.chord * weighted.real;
        table.numerators[j] = {Work(plain), Work(skew)};
#pragma unroll
        for (int m = 0; m < Series<Work>::terms; ++m) {
            sums.at[2 * m] += plain, sums.at[2 * m + 1] += skew;
            plain *= angle.chord, skew *= angle.chord;
        }
    });
    team.write_lane_sums(sums, series);
}

// That average over v, for a near coin.
template <class Work>
INLINE Work near_average(const Coin<Work>& coin, int count, const Table<Work>& table) {
    Work sum = Work(0);
#pragma unroll 2
    for (int j = count - 1; j > 0; --j) {
        const Numerator<Work> numerator = table.numerators[j];
        sum += quotient(fma(coin.y, numerator.skew, numerator.plain), table.halves[j].denominator(coin.y));
    }
    return sum;
}
