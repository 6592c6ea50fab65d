"""Text as NumPy, pandas, R, Excel and people write it."""

import tracemalloc

import numpy as np
import pytest

from logesp_verify.scorefile import ScoreFileError, lines, read_scores, table

SCORES = [[1.5, -2.25, 3.0], [0.5, -np.inf, 7.0]]


DIALECTS = {
    "plain": ("1.5,-2.25,3\n0.5,-inf,7", "2 rows of 3 scores, float64 (comma-separated text)"),
    "numpy": ("# a b c\n1.5e+00 -2.25e+00 3e+00\n5e-01 -inf 7e+00\n", "1 comment line"),
    "aligned": ("  1.5  -2.25\t3\n\n  0.5   -inf  7  \n", "space-separated"),
    "comma and space": ("1.5, -2.25, 3\r0.5, -Infinity, 7\r", "comma-separated"),
    "bars": ("1.5|−2.25|+3\n.5|−∞|7.\n", "bar-separated"),
    "pandas": (",0,1,2\n0,1.5,-2.25,3.0\n1,0.5,-inf,7.0\n", "index column"),
    "pandas, filtered": (",a,b,c\n9,1.5,-2.25,3.0\n4,0.5,-inf,7.0\n", "index column"),
    "pandas, no index": ("0,1,2\n1.5,-2.25,3.0\n0.5,-inf,7.0\n", "header on line 1"),
    "pandas, no header": ("0,1.5,-2.25,3.0\n1,0.5,-inf,7.0\n", "index column"),
    "pandas, named index": ("id,0,1,2\n17,1.5,-2.25,3.0\n4,0.5,-inf,7.0\n", "header on line 1"),
    "pandas, named rows": ("image,0,1,2\ntabby cat,1.5,-2.25,3.0\ndog,0.5,-inf,7.0\n", "index column"),
    "pandas, printed": ("     0     1    2\n0  1.5 -2.25  3.0\n1  0.5  -inf  7.0", "header on line 1"),
    "pandas, tabs": ("\t0\t1\t2\n0\t1.5\t-2.25\t3.0\n1\t0.5\t-inf\t7.0\n", "tab-separated"),
    "R write.table": ('"V1" "V 2" "V3"\n"1" 1.5 -2.25 3\n"2" 0.5 -Inf 7\n', "header on line 1"),
    "R write.table, subset": ('"V1" "V2" "V3"\n"8" 1.5 -2.25 3\n"3" 0.5 -Inf 7\n', "index column"),
    "R write.csv": ('"","V1","V2","V3"\n"1",1.5,-2.25,3\n"2",0.5,-Inf,7\n', "index column"),
    "R write.csv2": ('"";"V1";"V2";"V3"\n"1";1,5;-2,25;3\n"2";0,5;-Inf;7\n', "decimal commas"),
    "Excel, sep=": ("sep=;\r\n1,5;-2,25;3\r\n0,5;-inf;7\r\n", "decimal commas"),
    "Excel, padded": ("Run 7,,,,\n,,,,\na,b,c,,\n1.5,-2.25,3,,\n,,,,\n0.5,-inf,7,,\n", "1 title line"),
    "Excel, from B2": (";;;\n;a;b;c\n;1,5;-2,25;3\n;0,5;-inf;7\n", "1 empty column"),
    "Excel, quoted commas": ('"1,5","-2,25",3\n"0,5",-inf,7\n', "decimal commas"),
    "Excel, wrapped name": ('"a\nb","c, d",e\n1.5,-2.25,3\n0.5,-inf,7\n', "header on line 1"),
    "spaces, decimal commas": ("1,5 -2,25 3\n0,5 -inf 7\n", "decimal commas"),
    "quoted index, spaces, decimal commas": ('"0" 1,5 -2,25 3\n"1" 0,5 -inf 7\n', "index column"),
    "wrapped row name": ('img 7\t1.5\t-2.25\t3\n"img\nno 8"\t0.5\t-inf\t7\n', "tab-separated"),
    "numbered header, hashes": ("0,1,2\n#1,1.5,-2.25,3\n#2,0.5,-inf,7\n", "header on line 1"),
    "JSON as a title": ('{"run": "seven"}\n1.5,-2.25,3\n0.5,-inf,7\n', "1 title line"),
    "title one word short": ("My logits\n1.5 -2.25 3\n0.5 -inf 7\n", "1 title line"),
    "title, numbered header": ("My logits\n0 1 2\n1.5 -2.25 3\n0.5 -inf 7\n", "header on line 2"),
}


@pytest.mark.parametrize(("text", "stated"), DIALECTS.values(), ids=DIALECTS)
def test_dialects(read, text, stated):
    result = read(text)
    assert result.scores.tolist() == SCORES
    assert result.shape == (2, 3)
    assert stated in result.description


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(read, encoding):
    assert read("é\tb\tc\r\n1.5\t–2.25\t3\r\n0.5\t-inf\t7\r\n".encode(encoding)).scores.tolist() == SCORES


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("lead", [0, 30_000])
def test_one_late_character_outside_ascii_decides_the_encoding(read, encoding, lead):
    assert read(("1.5,2.5\n" * lead + "0.5,–2.5").encode(encoding)).scores[-1].tolist() == [0.5, -2.5]


def test_missing_values_are_nan(read):
    scores = read("#N/A,NA,nan,1.5\nNaN,<NA>,N/A,2.5\n").scores
    np.testing.assert_array_equal(scores, [[np.nan] * 3 + [1.5], [np.nan] * 3 + [2.5]])


@pytest.mark.parametrize(
    ("text", "scores", "stated"),
    [
        ("1,2,3", [[1, 2, 3]], "read line 1 as scores"),
        ("1,2,3,4,5\n5,4,3,2,1\n", [[1, 2, 3, 4, 5], [5, 4, 3, 2, 1]], "--header skips it"),
        ("1,5,3\n2,0,4\n", [[1, 5, 3], [2, 0, 4]], "--index skips it"),
        ("0\n5\n3\n", [[0, 5, 3]], "--header skips it"),
        ("0,0.5,1", [[0, 0.5, 1]], "--index skips it"),
        ("a,b,c\n0,1,2\n", [[0, 1, 2]], "header on line 1"),
        ("0,0,0\n0,1.5,2.5\n", [[0, 0, 0], [0, 1.5, 2.5]], "2 rows"),
        ("1\n2\n3\n", [[1, 2, 3]], "single column as one row"),
        (",0\n0,1.5\n1,2.5\n", [[1.5, 2.5]], "single column as one row"),
        ('"1,234.5",2.5,3\n', [[1234.5, 2.5, 3]], "1 row"),
        ("4.5", [[4.5]], "1 row of 1 score,"),
    ],
)
def test_small_files_are_read_and_the_choice_is_stated(read, text, scores, stated):
    result = read(text)
    assert result.scores.tolist() == scores
    assert stated in result.description


@pytest.mark.parametrize(
    ("text", "option", "readings"),
    [
        ("0,1,2\n5,3,4\n", "header", {True: [[5, 3, 4]], False: [[0, 1, 2], [5, 3, 4]]}),
        ("1,2,3\n.5,.25,4\n", "header", {True: [[0.5, 0.25, 4]], False: [[1, 2, 3], [0.5, 0.25, 4]]}),
        ("3,7,9\n.5,.5,.5\n", "header", {True: [[0.5] * 3], False: [[3, 7, 9], [0.5] * 3]}),
        ("0\n1.5\n2.5\n", "header", {True: [[1.5, 2.5]], False: [[0, 1.5, 2.5]]}),
        ("0,5,3\n1,2,2\n", "index", {True: [[5, 3], [2, 2]], False: [[0, 5, 3], [1, 2, 2]]}),
        ("1,.5,3\n2,2,2\n", "index", {True: [[0.5, 3], [2, 2]], False: [[1, 0.5, 3], [2, 2, 2]]}),
        ("0.0 0.5\n1.0 2.5\n", "index", {True: [[0.5, 2.5]], False: [[0, 0.5], [1, 2.5]]}),
        ("2,.5\n0,.5\n1,.5\n", "index", {True: [[0.5] * 3], False: [[2, 0.5], [0, 0.5], [1, 0.5]]}),
        ("7,5\n3,25\n", "decimal", {",": [[7.5, 3.25]], ".": [[7, 5], [3, 25]]}),
        ("1,234\t5,678\n", "decimal", {",": [[1.234, 5.678]], ".": [[1234, 5678]]}),
    ],
)
def test_an_ambiguous_file_asks_for_the_option_that_settles_it(read, text, option, readings):
    with pytest.raises(ScoreFileError, match=f"line 1.*--{option}"):
        read(text)
    for choice, scores in readings.items():
        assert read(text, **{option: choice}).scores.tolist() == scores


def test_a_long_count_from_one_is_never_scores(read):
    assert read("".join(f"{i},0.5,2\n" for i in range(1, 12))).scores.tolist() == [[0.5, 2]] * 11
    with pytest.raises(ScoreFileError, match="--index"):
        read("".join(f"{i},5,2\n" for i in range(1, 12)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("# nothing\n\n,,\n", "empty"),
        ("a,b,c\n", "line 1: found no scores"),
        ("1.5,2.x,3\n4,5,6\n", "line 1, column 2: '2.x' is not a number"),
        ("1.5x,2,3\n4,5,6\n", "line 1, column 1: '1.5x'"),
        ("O.5,2,3\n", "line 1, column 1: 'O.5'"),
        ("1.5x\n2\n3\n", "line 1, column 1"),
        ("7;2;3\n4,5,6\n7,8,9\n", "line 1: 1 cell"),
        ("1.5,2\n4,5,6\n7,8,9\n", "line 1: 2 cells"),
        ("1,2,3\n4,5,6,7\n", "line 1: 3 cells"),
        ("1.5,2,3\n4,5,6\n\n7,8", "line 4: 2 cells .* ragged or truncated"),
        ("1.5,2,3\n4,5", "line 2: 2 cells"),
        ("a,b,c,d\n1.5,2,3", "line 1: 4 names, but rows have 3"),
        ("1.500000000000000000e+00 2.500000000000000000e-0", "line 1: .*truncated"),
        ("1.5,2,3\n4,,6\n", "line 2, column 2: the cell is empty"),
        ("1.5,2,3\n#NAME?,5,6\n", "line 2, column 1: .*Excel"),
        ("1,5;2,5\n3,5;4.5\n", "line 2, column 2: .*decimal mark"),
        ("1.5,1_0,3\n", "column 2: '1_0'"),
        ("1.5,1e999,3\n", "column 2: .*float64"),
        ('1.5,2,3\n4,"5,6\n', "line 2: bad quoting"),
        ("a,1.5,2\nb,1,2\nTotal,2.5,4\n", "the last row, 'Total'"),
        ("a,b,note\n1.5,2.5,ok\n", "line 2, column 3: .*remove the column"),
        (",n,a\n0,0,1.5\n1,1,2.5\n", "line 2, column 2: the column .n. holds only whole numbers"),
        ("The model's logits\n0 1 2\n1.5 2.5 3.5\n", "line 2: .*second header"),
        ("[2.5, 0.25, -1.2]\n[0.5, 1.75, 3.5]\n", "JSON"),
        ("[\n  [\n    2.5,\n    0.25\n  ]\n]", "JSON"),
        ('{"id": 1, "logits": [2.5, 0.25]}\n'.encode("utf-16"), "JSON"),
        (b"1.5,2\n\0\0\0\0", "line 2: .*binary"),
        ("1.5,2".encode("utf-16")[:-1], "truncated or damaged UTF-16"),
    ],
)
def test_refusals_give_the_place_and_the_cause(read, content, message):
    with pytest.raises(ScoreFileError, match=rf"scores\.csv: .*{message}"):
        read(content)


def test_size_limits(read, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_WIDTH", 3)
    with pytest.raises(ScoreFileError, match="4 cells in a line is past the limit of 3"):
        read("0,0,0,0")
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(lines.MAX_TEXT_BYTES + 1)
    with pytest.raises(ScoreFileError, match="limit of 256 MiB"):
        read_scores(tmp_path / "huge.csv")
    with pytest.raises(ScoreFileError, match="limit of 2,000,000 lines"):
        read("1\n" * (lines.MAX_LINES + 1))


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", "|", " | "])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ("img 267", "img 3"),
        ("a 1 2 3 4", "b 5 6 7 8"),
        ("the", "##ing"),
        ("##ing", "the"),
        ("##ed", "##ing"),
        ("#1", "#2"),
        ("# 1", "img #2"),
        ("a", "#"),
    ],
)
def test_row_names_are_neither_scores_nor_comments(read, names, header, delimiter):
    rows = [["name", "a", "b", "c"]] * header + [
        [names[0], "1.5", "-2.25", "3"],
        [names[1], ".5", "-inf", "7"],
    ]
    result = read("# the scores of run 7\n" + "\n".join(map(delimiter.join, rows)))
    assert result.scores.tolist() == SCORES
    assert "skipped 1 comment line" in result.description


def test_row_names_between_spaces(read):
    assert read('"base" "b"\n"1" 0 0.25\n"2" 0 1.75\n').scores.tolist() == [[0, 0.25], [0, 1.75]]
    assert read('"img 267" 1.5 -2.25 3\n##ing 0.5 -inf 7\n').scores.tolist() == SCORES
    assert read("the 1.5 -2.25 3\n# 0.5 -inf 7\n").scores.tolist() == SCORES
    with pytest.raises(ScoreFileError, match=r"line 2, column 2: .*row names in quotes"):
        read("name a b\nimg 7 1.5 2.5\nimg 8 0.5 0.25\n")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2.25,3\n#9.5,9.5,9.5\n0.5,-inf,7",
        "1.5 -2.25 3\n# 9.5 9.5\n0.5 -inf 7",
        "a,1.5,-2.25,3\n# b,9.5,9.5,9.5\nc,0.5,-inf,7",
        '#say,"hi\na,1.5,-2.25,3\nc,0.5,-inf,7',
    ],
)
def test_a_row_can_be_commented_out(read, text):
    assert read(text).scores.tolist() == SCORES


@pytest.mark.parametrize("names", [("the", "#cat"), ("1990", "##ing")])
def test_row_names_that_need_the_option(read, names):
    text = "{},1.5,-2.25,3\n{},0.5,-inf,7\n".format(*names)
    with pytest.raises(ScoreFileError, match=r"line 2.*--index"):
        read(text)
    assert read(text, index=True).scores.tolist() == SCORES


def test_a_name_alone_never_drops_a_column_of_fractions(read):
    body = "\n1.5,-2.25,3\n0.5,-inf,7\n"
    for header in "a,id,c", "a,target,c", "class,b,c":
        assert read(header + body).scores.tolist() == SCORES
    for header in "id,en,fr", "blank,0,1", "target,nontarget,spoof", "label,b,c":
        with pytest.raises(ScoreFileError, match="--no-index"):
            read(header + body)
        assert read(header + body, index=False).scores.tolist() == SCORES
    assert read("target,b,c,y\n1.5,-2.25,3,0\n0.5,-inf,7,2\n", labels="y").scores.tolist() == SCORES
    with pytest.raises(ScoreFileError, match="the cell is empty"):
        read("a,b\n,2.5\n,3.5\n1.5,4.5\n")


@pytest.mark.parametrize(
    "text",
    [
        "prompt,262,290,318\nfirst,-130,-141,-135\nsecond,-129,-133,-148\n",
        "464,13,262\n1.5,-2.25,3\n0.5,-inf,7\n",
        "2019,2020,2021\n5400,91,30000\n120,7000,2020\n",
    ],
)
def test_a_first_row_of_token_ids_or_years_needs_an_option(read, text):
    with pytest.raises(ScoreFileError, match=r"line 1.*--header.*--no-header"):
        read(text)
    assert (read(text, header=True).shape, read(text, header=False).shape) == ((2, 3), (3, 3))


@pytest.mark.parametrize("text", ["4,2,0\n.5,.25,1.5", "212,204,214\n210,199,208", "90,3,1\n2,3,1"])
def test_a_first_row_of_whole_numbers_like_the_rest_is_scores(read, text):
    assert read(text).shape == (2, 3)


@pytest.mark.parametrize("name", ["target", "id"])
@pytest.mark.parametrize("column", ["0", "17", "3 3", "-5 7", "2.0 0.0", "2.0 nan 1.0"])
def test_a_skipped_column_of_numbers_names_the_option_that_keeps_it(read, name, column):
    text = f"{name},b,c\n" + "".join(f"{cell},2.5,3.5\n" for cell in column.split())
    result = read(text)
    assert result.scores.tolist() == [[2.5, 3.5]] * len(column.split())
    assert "--no-index reads it as scores" in result.description
    np.testing.assert_array_equal(read(text, index=False).scores[:, 0], np.array(column.split(), float))


@pytest.mark.parametrize("header", ["", "month\ta\tb\n"])
@pytest.mark.parametrize("rows", [1, 2, 40])
@pytest.mark.parametrize("name", ["2024 {:02}", "0.5 0.{}5", "1 2 {}"])
def test_numbers_and_spaces_before_a_tab_may_be_a_row_name(read, name, rows, header):
    text = header + "".join(f"{name.format(i + 1)}\t1.5\t2.5\n" for i in range(rows))
    with pytest.raises(
        ScoreFileError, match=r"may be a row name or several scores; pass --index .*--no-index"
    ):
        read(text)
    assert read(text, index=True).scores.tolist() == [[1.5, 2.5]] * rows


def test_numbers_and_spaces_before_a_tab_may_be_scores(read):
    assert read("1.5 -2.25\t3\n0.5 -inf\t7\n", index=False).scores.tolist() == SCORES


@pytest.mark.parametrize("piece", [1, 2, 5])
def test_a_line_may_be_cut_anywhere(read, monkeypatch, piece):
    monkeypatch.setattr(lines, "PIECE", piece)
    monkeypatch.setattr(table, "BATCH", piece)
    for text, _ in DIALECTS.values():
        assert read(text).scores.tolist() == SCORES
    assert read('a,"b, c",y,d\n.5,.5,"b, c",.5', labels="y").labels.tolist() == [1]


@pytest.mark.parametrize("cell", ["0,", "0.5 ", '"0,5",', "0.5\n"])
def test_memory_is_the_scores_and_a_few_times_the_text(read, monkeypatch, cell):
    monkeypatch.setattr(lines, "PIECE", 1000)
    monkeypatch.setattr(table, "BATCH", 100)
    read("1.5")  # imports
    text = cell * 30_000
    tracemalloc.start()
    try:
        scores = read(text).scores
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(scores, np.full((1, 30_000), 0.5 * ("5" in cell)))
    assert peak < scores.nbytes + 6 * len(text)


def test_a_row_of_a_million_scores(read):
    row = np.arange(1_000_000) / 8 - 0.0625
    np.testing.assert_array_equal(read(",".join(map(repr, row.tolist()))).scores, [row])
