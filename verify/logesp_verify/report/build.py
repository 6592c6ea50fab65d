"""From saved results to a folder. Nothing is written until everything has been read and drawn."""

from pathlib import Path

from logesp_verify.report import condense, figures
from logesp_verify.report.benchmarks import BenchmarksDocument, Sweeps, TimesDocument
from logesp_verify.report.inputs import load
from logesp_verify.report.page import EXTRAS, page
from logesp_verify.report.pooling import pooled
from logesp_verify.support.atomic import write_atomically
from logesp_verify.support.documents import TableDocument
from logesp_verify.sweep.document import VerifyDocument


def build(source: Path, out: Path) -> Path:
    """Render the results in ``source`` into ``out``, and return the path of the page."""
    path = source / "verify.json"
    verify = load(path, VerifyDocument, f"make it with: logesp verify --full --out {path}")
    path = source / "stability.json"
    stability = load(path, VerifyDocument, "make it again, or delete it") if path.exists() else verify
    benchmarks = _benchmarks(source)
    times = _times(source, benchmarks)
    extras = {
        name: load(path, TableDocument, "make it again, or delete it")
        for name in EXTRAS
        if (path := source / f"{name}.json").exists()
    }
    files: dict[str, bytes | str] = {
        **figures.draw(stability, times),
        "benchmarks.json": condense.dumps(benchmarks),
        "README.md": page(verify, stability, benchmarks, times, extras, (out / "label_noise").is_dir()),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(out / name, content)
    return out / "README.md"


def _times(source: Path, benchmarks: BenchmarksDocument) -> Sweeps:
    """The times taken side by side, unless asv has run since."""
    if (path := source / "times.json").exists():
        times = load(path, TimesDocument, "delete it, or run: make times")
        if times.measured >= benchmarks.measured:
            return times
    return pooled(benchmarks)


def _benchmarks(source: Path) -> BenchmarksDocument:
    """The later of the saved document and asv's last whole run, which lies beside ``source``."""
    path = source / "benchmarks.json"
    fresh = condense.latest(source.resolve().parent / ".asv" / "results")
    if fresh and not path.exists():
        return fresh
    saved = load(path, BenchmarksDocument, f"{'delete it and ' if path.exists() else ''}run: make bench")
    return fresh if fresh and fresh.measured >= saved.measured else saved
