"""The report's text."""

from collections.abc import Iterator, Mapping

from logesp_verify.report import notation, tables
from logesp_verify.report.benchmarks import BenchmarksDocument, Sweeps, TimesDocument
from logesp_verify.report.ranking import select
from logesp_verify.support.documents import MeasuredDocument, TableDocument
from logesp_verify.support.machine import Machine
from logesp_verify.support.timing import LEAST_NOISE
from logesp_verify.sweep.document import VerifyDocument

#: Optional table documents by file name, with the heading and text that stand in for an absent one.
EXTRAS = {
    "mutation": ("Faults that verify catches", "Not measured."),
    "kernel_mutation": ("Faults in the kernels' source", "Not measured."),
    "speed": ("Speed targets", "Not measured."),
    "single_files": ("The single files", "Not measured."),
    "others": ("Other implementations", "Not measured."),
    "gpu": ("GPU", "Not measured: nothing was measured on a GPU."),
}


def page(
    verify: VerifyDocument,
    benchmarks: BenchmarksDocument,
    times: Sweeps,
    extras: Mapping[str, TableDocument],
    label_noise: bool,
) -> str:
    parts = [
        "# Results",
        "`logesp report` writes this page from saved JSON, and `make report` measures it all again.",
        *_choice(verify, benchmarks, times),
        *_accuracy(verify),
        *_cost(benchmarks, times),
        *_extras(extras),
    ]
    if label_noise:
        parts += ["## Label noise", "See [training with noisy labels](label_noise/)."]
    sources: dict[str, MeasuredDocument] = {
        "Accuracy": verify,
        f"Time, {times.measured}": times,
        f"Start-up and memory, {benchmarks.measured}": benchmarks,
    }
    sources |= {table.title: table for table in extras.values()}
    rows = [[what, f"`{each.command}`", *_machine(each.machine)] for what, each in sources.items()]
    columns = ["Results", "Command", "Commit", "Hardware", "Versions"]
    return "\n\n".join([*parts, "## How it was measured", tables.markdown(columns, rows)]) + "\n"


def _choice(verify: VerifyDocument, benchmarks: BenchmarksDocument, times: Sweeps) -> Iterator[str]:
    yield "## Which method to use when"
    if times.quick:
        yield "**These times come from a quick pass, one sample each. Do not rely on them.**"
    if failures := len(select([*times.timed_points(), *benchmarks.memory], value="failed")):
        yield f"**The benchmarks failed at {failures:,} of their points**, which the figures mark."
    yield tables.choice(verify, benchmarks, times)
    yield (
        "Each cell names the fastest of the implementations that passed every check, on one CPU thread. It "
        "gives the median time as a multiple of the yardstick's, with the quartiles of that ratio. A time "
        "is a median ± half the distance between its quartiles. Two implementations tie if their "
        f"interquartile ranges come within {LEAST_NOISE:.0%}. `logesp pick` answers for your own workload "
        "and machine."
    )


def _accuracy(verify: VerifyDocument) -> Iterator[str]:
    counts = verify.counts
    yield "## Accuracy"
    yield "![Error against τ for every method and baseline](error_against_tau.png)"
    text = (
        f"Verification **{verify.status}**: {counts.passed:,} cases passed and {counts.failed:,} "
        "failed. One unit is about what rounding alone would cost; errors under 0.1 are drawn at 0.1. The "
        "dashed lines are textbook algorithms, which promise nothing."
    )
    if select(verify.candidates, everyday_only=True):
        text += " They were given only ordinary logits at k = 5, and the methods the hard cases too."
    yield text + (
        " `log_tree` is not the code of Berrada et al.: it lacks the step that stabilises their gradient. At "
        "τ = 0, k = 0 and k = n all the methods but `simd` share one routine."
    )
    yield tables.accuracy(verify)
    yield (
        "A case is not checked if the method refuses it, or if the method or the exact answer would be too "
        "slow. The largest n is the largest at which any quantity was checked."
    )
    yield "### Largest errors"
    yield (
        "In units of rounding of that dtype, over every case, for the value and any gradient. A dagger marks "
        "the array code that the methods share for a quantity with no kernel of their own."
    )
    yield tables.largest_errors(verify)
    yield "### Worst inputs"
    yield "For each, the error that is largest against the bound it is held to."
    yield tables.worst_inputs(verify)


def _cost(benchmarks: BenchmarksDocument, times: Sweeps) -> Iterator[str]:
    yield "## Time"
    if isinstance(times, TimesDocument):
        yield (
            f"In each of {times.processes} fresh processes, the implementations and the yardstick of a point "
            "were timed in turn on the same scores. Medians and quartiles are over the processes."
        )
    else:
        yield (
            "These times are asv's. It gives each point a process of its own, so a ratio compares times "
            "taken minutes apart. `make times` measures them side by side."
        )
    yield "A point on several sweeps has the same reading in each. The scores are Gaussian, with deviation 3."
    yield "![Time against the number of classes](time_against_n.png)"
    yield "![Time against k](time_against_k.png)"
    yield "![Time against τ](time_against_tau.png)"
    yield "![The ratio to a softmax over n and k](fastest.png)"
    yield "### Batch and dtype"
    yield f"F and its gradient at {notation.case(times.batch[0], 'rows dtype')}."
    yield tables.batch_and_dtype(times)
    yield "### Start-up"
    yield "In a new process, with compiled kernels on disk. A first call imports what the method needs."
    yield tables.startup(benchmarks)
    yield "## Memory"
    yield "![Peak memory of each method](memory.png)"


def _extras(extras: Mapping[str, TableDocument]) -> Iterator[str]:
    for name, (heading, absent) in EXTRAS.items():
        if table := extras.get(name):
            yield f"## {table.title}"
            yield tables.markdown(table.columns, table.rows)
            yield from filter(None, [table.note])
        else:
            yield from (f"## {heading}", absent)


def _machine(machine: Machine) -> list[str]:
    versions = [("Python", machine["python"]), *sorted(machine["versions"].items())]
    return [
        machine["commit"] or "unknown",
        f"{machine['cpu']}, {machine['cores'] or 'unknown'} cores, {machine['system']}",
        ", ".join(f"{name} {version}" for name, version in versions),
    ]
