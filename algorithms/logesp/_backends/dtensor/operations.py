"""The backend's operations on DTensors.

Arguments are checked as a whole first, since a rank that raised alone would leave the others waiting.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor

from logesp import _dispatch, _validate
from logesp._backends import columns, hessians
from logesp._backends.base import Form
from logesp._backends.dtensor.rows import Place, Rows, as_scores, replicated
from logesp._backends.torch import draws
from logesp._backends.torch.tensors import OPERATIONS as TENSORS
from logesp._backends.torch.tensors import Tensors
from logesp._problem import Operand, Problem


class _DTensors(Tensors):
    def is_sharded(self, scores: Any) -> bool:
        return True

    def whole(self, array: Any) -> Any:
        return array.full_tensor() if isinstance(array, DTensor) else array

    def spread(self, array: Tensor, like: Any) -> Tensor:
        result = replicated(array, like.device_mesh)
        return result.redistribute(placements=like.placements) if array.shape == like.shape else result

    def solve_shards(
        self, solve: Callable[[Problem], Any], given: Problem, axis: Any, form: Form, method: str
    ) -> Any:
        rows = Rows(given.rows, axis)
        k, operands = self._checked(rows, given)
        self._check_limits(rows, k, given.tau, form, method)
        places = [as_scores if kind.per_score else rows.in_batch for kind in given.quantity.operands]
        k, tau = _local(rows, k, rows.in_batch), _local(rows, given.tau, as_scores)
        operands = [rows.local(each, place) for each, place in zip(operands, places, strict=True)]
        alpha, scores = _local(rows, given.alpha, as_scores), rows.local(given.rows, as_scores)
        results = solve(given.with_arrays(scores, operands, k=k, tau=tau, alpha=alpha))
        value, grad = results if isinstance(results, tuple) else (results, None)
        if form == "scores":
            value = rows.by_score(value)
        elif form == "matrices":
            value = rows.joined(value, lambda axis: rows.in_batch(axis) - 2)
        else:
            value = rows.by_row(value, rows.in_batch if form == "rows" else as_scores)
        return value if grad is None else (value, rows.by_score(grad))

    def sample_shards(
        self, draw: Callable[..., Tensor], given: Problem, axis: Any, size: Any, rng: Any
    ) -> Tensor:
        scores, rows = given.rows, Rows(given.rows, axis)
        k = self._checked(rows, given)[0]
        shape = (*size, *np.broadcast_shapes(rows.batch, () if isinstance(k, int) else k.shape))
        local, k = rows.local(scores.detach(), as_scores), _local(rows, k, rows.in_batch)
        _refuse_rows_without_draws(rows, rows.classes.merged(TENSORS, "scores", local), k)
        # Each rank has its own generator, so the first one's seeds serve all.
        seeds = distribute_tensor(draws.seeds_of(rng, shape), rows.mesh)
        return rows.by_score(
            draw(local, k, self.whole(given.tau), draws.Seeds(rows.local(seeds, rows.in_batch)))
        )

    def _check_limits(self, rows: Rows, k: Any, tau: Any, form: Form, method: str) -> None:
        """Those that depend on which rows a rank holds."""
        n = math.prod(rows.classes.lengths)
        if form == "matrices":
            batch = _validate.batch_shape(rows.batch, "k", () if isinstance(k, int) else tuple(k.shape))
            hessians.check_size(rows.most_on_a_rank(batch), n)
        if method != "auto" and 0 not in rows.batch and not torch.compiler.is_compiling():
            orders = k if isinstance(k, int) else k.numpy(force=True).ravel()
            _dispatch.check_limits(method, n, orders, self.whole(tau))

    def _checked(self, rows: Rows, problem: Problem) -> tuple[Any, list[Tensor]]:
        """k and the operands, as tensors. Those with an entry for each row are small, and are gathered."""
        n, quantity = math.prod(rows.classes.lengths), problem.quantity
        can_read = not torch.compiler.is_compiling()
        k = TENSORS.orders(self.whole(problem.k), n, quantity.lowest_k)
        operands, by_row = [], [] if isinstance(k, int) else [("k", k)]
        if can_read:
            _validate.orders(k, n, quantity.lowest_k)
        for kind, given in zip(quantity.operands, problem.operands, strict=True):
            if kind.check:
                operands.append(array := TENSORS.integers(kind.name, kind.check, self.whole(given), n))
                by_row.append((kind.name, array))
                if can_read and array.is_cpu:  # On a device, a label out of range makes its row NaN.
                    kind.check(array.numpy(), n)
            else:
                operands.append(array := _by_score(kind, given))
                _check_rows(rows, kind.name, tuple(array.shape))
                may_be_other = kind.is_subset and can_read and array.dtype != torch.bool
                if may_be_other and self.whole(((array != 0) & (array != 1)).any()):
                    _validate.subset(self.whole(array))
        for name, array in by_row:
            _validate.batch_shape(rows.batch, name, tuple(array.shape))
        if rows.axes.count(None) < len(rows.axes):  # Otherwise each rank sees the slip by itself.
            columns.warn_of_slip(TENSORS, torch.empty((*rows.batch, n), device="meta"), by_row)
        return k, operands


def _by_score(kind: Operand, given: Any) -> Tensor:
    if isinstance(given, Tensor):
        return given
    return torch.tensor((_validate.host_subset if kind.is_subset else _validate.real_array)(kind.name, given))


def _check_rows(rows: Rows, name: str, shape: tuple[int, ...]) -> None:
    """The classes are whole on every rank, and so can be left to it."""
    _validate.batch_shape(
        rows.batch, name, tuple([shape[axis] for axis in rows.row_axes if -axis <= len(shape)])
    )


def _local(rows: Rows, number: Any, place: Place) -> Any:
    return rows.local(number, place) if isinstance(number, Tensor) else number


def _refuse_rows_without_draws(rows: Rows, local: Tensor, k: Any) -> None:
    is_bad = local.isnan().any(-1) | (
        (local > -math.inf).sum(-1) < (k if isinstance(k, int) else k.to(local.device))
    )
    if len(found := rows.joined(is_bad.to(torch.uint8), rows.in_batch).full_tensor().nonzero()):
        index = tuple(found[0].tolist())
        raise ValueError(
            f"row {index if len(index) > 1 else sum(index)} of the scores holds a NaN, or fewer than k "
            "unmasked scores, so no subset can be drawn from it"
        )


OPERATIONS = _DTensors()
