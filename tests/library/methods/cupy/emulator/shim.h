// Enough of CUDA to run a kernel on the CPU. Each thread of a block is a fiber.
//
// The lanes that share a mask run alone, one at a time, as far as the next barrier. That is the most lopsided
// schedule that a GPU could choose, so a missing barrier changes the result in one order or in the other.

#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>

namespace shim {

template <class To, class From>
inline To bit_cast(From from) { return __builtin_bit_cast(To, from); }

// The device's float under -ftz=true: a move keeps a subnormal, but any operation reads and writes it as 0.
// The CPU's own flag would flush doubles too, which the device does not.
struct Float {
    float stored;
    static float flush(float x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
    Float() = default;
    template <class T, std::enable_if_t<!std::is_same_v<T, float>, int> = 0>
    explicit Float(T x) : stored(flush(float(double(x)))) {}
    template <class T, std::enable_if_t<std::is_same_v<T, float>, int> = 0>
    Float(T x) : stored(flush(x)) {}
    explicit operator double() const { return flush(stored); }
    explicit operator unsigned() const { return unsigned(stored); }
    float operator+() const { return flush(stored); }
    Float operator-() const { return Float(-flush(stored)); }
};
#define ARITHMETIC(op)                                                      \
    inline Float operator op(Float a, Float b) { return Float(+a op +b); } \
    inline Float& operator op##=(Float& a, Float b) { return a = a op b; }
#define COMPARISON(op) inline bool operator op(Float a, Float b) { return +a op +b; }
#define UNARY(name) inline Float name(Float a) { return Float(name##f(+a)); }
#define BINARY(name) inline Float name(Float a, Float b) { return Float(name##f(+a, +b)); }
ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/)
COMPARISON(==) COMPARISON(!=) COMPARISON(>) COMPARISON(>=) COMPARISON(<) COMPARISON(<=)
UNARY(fabs) UNARY(rint) UNARY(sqrt) UNARY(asin) BINARY(fmax) BINARY(fmin) BINARY(copysign)
inline Float fma(Float a, Float b, Float c) { return Float(fmaf(+a, +b, +c)); }

// The device's elementary functions are less accurate than the C library's. Err by up to `ulps`, as a fixed
// function of the argument, except where the result is a special value.
template <class Bits, class Real>
inline Real blur(Real result, Real argument, int ulps) {
    if (!isnormal(result) || ::fabs(result) == 1) return result;
    const unsigned long long hash = bit_cast<Bits>(argument) * 0x9e3779b97f4a7c15ull >> 40;
    return bit_cast<Real>(Bits(bit_cast<Bits>(result) + int(hash % (2 * ulps + 1)) - ulps));
}
inline Float device_exp2(Float x) { return Float(blur<int>(exp2f(+x), +x, 2)); }
#define BLURRED(name) inline double device_##name(double x) { return blur<long long>(::name(x), x, 1); }
BLURRED(exp2) BLURRED(exp) BLURRED(log) BLURRED(log1p)
inline Float device_exp(Float x) { return Float(blur<int>(expf(+x), +x, 2)); }
inline Float device_log(Float x) { return Float(blur<int>(logf(+x), +x, 1)); }
inline Float device_log1p(Float x) { return Float(blur<int>(log1pf(+x), +x, 1)); }
inline Float device_reciprocal(Float x) { return Float(blur<int>(1 / +x, +x, +x == 1 || +x == 2 ? 0 : 1)); }
inline double device_sinpi(double x) { return blur<long long>(double(sinl(M_PIl * remainder(x, 2))), x, 1); }
inline double device_cospi(double x) { return blur<long long>(double(cosl(M_PIl * remainder(x, 2))), x, 1); }

constexpr int WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 1 << 16;
enum State { AT_SHUFFLE, AT_BARRIER, DONE };
struct Index { unsigned x; };

struct Fiber {
    void* resume[5];
    State state;
    int line;                   // of the shuffle or barrier where it waits
    int site;                   // the line of the last call of Team::sync
    unsigned mask;              // the lanes that it waits for
    unsigned long long offered; // its value or its vote
};

static Index threadIdx, blockIdx, blockDim, gridDim;
static Fiber fibers[MAX_THREADS];
static void* scheduler[5];
static char* stacks;
static unsigned long long exchanged[WARP];
static int votes, dropped_barrier, rubbish;
static void* shared_memory;
static char* dynamic_memory;
static void (*run_thread)();

// swapcontext makes a system call each time, so it only starts the fibers.
#define SWITCHES __attribute__((noinline, noclone, no_sanitize("address")))
SWITCHES static void jump(void** to) { __builtin_longjmp(to, 1); }
SWITCHES static void switch_to(void** from, void** to) { if (!__builtin_setjmp(from)) jump(to); }
SWITCHES static void enter(ucontext_t* context) { if (!__builtin_setjmp(scheduler)) setcontext(context); }

static void pause(State state, int line, unsigned long long offered, unsigned mask = 0xffffffffu) {
    Fiber& me = fibers[threadIdx.x];
    me.state = state, me.line = line, me.offered = offered, me.mask = mask;
    switch_to(me.resume, scheduler);
}

static void live() {
    for (;;) {
        pause(DONE, 0, 0);
        run_thread();
    }
}

static void start_fiber(unsigned thread) {
    if (!stacks) stacks = static_cast<char*>(malloc(size_t(MAX_THREADS) * STACK_BYTES));
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks + size_t(thread) * STACK_BYTES, 0, STACK_BYTES};
    makecontext(&context, live, 0);
    threadIdx.x = thread;
    enter(&context);
}

inline int& site() { return fibers[threadIdx.x].site; }

inline int barrier(int line, bool vote) {
    if (line == dropped_barrier) return vote;
    pause(AT_BARRIER, line, vote);
    return votes;
}

inline void sync_lanes(int line, unsigned mask) {
    if (line != dropped_barrier) pause(AT_SHUFFLE, line, 0, mask);
}

inline unsigned shuffle(int line, unsigned mask, unsigned value, unsigned source, unsigned width) {
    const unsigned lane = threadIdx.x % WARP / width * width + source % width;
    if (!(mask >> lane & 1)) abort();
    pause(AT_SHUFFLE, line, value, mask);
    return unsigned(exchanged[lane]);
}

inline bool any(int line, unsigned mask, bool vote) {
    pause(AT_SHUFFLE, line, vote, mask);
    for (int lane = 0; lane < WARP; ++lane) vote |= mask >> lane & exchanged[lane] & 1;
    return vote;
}

// Exactly as large as declared, so that AddressSanitizer sees an overrun, and full of rubbish to begin with.
template <class T>
inline T& shared() {
    if (!shared_memory) shared_memory = memset(memalign(16, sizeof(T)), rubbish, sizeof(T));
    return *static_cast<T*>(shared_memory);
}

static bool together(const Fiber* group, unsigned count) {
    for (unsigned i = 1; i < count; ++i) {
        if (group[i].state != group[0].state || group[i].line != group[0].line) return false;
        if (group[i].mask != group[0].mask) return false;
    }
    return true;
}

static void resume(unsigned first, unsigned count, bool backwards) {
    for (unsigned i = 0; i < count; ++i) {
        threadIdx.x = first + (backwards ? count - 1 - i : i);
        switch_to(scheduler, fibers[threadIdx.x].resume);
    }
}

static const char* run_warp(unsigned first, bool backwards) {
    resume(first, WARP, backwards);
    for (unsigned lane = 0, count; lane < WARP; lane += count) {
        const Fiber* group = fibers + first + lane;
        count = group->state == AT_SHUFFLE ? __builtin_popcount(group->mask) : 1;
        while (group->state == AT_SHUFFLE) {
            if (group->mask != 0xffffffffu >> (WARP - count) << lane) return "a mask is not that of its lanes";
            if (!together(group, count)) return "the lanes of a warp wait at different places";
            for (unsigned i = 0; i < count; ++i) exchanged[lane + i] = group[i].offered;
            resume(first + lane, count, backwards);
        }
    }
    return together(fibers + first, WARP) ? nullptr : "the lanes of a warp wait at different places";
}

static const char* run_block(bool backwards) {
    for (int barriers = 0; barriers < 5000; ++barriers) {
        for (unsigned i = 0; i < blockDim.x; i += WARP) {
            if (const char* fault = run_warp(backwards ? blockDim.x - WARP - i : i, backwards)) return fault;
        }
        if (!together(fibers, blockDim.x)) return "the warps of a block wait at different barriers";
        if (fibers[0].state == DONE) return nullptr;
        votes = 0;
        for (unsigned i = 0; i < blockDim.x; ++i) votes += fibers[i].offered;
    }
    return "a block does not finish";
}

// Returns what went wrong, or null.
static const char* run_grid(unsigned blocks, unsigned threads, unsigned bytes, bool backwards) {
    static unsigned started = 0;
    while (started < threads) start_fiber(started++);
    gridDim.x = blocks, blockDim.x = threads;
    rubbish = backwards ? 0xff : 0x7f;  // NaN, or a huge number
    for (unsigned i = 0; i < blocks; ++i) {
        blockIdx.x = backwards ? blocks - 1 - i : i;
        dynamic_memory = static_cast<char*>(memset(malloc(bytes), rubbish, bytes));
        const char* fault = run_block(backwards);
        free(dynamic_memory);
        free(shared_memory);
        shared_memory = nullptr;
        if (fault) return started = 0, fault;
    }
    return nullptr;
}

// The parameters of a kernel in NumPy's names, for the launch to be checked against. _raw.py adds its structs.
template <class T> struct Name;
template <> struct Name<bool> { static void add(char* to) { strcat(to, "bool"); } };
template <> struct Name<int> { static void add(char* to) { strcat(to, "int32"); } };
template <> struct Name<unsigned> { static void add(char* to) { strcat(to, "uint32"); } };
template <> struct Name<long long> { static void add(char* to) { strcat(to, "int64"); } };
template <> struct Name<Float> { static void add(char* to) { strcat(to, "float32"); } };
template <> struct Name<double> { static void add(char* to) { strcat(to, "float64"); } };
template <class T> struct Name<T*> { static void add(char* to) { Name<T>::add(to), strcat(to, "*"); } };
template <class T> struct Name<const T*> { static void add(char* to) { Name<T>::add(to), strcat(to, "*const"); } };

template <class... Parameters>
const char* signature_of(void (*)(Parameters...)) {
    static char text[1024];
    text[0] = 0;
    ((Name<Parameters>::add(text), strcat(text, " ")), ...);
    return text;
}

// As the driver does: `arguments` holds the address of each.
template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
    struct InOrder { InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); } };
    InOrder{kernel, *static_cast<Parameters*>(*arguments++)...};
}

}  // namespace shim

using shim::blockDim, shim::blockIdx, shim::gridDim, shim::threadIdx;

inline unsigned atomicAdd(unsigned* total, unsigned term) { return (*total += term) - term; }
inline size_t __cvta_generic_to_global(const void* pointer) { return reinterpret_cast<size_t>(pointer); }
inline void* __cvta_global_to_generic(size_t address) { return reinterpret_cast<void*>(address); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
inline shim::Float __fdividef(shim::Float a, shim::Float b) { return a * shim::device_reciprocal(b); }
inline shim::Float __fmaf_ieee_rn(shim::Float a, shim::Float b, shim::Float c) {
    return shim::bit_cast<shim::Float>(fmaf(a.stored, b.stored, c.stored));
}
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline int __float_as_int(shim::Float x) { return shim::bit_cast<int>(x); }
inline shim::Float __int_as_float(int bits) { return shim::bit_cast<shim::Float>(bits); }
inline long long __double_as_longlong(double x) { return shim::bit_cast<long long>(x); }
inline double __longlong_as_double(long long bits) { return shim::bit_cast<double>(bits); }

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() shim::barrier(shim::site(), false)
#define __syncthreads_or(vote) (shim::barrier(__LINE__, vote) != 0)
#define __syncwarp(mask) shim::sync_lanes(shim::site(), mask)
#define __any_sync(mask, vote) shim::any(__LINE__, mask, vote)
#define __shfl_sync(...) shim::shuffle(__LINE__, __VA_ARGS__)
#define __shfl_xor_sync(mask, value, distance, width) __shfl_sync(mask, value, threadIdx.x ^ (distance), width)
#define SHARED(Type, name) Type& name = shim::shared<Type>()
#define DYNAMIC_SHARED(name) char* name = shim::dynamic_memory
#define __log2f(x) shim::Float(log2f(+(x)))
#define sinpi shim::device_sinpi
#define sincospi(x, sin, cos) (*(sin) = shim::device_sinpi(x), *(cos) = shim::device_cospi(x))
#define exp2 shim::device_exp2
#define exp shim::device_exp
#define log shim::device_log
#define log1p shim::device_log1p
#define float shim::Float

// Put after the kernel's source: what Python calls.
#define EXPORT(...)                                                                                       \
    extern "C" const char* signature() { return shim::signature_of(__VA_ARGS__); }                        \
    extern "C" const char* launch(                                                                        \
        unsigned blocks, unsigned threads, unsigned bytes, void** given, bool backwards, int drop) {      \
        static void** arguments;                                                                          \
        arguments = given, shim::dropped_barrier = drop;                                                  \
        shim::run_thread = [] { shim::call(__VA_ARGS__, arguments); };                                    \
        return shim::run_grid(blocks, threads, bytes, backwards);                                         \
    }
