"""The product tree for any array library: direct products while they are short, then its own FFT."""

from logesp._arrays import hessian, loss_hessian, tree
from logesp._arrays.kernels import ArrayKernels
from logesp._problem import Problem, Result

#: A direct product costs one array operation a coefficient, an FFT three in all.
_LONGEST_DIRECT = 65


def _choose(leaves: int, length: int) -> tree.Convolve:
    return tree.convolve_directly if length <= _LONGEST_DIRECT else tree.convolve_by_fft


class _Kernels(ArrayKernels):
    """These serve any method that has no kernel of its own for a quantity."""

    def hessian_k(self, problem: Problem) -> Result:
        return self.in_chunks(
            lambda _, part: (hessian.hessian_k(_choose, _LONGEST_DIRECT, part), None), problem
        )

    def topk_loss_hessian(self, problem: Problem) -> Result:
        return loss_hessian.topk_loss_hessian(self, problem)


KERNELS = _Kernels(tree.solver(_choose, needs_tilt_from=_LONGEST_DIRECT), chunk_rows=lambda n, k: 2**23 // n)
