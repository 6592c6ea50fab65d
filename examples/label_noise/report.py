"""The page of the experiment: fixed text on the data and the method, around computed tables."""

from pathlib import Path

from label_noise import clinc
from label_noise.data import CLASS_SPREAD, CLASSES, FEATURES, GROUP_SPREAD
from label_noise.figures import figures
from label_noise.models import EMBEDDING, HIDDEN
from label_noise.protocol import RATE_TRIALS, TRAINING_SAMPLE
from label_noise.results import BASELINE, Record, has_curves, views
from label_noise.tables import accuracy_table, summary_table, tuning_table
from label_noise.training import DISTANT, GRID_RATIO, LOCAL_TRIALS, START_DECAY, START_RATE

UNRECORDED = {"classes": CLASSES, "batch": 128}  # Results without learning curves also lack these.

DATA = {
    "CLINC150": f"""\
The data are CLINC150: short queries to an assistant, each with one of 150 intents in 10 domains. Crowd
workers wrote them for Larson et al., "An Evaluation Dataset for Intent Classification and Out-of-Scope
Prediction" (EMNLP 2019), and the licence is CC BY 3.0. The intents are ordered by domain, so a group is five
intents of one domain. Training and validation sets are drawn from the `train` and `val` parts together, the
test set is the `test` part, and the out-of-scope queries are left out. The model sums word embeddings of
size {EMBEDDING}, learned from scratch, and has one hidden layer of {HIDDEN} units.""",
    "generated": f"""\
**The data are generated.** They are Gaussian clusters in {FEATURES} dimensions: the standard deviation is
{GROUP_SPREAD} for group centres, {CLASS_SPREAD} for class centres around them, and 1 for samples. The model
is an MLP with one hidden layer. Without label noise, the class probabilities of such clusters are a softmax
of linear scores, which suits cross-entropy.""",
    "CIFAR-100": """\
The data are CIFAR-100, without augmentation. The model has three convolutional layers.""",
}

TUNED_VIEW = """\
- **Tuned** models have a learning rate and a weight decay tuned for their loss and setting.
- The **chosen** checkpoint has the best top-5 accuracy on the noisy validation data."""

OTHER_VIEWS = """
- Models with **no weight decay** keep, in every setting, the learning rate tuned for their loss in the first.
  They show what a loss does when nothing else holds back overfitting. Their rates can differ between losses.
- The **last** checkpoint is the end of training."""

CURVES = f"""
## Learning curves

The test panels leave out the climb from chance, and a hard loss that fails can lie below them. Training
accuracy is measured against the noisy labels of at most {TRAINING_SAMPLE:,} samples.

![Learning curves at each level of label noise](curves_noise.png)

![Learning curves at each size of the training set](curves_size.png)
"""

README = """\
# The top-5 losses under label noise and with less data

<!-- Written by examples/label_noise.py. Do not edit. -->

Berrada, Zisserman and Kumar (ICLR 2018) report that their smooth top-k loss withstands label noise and
overfitting better than cross-entropy, and that the loss must be smooth to train well. This run compares
cross-entropy, the smooth loss (k=5, τ=1, α=1) and the hard loss (τ=0) on {classes} classes in groups of 5.
With probability p, a training or validation label is redrawn from its group, itself included. Test labels
are clean.

{data_note}

{view_note}

![The lead of the smooth loss over cross-entropy against label noise and training set size](lead.png)

## Findings

The lead is the smooth loss's test accuracy less the other's, in percentage points and paired by seed. The
smooth loss is ahead or behind in a setting when the 95% interval of its lead excludes zero.

### Against cross-entropy, in {settings} settings

{against_baseline}

### Against the hard loss

{against_hard}

## Limits

- The paper trains deep convolutional nets on images by SGD for 120 to 300 epochs. This is a small model on a
  short schedule, so it tests the paper's claims and does not reproduce its figures.
- The intervals are Student's t over {seeds} seeds, uncorrected for the number of comparisons. They leave out
  the luck of tuning and of the one test set, so read small differences with caution.
- τ and α are not tuned, and no loss has dropout or label smoothing.
- Trials are ranked by the top-5 accuracy of their best checkpoint, so nothing is tuned for top-1 or for the
  end of training. The search uses one seed and noisy labels, so it can miss a better setting.
- The validation set does not shrink with the training set, which flatters every loss at the small sizes.
{curves}
## Test accuracy

![Test accuracy of the three losses against label noise and training set size](accuracy.png)

Accuracies are in percent, as mean ± standard deviation over {seeds} seeds. The lead over cross-entropy is a
mean ± the half-width of its 95% interval, in bold where that excludes zero. At p=1 a label names only its
group, so no loss can expect a top-1 accuracy above 20%.

{accuracy}

## Method

- Labels are redrawn once before training, by the rule in the paper's code. That code keeps its validation
  labels clean. Here they are as noisy as the training labels, as they would be in practice.
- Each model takes {steps:,} AdamW steps on batches of {batch}, with a cosine schedule. Adam's steps do not
  depend on the gradient's size, which for the top-k losses is 1/k of cross-entropy's.
- Each loss gets {trials} tuning trials in each setting. The search starts at learning rate {rate} and weight
  decay {decay}, and moves outwards from its best trials by factors of {ratio:g}, without bounds.{schedule}
- Top-5 accuracy on {validation:,} validation samples chooses the trial and each model's checkpoint. The
  {test:,} test samples play no part in any choice.
- Tuning has a seed of its own. Each reported seed draws new training and validation sets, noise, initial
  weights and batches, the same for every loss.

The chosen learning rate / weight decay follow. An asterisk marks a choice at the edge of what was tried: the
trials ran out before all of its neighbours were scored. [results.json](results.json) has every trial and
seed.

{tuning}

## Reproducing

`--clinc150 DIR` reads `{queries}` and `{domains}` from DIR. Download both from
<{source}>. This command reproduces the results:

```
{command}
```

They took {processor_seconds:,} s of processor time on {machine[cpu]} (device {device}, threads {threads}),
with Python {machine[python]} and torch {machine[versions][torch]}. `--render --out DIR` redraws the page and
the figures from the `results.json` in DIR, without data or training.

With no data option the example runs on generated clusters. `--cifar100 DIR` reads `train.bin` and `test.bin`
of CIFAR-100's binary version and trains a small convolutional net. `--help` lists the other options.
"""


def write(results: Record, directory: Path) -> None:
    (directory / "README.md").write_text(readme(results), encoding="utf-8")
    for name, figure in figures(results):
        figure.savefig(directory / name, dpi=110)


def readme(results: Record) -> str:
    rows, full = results["rows"], has_curves(results)
    return README.format(
        **(UNRECORDED | results),
        data_note=DATA[results["data"]],
        view_note=TUNED_VIEW + OTHER_VIEWS if full else TUNED_VIEW,
        settings=len(rows),
        against_baseline=summary_table(results, BASELINE),
        against_hard=summary_table(results, "hard"),
        curves=CURVES if full else "",
        accuracy="\n\n".join(f"### {view.title}\n\n{accuracy_table(rows, view)}" for view in views(results)),
        schedule=schedule(results) if full else "",
        tuning=tuning_table(rows),
        rate=START_RATE,
        decay=START_DECAY,
        ratio=GRID_RATIO,
        queries=clinc.QUERIES,
        domains=clinc.DOMAINS,
        source=clinc.SOURCE,
    )


def schedule(results: Record) -> str:
    size, checkpoints = results["rows"][0]["size"], len(results["checkpoints"])
    passes = results["steps"] * results["batch"] / size
    lines = [
        f"With no weight decay, each loss gets {min(results['trials'], RATE_TRIALS)} trials of the rate.",
        f"Training makes {passes:.0f} passes over {size:,} samples, and more over a smaller set. Its "
        f"{checkpoints} checkpoints are closest at the start, where a model that overfits peaks briefly.",
    ]
    if results["trials"] > LOCAL_TRIALS:
        points = ", ".join(f"{point.learning_rate:.2g} / {point.weight_decay:.2g}" for point in DISTANT)
        distant = (
            f"After {LOCAL_TRIALS} trials the search also tries the rates / decays {points}, for every loss. "
            "The first two were picked for cross-entropy's validation accuracy on noisy CLINC150, which has "
            "a peak near them that the local search misses."
        )
        lines.insert(0, distant)
    return "".join(f"\n- {line}" for line in lines)
