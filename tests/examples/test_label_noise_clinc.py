import json
import shutil
import sys
import unicodedata
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))

from label_noise import clinc  # noqa: E402
from label_noise.data import PADDING  # noqa: E402
from label_noise.models import WordBag  # noqa: E402

# The queries in these files are made up. Only their layout is CLINC150's.
FILES = Path(__file__).parent / "label_noise_files"
KITCHEN = ["toast", "boil", "freeze", "chop", "bake"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FILES, tmp_path / "files")


def words(row):
    return row[row != PADDING].tolist()


def test_intents_are_numbered_by_domain_and_out_of_scope_queries_are_left_out():
    pool, test = clinc.load(FILES)
    assert pool.labels.tolist() == [9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 0, 9]
    assert test.labels.tolist() == [0, 6, 8]


def test_words_keep_their_numbers_whatever_their_case_and_punctuation():
    pool, test = clinc.load(FILES)
    assert [len(words(row)) for row in pool.inputs] == [3] * 9 + [6, 3, 3]
    assert words(test.inputs[0]) == words(pool.inputs[1])
    assert words(test.inputs[2]) == []


def test_the_model_sums_the_words_it_was_trained_on_and_ignores_the_rest():
    pool, test = clinc.load(FILES)
    toast_the_bread, mow_the_lawn = pool.inputs[[1, 7]]
    bag = WordBag(pool.inputs[[1, 7]])
    assert len(bag.embeddings) == 5

    def total(row, count):
        return bag(row[:count, None]).sum(dim=0)

    expected = [total(toast_the_bread, 3), total(mow_the_lawn, 2), torch.zeros(bag.embeddings.shape[1])]
    torch.testing.assert_close(bag(test.inputs), torch.stack(expected))
    assert bag(toast_the_bread[:3, None]).any(dim=1).all()
    assert not bag(pool.inputs[[2, 6], :1]).any()


@pytest.mark.parametrize(("encoding", "form"), [("utf-8-sig", "NFC"), ("utf-16", "NFC"), ("utf-8", "NFD")])
def test_files_saved_by_other_editors_are_read_the_same(folder, encoding, form):
    for name in (clinc.QUERIES, clinc.DOMAINS):
        text = unicodedata.normalize(form, (FILES / name).read_text("utf-8"))
        (folder / name).write_text(text, encoding, newline="\r\n")
    torch.testing.assert_close(clinc.load(folder), clinc.load(FILES))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        (clinc.DOMAINS, {"garden": "water"}, "'garden' is not a list of intents"),
        (clinc.DOMAINS, {"garden": ["water", "mow"]}, "'garden' has 2 intents"),
        (clinc.DOMAINS, {"garden": []}, "needs more than 5"),
        (clinc.DOMAINS, {"garden": KITCHEN}, "'toast' more than once"),
        (clinc.DOMAINS, {"shed": list("abcde")}, "no 'train' query for 'a'"),
        (clinc.QUERIES, {"test": []}, "no list of 'test' queries"),
        (
            clinc.QUERIES,
            {"val": [["dig", "dig"], ["fry it", "fry"]]},
            "entry 2 of 'val' has the intent 'fry'",
        ),
        (clinc.QUERIES, {"val": [["dig"]]}, "entry 1 of 'val' is not a pair"),
    ],
)
def test_inconsistent_files_are_refused(folder, name, changes, message):
    (folder / name).write_text(json.dumps(json.loads((FILES / name).read_bytes()) | changes))
    with pytest.raises(ValueError, match=message):
        clinc.load(folder)


@pytest.mark.parametrize(
    ("content", "message"), [("<!DOCTYPE html>", "download the raw file"), ("[]", "a JSON object")]
)
def test_other_files_are_refused(folder, content, message):
    (folder / clinc.QUERIES).write_text(content)
    with pytest.raises(ValueError, match=message):
        clinc.load(folder)
