"""One row with its arguments: what the search draws, and what a failure is shrunk to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import BadCall, Candidate
from logesp_verify.judging.judge import Outcome, checked_call, judge
from logesp_verify.judging.problem import DECLINED, Problem
from logesp_verify.judging.quantities import LOG_PROB, F, Quantity

#: The most trials and the most work, in forecast seconds, that shrinking one failure takes.
MAX_TRIALS, MAX_SECONDS = 150, 1.5
#: A longer row is sorted if it can be, since runs of equal scores are short to write.
SHORT = 12


class Trial(NamedTuple):
    """The arguments are in the ``form``, and have one row unless it takes several to fail."""

    quantity: Quantity
    arguments: Arguments
    form: str = "scores"

    @property
    def n(self) -> int:
        return int(self.arguments.scores.shape[1])

    def keywords(self) -> dict[str, Any]:
        """The arguments of `assert_holds`, where an operand is named in the singular."""
        _, k, tau, _, parameters = self.arguments
        scores, *operands = ((each[0] if len(each) == 1 else each).tolist() for each in self.arguments.arrays)
        names = [name.removesuffix("s") for name in self.quantity.operands] + list(self.quantity.parameters)
        extra = dict(zip(names, [*operands, *parameters], strict=True))
        if not operands and self.quantity.name != F.name:
            extra["quantity"] = self.quantity.name
        return {"scores": scores, "k": k, "tau": tau, "dtype": self.arguments.scores.dtype.name} | extra

    def with_scores(self, scores: Any) -> "Trial":
        with np.errstate(all="ignore"):
            own = np.array(scores, self.arguments.scores.dtype).reshape(self.arguments.scores.shape)
        return self._replace(arguments=self.arguments._replace(scores=own))

    def exact(self) -> list[Any]:
        quantity, rows = forms.in_form(self.quantity, self.form), range(len(self.arguments.scores))
        return [quantity.exact(*self.arguments.of_row(row), cache=False) for row in rows]

    def put_to(self, candidate: Candidate, exact: list[Any] | None = None) -> Outcome:
        """Against the reference, unless other answers are given."""
        if refusal := candidate.refusal(self.n, self.arguments.k):
            return Outcome("refused", refusal)
        try:
            exact = exact or self.exact()
        except DECLINED as error:
            return Outcome("declined", str(error))
        quantity, rows = forms.in_form(self.quantity, self.form), [*range(len(exact))]
        if not all(
            forms.holds_answer(quantity, self.form, each, self.arguments.scores.dtype) for each in exact
        ):
            return Outcome("left_out", forms.NOT_HELD)
        return judge(candidate, Problem(quantity, self.arguments, exact, rows, rows, self.form), laws=False)

    def compared(self, candidate: Candidate, outcome: Outcome) -> tuple[Any, Any]:
        """What the candidate gives, and what is right: the value, or the gradient if only that failed.

        The first is the outcome's reason if there is no answer.
        """
        part, quantity = int(outcome.part == "gradient"), forms.in_form(self.quantity, self.form)
        right = np.array([quantity.right(each)[part] for each in self.exact()])
        got: Any = outcome.reason
        if outcome.symptom in ("error", "nonfinite", ""):
            want_grad = quantity.has_gradient and candidate.want_grads[0]
            try:
                got = checked_call(candidate, quantity, self.arguments, want_grad)[part]
                got = got.mean(axis=1) if quantity.is_random else got
            except BadCall as fault:
                got = str(fault)
        return tuple(each if isinstance(each, str) or len(each) > 1 else each[0] for each in (got, right))  # type: ignore[return-value]

    def simpler(self, keeps_n: bool, keeps_k: bool) -> Iterator["Trial"]:
        """Trials with fewer digits, fewer scores or a smaller k, the boldest first."""
        (row,), k = self.arguments.scores, self.arguments.k
        rounded = [np.round(row) + 0.0] if forms.takes_logarithms(self.form) else []
        rounded += [np.array([f"{x:.{digits}g}" for x in row.tolist()], float) for digits in (1, 2, 4)]
        for trial in map(self.with_scores, rounded):
            is_certain = self.form == "probabilities" and ((trial.arguments.scores == 1) & (row < 1)).any()
            if _digits(trial) < _digits(self) and not is_certain:
                yield trial
        if self.n > SHORT and (np.diff(order := np.argsort(row, kind="stable")) < 0).any():
            yield from self._on(order, (k,))
        for size in () if keeps_n else (self.n >> shift for shift in range(1, self.n.bit_length())):
            for start in np.unique(
                np.linspace(0, self.n - size, SHORT if self.n <= SHORT else 3).astype(int)
            ):
                kept = np.delete(np.arange(self.n), slice(start, start + size))
                yield from self._on(kept, (k,) if keeps_k else (k - size, k))
        yield from self._on(np.arange(self.n), () if keeps_k else sorted({k // 2, k - 1} - {k}))

    def _on(self, kept: Array, orders: Any) -> Iterator["Trial"]:
        """With these classes. A k of 0 or n is an edge case, which it must neither become nor cease to be."""
        scores, *operands = (_restricted(array, kept) for array in self.arguments.arrays)
        edges = self.arguments.k == 0, self.arguments.k == self.n
        for k in orders:
            fits = all(map(len, operands)) and (self.quantity is not LOG_PROB or operands[0].sum() == k)
            if fits and 0 <= k <= len(kept) and (k == 0, k == len(kept)) == edges:
                yield self._replace(
                    arguments=self.arguments._replace(scores=scores, k=k, operands=tuple(operands))
                )


def shrunk(
    trial: Trial, outcome: Outcome, candidate: Candidate, keeps_n: bool = False, keeps_k: bool = False
) -> tuple[Trial, Outcome]:
    """The simplest trial found that fails in the same way."""
    if outcome.symptom in ("hang", "crash") or len(trial.arguments.scores) > 1:
        return trial, outcome
    pending, seconds = trial.simpler(keeps_n, keeps_k), 0.0
    for _ in range(MAX_TRIALS):
        if seconds > MAX_SECONDS or (other := next(pending, None)) is None:
            break
        seconds += 1e-9 * candidate.work(other.n, other.arguments.k)
        seconds += other.quantity.exact_seconds(*other.arguments.of_row(0))
        found = other.put_to(candidate)
        if found.symptom in ("hang", "crash"):
            break
        if found.verdict == "failed" and (found.symptom, found.part == "gradient") == (
            outcome.symptom,
            outcome.part == "gradient",
        ):
            trial, outcome, pending = other, found, other.simpler(keeps_n, keeps_k)
    return trial, outcome


def _digits(trial: Trial) -> int:
    return len("".join(map(str, trial.arguments.scores[0])).replace(".0", "."))


def _restricted(array: Array, kept: Array) -> Array:
    """A row over the classes that are kept; or a class's new number, which is empty if it is not kept."""
    return array[:, kept] if array.ndim == 2 else np.flatnonzero(kept == array[0])
