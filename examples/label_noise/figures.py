"""The figures of the experiment."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from label_noise.results import (
    BASELINE,
    METRICS,
    REGIMES,
    Record,
    View,
    by_noise,
    by_size,
    curve,
    has_curves,
    lead,
    scores,
    views,
)

LOSS_STYLES = {"cross-entropy": ("#333333", "o"), "smooth": ("#0072b2", "s"), "hard": ("#d55e00", "^")}
REGIME_COLOURS = {"losses": "#009e73", "no_decay": "#cc79a7"}
CHECKPOINT_STYLES: dict[str, Record] = {
    "chosen": {"linestyle": "-"},
    "last": {"linestyle": "--", "markerfacecolor": "white"},
}
REGIME_LINES = {"losses": "-", "no_decay": "--"}
CURVES = {"test_top5": "Test top-5 (%)", "test_top1": "Test top-1 (%)", "train_top1": "Training top-1 (%)"}
SWEEPS = {"p": by_noise, "size": by_size}


def figures(results: Record) -> Iterator[tuple[str, Figure]]:
    yield "accuracy.png", accuracy_figure(results)
    yield "lead.png", lead_figure(results)
    if has_curves(results):
        yield "curves_noise.png", curves_figure(results, by_noise(results["rows"]))
        yield "curves_size.png", curves_figure(results, by_size(results["rows"]))


def accuracy_figure(results: Record) -> Figure:
    shown = views(results)
    columns = [(key, regime) for key in SWEEPS for regime in dict.fromkeys(view.regime for view in shown)]
    fig = Figure(figsize=(12, 6.8), layout="constrained")
    fig.suptitle(
        f"Test accuracy on {results['data']} data: mean ± standard deviation over {results['seeds']} seeds"
    )
    for axes, (metric, title) in zip(fig.subplots(2, len(columns)), METRICS.items(), strict=True):
        axes[0].set_ylabel(f"{title} accuracy (%)")
        for ax, (key, regime) in zip(axes, columns, strict=True):
            rows = SWEEPS[key](results["rows"])
            ax.set_title(REGIMES[regime], fontsize="medium")
            for loss in LOSS_STYLES:
                for view in shown:
                    if view.regime == regime:
                        plot_accuracy(ax, rows, key, view, metric, loss)
            label_sweep(ax, rows, key)
    add_legend(fig, columns=3)
    return fig


def plot_accuracy(ax: Axes, rows: list[Record], key: str, view: View, metric: str, loss: str) -> None:
    colour, marker = LOSS_STYLES[loss]
    percent = np.array([scores(row, view, metric, loss) for row in rows])
    ax.errorbar(
        [row[key] for row in rows],
        percent.mean(axis=1),
        percent.std(axis=1, ddof=1),
        color=colour,
        marker=marker,
        markersize=4,
        linewidth=1.2,
        capsize=2,
        label=f"{loss}, {view.checkpoint} checkpoint",
        **CHECKPOINT_STYLES[view.checkpoint],
    )


def lead_figure(results: Record) -> Figure:
    fig = Figure(figsize=(10, 6.8), layout="constrained")
    fig.suptitle(
        f"The smooth loss's lead over {BASELINE} on {results['data']} data: "
        f"mean and 95% interval over {results['seeds']} paired seeds"
    )
    for axes, (metric, title) in zip(fig.subplots(2, 2), METRICS.items(), strict=True):
        axes[0].set_ylabel(f"Lead in {title.lower()} accuracy (points)")
        for ax, (key, sweep) in zip(axes, SWEEPS.items(), strict=True):
            rows = sweep(results["rows"])
            ax.axhline(0, color="black", linewidth=0.8)
            for view in views(results):
                means, margins = np.array([lead(row, view, metric) for row in rows]).T
                ax.errorbar(
                    [row[key] for row in rows],
                    means,
                    margins,
                    color=REGIME_COLOURS[view.regime],
                    marker="o",
                    markersize=4,
                    capsize=2,
                    label=view.title,
                    **CHECKPOINT_STYLES[view.checkpoint],
                )
            label_sweep(ax, rows, key)
    add_legend(fig, columns=2)
    return fig


def curves_figure(results: Record, rows: list[Record]) -> Figure:
    fig = Figure(figsize=(max(8, 2.2 * len(rows)), 8), layout="constrained")
    fig.suptitle(f"Learning curves on {results['data']} data: mean and range over {results['seeds']} seeds")
    grid = fig.subplots(len(CURVES), len(rows), sharex=True, squeeze=False)
    for axes, row in zip(grid.T, rows, strict=True):
        axes[0].set_title(f"{row['size']:,} samples, p={row['p']:g}", fontsize="medium")
        axes[-1].set_xlabel("Step")
        for ax, name in zip(axes, CURVES, strict=True):
            plot_curves(ax, results["checkpoints"], row, name)
    for ax, title in zip(grid[:, 0], CURVES.values(), strict=True):
        ax.set_ylabel(title)
    add_legend(fig, columns=3)
    return fig


def plot_curves(ax: Axes, steps: list[int], row: Record, name: str) -> None:
    for loss, (colour, _) in LOSS_STYLES.items():
        for regime, line in REGIME_LINES.items():
            percent = curve(row[regime][loss], name)
            label = f"{loss}, {REGIMES[regime].lower()}"
            ax.plot(steps, percent.mean(axis=0), line, color=colour, linewidth=1.2, label=label)
            ax.fill_between(steps, percent.min(axis=0), percent.max(axis=0), color=colour, alpha=0.15, lw=0)
    if name != "train_top1":
        # The climb from chance would flatten the gaps between the losses.
        ends = [curve(row[regime][loss], name)[:, -1] for regime in REGIMES for loss in (BASELINE, "smooth")]
        peak = max(curve(result, name).max() for regime in REGIMES for result in row[regime].values())
        low = float(np.min(ends))
        span = max(peak - low, 2)
        ax.set_ylim(max(0, low - span), peak + 0.15 * span)
    ax.grid(alpha=0.25)


def label_sweep(ax: Axes, rows: list[Record], key: str) -> None:
    if key == "size":
        ax.set_xscale("log")
        ax.minorticks_off()
        ax.set_xlabel(f"Training samples (p={rows[0]['p']:g})")
    else:
        ax.set_xlabel(f"Noise p ({rows[0]['size']:,} samples)")
    ax.set_xticks([row[key] for row in rows], [f"{row[key]:,g}" for row in rows], fontsize="small")
    ax.grid(alpha=0.25)


def add_legend(fig: Figure, columns: int) -> None:
    handles, labels = fig.axes[0].get_legend_handles_labels()
    fig.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, handlelength=3)
