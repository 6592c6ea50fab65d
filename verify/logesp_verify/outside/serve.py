"""The worker process: load one function, and answer invocations until they end."""

import faulthandler
import os
import pickle
import sys
import tempfile
from collections import deque
from importlib import import_module
from typing import IO, Any

from logesp_verify.judging.quantities import BY_NAME
from logesp_verify.outside.answers import Convention, Function, as_answer, as_array
from logesp_verify.outside.draws import many_draws
from logesp_verify.outside.loading import LoadError
from logesp_verify.outside.protocol import Invocation, Reply
from logesp_verify.support.timing import timer_of

QUOTED_BYTES = 60


def main(spec: str, library: str, quantity: str, form: str, draw_seconds: str, load_seconds: str) -> None:
    convention = Convention(
        library == "torch", BY_NAME[quantity], 0, library == "jax", form, float(draw_seconds)
    )
    # The function must neither read our invocations nor print into our replies.
    with (
        open(os.dup(0), "rb") as invocations,
        open(os.dup(1), "wb") as replies,
        tempfile.TemporaryFile() as stdout,
    ):
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(stdout.fileno(), 1)

        def send(reply: Reply) -> None:
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(reply._replace(printed=_drain(stdout)), replies)
            replies.flush()

        _die_after(float(load_seconds))
        try:
            function = Function(spec, convention)
            import_module(library)  # now, so that no call is charged for it
        except (LoadError, ImportError) as error:
            send(Reply(fault=str(error)))
            return
        send(Reply())
        while invocations.peek(1):
            invocation, seconds = pickle.load(invocations)
            _die_after(seconds)
            send(_answer(function, invocation))


def _die_after(seconds: float) -> None:
    """The suite ends a late worker. This is for when the suite itself has been killed."""
    faulthandler.dump_traceback_later(seconds + 2, exit=True)


def _drain(stdout: IO[bytes]) -> str:
    """The start of what has been printed since last time."""
    if sys.__stdout__ and not sys.__stdout__.closed:
        sys.__stdout__.flush()
    os.lseek(stdout.fileno(), 0, os.SEEK_SET)
    printed = os.read(stdout.fileno(), QUOTED_BYTES)
    os.lseek(stdout.fileno(), 0, os.SEEK_SET)
    os.ftruncate(stdout.fileno(), 0)
    return printed.decode(errors="replace")


def _answer(function: Function, invocation: Invocation) -> Reply:
    arguments, results = invocation.arguments, deque[Any](maxlen=1)
    arrays = [array.copy() for array in arguments.arrays]
    call, convention = function.prepared(arrays, arguments.numbers, invocation.want_grad), function.convention
    try:
        if convention.quantity.is_random and not invocation.timed_calls:

            def draw(rows: Any) -> Any:
                return as_array(function.prepared([rows], arguments.numbers, False)())

            draws, seconds = many_draws(draw, arguments.scores, arguments.k, convention.draw_seconds)
            return Reply(draws, None, seconds)
        if convention.jax:  # It compiles for each new shape, which says nothing of what a larger one costs.
            call()
        seconds = timer_of(lambda: results.append(call()))(invocation.timed_calls or 1)
    except BaseException as error:  # sys.exit() too
        return Reply(fault=f"raised {type(error).__name__}: {error}", symptom="exception")
    if not arguments.holds(arrays):
        return Reply(fault="wrote to its input", symptom="write")
    if invocation.timed_calls:
        return Reply(seconds=seconds)
    try:
        return Reply(*as_answer(results[0], arguments.scores.dtype), seconds)
    except Exception as error:
        return Reply(fault=f"returned neither values nor (values, gradient): {error}", symptom="form")


if __name__ == "__main__":
    main(*sys.argv[1:])
