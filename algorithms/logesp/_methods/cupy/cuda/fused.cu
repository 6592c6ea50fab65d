// The fused kernels: one launch a batch. docs/gpu.md derives them.
//
// The headers are in the order in which they build on each other, and the launcher pastes them in. NVRTC has
// no standard headers, and CuPy saves this text in the locale's encoding: include no more, and keep to ASCII.

#include "numbers.cuh"
#include "storage.cuh"
#include "batch.cuh"
#include "team.cuh"
#include "row.cuh"
#include "select.cuh"
#include "results.cuh"
#include "polynomial.cuh"
#include "head.cuh"
#include "small_k.cuh"
#include "tilt.cuh"
#include "moments.cuh"
#include "spectrum.cuh"
#include "any_k.cuh"
#include "hessian.cuh"
#include "distribution.cuh"
#include "pullback.cuh"
#include "tile.cuh"
#include "sides.cuh"
#include "short_rows.cuh"
#include "short_hessian.cuh"

// Before Ampere a multiprocessor holds 16 blocks, which leaves room for the registers of 16 warps.
#if __CUDA_ARCH__ < 800
#define RESIDENT(threads) ((threads) > 512 && (threads) < 1024 ? 512 : (threads))
#else
#define RESIDENT(threads) (threads)
#endif

// The bound shares the registers of a multiprocessor among so many threads. Unless told that one such block
// is enough, the assembler spills a few registers to make room for more.
template <class Solver, int Resident>
__global__ void __launch_bounds__(RESIDENT(Resident), 1) solve_rows(const Batch<typename Solver::Real> batch) {
    Solver::solve(batch);
}
