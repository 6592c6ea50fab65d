"""Answers on disk. Whatever goes wrong here, the answer is simply computed again.

An entry is a SHA-256 checksum and then little-endian doubles. For F and the loss they are five scalars, the
gradient and its low part.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from logesp_verify.reference.result import Exact, Floats
from logesp_verify.support.atomic import write_atomically

VERSION = 1  # raise it whenever an answer or the layout of an entry changes
WORTH_LOOKING_SECONDS, WORTH_KEEPING_SECONDS = 2e-3, 5e-3
SECONDS_PER_SCORE = 2e-6  # what an entry must save for the room that it takes

# The first hex digit of a key names one of 16 shards, so that a write has only one to tidy.
SHARD_BYTES = 3 * 2**20
SHARD_ENTRIES = 128
SUFFIX = ".exact"


def folder() -> Path:
    return Path(os.environ.get("LOGESP_CACHE_DIR") or platformdirs.user_cache_dir("logesp")) / "reference"


def cached(compute: Callable[[], Exact], seconds: float, scores: Floats, question: object) -> Exact:
    """`compute()`, which takes about `seconds`, or its stored answer for these scores and question."""

    def as_numbers() -> Floats:
        answer = compute()
        scalars = [answer.value, answer.value_low, answer.value_unit, answer.grad_scale, answer.tau]
        return np.concatenate([scalars, answer.grad, answer.grad_low])

    numbers = cached_numbers(as_numbers, seconds, scores, question)
    value, value_low, value_unit, grad_scale, tau = numbers[:5].tolist()
    grad, grad_low = numbers[5:].reshape(2, -1)
    return Exact(value, grad, value_low, grad_low, value_unit, grad_scale, tau, scores == -np.inf)


def cached_numbers(compute: Callable[[], Floats], seconds: float, inputs: Floats, question: object) -> Floats:
    if seconds < WORTH_LOOKING_SECONDS + SECONDS_PER_SCORE * inputs.size:
        return compute()
    key = hashlib.sha256(repr((VERSION, question)).encode() + inputs.astype("<f8").tobytes()).hexdigest()
    path = folder() / key[0] / (key + SUFFIX)
    numbers = _load(path)
    if numbers is None:
        numbers = compute()
        if seconds >= WORTH_KEEPING_SECONDS:
            with suppress(OSError):
                _store(path, numbers)
    return numbers


def _checksum(path: Path, payload: bytes) -> bytes:
    """Covers the name too, so that an entry is no good under another key."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _load(path: Path) -> Floats | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, payload = entry[:32], entry[32:]
    if checksum != _checksum(path, payload):
        return None
    with suppress(OSError):
        os.utime(path)  # mark it as recently used
    return np.frombuffer(payload, "<f8").astype(np.float64)


def _store(path: Path, numbers: Floats) -> None:
    payload = numbers.astype("<f8").tobytes()
    entry = _checksum(path, payload) + payload
    if len(entry) <= SHARD_BYTES:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, entry)
        _tidy(path.parent)


def _tidy(shard: Path) -> None:
    """Keep the most recently used entries that fit."""
    entries = [entry for entry in os.scandir(shard) if entry.name.endswith(SUFFIX)]
    entries.sort(key=lambda entry: entry.stat().st_mtime_ns, reverse=True)
    size = 0
    for rank, entry in enumerate(entries):
        size += entry.stat().st_size
        if size > SHARD_BYTES or rank >= SHARD_ENTRIES:
            os.unlink(entry)
