// A row of scores. As much of it as fits is copied to shared memory once, and every pass reads it there.

// How many scores a thread takes at a time.
inline constexpr int BATCH = 8;
// Each copy has this many spare places: to shift it into the alignment of its source, and so that the teams
// of a warp read different banks.
inline constexpr int SPARE = 8;

struct __align__(16) Packet { unsigned words[4]; };

// From Ampere on, a copy to shared memory needs no register, so all of a thread's are in flight at once.
#if __CUDA_ARCH__ >= 800
INLINE void start_copy(Packet* to, const Packet* from) {
    const unsigned shared_address = unsigned(__cvta_generic_to_shared(to));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address), "l"(from) : "memory");
}
INLINE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
INLINE void start_copy(Packet* to, const Packet* from) { *to = *from; }
INLINE void finish_copies() {}
#endif

// The label's score, and any past the end, read as masked.
template <class Real, class Work, int Lanes>
struct Row {
    Team<Lanes> team;
    const Real* source;
    Real* copy;
    Place n, copied, label;
    bool is_shifted = false;  // which the compiler knows, and so costs nothing
    Work origin = Work(0);

    // `copied` is a multiple of Lanes BATCH, and `room` has that many places and the spare ones.
    INLINE Row(Team<Lanes> team, const Real* source, Place n, Place label, Real* room, Place copied)
        : team(team), source(source), n(n), copied(copied), label(label) {
        constexpr Place per_packet = sizeof(Packet) / sizeof(Real);
        const Place shift = Place(reinterpret_cast<Address>(source) / sizeof(Real)) % per_packet;
        const Place count = min(n, copied), start = min(count, (per_packet - shift) % per_packet);
        const Place packets = (count - start) / per_packet, stop = start + packets * per_packet;
        copy = room + shift;
        const Packet* from = reinterpret_cast<const Packet*>(source + start);
        Packet* to = reinterpret_cast<Packet*>(copy + start);
#pragma unroll 4
        for (Place i = team.me(); i < packets; i += team.size()) start_copy(to + i, from + i);
        team.each(start + (copied - stop), [&](Place i) {
            const Place place = i < start ? i : i + (stop - start);
            copy[place] = place < n ? source[place] : masked<Real>();
        });
        finish_copies();
        team.sync();
        if (label >= copied) return;
        if (team.me() == 0) copy[label] = masked<Real>();
        team.sync();
    }

    // The gaps from a score. Equal infinities are ties.
    INLINE Row less(Work score) const {
        Row gaps = *this;
        gaps.is_shifted = true, gaps.origin = score;
        return gaps;
    }

    INLINE Work reading(Real stored) const {
        const Work score = decoded<Work>(stored);
        return !is_shifted ? score : score == origin ? Work(0) : score - origin;
    }

    // Not for the label's place.
    INLINE Work at(Place place) const { return reading(place < copied ? copy[place] : source[place]); }

    // batch[i] is at first + i Lanes, so that neighbouring lanes read neighbouring scores.
    INLINE void read(Place first, Work (&batch)[BATCH]) const {
        Real stored[BATCH];
        if (first < copied) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) stored[i] = (copy + first)[i * Lanes];
        } else if (min(n - first, label - first) >= BATCH * Lanes) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) stored[i] = (source + first)[i * Lanes];
        } else {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const bool is_there = Place(i * Lanes) < n - first && Place(i * Lanes) != label - first;
                stored[i] = is_there ? (source + first)[i * Lanes] : masked<Real>();
            }
        }
#pragma unroll
        for (int i = 0; i < BATCH; ++i) batch[i] = reading(stored[i]);
    }

    // Call visit(first, batch) on this thread's share.
    template <class Visit>
    INLINE void in_batches(Visit visit) const {
        const Place start = team.warp() * Lanes * BATCH + team.lane();
#pragma unroll 1
        for (Place first = start; first < n; first += BATCH * team.size()) {
            Work batch[BATCH];
            read(first, batch);
            visit(first, batch);
        }
    }

    template <class Visit>
    INLINE void each(Visit visit) const {
        in_batches([&](Place first, const Work* batch) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) visit(first + i * Lanes, batch[i]);
        });
    }

    // Write entry(score) in the place of every score.
    template <class Entry>
    INLINE void write(Real* out, Entry entry) const {
        in_batches([&](Place first, const Work* batch) {
            Real entries[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) entries[i] = Real(entry(batch[i]));
            store(out, first, entries);
        });
    }

    // With only the second form, the compiler would branch round the work on each entry.
    template <class Out>
    INLINE void store(Out* out, Place first, const Out (&entries)[BATCH]) const {
        if (n - first > (BATCH - 1) * Lanes) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) (out + first)[i * Lanes] = entries[i];
        } else {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                if (Place(i * Lanes) < n - first) (out + first)[i * Lanes] = entries[i];
            }
        }
    }

    template <class Out>
    INLINE void fill(Out* out, double entry) const {
        team.each(n, [&](Place place) { out[place] = Out(entry); });
    }
};

// A team, its row and its shared memory. The dynamic part holds the warps' exchange and then each team's room
// for copies of rows.
template <class Solver>
struct Assignment {
    using Real = typename Solver::Real;
    using Scratch = typename Solver::Scratch;
    using Scores = Row<Real, typename Solver::Work, Solver::Lanes>;
    Team<Solver::Lanes> team;
    Int64 row;
    Real* room;
    Scratch* scratch;

    INLINE explicit Assignment(const Batch<Real>& batch) {
        struct Scratches { Scratch of_team[Team<Solver::Lanes>::per_block]; };
        SHARED(Scratches, scratches);
        DYNAMIC_SHARED(dynamic);
        team.exchange = dynamic;
        row = Int64(blockIdx.x) * team.per_block + team.index_in_block();
        room = reinterpret_cast<Real*>(dynamic + team.warps() * EXCHANGE_BYTES);
        room += team.index_in_block() * (batch.copied + SPARE + (batch.vectors ? batch.vector_copied + SPARE : 0));
        scratch = scratches.of_team + team.index_in_block();
    }

    INLINE Scores scores(const Batch<Real>& batch, Place label = NOWHERE) const {
        return {team, batch.scores + row * batch.row_stride, batch.n, label, room, batch.copied};
    }

    INLINE Scores vector(const Batch<Real>& batch) const {
        const Real* source = batch.vectors + row * batch.vector_stride;
        return {team, source, batch.n, NOWHERE, room + batch.copied + SPARE, batch.vector_copied};
    }
};
