import json
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("matplotlib")
sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))

from label_noise import (  # noqa: E402
    command,
    data,
    figures,
    models,
    protocol,
    report,
    tables,
    training,
)
from label_noise import results as record  # noqa: E402

FILES = Path(__file__).parent / "label_noise_files"
MLP = partial(models.mlp, classes=100)
TINY = ["--noise", "0", "1", "--sizes", "100", "50", "--validation", "50", "--trials", "2", "--seeds", "2"]


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def cifar_records(count, seed=0):
    """As in the real files, the classes of a group are not neighbours."""
    rng = np.random.default_rng(seed)
    records = rng.integers(256, size=(count, 3074), dtype=np.uint8)
    records[:, 1] = rng.permutation(count) % 100
    records[:, 0] = records[:, 1] % 20
    return records


@pytest.fixture
def cifar(tmp_path):
    cifar_records(200).tofile(tmp_path / "train.bin")
    cifar_records(100, seed=1).tofile(tmp_path / "test.bin")
    return tmp_path


@pytest.mark.parametrize("p", [0, 0.4, 1])
def test_noise_is_uniform_within_the_group(p):
    labels = torch.arange(200_000) % 100
    noisy = data.redraw_labels(labels, p, torch.Generator().manual_seed(0))
    assert torch.equal(noisy // 5, labels // 5)
    transitions = torch.bincount(labels % 5 * 5 + noisy % 5, minlength=25).view(5, 5) / 40_000
    np.testing.assert_allclose(transitions, (1 - p) * np.eye(5) + p / 5, rtol=0.06)


def test_validation_is_disjoint_and_as_noisy_as_training_and_test_is_clean():
    rows = torch.arange(10_000)
    pool, test = data.Samples(rows, rows % 100), data.Samples(rows, rows % 100)
    splits = data.split(pool, test, 6000, 4000, p=0.5, seed=0)
    assert len({*splits.train.inputs.tolist(), *splits.validation.inputs.tolist()}) == 10_000
    wrong = [(part.labels != part.inputs % 100).float().mean().item() for part in splits]
    assert wrong == [pytest.approx(0.4, abs=0.03), pytest.approx(0.4, abs=0.03), 0]


def test_cifar_pixels_are_planes_and_classes_are_renumbered_by_group(cifar):
    records = cifar_records(200)
    samples = data.read_cifar100(cifar / "train.bin")
    assert samples.inputs.shape == (200, 3, 32, 32)
    np.testing.assert_array_equal(samples.inputs[:, 2, 3, 7], records[:, 2 + 2 * 1024 + 3 * 32 + 7])
    np.testing.assert_array_equal(samples.labels, 5 * records[:, 0] + records[:, 1] // 20)


def test_cifar_is_standardised_by_the_training_file_alone(cifar):
    records = cifar_records(100)
    records[:, 2:] = 255
    records.tofile(cifar / "test.bin")
    pool, test = data.load_cifar100(cifar)
    np.testing.assert_allclose(pool.inputs.mean(dim=(0, 2, 3)), 0, atol=1e-4)
    np.testing.assert_allclose(test.inputs, 3**0.5, rtol=0.02)


@pytest.mark.parametrize("length", [0, 3073, 100 * 3074 - 1])
def test_a_truncated_cifar_file_is_refused(tmp_path, length):
    (tmp_path / "train.bin").write_bytes(cifar_records(100).tobytes()[:length])
    with pytest.raises(ValueError, match="truncated"):
        data.read_cifar100(tmp_path / "train.bin")


@pytest.mark.parametrize(("column", "value"), [(0, 20), (0, 3), (1, 100), (1, 3)])
def test_inconsistent_cifar_labels_are_refused(tmp_path, column, value):
    records = cifar_records(100)
    records[records[:, 1] == 0, column] = value
    records.tofile(tmp_path / "train.bin")
    with pytest.raises(ValueError, match="100 classes in 20 groups"):
        data.read_cifar100(tmp_path / "train.bin")


def test_accuracy_counts_ranks_and_gives_ties_and_nan_nothing():
    scores = torch.cat(
        [torch.arange(100.0).expand(3, 100), torch.zeros(1, 100), torch.full((1, 100), np.nan)]
    )
    samples = data.Samples(scores, torch.tensor([99, 95, 94, 0, 0]))
    assert training.accuracy(torch.nn.Identity(), samples) == (0.2, 0.4)


def test_search_spends_its_trials_and_surrounds_a_distant_peak():
    peak = training.Point(-2, 2)
    curves = training.search(
        lambda at: [-abs(at.row + 2) - abs(at.column - 2), -99], training.Point(0, 0), 20
    )
    assert len(curves) == 20
    assert training.rank(curves)[0] == peak
    assert set(peak.neighbours()) <= curves.keys()


def test_a_long_search_finds_a_peak_beyond_a_valley():
    def validate(at):
        return [1 if at == training.Point(3, 1) else -abs(at.row + 1) - abs(at.column + 1)]

    best = [training.rank(training.search(validate, training.Point(0, 0), trials))[0] for trials in (14, 18)]
    assert best == [training.Point(-1, -1), training.Point(3, 1)]


def test_a_search_without_weight_decay_moves_only_the_rate():
    curves = training.search(lambda at: [-abs(at.row - 2)], training.Point(0, None), 5)
    assert {(at.row, at.weight_decay) for at in curves} == {(row, 0) for row in range(-1, 4)}


@pytest.mark.parametrize("steps", [1, 7, 800])
def test_the_last_checkpoint_is_the_end_of_training(steps):
    checkpoints = training.checkpoint_steps(steps)
    assert checkpoints[0] >= 1
    assert checkpoints[-1] == steps


@pytest.mark.parametrize("loss", command.LOSSES)
def test_each_loss_learns(loss):
    train, _, test = data.split(*data.generate(1000, 500), 200, 500, p=0, seed=0)
    trainer = training.Trainer(MLP, command.LOSSES[loss], steps=60, batch=128)
    first, *_, last = trainer.fit(train, training.Point(1, -3), seed=0)
    assert training.accuracy(first, test).top5 < 0.25 < training.accuracy(last, test).top5


def test_a_model_is_tested_at_its_best_validation_checkpoint(monkeypatch):
    curves = {"validation_top5": [0.2, 0.6, 0.5], "test_top1": [0.1, 0.2, 0.3], "test_top5": [0.7, 0.8, 0.9]}
    monkeypatch.setattr(protocol, "follow", lambda *_: curves)
    trainer = training.Trainer(MLP, command.LOSSES["smooth"], steps=3, batch=1)
    trials = {training.Point(0, 0): [0.5, 0.5], training.Point(1, 0): [0.6, 0.4]}
    result = protocol.measure(trainer, lambda _: None, trials, seeds=1)
    assert result["learning_rate"] == pytest.approx(0.03)
    assert (result["chosen_steps"], result["top1"], result["top5"]) == ([2], [0.2], [0.8])


def test_selection_follows_validation_data_and_never_test_data():
    splits = data.split(*data.generate(400, 200), 200, 200, p=0, seed=0)
    trainers = {"smooth": training.Trainer(MLP, command.LOSSES["smooth"], steps=4, batch=128)}

    def run_on(drawn):
        return next(protocol.run(trainers, lambda *_: drawn, [(200, 0)], trials=2, seeds=2))

    def changed_by_spoiling(part, regime):
        inputs, labels = getattr(splits, part)
        spoiled = splits._replace(**{part: data.Samples(-inputs, labels.roll(50))})
        before, after = clean[regime]["smooth"], run_on(spoiled)[regime]["smooth"]
        return {key for key in before if before[key] != after[key]}

    clean = run_on(splits)
    for regime in record.REGIMES:
        assert changed_by_spoiling("test", regime) == {"top1", "top5", "curves"}
        assert changed_by_spoiling("validation", regime) >= {"trials", "chosen_steps"}


def test_the_losses_share_each_seeds_weights_and_batches():
    train = data.generate(1000, 1)[0]

    def batches(loss, seed):
        seen = []

        def network(inputs):
            model = MLP(inputs)
            seen.append(model[0].weight.detach().clone())
            model.register_forward_pre_hook(lambda _, batch: seen.extend(batch))
            return model

        list(training.Trainer(network, command.LOSSES[loss], 3, 8).fit(train, training.Point(0, 0), seed))
        return torch.cat(seen)

    assert torch.equal(batches("smooth", 1), batches("cross-entropy", 1))
    assert not torch.equal(batches("smooth", 1), batches("smooth", 2))


def made_up_row(p, cross_entropy, smooth):
    accuracies = {"cross-entropy": cross_entropy, "smooth": smooth}
    losses = {loss: {"top1": values, "top5": values} for loss, values in accuracies.items()}
    return {"size": 1000, "p": p, "losses": losses}


def test_findings_pair_the_seeds_and_report_a_defeat():
    smooth = [0.5, 0.6, 0.7]
    baselines = {0: [0.55, 0.65, 0.75], 0.2: [0.51, 0.62, 0.73], 0.6: [0.48, 0.58, 0.68], 1: [0.4, 0.5, 0.6]}
    rows = [made_up_row(p, baseline, smooth) for p, baseline in baselines.items()]
    assert record.lead(rows[1], record.VIEWS[0], "top5") == pytest.approx((-2, 2.4841), abs=1e-4)
    assert "| Top-5 | Tuned, chosen checkpoint | 2 | 1 | 1 | -5.0 to +10.0 |" in tables.summary_table(
        {"rows": rows}, "cross-entropy"
    )
    assert "| 1,000 | 0.2 | 62.0 ± 11.0 | 60.0 ± 10.0 | -2.0 ± 2.5 |" in tables.accuracy_table(
        rows, record.VIEWS[0]
    )


def test_the_last_view_reads_the_end_of_each_curve():
    result = {"top5": [0.9, 0.8], "curves": {"test_top5": [[0.1, 0.9, 0.7], [0.8, 0.6, 0.5]]}}
    row = {"no_decay": {"smooth": result}}
    assert record.scores(row, record.VIEWS[3], "top5", "smooth") == pytest.approx([70, 50])


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing costs more than a tiny run, so only some tests pay for it."""
    monkeypatch.setattr(report, "figures", lambda _: [])


def run(out, *options):
    command.main([*TINY, "--steps", "1", "--out", str(out), *options])
    return json.loads((out / "results.json").read_text()), (out / "README.md").read_text(encoding="utf-8")


def linked_figures(folder):
    names = re.findall(r"!\[.*\]\((.*)\)", (folder / "README.md").read_text(encoding="utf-8"))
    assert sorted(names) == sorted(path.name for path in folder.glob("*.png"))
    assert all((folder / name).read_bytes().startswith(b"\x89PNG") for name in names)
    return names


def keys(value):
    """The path to every value in a JSON document, with the items of a list taken as one."""
    if isinstance(value, list):
        return set().union(*map(keys, value))
    if isinstance(value, dict):
        return {(name, *path) for name, item in value.items() for path in keys(item)}
    return {()}


@pytest.mark.usefixtures("no_figures")
def test_a_generated_run_tunes_equally_and_keeps_the_released_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "generate", lambda small=data.generate, **_: small(200, 100))
    results, readme = run(tmp_path)
    assert [(row["size"], row["p"]) for row in results["rows"]] == [(100, 0), (100, 1), (50, 0)]
    for row in results["rows"]:
        for regime in record.REGIMES:
            assert [len(result["trials"]) for result in row[regime].values()] == [2, 2, 2]
            assert all(result["at_edge"] for result in row[regime].values())
        assert [result["weight_decay"] for result in row["no_decay"].values()] == [0, 0, 0]
    released = json.loads((FILES / "results_0.1.0.json").read_text())
    assert keys(released | {"machine": None}) <= keys(results | {"machine": None})
    assert "The data are generated" in readme


@pytest.mark.usefixtures("no_figures")
def test_cifar_run(cifar, monkeypatch):
    monkeypatch.setattr(command, "CIFAR100", command.CIFAR100._replace(batch=4))
    options = ["--noise", "1", "--sizes", "20", "--validation", "10", "--trials=1"]
    results, readme = run(cifar / "out", "--cifar100", str(cifar), *options)
    assert (results["data"], results["test"]) == ("CIFAR-100", 100)
    assert "The data are CIFAR-100" in readme


def test_a_clinc_run_credits_the_authors_and_draws_its_figures(tmp_path):
    results, readme = run(
        tmp_path, "--clinc150", str(FILES), "--noise", "1", "--sizes", "8", "--validation", "4"
    )
    assert [results[key] for key in ("data", "classes", "pool", "test")] == ["CLINC150", 10, 12, 3]
    assert all(words in readme for words in ("Larson et al.", "CC BY 3.0", "github.com/clinc/oos-eval"))
    assert len(linked_figures(tmp_path)) == 4


@pytest.mark.usefixtures("no_figures")
def test_results_of_the_first_release_are_rendered_and_left_alone(tmp_path):
    shutil.copy(FILES / "results_0.1.0.json", tmp_path / "results.json")
    command.main(["--render", "--out", str(tmp_path)])
    assert (tmp_path / "results.json").read_bytes() == (FILES / "results_0.1.0.json").read_bytes()
    assert [name for name, _ in figures.figures(record.load(tmp_path))] == ["accuracy.png", "lead.png"]
    assert "curves" not in (tmp_path / "README.md").read_text(encoding="utf-8")
    top5 = record.load(tmp_path)["rows"][0]["losses"]["cross-entropy"]["top5"]
    assert f"| 500 | 0 | {100 * np.mean(top5):.1f} ±" in (tmp_path / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("content", "message"), [("{", "not valid JSON"), ("[]", "not written by")])
def test_render_refuses_other_files(tmp_path, capsys, content, message):
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(SystemExit):
        command.main(["--render", "--out", str(tmp_path)])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--noise", "1.5"], "from 0 to 1"),
        (["--seeds", "1"], "at least 2"),
        (["--steps", "0"], "must be positive"),
        (["--sizes", "100000"], "more than the 100,000"),
        (["--cifar100", "no-such-folder"], "train.bin"),
        (["--clinc150", "no-such-folder"], "github.com/clinc/oos-eval"),
        (["--clinc150", "a", "--cifar100", "b"], "not allowed with"),
        (["--device", "abacus"], "cannot use --device abacus"),
        (["--render"], "folder of an earlier run"),
    ],
)
def test_bad_options_get_a_message(tmp_path, capsys, options, message):
    with pytest.raises(SystemExit):
        run(tmp_path, *options)
    assert message in capsys.readouterr().err


def test_the_published_readme_is_what_the_script_writes(request):
    published = request.config.rootpath / "reports/label_noise"
    assert (published / "README.md").read_text(encoding="utf-8") == report.readme(record.load(published))
    assert len(linked_figures(published)) == 4
