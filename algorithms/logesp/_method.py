"""The record that describes a method, and what its kernels must do."""

import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from logesp._problem import Array, Problem, Result

#: From this τ on, a float32 subnormal is far less than ε·τ, so flushing it to 0 changes nothing.
FLUSH_SAFE_TAU = 2.0**-80


def in_this_environment(pip_command: str) -> str:
    """The command, by the running interpreter unless a bare ``pip`` already belongs to it."""
    pip, python = shutil.which("pip"), Path(sys.executable or "python")
    if pip and Path(pip).parent == python.parent:
        return pip_command
    with suppress(OSError, ValueError):
        python = python.relative_to(Path.cwd()) if python.parent != Path.cwd() else python
    return f"{shlex.quote(str(python))} -m {pip_command}"


def is_installed(package: str) -> bool:
    try:
        return sys.modules.get(package) is not None or find_spec(package) is not None
    except ImportError:  # An import hook forbids it.
        return False


class Bound(NamedTuple):
    """The largest errors that a method may make, in the units of docs/mathematics.md."""

    value: float
    grad: float
    tail: float
    loss: float
    loss_grad: float

    @classmethod
    def absolute(cls, units: float) -> "Bound":
        """So many units in value and gradient, and twice that in the relative measures."""
        return cls(units, units, 2 * units, 2 * units, 2 * units)


class Bounds(Protocol):
    def __call__(self, n: int, k: int | None = None) -> Bound: ...


class Kernels(Protocol):
    """A method's arithmetic: F, and any other quantity under its name in ``_quantities``."""

    def logsumexp_k(self, problem: Problem, /) -> Result:
        """F for 0 ≤ k ≤ n."""


class Device(NamedTuple):
    """How to bring a NumPy array to where a method works, bring it back, and wait for queued work."""

    #: The library whose arrays the kernels take.
    arrays: str = "numpy"
    put: Callable[[Array], Array] = np.asarray
    get: Callable[[Array], Array] = np.asarray
    wait: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Method:
    """One way to compute the quantities.

    Attributes
    ----------
    name
        What to pass as ``method=``.
    summary
        The algorithm, in a line.
    needs
        The packages that it imports besides NumPy.
    bound
        ``bound(n, k=None)`` is the error bound for rows of n scores, at that k or else at every k. It
        holds at every τ.
    work
        ``work(n, k)`` is roughly what a row's value and gradient cost, as a count of steps that take
        about a nanosecond each on a CPU. It is the same on every machine.
    refusal
        ``refusal(n, k)`` says why the method would refuse that problem, or is None.
    """

    name: str
    summary: str
    needs: tuple[str, ...]
    bound: Bounds = field(repr=False)
    load: Callable[[], Kernels] = field(repr=False)
    refusal: Callable[[int, int], str | None] = field(default=lambda n, k: None, repr=False)
    device: Device = field(default=Device(), repr=False)
    install: str = field(default="pip install .", repr=False)
    #: Why it cannot run although its packages are installed, or None.
    hardware_fault: Callable[[], str | None] = field(default=lambda: None, repr=False)
    work: Callable[[int, int], float] = field(default=lambda n, k: n * (k + 1), repr=False)
    #: Whether its kernels take τ = 0 too.
    takes_hard_limit: bool = field(default=False, repr=False)
    #: Whether its kernels also take a stack of matrices, in any strides, as that many more rows.
    takes_stacks: bool = field(default=False, repr=False)
    #: Whether it has the kernel ``all_orders``.
    has_all_orders: bool = field(default=False, repr=False)
    #: Whether its kernel for the loss divides the gradient by the problem's ``divisor``.
    takes_divisor: bool = field(default=False, repr=False)
    #: If it reads half precision on the host: ``solve_halves(solve, problem)``, given a solver of float32.
    solve_halves: Callable[..., Result] | None = field(default=None, repr=False)

    @property
    def why_unavailable(self) -> str | None:
        """Why the method cannot run on this machine and what would help, or None if it can."""
        for package in self.needs:
            if not is_installed(package):
                command = in_this_environment(self.install)
                return f"{package} is not installed; in a clone of logesp, run: {command}"
        return self.hardware_fault()

    @property
    def available(self) -> bool:
        """Whether the method can run on this machine."""
        return self.why_unavailable is None
