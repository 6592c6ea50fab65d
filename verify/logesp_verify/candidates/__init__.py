"""The library's methods, the baselines and users' functions, by name and each as a `Candidate`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import logesp
from logesp_verify.candidates.baselines import BASELINES
from logesp_verify.candidates.methods import from_method
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.outside.function import Convention, in_worker
from logesp_verify.outside.loading import is_spec
from logesp_verify.support.usage import check_names


def ours(baselines: bool = True) -> dict[str, Candidate]:
    return {each.name: each for each in (*map(from_method, logesp.methods()), *BASELINES * baselines)}


@contextmanager
def named(names: Sequence[str], convention: Convention, baselines: bool = True) -> Iterator[list[Candidate]]:
    """The candidates with these names, or all of ours. Outside functions have workers within the block."""
    known, names = ours(baselines), list(dict.fromkeys(names))
    check_names([name for name in names if not is_spec(name)], known)
    with ExitStack() as workers:
        yield [
            workers.enter_context(in_worker(name, convention)) if is_spec(name) else known[name]
            for name in names or known
        ]


def on_terms(candidate: Candidate, tol: float | None, value_only: bool) -> Candidate:
    """The candidate, held to what the user asks for."""
    if tol is not None:
        candidate = replace(candidate, tolerance=Tolerance(tol))
    return replace(candidate, want_grads=(False,)) if value_only else candidate
