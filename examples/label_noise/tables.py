"""The Markdown tables on the page of the experiment."""

from collections.abc import Iterable

from label_noise.results import METRICS, Record, View, lead, scores, views


def summary_table(results: Record, other: str) -> str:
    lines = []
    for metric, title in METRICS.items():
        for view in views(results):
            leads = [lead(row, view, metric, other=other) for row in results["rows"]]
            counts = [str(sum(gap.sign == sign for gap in leads)) for sign in (1, -1, 0)]
            means = [gap.mean for gap in leads]
            lines.append([title, view.title, *counts, f"{min(means):+z.1f} to {max(means):+z.1f}"])
    return table(["Accuracy", "View", "Ahead", "Behind", "Undecided", "Lead, in points"], lines)


def accuracy_table(rows: list[Record], view: View) -> str:
    losses = list(rows[0][view.regime])
    lines = []
    for row in rows:
        cells = setting(row)
        for metric in METRICS:
            for loss in losses:
                percent = scores(row, view, metric, loss)
                cells.append(f"{percent.mean():.1f} ± {percent.std(ddof=1):.1f}")
            gap = lead(row, view, metric)
            text = f"{gap.mean:+z.1f} ± {gap.margin:.1f}"
            cells.append(f"**{text}**" if gap.sign else text)
        lines.append(cells)
    columns = [f"{title}: {name}" for title in METRICS.values() for name in (*losses, "lead")]
    return table(["Samples", "p", *columns], lines)


def tuning_table(rows: list[Record]) -> str:
    lines = [[*setting(row), *map(choice, row["losses"].values())] for row in rows]
    if "no_decay" in rows[0]:
        lines.append(["All, with no weight decay", "All", *map(choice, rows[0]["no_decay"].values())])
    return table(["Samples", "p", *rows[0]["losses"]], lines)


def choice(result: Record) -> str:
    mark = r" \*" if result["at_edge"] else ""
    return f"{result['learning_rate']:.2g} / {result['weight_decay']:.2g}{mark}"


def setting(row: Record) -> list[str]:
    return [f"{row['size']:,}", f"{row['p']:g}"]


def table(header: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *lines))
