"""Columns of labels, and columns of whole numbers that may be."""

import io
import tracemalloc

import numpy as np
import pytest

from logesp_verify.scorefile import ScoreFile, ScoreFileError, guards, read_scores

SCORES = [[1.5, 2.5, 3.5], [0.5, 0.25, 1.5]]
LABELS = np.array([2, 0], np.int64)


def saved(save, *arrays, **options):
    file = io.BytesIO()
    save(file, *arrays, **options)
    return file.getvalue()


def check(result):
    assert (result.scores.tolist(), result.shape) == (SCORES, (2, 3))
    np.testing.assert_array_equal(result.labels, LABELS, strict=True)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("a,b,c,label\n1.5,2.5,3.5,2\n0.5,0.25,1.5,0\n", "label"),
        ("a,b,c,gold\n1.5,2.5,3.5,2.0\n0.5,0.25,1.5,0.0\n", "gold"),
        ("a;target;b;c\n1,5;2;2,5;3,5\n0,5;0;0,25;1,5\n", "target"),
        (",0,1,2,label\n0,1.5,2.5,3.5,2\n1,0.5,0.25,1.5,0\n", "label"),
        ("0,1,2,gold\n1.5,2.5,3.5,2\n0.5,0.25,1.5,0\n", "gold"),
        ("id,gold,a,b,c\n17,2,1.5,2.5,3.5\n4,0,0.5,0.25,1.5\n", "gold"),
        ('"a" "b" "c" "gold"\n"1" 1.5 2.5 3.5 2\n"2" 0.5 0.25 1.5 0\n', "gold"),
        ("img 7\t1.5\t2.5\t3.5\t2\nimg 8\t0.5\t0.25\t1.5\t0\n", "4"),
        ("cat\tdog\ttype 2\ty\n1.5\t2.5\t3.5\ttype 2\n0.5\t0.25\t1.5\tcat\n", "3"),
    ],
)
def test_the_message_names_the_option_that_reads_the_labels(read, text, column):
    with pytest.raises(ScoreFileError, match=f"--labels {column} "):
        read(text)
    check(read(text, labels=column))


def test_classes_whose_names_spell_numbers(read):
    check(read("1,2,3,y\n1.5,2.5,3.5,3\n0.5,0.25,1.5,1\n", labels="y"))
    check(read("None,b,NA,y\n1.5,2.5,3.5,NA\n0.5,0.25,1.5,None\n", labels="y"))


@pytest.mark.parametrize(
    "text",
    [
        "label,a,b,c\n2,1.5,2.5,3.5\n0,0.5,0.25,1.5\n",
        "label,a,b,c\nc,1.5,2.5,3.5\na,0.5,0.25,1.5\n",
        "label,0,1,2\n2,1.5,2.5,3.5\n0,0.5,0.25,1.5\n",
        "label,file,a,b,c\n2,x.png,1.5,2.5,3.5\n0,y.png,0.5,0.25,1.5\n",
    ],
)
def test_labels_in_the_first_column(read, text):
    for column in "label", "Label", 0:
        check(read(text, labels=column))
    if "file" not in text:
        check(read(text, labels=0, index=True))
        assert read(text).scores.tolist() == SCORES


@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize("save", [np.savetxt, np.save, np.savez])
def test_a_column_stack(read, save, position):
    content = saved(save, np.insert(SCORES, position, LABELS, axis=1))
    check(read(content, labels=position))
    check(read(content, labels=position - 4))
    if position in (1, 2):
        assert f"whole numbers at position {position}" in read(content).description
    for options in {0: [{}], 3: [{}, {"index": False}]}.get(position, []):
        with pytest.raises(ScoreFileError, match=f"--labels {position} "):
            read(content, **options)
    for options in [{"labels": "none"}] + [{"index": False}] * (position == 0):
        result = read(content, **options)
        assert (result.shape, result.labels) == ((2, 4), None)
        assert f"whole numbers at position {position}" in result.description


def test_the_header_of_savetxt_names_columns(read):
    check(read(saved(np.savetxt, np.column_stack([SCORES, LABELS]), header="a b c y"), labels="y"))


def test_labels_beside_the_scores(read):
    check(read(saved(np.savez, logits=SCORES, y=LABELS.astype("u1")), labels="y"))
    check(read(saved(np.savez, logits=SCORES, y=LABELS[:, None], z=[1]), labels="y", key="logits"))
    with pytest.raises(ScoreFileError, match=r"'y' has shape \(2, 3\).*one label a row"):
        read(saved(np.savez, logits=SCORES, y=np.eye(2, 3)), labels="y")
    with pytest.raises(ScoreFileError, match=r"'z' is neither .* 'logits', 'y'"):
        read(saved(np.savez, logits=SCORES, y=LABELS), labels="z")


def test_an_npy_with_labels_stays_unloaded(tmp_path, monkeypatch):
    path = tmp_path / "big.npy"
    np.lib.format.open_memmap(path, "w+", "f4", (200, 200_000))
    tracemalloc.start()
    try:
        results = [read_scores(path, labels=position) for position in (0, -1)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1e7
    assert [(each.shape, len(each.labels)) for each in results] == [((200, 199_999), 200)] * 2
    monkeypatch.setattr(guards, "MAX_LOADED_BYTES", 10**8)
    with pytest.raises(ScoreFileError, match="first or the last column"):
        read_scores(path, labels=1)


@pytest.mark.parametrize(
    ("labels", "column", "message"),
    [
        (("3", "1"), "y", "row 0, '3', is not a class from 0 to 2; they seem to count from 1"),
        (("0", "7"), "y", "row 1, '7', is not a class from 0 to 2; number"),
        (("0", "inf"), "y", "row 1, 'inf', is not a class"),
        (("0", "-100"), "y", "row 1, '-100', marks a row without one"),
        (("a", "cow"), "y", "row 1, 'cow', does not name one column"),
        (("0", "1"), "c", "row 0, '3.5', is not a whole number"),
        (("0", "1"), "z", "no columns are named 'z' among 'a', 'b', 'c', 'y'"),
        (("0", "1"), "4", "outside the 4 columns"),
        (("0", "1"), "-5", "outside the 4 columns"),
    ],
)
def test_labels_that_are_not_classes(read, labels, column, message):
    with pytest.raises(ScoreFileError, match=message):
        read("a,b,c,y\n1.5,2.5,3.5,{}\n0.5,0.25,1.5,{}\n".format(*labels), labels=column)


def test_the_narrowest_tables(read):
    assert read("1.5,0\n2.5,0\n", labels=1).scores.tolist() == [[1.5], [2.5]]
    with pytest.raises(ScoreFileError, match="no column of scores is left"):
        read("5\n3\n", labels=0)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5,2.5,3\n0.5,0.25,1\n", {}),
        ("1.5,2.5,101\n0.5,0.25,102\n0.5,0.25,103\n", {}),
        ("1.5,101,2.5\n0.5,102,0.25\n0.5,103,0.25\n", {}),
        ("".join(f"{i * i},0.5,0.25\n" for i in range(2, 14)), {}),
        ("x,1.5,2.5,1\ny,0.5,0.25,0\n", {"index": True}),
        ("1.5,2.5,1,1\n0.5,0.25,0,1\n", {"labels": -1}),
    ],
)
def test_whole_numbers_that_could_be_labels_or_an_index_are_refused(read, text, options):
    with pytest.raises(ScoreFileError, match="holds only whole numbers"):
        read(text, **options)


@pytest.mark.parametrize(
    "text",
    [
        "1,2.5,3",
        "4,2.5,3\n1,5.5,6\n7,8.5,9",
        "1.5,2.5,7\n0.5,0.25,4",
        "1.5,0,2.5\n.5,0,.5\n.5,0,.5",
        "1.5,2.5,0\n0.5,0.25,0",
        "1.5,-3\n2.5,-7\n0.5,-2",
        "1.5,2.5,0\n0.5,0.25,-inf\n0.5,0.25,0",
        "1.5,2.5,1\n0.5,0.25,1\n0.5,0.25,1",
        "212,2.5,.3\n204,0.25,.3\n214,0.25,.3",
        "1.5,2.5,267\n0.5,0.25,42",
    ],
)
def test_other_whole_numbers_are_read_with_a_note(read, text):
    result = read(text)
    np.testing.assert_array_equal(result.scores, np.loadtxt(text.split(), delimiter=",", ndmin=2))
    assert "read the whole numbers at position" in result.description


@pytest.mark.parametrize("name", ["label", "sample_id"])
@pytest.mark.parametrize("odd", ["-999", "-inf", "-5", "1e30"])
def test_one_odd_value_does_not_make_a_column_scores(read, name, odd):
    text = f"a,b,c,{name}\n1.5,2.5,3.5,2\n0.5,0.2,0.1,{odd}\n0.5,0.2,0.1,1"
    with pytest.raises(ScoreFileError, match=f"--labels {name} "):
        read(text)
    assert read(text, labels="none").scores[:, -1].tolist() == [2, float(odd), 1]


@pytest.mark.parametrize("name", ["label", "target", "id", "chat_id", "class", "y_true"])
@pytest.mark.parametrize(
    "column", ["NA NA", "-999 -999", "-1 -1", "0 0", "-inf 2.0", "-1001234567 -1001234599"]
)
def test_a_name_decides_whatever_the_column_holds(read, name, column):
    pairs = list(zip(column.split(), ("1.5,2.5,3.5", "0.5,0.25,1.5"), strict=True))
    first = f"{name},a,b,c\n" + "".join(f"{cell},{row}\n" for cell, row in pairs)
    assert read(first).scores.tolist() == SCORES
    assert "--no-index reads it as scores" in read(first).description
    last = f"a,b,c,{name}\n" + "".join(f"{row},{cell}\n" for cell, row in pairs)
    with pytest.raises(ScoreFileError, match=f"named like labels or ids.*--labels {name} "):
        read(last)
    assert read(first, index=False).shape == read(last, labels="none").shape == (2, 4)


def test_large_logits_in_bfloat16_are_not_labels_however_many_the_classes(read):
    scores = np.random.default_rng(0).choice(np.arange(1, 255, 2) / 32, (3, 1000)).astype("f4")
    scores[:, 0] = 212, 204, 214
    np.testing.assert_array_equal(read(saved(np.save, scores)).scores, scores)
    scores[0, 1] = 0.1
    with pytest.raises(ScoreFileError, match="--labels 0 "):
        read(saved(np.save, scores))


@pytest.mark.parametrize("odd", [-999, -np.inf, -5])
def test_one_odd_label_in_an_array(read, odd):
    table = np.column_stack([np.random.default_rng(0).normal(size=(50, 3)), np.arange(50) % 3])
    table[17, -1] = odd
    with pytest.raises(ScoreFileError, match="--labels 3 "):
        read(saved(np.save, table))


def test_no_index_settles_only_the_first_column(read):
    text = "id,b,c,label\n7,2.5,3.5,2\n4,.2,.1,0"
    with pytest.raises(ScoreFileError, match=r"'label' is named like labels.*; pass --labels label "):
        read(text, index=False)
    result = read(text, index=False, labels="label")
    assert (result.scores.tolist(), result.labels.tolist()) == ([[7, 2.5, 3.5], [4, 0.2, 0.1]], [2, 0])
    text = "label,a,b,c\n2,3,2.5,3.5\n0,1,.2,.1"
    with pytest.raises(ScoreFileError, match=r"'a' holds only whole numbers .*--no-index if it is scores"):
        read(text, labels="label")
    assert read(text, labels="label", index=False).scores.tolist() == [[3, 2.5, 3.5], [1, 0.2, 0.1]]


@pytest.mark.parametrize("index", [None, True])
def test_labels_settle_only_their_own_column(read, index):
    text = "file,a,b,c,pred,label\nx,1.5,2.5,3.5,2,2\ny,.5,.25,1.5,1,0"
    with pytest.raises(ScoreFileError, match=r"'pred' holds only whole numbers .*; remove it"):
        read(text, index=index, labels="label")


@pytest.mark.parametrize("mask", ["-inf", "-1e9", "-10000", "-3.4028235e38"])
def test_masks_pass_unremarked(read, mask):
    result = read(f"1.5,2.5,{mask}\n" * 5)
    assert result.description == "5 rows of 3 scores, float64 (comma-separated text)"


@pytest.mark.parametrize("rows", [1, 2, 3, 8])
def test_rounding_is_not_taken_for_labels(read, rows):
    scores = np.random.default_rng(0).normal(0, 5, (rows, 5000)).round(1)
    assert read(saved(np.save, scores)).shape == (rows, 5000)


def test_the_released_constructor():
    assert ScoreFile(np.zeros((1, 1)), (1, 1), "").labels is None
