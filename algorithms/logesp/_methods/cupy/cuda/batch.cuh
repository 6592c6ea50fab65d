// The one argument of every kernel, and what it asks of each row.

inline constexpr Place NOWHERE = 0xffffffffu;
// The label of a row that counts for nothing.
inline constexpr Int64 IGNORED = -(Int64(1) << 62);

// launch.py packs these fields in this order. A pointer is null where the quantity has no such array.
template <class Real>
struct Batch {
    const Real* scores;
    const Int64* orders;  // if null, every row has `order`
    const Int64* labels;
    const Real* vectors;
    const Real* logs;  // log pi, for its derivative
    const bool* chosen;
    const Int64* seeds;
    const Value<Real>* factors;  // on each row's gradient
    Value<Real>* values;
    Real* entries;  // one for each score: the gradient, the Hessian's product or log pi
    bool* draws;
    Int64 rows;
    Int64 row_stride;
    Int64 vector_stride;
    double tau;
    double alpha;
    double divisor;  // of the Hessian's product
    Place n;
    Place order;
    Place lanes;          // that share a short row
    Place copied;         // how many places of a longer row are held in shared memory
    Place vector_copied;  // and how many of its vector
    Place is_gate;        // whether a row with fewer than k unmasked scores takes them all

    INLINE Place order_of(Int64 row) const { return orders ? Place(orders[row]) : order; }
    INLINE double factor_of(Int64 row) const { return factors ? decoded<double>(factors[row]) : 1.0; }
};

// F or the loss of one row. What the batch holds is read where it is needed, which spares the registers.
template <class Real>
struct Task {
    const Batch<Real>& batch;
    Int64 row;
    Place k, label = NOWHERE;
    bool is_loss, wants_grad;

    INLINE Task(const Batch<Real>& batch, Int64 row)
        : batch(batch), row(row), k(batch.order_of(row)), is_loss(batch.labels), wants_grad(batch.entries) {
        if (!is_loss) return;
        // The host cannot check a label without waiting for the device. One out of range reads as a NaN.
        const Int64 given = batch.labels[row];
        if (given >= 0 && given < batch.n) label = Place(given);
        if (given == IGNORED) k = 0;
    }

    // The label's score, or 0 for F.
    INLINE double own() const {
        if (label == NOWHERE) return is_loss ? not_a_number() : 0.0;
        return decoded<double>(batch.scores[row * batch.row_stride + label]);
    }

    INLINE double temperature() const { return is_loss ? k * batch.tau : batch.tau; }
    INLINE double factor() const { return batch.factor_of(row); }
    INLINE Real* grad() const { return batch.entries + row * batch.n; }
    INLINE void write_value(double value) const { batch.values[row] = Value<Real>(value); }

    // Whether the row needs no arithmetic: it has a NaN, asks for no scores, or has a masked label.
    INLINE bool is_degenerate(bool has_nan) const { return has_nan || k == 0 || !(own() > -infinity()); }

    // The value of such a row, or else of one with fewer than k unmasked scores.
    INLINE double settled_value(bool has_nan) const {
        if (is_loss && k == 0) return 0;
        if (has_nan || own() != own()) return not_a_number();
        return is_loss ? (own() == -infinity() ? infinity() : 0.0) : (k == 0 ? 0.0 : -infinity());
    }
};
