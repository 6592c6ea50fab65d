"""Compare two commits' instructions, time, peak memory and error. Exit with 1 on a regression."""

import argparse
import re
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.asv_suite import callgrind, worker
from benchmarks.gate import rules, timings
from benchmarks.gate.commit import Commit
from logesp_verify.report.tables import markdown
from logesp_verify.support.exits import exit_status
from logesp_verify.support.usage import UsageError

PROGRAM = "python -m benchmarks.gate"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__)
    parser.add_argument("base", help="the commit to compare with")
    parser.add_argument("--head", default="HEAD", metavar="COMMIT", help="default: HEAD")
    parser.add_argument(
        "--bench", "-b", type=re.compile, default="", metavar="REGEX", help="these names alone"
    )
    parser.add_argument(
        "--factor", "-f", type=float, default=rules.TIME_FACTOR, help="for times (default: %(default)s)"
    )
    parser.add_argument("--summary", type=Path, metavar="FILE", help="append the report to it, in Markdown")
    arguments, ignored = parser.parse_known_args(argv)
    if ignored:  # They once went to asv continuous.
        print(f"Ignoring {shlex.join(ignored)}; give asv's own options to asv continuous.", file=sys.stderr)
    start, pattern = time.perf_counter(), arguments.bench.pattern
    base, head = Commit(arguments.base), Commit(arguments.head)
    notes = list(_what_is_missing())
    print(f"Comparing {head.hash} with {base.hash}.", *notes, sep="\n", flush=True)

    with ThreadPoolExecutor() as pool:
        before, after = pool.map(
            lambda each: each.measure(pattern, not callgrind.why_unavailable()), (base, head)
        )
    names = [
        name for name in after.runs if not any(isinstance(f.runs.get(name), str) for f in (before, after))
    ]
    if not (after.runs or after.errors):
        raise UsageError(f"no workload's name matches {pattern!r}")
    times = timings.confirmed(names, arguments.factor, partial(timings.in_fresh_pair, base, head))
    changes = list(rules.changes(before, after, times, arguments.factor))

    alarms = [change for change in changes if change.is_alarm]
    status = "FAILED" if alarms else "PASSED" if names or not after.runs else "NOTHING COMPARED"
    compared = f"{len(names)} workloads and {sum(map(bool, after.errors.values()))} errors"
    conclusion = f"{status}: {len(alarms)} alarms on {compared}, in {time.perf_counter() - start:.0f} s."
    findings = [_finding(change, base, head, arguments.factor) for change in changes if _is_shown(change)]
    table = _table(changes)
    print(table, *findings, conclusion, sep="\n")
    if arguments.summary:
        with arguments.summary.open("a", encoding="utf-8") as file:
            heading = f"## {head.hash} against {base.hash}"
            block = ["```text\n" + "\n".join(findings) + "\n```"] if findings else []
            print(heading, conclusion, *notes, *block, table, sep="\n\n", file=file)
    return int(status != "PASSED")


def _what_is_missing() -> Iterator[str]:
    if reason := callgrind.why_unavailable():
        yield f"Instructions are not counted, since {reason}. Timings alone miss small changes."
    if not worker.CAN_MEASURE_MEMORY:
        yield "Peak memory is measured only on Linux."


def _is_shown(change: rules.Change) -> bool:
    return change.is_alarm or change.measure == "failure"


def _finding(change: rules.Change, base: Commit, head: Commit, factor: float) -> str:
    options = ["--head", head.hash, "--bench", "^" + re.escape(change.name).replace("\\ ", " ") + "$"]
    options += [] if factor == rules.TIME_FACTOR else ["--factor", str(factor)]
    what = " ".join(filter(None, [change.measure, change.percent, f"({change.before} to {change.after})"]))
    command = f"{shlex.quote(sys.executable)} -m benchmarks.gate {shlex.join([base.hash, *options])}"
    return f"{'ALARM' if change.is_alarm else 'Not compared'}: {change.name}: {what}\n  {command}"


def _table(changes: Sequence[rules.Change]) -> str:
    measures = ("instructions", "time", "memory")
    cells = {(c.name, c.measure): f"**{c.percent}**" if c.is_alarm else c.percent for c in changes}
    names = dict.fromkeys(change.name for change in changes if change.measure == "time")
    rows = [[name, *(cells.get((name, measure), "") for measure in measures)] for name in names]
    return markdown(["Workload", *map(str.capitalize, measures)], rows)


if __name__ == "__main__":
    sys.exit(exit_status(main))
