"""Measure every speed target and print the table."""

import argparse
import sys
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.processes import in_fresh_processes
from benchmarks.speed.groups import GROUPS, measure
from benchmarks.speed.rows import COLUMNS, cells, median_of, shown
from logesp_verify.support import documents, machine
from logesp_verify.support.atomic import write_atomically

NOTE = (
    "{missed} of the {targets} targets are missed. Unless stated, calls are the public ones, on one thread, "
    "in float32, at τ = 1 and on Gaussian scores. The two calls of a ratio are timed in turn on the same "
    "array. The median and the range are over {runs} fresh processes. A softmax is torch's, and does less."
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="these groups alone")
    parser.add_argument("--runs", type=int, choices=(1, 3, 5, 7, 9), default=3, help="in so many processes")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save the table for logesp report")
    arguments = parser.parse_args()

    runs = in_fresh_processes(partial(measure, arguments.only), arguments.runs)
    lines = [each for name in runs[0] for each in zip(*(run[name] for run in runs), strict=True)]
    medians, rows = [*map(median_of, lines)], [*map(cells, lines)]
    verdicts = [row.met for row in medians if row.met]
    note = NOTE.format(missed=verdicts.count("NO"), targets=len(verdicts), runs=arguments.runs)
    table = Table(*COLUMNS, box=None, caption=note, caption_justify="left")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, width=None if sys.stdout.isatty() else 190).print(table)
    if arguments.out:
        document = documents.TableDocument(
            command="make speed",
            machine=machine.describe(),
            title="Speed targets",
            note=note,
            columns=list(COLUMNS),
            rows=rows,
            shown=shown(medians),
        )
        write_atomically(arguments.out, documents.file_text(document))


if __name__ == "__main__":
    main()
