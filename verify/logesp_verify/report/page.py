"""The report's text: one screen of answers, and then the evidence."""

from collections.abc import Iterator, Mapping

from logesp_verify.report import tables
from logesp_verify.report.benchmarks import BenchmarksDocument, Sweeps, TimesDocument
from logesp_verify.report.ranking import select
from logesp_verify.support.documents import MeasuredDocument, TableDocument
from logesp_verify.sweep.document import VerifyDocument

#: Optional table documents by file name, with the heading and text that stand in for an absent one.
EXTRAS = {
    "speed": ("Speed targets", "Not measured."),
    "mutation": ("Faults that verify catches", "Not measured."),
    "kernel_mutation": ("Faults in the kernels' source", "Not measured."),
    "single_files": ("The single files", "Not measured."),
    "others": ("Other implementations", "Not measured."),
    "gpu": ("GPU", "Not measured: nothing was measured on a GPU."),
}
#: A table with more cells than this is folded away.
_MOST_CELLS = 150


def page(
    verify: VerifyDocument,
    stability: VerifyDocument,
    benchmarks: BenchmarksDocument,
    times: Sweeps,
    extras: Mapping[str, TableDocument],
    label_noise: bool,
) -> str:
    parts = [
        "# Results",
        *_choice(verify, benchmarks, times),
        "## What is stable at tiny τ",
        "![The gradient's error as τ falls](error_against_tau.png)",
        f"The value and the gradient pass at these τ: {tables.stable_ranges(stability)}.",
        _source(stability),
        *_extra("speed", extras),
        *_accuracy(verify),
        *_cost(benchmarks, times),
        *(part for name in [*EXTRAS][1:] for part in _extra(name, extras)),
    ]
    if label_noise:
        parts += ["## Label noise", "See [training with noisy labels](label_noise/)."]
    machines = dict.fromkeys(map(_machine, (verify, stability, times, benchmarks, *extras.values())))
    parts += [
        "## How it was measured",
        "`logesp report` writes this page from the JSON beside it, and `make report` measures that again.",
        "\n".join(f"- {each}" for each in machines),
    ]
    return "\n\n".join(parts) + "\n"


def _source(document: MeasuredDocument) -> str:
    machine = document.machine
    return (
        f"<sub>`{document.command}`, at commit {machine['commit'] or 'unknown'}, on {machine['cpu']}.</sub>"
    )


def _machine(document: MeasuredDocument) -> str:
    machine = document.machine
    versions = [("Python", machine["python"]), *sorted(machine["versions"].items())]
    hardware = f"{machine['cpu']}, {machine['cores'] or 'unknown'} cores, {machine['system']}"
    return f"{hardware}: {', '.join(f'{name} {version}' for name, version in versions)}"


def _folded(summary: str, table: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{table}\n\n</details>"


def _choice(verify: VerifyDocument, benchmarks: BenchmarksDocument, times: Sweeps) -> Iterator[str]:
    yield "## What to use when, and how far it is from a softmax"
    if times.quick:
        yield "**These times come from a quick pass, one sample each. Do not rely on them.**"
    if failures := len(select([*times.timed_points(), *benchmarks.memory], value="failed")):
        yield f"**The benchmarks failed at {failures:,} of their points.**"
    yield tables.choice(verify, times)
    yield (
        "Each cell names the fastest code that passed every check, and its median time on one thread as a "
        "multiple of `torch.softmax`'s, or in training of `cross_entropy`'s. Unless a row says otherwise, "
        f"the workload is F and its gradient: {tables.usual_case(times)}. `logesp pick` times yours."
    )
    yield _source(times)


def _accuracy(verify: VerifyDocument) -> Iterator[str]:
    counts = verify.counts
    yield "## Accuracy"
    yield (
        f"Verification **{verify.status}**: {counts.passed:,} cases passed and {counts.failed:,} failed. The "
        "table gives each largest error in units of rounding, over both dtypes, the value and any gradient. "
        "A dagger marks the shared array code. A case is not checked if the method refuses it, or if it or "
        "the exact answer would be too slow. At τ = 0, k = 0 and k = n the four NumPy methods share one "
        "routine."
    )
    yield tables.accuracy(verify)
    yield _folded("Where F holds, for the textbook baselines too", tables.ranges(verify))
    yield _folded("The inputs that come nearest to a bound, or exceed it most", tables.worst_inputs(verify))
    yield _source(verify)


def _cost(benchmarks: BenchmarksDocument, times: Sweeps) -> Iterator[str]:
    yield "## Time, start-up and memory"
    yield "![Time against n, k and τ](times.png)"
    if isinstance(times, TimesDocument):
        method = f"In each of {times.processes} fresh processes, the calls of a point were timed in turn."
    else:
        method = "These times are asv's, so a ratio compares processes that ran minutes apart."
    yield f"{method} The scores are Gaussian, with deviation 3. A line ends where its method gets too slow."
    yield _source(times)
    yield tables.start_up_and_memory(benchmarks)
    yield _source(benchmarks)


def _extra(name: str, extras: Mapping[str, TableDocument]) -> Iterator[str]:
    if not (table := extras.get(name)):
        yield from (f"## {EXTRAS[name][0]}", EXTRAS[name][1])
        return
    yield f"## {table.title}"
    rows = table.rows if table.shown is None else [table.rows[place] for place in table.shown]
    text = tables.markdown(table.columns, rows)
    yield _folded(f"{len(rows)} rows", text) if len(rows) * len(table.columns) > _MOST_CELLS else text
    rest = f"[{name}.json]({name}.json) has all {len(table.rows)} rows." * (len(rows) < len(table.rows))
    yield from filter(None, [f"{table.note} {rest}".strip(), _source(table)])
