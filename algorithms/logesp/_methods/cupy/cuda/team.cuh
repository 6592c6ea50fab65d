// The threads that share a row: either a block of whole warps, or eight lanes of a block of one warp.
//
// Every branch that returns, waits or exchanges values is taken by a whole team. Values are combined in an
// order that depends only on the size of the team, so a result has the same bits every time.

#ifndef SHARED
#define SHARED(Type, name) __shared__ Type name
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) char name[]
#endif

inline constexpr int WARP = 32;
// What each warp of a team of several may publish at a time.
inline constexpr int EXCHANGE_BYTES = 256;
// No longer row is given to a team of eight lanes.
inline constexpr int LONGEST_FOR_EIGHT_LANES = 128;

template <int Lanes>
struct Team {
    static constexpr int per_block = WARP / Lanes;
    char* exchange;

    INLINE unsigned me() const { return Lanes < WARP ? lane() : threadIdx.x; }
    INLINE unsigned size() const { return Lanes < WARP ? Lanes : blockDim.x; }
    INLINE unsigned lane() const { return threadIdx.x % Lanes; }
    INLINE unsigned warp() const { return me() / Lanes; }
    INLINE unsigned warps() const { return size() / Lanes; }
    INLINE unsigned index_in_block() const { return Lanes < WARP ? threadIdx.x / Lanes : 0; }
    INLINE unsigned mask() const { return 0xffffffffu >> (WARP - Lanes) << Lanes * index_in_block(); }

    // The first `Lanes` threads do alone what is too little to share among warps.
    INLINE bool is_leading() const { return warp() == 0; }

    INLINE void sync() const {
        if constexpr (Lanes < WARP) __syncwarp(mask());
        else __syncthreads();
    }

    // This is a barrier too.
    INLINE bool any(bool vote) const {
        if constexpr (Lanes < WARP) return __syncwarp(mask()), __any_sync(mask(), vote);
        else return __syncthreads_or(vote);
    }

    template <class Visit>
    INLINE void each(unsigned count, Visit visit) const {
#pragma unroll 1
        for (unsigned i = me(); i < count; i += size()) visit(i);
    }

    template <class T>
    INLINE T from_lane(T value, unsigned source) const {
        return by_words(value, [&](unsigned word) { return __shfl_sync(mask(), word, source, Lanes); });
    }

    // From the lane whose number differs in this bit.
    template <class T>
    INLINE T from_partner(T value, unsigned distance) const {
        return by_words(value, [&](unsigned word) { return __shfl_xor_sync(mask(), word, distance, Lanes); });
    }

    // Over each `width` lanes. If `combine` commutes, they all get the same bits.
    template <class T, class Combine>
    INLINE T reduce_lanes(T value, Combine combine, unsigned width = Lanes) const {
#pragma unroll
        for (unsigned distance = 1; distance < Lanes; distance *= 2) {
            if (distance < width) value = combine(value, from_partner(value, distance));
        }
        return value;
    }

    // Over the team, whose warps are a power of two.
    template <class T, class Combine>
    INLINE T reduce(T value, Combine combine) const {
        value = reduce_lanes(value, combine);
        return warps() == 1 ? value : reduce_lanes(of_warps(value), combine, warps());
    }

    template <class T>
    INLINE T sum(T value) const { return reduce(value, [](T a, T b) { return a + b; }); }

    template <class T>
    INLINE T sum_lanes(T value) const { return reduce_lanes(value, [](T a, T b) { return a + b; }); }

    // Write the sums over the lanes. At each step a lane keeps half of its sums and hands over the other half,
    // so all of them cost about as many shuffles as one step of `sum_lanes`.
    template <int Distance = 1, int Count, class Out>
    INLINE void write_lane_sums(const Sums<double, Count>& sums, Out* out, int first = 0, int held = Count) const {
        if constexpr (Distance == Lanes) {
#pragma unroll
            for (int j = 0; j < Count; ++j) {
                if (j < held) out[first + j] = Out(sums.at[j]);
            }
        } else {
            constexpr int half = (Count + 1) / 2;
            const bool is_upper = lane() & Distance;
            Sums<double, half> kept;
#pragma unroll
            for (int j = 0; j < half; ++j) {
                const double lower = sums.at[j], upper = j + half < Count ? sums.at[(j + half) % Count] : 0.0;
                kept.at[j] = (is_upper ? upper : lower) + from_partner(is_upper ? lower : upper, Distance);
            }
            const int left = is_upper ? held - half : min(held, half);
            write_lane_sums<2 * Distance>(kept, out, is_upper ? first + half : first, left);
        }
    }

    // The same over the team. They may be read after a barrier.
    template <int Count>
    INLINE void write_sums(const Sums<double, Count>& sums, double* out) const {
        static_assert(sizeof sums <= EXCHANGE_BYTES);
        const Team& team = *this;
        double* of_warp = reinterpret_cast<double*>(exchange);
        write_lane_sums(sums, warps() == 1 ? out : of_warp + warp() * Count);
        if (warps() == 1) return;
        team.sync();
        each(Count, [&](unsigned j) {
            Sum sum{0, 0};
#pragma unroll 1
            for (unsigned i = 0; i < warps(); ++i) sum = sum + Sum{of_warp[i * Count + j], 0};
            out[j] = sum.rounded + sum.error;
        });
        team.sync();
    }

    struct Share { Place before, total; };

    // The sum of the counts of the threads before this one, and of all.
    INLINE Share share_out(Place count) const {
        const Share own = scan_lanes(count, Lanes);
        if (warps() == 1) return own;
        const Share all = from_lane(scan_lanes(of_warps(own.total), warps()), warp());
        return {all.before + own.before, all.total};
    }

    // The same over each `width` lanes.
    INLINE Share scan_lanes(Place count, unsigned width) const {
        Share share{0, count};
#pragma unroll 1
        for (unsigned distance = 1; distance < width; distance *= 2) {
            const Place other = from_partner(share.total, distance);
            share = {share.before + (lane() & distance ? other : 0), share.total + other};
        }
        return share;
    }

private:
    template <class T, class Change>
    static INLINE T by_words(T value, Change change) {
        unsigned words[sizeof(T) / sizeof(unsigned)];
        memcpy(words, &value, sizeof value);
#pragma unroll
        for (unsigned& word : words) word = change(word);
        memcpy(&value, words, sizeof value);
        return value;
    }

    // Lane i gets the value of the first lane of warp i, modulo the number of warps.
    template <class T>
    INLINE T of_warps(T value) const {
        static_assert(sizeof(T) <= EXCHANGE_BYTES);
        const Team& team = *this;
        T* published = reinterpret_cast<T*>(exchange);
        if (lane() == 0) published[warp()] = value;
        team.sync();
        value = published[lane() & (warps() - 1)];
        team.sync();
        return value;
    }
};
