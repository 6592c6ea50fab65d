// Enough of CUDA to run a kernel on the CPU. Each thread of a block is a fiber.
//
// A warp runs alone, a lane at a time, as far as the next barrier. That is the most lopsided schedule that a
// GPU could choose, so a missing barrier changes the result in one order of the warps or in the other.

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

namespace shim {

template <class To, class From>
inline To bit_cast(From from) { return __builtin_bit_cast(To, from); }

// The device's float under -ftz=true: a move keeps a subnormal, but any operation reads and writes it as 0.
// The CPU's own flag would flush doubles too, which the device does not.
struct Float {
    float stored;
    static float flush(float x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
    Float() = default;
    explicit Float(double x) : stored(flush(float(x))) {}
    explicit operator double() const { return flush(stored); }
    float operator+() const { return flush(stored); }
    Float operator-() const { return Float(-flush(stored)); }
};
#define ARITHMETIC(op) inline Float operator op(Float a, Float b) { return Float(+a op +b); }
#define COMPARISON(op) inline bool operator op(Float a, Float b) { return +a op +b; }
ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/)
COMPARISON(==) COMPARISON(!=) COMPARISON(>) COMPARISON(>=)
inline Float fma(Float a, Float b, Float c) { return Float(fmaf(+a, +b, +c)); }
inline Float fmax(Float a, Float b) { return Float(fmaxf(+a, +b)); }
inline Float fabs(Float a) { return Float(fabsf(+a)); }

// The device's elementary functions are less accurate than the C library's. Err by up to `ulps`, as a fixed
// function of the argument, except where the result is a special value.
template <class Bits, class Real>
inline Real blur(Real result, Real argument, int ulps) {
    if (!isnormal(result) || result == 1) return result;
    const unsigned long long hash = bit_cast<Bits>(argument) * 0x9e3779b97f4a7c15ull >> 40;
    return bit_cast<Real>(Bits(bit_cast<Bits>(result) + int(hash % (2 * ulps + 1)) - ulps));
}
inline Float device_exp2(Float x) { return Float(blur<int>(exp2f(+x), +x, 2)); }
#define BLURRED(name) inline double device_##name(double x) { return blur<long long>(::name(x), x, 1); }
BLURRED(exp2) BLURRED(exp) BLURRED(log) BLURRED(log1p)

constexpr int WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 1 << 16;
enum State { AT_SHUFFLE, AT_BARRIER, DONE };
struct Index { unsigned x; };

struct Fiber {
    void* resume[5];
    State state;
    int line;                   // of the shuffle or barrier where it waits
    unsigned long long offered; // its value or its vote
};

static Index threadIdx, blockIdx, blockDim, gridDim;
static Fiber fibers[MAX_THREADS];
static void* scheduler[5];
static char* stacks;
static unsigned long long exchanged[WARP];
static int votes, dropped_barrier;
static void* shared_memory;
static void (*run_thread)();

// swapcontext makes a system call each time, so it only starts the fibers.
#define SWITCHES __attribute__((noinline, noclone, no_sanitize("address")))
SWITCHES static void jump(void** to) { __builtin_longjmp(to, 1); }
SWITCHES static void switch_to(void** from, void** to) { if (!__builtin_setjmp(from)) jump(to); }
SWITCHES static void enter(ucontext_t* context) { if (!__builtin_setjmp(scheduler)) setcontext(context); }

static void pause(State state, int line, unsigned long long offered) {
    Fiber& me = fibers[threadIdx.x];
    me.state = state, me.line = line, me.offered = offered;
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

inline int barrier(int line, bool vote) {
    if (line == dropped_barrier) return vote;
    pause(AT_BARRIER, line, vote);
    return votes;
}

template <class T>
inline T shuffle(int line, unsigned mask, T value, int lane) {
    if (mask != 0xffffffffu) abort();
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    pause(AT_SHUFFLE, line, bits);
    memcpy(&value, &exchanged[lane], sizeof value);
    return value;
}

// Exactly as large as declared, so that AddressSanitizer sees an overrun, and full of NaN to begin with.
template <class T>
inline T& shared() {
    if (!shared_memory) shared_memory = memset(malloc(sizeof(T)), 0xff, sizeof(T));
    return *static_cast<T*>(shared_memory);
}

static bool together(const Fiber* group, unsigned count) {
    for (unsigned i = 1; i < count; ++i) {
        if (group[i].state != group[0].state || group[i].line != group[0].line) return false;
    }
    return true;
}

static const char* run_warp(unsigned first, bool backwards) {
    for (;;) {
        for (int i = 0; i < WARP; ++i) {
            threadIdx.x = first + (backwards ? WARP - 1 - i : i);
            switch_to(scheduler, fibers[threadIdx.x].resume);
        }
        if (!together(fibers + first, WARP)) return "the lanes of a warp wait at different places";
        if (fibers[first].state != AT_SHUFFLE) return nullptr;
        for (int lane = 0; lane < WARP; ++lane) exchanged[lane] = fibers[first + lane].offered;
    }
}

static const char* run_block(bool backwards) {
    for (int barriers = 0; barriers < 1000 * 1000; ++barriers) {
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
static const char* run_grid(unsigned blocks, unsigned threads, bool backwards) {
    static unsigned started = 0;
    while (started < threads) start_fiber(started++);
    gridDim.x = blocks, blockDim.x = threads;
    for (unsigned i = 0; i < blocks; ++i) {
        blockIdx.x = backwards ? blocks - 1 - i : i;
        const char* fault = run_block(backwards);
        free(shared_memory);
        shared_memory = nullptr;
        if (fault) return started = 0, fault;
    }
    return nullptr;
}

// The parameters of a kernel in NumPy's names, for the launch to be checked against.
template <class T> struct Name;
template <> struct Name<int> { static void add(char* to) { strcat(to, "int32"); } };
template <> struct Name<unsigned> { static void add(char* to) { strcat(to, "uint32"); } };
template <> struct Name<long long> { static void add(char* to) { strcat(to, "int64"); } };
template <> struct Name<Float> { static void add(char* to) { strcat(to, "float32"); } };
template <> struct Name<double> { static void add(char* to) { strcat(to, "float64"); } };
template <class T> struct Name<T*> { static void add(char* to) { Name<T>::add(to), strcat(to, "*"); } };
template <class T> struct Name<const T*> { static void add(char* to) { Name<T>::add(to), strcat(to, "*const"); } };

template <class... Parameters>
const char* signature_of(void (*)(Parameters...)) {
    static char text[512];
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
#define __syncthreads() shim::barrier(__LINE__, false)
#define __syncthreads_count(vote) shim::barrier(__LINE__, vote)
#define __syncthreads_or(vote) (shim::barrier(__LINE__, vote) != 0)
#define __shfl_sync(mask, value, lane) shim::shuffle(__LINE__, mask, value, lane)
#define __shfl_xor_sync(mask, value, flip) shim::shuffle(__LINE__, mask, value, (threadIdx.x % shim::WARP) ^ (flip))
#define SHARED(Type, name) Type& name = shim::shared<Type>()
#define exp2 shim::device_exp2
#define exp shim::device_exp
#define log shim::device_log
#define log1p shim::device_log1p
#define float shim::Float

// Put after the kernel's source: what Python calls.
#define EXPORT(...)                                                                                            \
    extern "C" const char* signature() { return shim::signature_of(__VA_ARGS__); }                             \
    extern "C" const char* launch(unsigned blocks, unsigned threads, void** given, bool backwards, int drop) { \
        static void** arguments;                                                                               \
        arguments = given, shim::dropped_barrier = drop;                                                       \
        shim::run_thread = [] { shim::call(__VA_ARGS__, arguments); };                                         \
        return shim::run_grid(blocks, threads, backwards);                                                     \
    }
