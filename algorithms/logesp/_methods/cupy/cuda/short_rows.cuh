// F or the loss, and the gradient, of short rows at k up to Degree.

template <class RealType, class Work, int Degree, int Share>
struct ShortRows {
    using Real = RealType;
    using Scratch = typename Sides<Work, Degree, Share>::Scratch;
    using Product = Polynomial<Work, Degree>;

    static INLINE void solve(const Batch<Real>& batch) {
        SHARED(Scratch, shared);
        Tile<Work, Share>& tile = shared.tile;
        const TileRows<Share> lanes(batch);
        const Team<WARP>& team = lanes.warp;
        const Task<Real> task(batch, lanes.row());
        tile.read(lanes, batch.scores, batch.row_stride);
        team.sync();
        const Place label = task.label == NOWHERE ? NOWHERE : lanes.index_of(task.label);
        const bool has_label = label / Share == team.lane();
        if (has_label) tile.at(label) = -infinity<Work>();

        const Sides<Work, Degree, Share> sides(lanes, max(task.k, 1u), task.temperature(), shared);
        Work few[Degree];
#pragma unroll
        for (int i = 0; i < Degree; ++i) {
            few[i] = i < sides.few_count ? shared.few[i][lanes.row_in_tile()].weight : Work(0);
        }
        const auto many = [&](int first, Work* weights) {
            const Run<Work, BATCH> run = tile.template own<BATCH>(first);
#pragma unroll
            for (int i = 0; i < BATCH; ++i) weights[i] = run.at[i];
        };
        const Products<Work, Degree, Share> products(lanes, few, sides.open_places, many);

        const Work at_k = products.sigma(), below_k = products.sigma(1);
        const bool is_settled = task.is_degenerate(sides.has_nan) || sides.centre == -infinity<Work>();
        Outcome outcome = task.is_loss
            ? loss_and_slope(task, double(sides.centre), log(double(at_k / below_k)))
            : Outcome{sum_of_largest<Degree>(sides.largest.at, task.k, batch.tau * double(log(at_k))), task.factor()};
        if (is_settled) outcome.value = task.settled_value(sides.has_nan);
        if (lanes.is_first() && lanes.has_row()) task.write_value(outcome.value);
        if (!task.wants_grad) return;

        // The adjoints of log sigma_k, less log sigma_(k-1) for the loss.
        const Work plus = reciprocal(at_k), minus = task.is_loss ? -reciprocal(below_k) : Work(0);
        const Work *a = products.of_few.at, *b = products.of_many.at, slope = Work(outcome.slope);
        Product of_few, of_many;
#pragma unroll
        for (int m = 0; m <= Degree; ++m) {
            of_few.at[m] = fma(b[m], plus, m > 0 ? b[m - 1] * minus : Work(0));
            of_many.at[m] = fma(a[m], plus, m < Degree ? a[m + 1] * minus : Work(0));
        }
        team.sync();  // This keeps the compiler from holding the weights in registers.
        products.split_many(of_many, many, [=](Work, Work changes) { return changes * slope; }, tile);
        if (has_label) tile.at(label) = Work(0) - slope;
        if (is_settled) tile.fill_own(Work(outcome.value != outcome.value ? outcome.value : 0.0));
        team.sync();
        // In a row that is too short, the few are all the unmasked scores.
        const Place written = lanes.is_first() && (!is_settled || (batch.is_gate && task.k)) ? sides.few_count : 0;
        products.split_few(few, sides.open_places, of_few, [&](int i, Work stays, Work changes) {
            const Work entry = task.is_loss ? Work(0) - changes : changes < stays ? Work(1) - changes : stays;
            if (i < written) tile.at(shared.few[i][lanes.row_in_tile()].index) = is_settled ? Work(1) : entry * slope;
        });
        team.sync();
        tile.write(lanes, batch.entries);
    }
};
