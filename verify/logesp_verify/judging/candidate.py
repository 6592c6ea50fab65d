"""What the suite judges and times: a library method, a baseline, or any function of the same form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeAlias

from logesp_verify.cases.arguments import Answer, Arguments, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.forms import converted
from logesp_verify.judging.quantities import Quantity
from logesp_verify.judging.tolerance import DEFAULT_UNITS, Tolerance
from logesp_verify.support.records import Bound, Device
from logesp_verify.support.timing import Timer, timer_of

Kind: TypeAlias = Literal["method", "baseline", "outside", "single_file"]

#: What a function that declares no bound is held to.
DEFAULT_BOUND = Bound(*[DEFAULT_UNITS] * len(Bound._fields))


class BadCall(Exception):
    """The candidate gave no answer that can be measured. ``symptom`` is a word for the kind of fault."""

    def __init__(self, reason: str, symptom: str = "form") -> None:
        super().__init__(reason)
        self.symptom = symptom


@dataclass(frozen=True)
class Candidate:
    """An implementation and its promises.

    Attributes
    ----------
    functions
        By the name of each quantity that it offers, ``function(*arrays, *numbers, want_grad)``.
    bound, refusal, work, needs, device
        As in the library's method records.
    unavailable
        Why it cannot run on this machine, or None.
    tolerance
        If given, it is held to this and not to its bound.
    want_grads
        The values of ``want_grad`` with which it is called.
    remote_timer
        For a function in another process, which keeps its own time.
    code
        A line of Python that runs a workload by it.
    uses_shared_code, shared_bound
        Whether it leaves a quantity to the library's shared array code, and the bound of that code.
    all_orders
        ``all_orders(scores, tau)`` gives F at every k, if the candidate has an algorithm just for that.
    timed
        The function to time for a quantity, if it is not the one that is judged.
    form, printed
        What a user's function takes, as ``--form`` names it; and what it has printed so far.
    """

    name: str
    kind: Kind
    functions: Mapping[str, Callable[..., Answer]]
    bound: Callable[[int, int], Bound] = lambda n, k: DEFAULT_BOUND
    refusal: Callable[[int, int], str | None] = lambda n, k: None
    work: Callable[[int, int], float] = lambda n, k: 30 * n * (k + 1)
    needs: tuple[str, ...] = ()
    device: Device = field(default_factory=Device)
    unavailable: str | None = None
    tolerance: Tolerance | None = None
    want_grads: tuple[bool, ...] = (True, False)
    remote_timer: Callable[[Arguments, bool], Timer] | None = None
    code: Callable[[Workload], str] = lambda workload: ""
    uses_shared_code: Callable[[Quantity], bool] = lambda quantity: False
    shared_bound: Callable[[int, int], Bound] = lambda n, k: DEFAULT_BOUND
    all_orders: Callable[[Array, float], Array] | None = None
    timed: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    form: str = "scores"
    printed: list[str] = field(default_factory=list)

    @property
    def compiles_each_shape(self) -> bool:
        """XLA takes a second or so for each, in every process."""
        return "jax" in self.needs

    def offers(self, quantity: Quantity) -> bool:
        return quantity.name in self.functions

    def prepared(self, quantity: Quantity, arguments: Arguments, want_grad: bool) -> Callable[[], Answer]:
        """The call, with its arrays already on the device."""
        arguments = converted(arguments, self.form)[0]
        function: Any = self.timed.get(quantity.name, self.functions[quantity.name])
        arrays = map(self.device.put, arguments.arrays)
        return partial(function, *arrays, *arguments.numbers, want_grad)

    def timer(self, quantity: Quantity, arguments: Arguments, want_grad: bool) -> Timer:
        if self.remote_timer:
            return self.remote_timer(converted(arguments, self.form)[0], want_grad)
        return timer_of(self.prepared(quantity, arguments, want_grad), self.device.wait)
