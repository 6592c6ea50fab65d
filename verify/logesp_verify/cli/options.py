"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from logesp_verify.judging.forms import FORMS, check_form
from logesp_verify.judging.quantities import BY_NAME, LOSS, F
from logesp_verify.support.usage import UsageError, needs_extra

if TYPE_CHECKING:
    from logesp_verify.outside.function import Convention
    from logesp_verify.scorefile import ScoreFile

#: Generated batches are held in memory, several copies at a time.
MAX_N = 10**7


def whole(least: int, most: float = math.inf) -> Callable[[str], int]:
    """A parser of whole numbers in a range, which also takes forms like 1e6."""

    def parse(text: str) -> int:
        number = _number(text)
        if not (number.is_integer() and least <= number <= most):
            limits = f"{least} or more" if most == math.inf else f"from {least} to {most:,}"
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, {limits}")
        return int(number)

    return parse


def temperature(text: str) -> float:
    if not 0 <= _number(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number, 0 or more")
    return abs(float(text))  # −0 is 0


def positive(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number above 0")
    return float(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def missing_extra(who: str, package: str, extra: str) -> UsageError:
    return UsageError(needs_extra(who, package, extra))


def add_list(parser: argparse.ArgumentParser, name: str, metavar: str, help: str, **details: Any) -> None:
    parser.add_argument(name, nargs="+", action="extend", default=[], metavar=metavar, help=help, **details)


def add_terms(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what is asked of a method")
    group.add_argument(
        "--tol",
        type=positive,
        metavar="E",
        help="the largest gradient error, and value error relative to its scale "
        "(default: 1,024 epsilons; verify holds the library to its declared bounds)",
    )
    group.add_argument("--value-only", action="store_true", help="no gradient is needed")
    group.add_argument(
        "--loss",
        action="store_const",
        dest="quantity",
        const=LOSS.name,
        default=F.name,
        help="the top-k loss, not F",
    )
    group = parser.add_argument_group(
        "your own function",
        "--method module:function or path/to/file.py:function calls function(scores, k, tau) on 2-D scores. "
        "It returns values or (values, gradient). With --only it computes that quantity, and is called as "
        "the library's function for it is; the loss as function(scores, labels, k, tau, alpha).",
    )
    add_form(group)
    library = group.add_mutually_exclusive_group()
    library.add_argument("--torch", action="store_true", help="it takes tensors; the gradient is by autograd")
    library.add_argument("--jax", action="store_true", help="it takes JAX arrays; the gradient is by jax.vjp")
    group.add_argument(
        "--timeout",
        type=_timeout,
        metavar="S",
        help="seconds until a call has hung (default: 5; 20 with --jax)",
    )


def add_form(group: Any) -> None:
    group.add_argument(
        "--form",
        choices=FORMS,
        default=FORMS[0],
        metavar="FORM",
        help="what it takes: scores (default), or log-weights, weights or probabilities, each as f(input, k)",
    )


def settle_quantity(arguments: argparse.Namespace, only: list[str]) -> None:
    """Set ``arguments.quantity`` to what a user's function computes. Among several, that is F."""
    from logesp_verify.outside.loading import is_spec

    if arguments.quantity != F.name and (others := [name for name in only if name != arguments.quantity]):
        raise UsageError(f"--{arguments.quantity} cannot go with --only {others[0]}")
    if len(set(only)) == 1:
        arguments.quantity = only[0]
    elif only and F.name not in only and any(map(is_spec, arguments.method)):
        raise UsageError("your function computes one quantity; name just that one with --only")


def _timeout(text: str) -> float:
    return min(positive(text), 1e5)  # timers overflow on much more


def terms(arguments: argparse.Namespace) -> list[str]:
    """The options above as they were given, to be passed again."""
    given = {
        name: getattr(arguments, name.replace("-", "_"))
        for name in ("tol", "value-only", "torch", "jax", "timeout")
    }
    given["form"] = arguments.form != FORMS[0] and arguments.form
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items() if value]


def convention(arguments: argparse.Namespace, has_few_cases: bool) -> "Convention":
    from logesp_verify.outside.function import Convention
    from logesp_verify.outside.loading import SPECS, is_spec

    is_given = arguments.torch or arguments.jax or arguments.timeout or arguments.form != FORMS[0]
    if is_given and not any(map(is_spec, arguments.method)):
        raise UsageError(
            f"--torch, --jax, --form and --timeout apply to your own function; give --method {SPECS}"
        )
    check_form(quantity := BY_NAME[arguments.quantity], arguments.form)
    if arguments.jax and find_spec("jax") is None:
        raise missing_extra("--jax", "JAX", "jax")
    # JAX compiles its operations anew for each shape.
    timeout = arguments.timeout or Convention().timeout * (4 if arguments.jax else 1)
    seconds = Convention().draw_seconds * (6 if has_few_cases else 1)
    return Convention(arguments.torch, quantity, timeout, arguments.jax, arguments.form, seconds)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file")
    either = argparse.BooleanOptionalAction
    group.add_argument("--header", action=either, help="the first row holds column names")
    group.add_argument("--index", action=either, help="the first column holds row names")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--key", metavar="NAME", help="the array to take from a file that holds several")
    group.add_argument(
        "--labels",
        metavar="COLUMN",
        help="the column that holds labels, not scores: a name, or a position from 0 (negative from the "
        "end); or an array beside the scores; or none, if columns of whole numbers are scores",
    )


def file_options(arguments: argparse.Namespace) -> list[str]:
    """The options above as they were given, to be passed again."""
    given = vars(arguments)
    switches = [
        f"--{'' if given[name] else 'no-'}{name}" for name in ("header", "index") if given[name] is not None
    ]
    valued = [name for name in ("decimal", "key", "labels") if given[name] is not None]
    return switches + [f"--{name}={given[name]}" for name in valued]


def read_file(path: str, arguments: argparse.Namespace, wants_labels: bool = True) -> "ScoreFile":
    """Labels that are not wanted are only set aside, and so need not be classes of the scores."""
    from logesp_verify.scorefile.reader import read
    from logesp_verify.scorefile.result import Options, ScoreFileError

    given = arguments.header, arguments.index, arguments.decimal, arguments.key, arguments.labels
    try:
        return read(path, Options(*given, wants_labels))
    except ScoreFileError as error:
        raise UsageError(str(error)) from error
