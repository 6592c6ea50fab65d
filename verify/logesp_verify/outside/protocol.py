"""What passes, pickled, between the suite and its worker."""

from typing import NamedTuple

from logesp_verify.cases.arguments import Arguments, Array


class Invocation(NamedTuple):
    """Call the function. Given ``timed_calls``, make that many calls and return no arrays."""

    arguments: Arguments
    want_grad: bool
    timed_calls: int = 0

    @property
    def is_trivial(self) -> bool:
        """Whether a function could answer by a short cut, without running (or compiling) its kernel."""
        return self.arguments.tau == 0 or self.arguments.k in (0, self.arguments.scores.shape[1])


class Reply(NamedTuple):
    """``fault`` is a sentence, if there is no answer to measure, and ``symptom`` its kind."""

    value: Array | None = None
    grad: Array | None = None
    seconds: float = 0.0
    printed: str = ""
    fault: str = ""
    symptom: str = ""
