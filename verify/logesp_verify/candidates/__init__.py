"""Candidates by name."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import logesp
from logesp_verify.candidates.baselines import BASELINES
from logesp_verify.judging.candidate import Candidate, from_method
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.outside.function import Convention, Function
from logesp_verify.outside.loading import is_spec
from logesp_verify.support.usage import check_names


@contextmanager
def outside_functions(names: Sequence[str], convention: Convention) -> Iterator[dict[str, Function]]:
    """Those of the names that are outside functions, each with its worker running."""
    with ExitStack() as workers:
        specs = filter(is_spec, dict.fromkeys(names))
        yield {spec: workers.enter_context(Function(spec, convention)) for spec in specs}


def candidates(names: Sequence[str] = (), outside: Mapping[str, Function] | None = None) -> list[Candidate]:
    """The candidates with these names; given none, every method of the library and every baseline."""
    known = {each.name: each for each in (*map(from_method, logesp.methods()), *BASELINES)}
    known |= {spec: function.candidate() for spec, function in (outside or {}).items()}
    check_names(names, known)
    return [known[name] for name in dict.fromkeys(names or known)]


def on_terms(candidate: Candidate, tol: float | None, value_only: bool) -> Candidate:
    """The candidate, held to what the user asks for."""
    if tol is not None:
        candidate = replace(candidate, tolerance=Tolerance(tol))
    return replace(candidate, want_grads=(False,)) if value_only else candidate
