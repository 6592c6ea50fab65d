"""The library's methods, the single files, the baselines and users' functions, each as a `Candidate`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import logesp
from logesp_verify.candidates.autograd import in_training
from logesp_verify.candidates.baselines import BASELINES
from logesp_verify.candidates.methods import from_method
from logesp_verify.candidates.single_files import single_files
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.outside.function import Convention, in_worker
from logesp_verify.outside.loading import is_spec
from logesp_verify.support.usage import check_names


def ours() -> dict[str, Candidate]:
    return {each.name: each for each in (*map(from_method, logesp.methods()), *BASELINES)}


def with_single_files() -> dict[str, Candidate]:
    return ours() | {each.name: each for each in single_files()}


def to_pick_from(backward: bool) -> dict[str, Candidate]:
    """What a project could depend on. With ``backward``, the methods go through torch's autograd."""
    methods = map(in_training if backward else from_method, logesp.methods())
    return {each.name: each for each in (*methods, *single_files(backward))}


@contextmanager
def named(
    names: Sequence[str],
    convention: Convention,
    usual: Mapping[str, Candidate] | None = None,
    backward: bool = False,
) -> Iterator[list[Candidate]]:
    """The candidates with these names, or the ``usual`` ones. Outside functions have workers in the block."""
    usual, names = usual or ours(), list(dict.fromkeys(names))
    known = {**{each.name: each for each in single_files()}, **usual}
    check_names([name for name in names if not is_spec(name)], known)
    with ExitStack() as workers:
        yield [
            workers.enter_context(in_worker(name, convention, backward)) if is_spec(name) else known[name]
            for name in names or usual
        ]


def on_terms(candidate: Candidate, tol: float | None, value_only: bool) -> Candidate:
    """The candidate, held to what the user asks for."""
    if tol is not None:
        candidate = replace(candidate, tolerance=Tolerance(tol))
    return replace(candidate, want_grads=(False,)) if value_only else candidate
