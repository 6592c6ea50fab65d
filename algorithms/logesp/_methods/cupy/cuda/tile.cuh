// Short rows, one or more to a warp, transposed through shared memory.
//
// Each thread has Share consecutive scores, and a power of two of lanes holds a row. Every lane takes every
// branch that exchanges values, whatever its row holds.

// Consecutive numbers that are moved in one instruction, or in two if they are doubles.
template <class T, int Width>
struct alignas(Width * sizeof(T) < 16 ? Width * sizeof(T) : 16) Run {
    T at[Width];

    template <class Change>
    INLINE auto map(Change change) const {
        Run<decltype(change(at[0])), Width> changed;
#pragma unroll
        for (int i = 0; i < Width; ++i) changed.at[i] = change(at[i]);
        return changed;
    }
};

// Which rows a warp has, and which of them is this thread's.
template <int Share>
struct TileRows {
    Team<WARP> warp;
    Int64 first_row;
    Place rows, n, width, width_bits;

    template <class Real>
    INLINE explicit TileRows(const Batch<Real>& batch)
        : n(batch.n), width(batch.lanes), width_bits(__ffs(batch.lanes) - 1) {
        first_row = Int64(blockIdx.x) * (WARP >> width_bits);
        rows = Place(min(batch.rows - first_row, Int64(WARP >> width_bits)));
    }

    INLINE Place row_in_tile() const { return warp.lane() >> width_bits; }
    INLINE bool has_row() const { return row_in_tile() < rows; }
    INLINE bool is_first() const { return (warp.lane() & (width - 1)) == 0; }

    // Past the end of the batch, a thread has masked scores and the last row's arguments.
    INLINE Int64 row() const { return first_row + min(row_in_tile(), rows - 1); }

    // The index in a tile of a place in this thread's row.
    INLINE Place index_of(Place place) const { return (warp.lane() & ~(width - 1)) * Share + place; }

    template <class T, class Combine>
    INLINE T reduce(T value, Combine combine) const {
#pragma unroll 1
        for (Place distance = 1; distance < width; distance *= 2) {
            value = combine(value, warp.from_partner(value, distance));
        }
        return value;
    }
};

template <class Work, int Share>
struct Tile {
    // The padding puts the threads' runs in different banks.
    __align__(16) Work of_thread[WARP][Share + 16 / sizeof(Work)];

    INLINE Work& at(Place index) { return of_thread[index / Share][index % Share]; }

    // This thread's own numbers, from the first to be had.
    template <int Count>
    INLINE Run<Work, Count>& own(int first = 0) {
        return *reinterpret_cast<Run<Work, Count>*>(of_thread[threadIdx.x] + first);
    }

    template <class Real>
    INLINE void read(const TileRows<Share>& lanes, const Real* matrix, Int64 stride) {
        matrix += lanes.first_row * stride;
        if (is_in_fours(matrix, stride | lanes.n)) read_by<4>(lanes, matrix, stride);
        else read_by<1>(lanes, matrix, stride);
    }

    template <class Real>
    INLINE void write(const TileRows<Share>& lanes, Real* matrix) {
        matrix += lanes.first_row * lanes.n;
        if (is_in_fours(matrix, lanes.n)) write_by<4>(lanes, matrix);
        else write_by<1>(lanes, matrix);
    }

    INLINE void fill_own(Work entry) {
#pragma unroll 1
        for (Work& place : own<Share>().at) place = entry;
    }

private:
    template <class Real>
    static INLINE bool is_in_fours(const Real* matrix, Int64 lengths) {
        return ((reinterpret_cast<Address>(matrix) / sizeof(Real) | lengths) & 3) == 0;
    }

    // Call visit(step, a run of the tile, the same in the matrix, whether it is there). Neighbouring lanes
    // have runs side by side.
    template <int Width, class Real, class Visit>
    INLINE void each_run(const TileRows<Share>& lanes, Real* matrix, Int64 stride, Visit visit) {
        constexpr Place runs = Share / Width;
#pragma unroll
        for (int step = 0; step < runs; ++step) {
            const Place run = lanes.warp.lane() + step * WARP % runs;
            const Place thread = run / runs + step * WARP / runs, first = run % runs * Width;
            const Place row = thread >> lanes.width_bits, place = (thread & (lanes.width - 1)) * Share + first;
            // On a bare address the compiler takes half as many instructions as on a pointer.
            const Address start = __cvta_generic_to_global(matrix) + row * Address(stride * sizeof(Real));
            visit(step, *reinterpret_cast<Run<Work, Width>*>(of_thread[thread] + first),
                  static_cast<Real*>(__cvta_global_to_generic(start)) + place, row < lanes.rows && place < lanes.n);
        }
    }

    // All the loads come first, so that they are in flight at once.
    template <int Width, class Real>
    INLINE void read_by(const TileRows<Share>& lanes, const Real* matrix, Int64 stride) {
        Run<Real, Width> stored[Share / Width];
        each_run<Width>(lanes, matrix, stride, [&](int step, auto&, const Real* source, bool is_there) {
#pragma unroll
            for (Real& score : stored[step].at) score = masked<Real>();
            if (is_there) stored[step] = *reinterpret_cast<const Run<Real, Width>*>(source);
        });
        each_run<Width>(lanes, matrix, stride, [&](int step, Run<Work, Width>& run, const Real*, bool) {
            run = stored[step].map([](Real score) { return decoded<Work>(score); });
        });
    }

    template <int Width, class Real>
    INLINE void write_by(const TileRows<Share>& lanes, Real* matrix) {
        each_run<Width>(lanes, matrix, lanes.n, [&](int, Run<Work, Width> run, Real* out, bool is_there) {
            const Run<Real, Width> stored = run.map([](Work entry) { return Real(entry); });
            if (is_there) *reinterpret_cast<Run<Real, Width>*>(out) = stored;
        });
    }
};
