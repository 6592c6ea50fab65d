"""A comparison as text, which is also Markdown."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich import box
from rich.table import Table

from logesp_verify.gate.comparison import CompareDocument
from logesp_verify.gate.rules import Change
from logesp_verify.support.formatting import printed

#: One fault can raise an alarm in every case.
ALARMS_SHOWN = 4
_COLUMNS = ("instructions", "time", "memory")


def render(document: CompareDocument, options: Sequence[str]) -> str:
    """``options`` are repeated in the command that shows an alarm again."""
    alarms = [change for change in document.changes if change.alarm]
    outcome = (
        "PASSED: no alarm" if document.passed else f"FAILED: {len(alarms)} alarm{'s' * (len(alarms) > 1)}"
    )
    compared = f"{document.workloads} workloads and {document.cases} cases of error"
    blocks = [
        f"Comparing {document.head} with {document.base}.",
        _table(document.changes) if document.workloads else "",
        "\n".join(f"- {note}" for note in document.notes),
        *_alarms(alarms, ["logesp", "compare", document.base, document.head, *options]),
        f"{outcome} on {compared}, in {document.seconds:.0f} s.",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(changes: Sequence[Change]) -> str:
    cells = {(c.name, c.measure): f"**{c.percent}**" if c.alarm else c.percent for c in changes}
    table = Table("Workload", box=box.MARKDOWN)
    for heading in ("A call", *_COLUMNS):
        table.add_column(heading.capitalize(), justify="right")
    for change in changes:
        if change.measure == "time":
            table.add_row(
                change.name, change.after, *(cells.get((change.name, each), "") for each in _COLUMNS)
            )
    return printed(lambda console: console.print(table), False, width=1000).strip()


def _alarms(alarms: Sequence[Change], command: list[str]) -> Iterator[str]:
    """The first few of each measure, as an indented block."""
    by_measure = defaultdict(list)
    for alarm in alarms:
        by_measure[alarm.measure].append(alarm)
    for own in by_measure.values():
        lines = list(map(_line, own[:ALARMS_SHOWN]))
        if len(own) > ALARMS_SHOWN:
            lines.append(f"... and {len(own) - ALARMS_SHOWN} more of this kind, which --json lists")
        pattern = "^" + re.escape(own[0].name).replace("\\ ", " ") + "$"
        lines.append(f"To repeat the first: {shlex.join([*command, '--bench', pattern])}")
        yield "\n".join(f"    {line}" for line in lines)


def _line(alarm: Change) -> str:
    what = f"{alarm.measure} {alarm.percent}".strip()
    return f"ALARM: {alarm.name}: {what}. Before: {alarm.before}. Now: {alarm.after}."
