"""Reads CLINC150 for the experiment: short queries to an assistant, with 150 intents in 10 domains.

Crowd workers wrote the queries for Larson et al., "An Evaluation Dataset for Intent Classification and
Out-of-Scope Prediction" (EMNLP 2019). The licence is CC BY 3.0.
"""

import json
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import torch

from label_noise.data import GROUP_SIZE, PADDING, Samples

SOURCE = "https://github.com/clinc/oos-eval/tree/828f809/data"
QUERIES, DOMAINS = "data_full.json", "domains.json"
MAX_WORDS = 64  # Every row is padded to the longest, so one runaway query could fill the memory.

Query = tuple[list[str], int]


def load(directory: Path) -> tuple[Samples, Samples]:
    """The pool, which is the train and val parts together, and the test part, as rows of word numbers.

    The numbers only name the words. Each model builds its own vocabulary from its training set.
    """
    intents = read_intents(directory / DOMAINS)
    parts = read_queries(directory / QUERIES, intents)
    pool, test = parts["train"] + parts["val"], parts["test"]
    words = sorted({word for query, _ in pool + test for word in query})
    numbers = {word: number for number, word in enumerate(words, start=PADDING + 1)}
    return encode(pool, numbers), encode(test, numbers)


def encode(queries: list[Query], numbers: dict[str, int]) -> Samples:
    width = max(1, *(len(words) for words, _ in queries))
    rows = [[numbers[word] for word in words] + [PADDING] * (width - len(words)) for words, _ in queries]
    return Samples(torch.tensor(rows), torch.tensor([label for _, label in queries]))


def read_intents(path: Path) -> dict[str, int]:
    """Number the intents in the file's order, so that each block of five lies within one domain."""
    intents: list[str] = []
    for domain, names in read_object(path).items():
        if not is_strings(names):
            raise ValueError(
                f"{path}: {domain!r} is not a list of intents, so this is not CLINC150's {DOMAINS}"
            )
        if len(names) % GROUP_SIZE:
            raise ValueError(
                f"{path}: {domain!r} has {len(names)} intents, which do not make blocks of {GROUP_SIZE}"
            )
        intents += names
    if len(intents) <= GROUP_SIZE:
        raise ValueError(f"{path} lists {len(intents)} intents, but a top-5 loss needs more than 5")
    if repeated := [name for name, count in Counter(intents).items() if count > 1]:
        raise ValueError(f"{path} lists the intent {repeated[0]!r} more than once")
    return {name: label for label, name in enumerate(intents)}


def read_queries(path: Path, intents: dict[str, int]) -> dict[str, list[Query]]:
    """The three parts that have intents. The out-of-scope parts have none, and are left out."""
    content = read_object(path)
    parts: dict[str, list[Query]] = {}
    for part in ("train", "val", "test"):
        entries = content.get(part)
        if not isinstance(entries, list) or not entries:
            raise ValueError(f"{path} has no list of {part!r} queries, so this is not CLINC150's {QUERIES}")
        parts[part] = [
            parse_query(entry, intents, f"{path}: entry {number:,} of {part!r}")
            for number, entry in enumerate(entries, start=1)
        ]
    trained = {label for _, label in parts["train"]}
    if missing := [name for name, label in intents.items() if label not in trained]:
        raise ValueError(
            f"{path} has no 'train' query for {missing[0]!r}, which {DOMAINS} lists: the files do not match"
        )
    return parts


def parse_query(entry: object, intents: dict[str, int], where: str) -> Query:
    match entry:
        case [str(text), str(intent)]:
            if intent not in intents:
                raise ValueError(
                    f"{where} has the intent {intent!r}, which {DOMAINS} lacks: the files do not match"
                )
            words = re.findall(r"\w+", unicodedata.normalize("NFC", text).casefold())
            return words[:MAX_WORDS], intents[intent]
    raise ValueError(f"{where} is not a pair of a query and an intent: {entry!r:.80}")


def read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise ValueError(
            f"{path} is missing: --clinc150 takes a folder with {QUERIES} and {DOMAINS}, from {SOURCE}"
        ) from None
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON ({error}): download the raw file from {SOURCE}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} does not hold a JSON object, so this is not CLINC150's {path.name}")
    return content


def is_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
