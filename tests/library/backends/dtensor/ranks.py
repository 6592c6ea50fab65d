"""One rank of a run over gloo. Each scenario compares sharded scores with the same ones in one process."""

import copy
import datetime
import itertools
import json
import sys
import traceback
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.testing import assert_close

import logesp
from logesp import _dispatch
from logesp._backends.torch import internals
from logesp.compat import SmoothTopkSVM
from logesp.nn import SmoothTopkLoss

#: Uneven among two ranks and among three; fewer rows than ranks; and fewer classes.
SHAPES = (7, 11), (2, 5), (1, 5), (5, 2), (0, 5)
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


def labels_of(shape, n):
    return torch.randint(n, shape, generator=torch.Generator().manual_seed(n))


def layouts(mesh, ndim):
    return itertools.product([*map(Shard, range(ndim)), Replicate()], repeat=mesh.ndim)


def agree(function, scores, mesh, placements, numbers=()):
    """The results, and the gradients of the scores and of any learned numbers. Gives the sharded results."""
    found = []
    for own in (scores.clone(), distribute_tensor(scores, mesh, placements)):
        leaves = [
            own.requires_grad_(),
            *(torch.tensor(each, dtype=torch.float64).requires_grad_() for each in numbers),
        ]
        results = function(*leaves)
        results = results if isinstance(results, tuple) else (results,)
        assert all(type(each) is type(own) for each in results)
        wholes = [each.full_tensor() if isinstance(each, DTensor) else each for each in results]
        sum((each.nan_to_num(0, 0, 0) * normal(*each.shape)).sum() for each in wholes).backward()
        found.append([*wholes, *(leaf.grad for leaf in leaves)])
    place = len(wholes)
    if scores.ndim < 3 or torch.__version__ >= "2.13":  # docs/torch.md has the exception.
        assert tuple(found[1][place].placements) == tuple(placements)
    found[1][place] = found[1][place].full_tensor()
    assert_close(found[1], found[0], rtol=1e-13, atol=1e-13, equal_nan=True)
    return results


def functions(rows, n):
    labels, orders, vector = labels_of((rows,), n), 1 + torch.arange(rows) % n, normal(rows, n).cos()
    return [
        lambda s, tau=0.5: logesp.logsumexp_k(s, 2, tau, return_grad=True),
        lambda s, tau=0.5: logesp.logsumexp_k(s, orders, tau, keepdims=True),
        lambda s, tau=0.5: logesp.logsumexp_k(s, [[[1]], [[2]]], tau, return_grad=True),
        lambda s, tau=0.5: logesp.softmax_k(s, 1, tau),
        lambda s, tau=0.5: logesp.log_softmax_k(s, 1, tau),
        lambda s, tau=0.5: logesp.entropy_k(s, 1, tau),
        lambda s, tau=0.5: logesp.log_prob_k(s, vector > 0.5, tau),
        lambda s, tau=0.5: logesp.log_prob_k(s, [1] + [0] * (n - 1), tau),
        lambda s, tau=0.5: logesp.topk_loss(s, labels, 1, tau, return_grad=True),
        lambda s, tau=0.5: logesp.hessian_k(s, 1, tau, vector=vector),
        lambda s, tau=0.5: logesp.hessian_k(s, 1, tau),
    ]


@scenario
def every_function(mesh):
    for shape, placements in itertools.product(SHAPES[: 5 if mesh.ndim == 1 else 2], layouts(mesh, 2)):
        for function in functions(*shape):
            agree(function, normal(*shape), mesh, placements)


@scenario
def a_learned_temperature(mesh):
    for shape in SHAPES[:2]:
        for function in functions(*shape):
            agree(function, normal(*shape), mesh, [Shard(1)] * mesh.ndim, numbers=[0.7])


@scenario
def second_derivatives_when_a_rank_has_no_rows(mesh):
    def gradient_of(function):
        def gradient(scores, *numbers):
            result = function(scores, *numbers)
            total = (result[0] if isinstance(result, tuple) else result).sum()
            return torch.autograd.grad(total, scores, create_graph=True)[0]

        return gradient

    shape = mesh.size() - 1, 5
    scores = distribute_tensor(normal(*shape), mesh, [Shard(0)] * mesh.ndim).requires_grad_()
    with (
        mock.patch.object(internals, "DTENSOR_KEEPS_GRAPHS", False),
        pytest.raises(RuntimeError, match="needs torch"),
    ):
        gradient_of(partial(logesp.logsumexp_k, k=2))(scores)
    if not internals.DTENSOR_KEEPS_GRAPHS:
        return
    for function, dim in itertools.product(functions(*shape), (0, 1)):
        agree(gradient_of(function), normal(*shape), mesh, [Shard(dim)] * mesh.ndim)


@scenario
def other_axes(mesh):
    for placements, axis in itertools.product(layouts(mesh, 3), (0, 1, -1, (0, 2), (0, 1, 2))):
        function = partial(logesp.logsumexp_k, k=2, axis=axis, return_grad=True)
        _, grad = agree(function, normal(3, 4, 5), mesh, placements)
        assert tuple(grad.placements) == placements
    agree(partial(logesp.softmax_k, k=2), normal(7), mesh, [Shard(0)] * mesh.ndim)


@scenario
def sharded_operands(mesh):
    def spread(tensor, like, dim):
        return (
            distribute_tensor(tensor, mesh, [Shard(dim)] * mesh.ndim) if isinstance(like, DTensor) else tensor
        )

    labels, orders = labels_of((7,), 11), 1 + torch.arange(7)
    for placements in layouts(mesh, 2):
        check = partial(agree, scores=normal(7, 11), mesh=mesh, placements=placements)
        check(lambda s: logesp.topk_loss(s, spread(labels, s, 0), spread(orders, s, 0)))
        check(lambda s: logesp.hessian_k(s, 3, vector=s.sin()))
        check(lambda s, weight: logesp.hessian_k(s, 3, vector=weight * normal(11)), numbers=[2.0])


@scenario
def partial_sums_and_half_precision(mesh):
    scores, everywhere = normal(7, 11), [Partial()] * mesh.ndim
    summed = DTensor.from_local(scores.clone().requires_grad_(), mesh, everywhere)
    assert_close(logesp.softmax_k(summed, 3).full_tensor(), logesp.softmax_k(mesh.size() * scores, 3))
    half = distribute_tensor(scores.bfloat16(), mesh, [Shard(1)] * mesh.ndim)
    assert_close(logesp.softmax_k(half, 3).full_tensor(), logesp.softmax_k(scores.bfloat16(), 3))


@scenario
def each_rank_solves_only_its_own_rows(mesh):
    for dim in (0, 1):
        scores = distribute_tensor(normal(12, 24), mesh, [Shard(dim)] * mesh.ndim)
        with mock.patch.object(_dispatch, "solve", wraps=_dispatch.solve) as solve:
            value = logesp.logsumexp_k(scores, 3)
        assert [call.args[1].rows.shape for call in solve.call_args_list] == [(12 // mesh.size(), 24)]
        assert tuple(value.placements) == (Replicate() if dim else Shard(0),) * mesh.ndim


@scenario
def rows_are_solved_without_communication(mesh):
    from torch.distributed.tensor.debug import CommDebugMode

    scores = distribute_tensor(normal(7, 11), mesh, [Shard(0)] * mesh.ndim).requires_grad_()
    with CommDebugMode() as counted:
        logesp.topk_loss(scores, labels_of((7,), 11), 3).to_local().sum().backward()
    assert counted.get_total_counts() == 0


@scenario
def the_loss_module(mesh):
    for shape, reduction in itertools.product([(7, 11), (2, 5), (1, 5), (2, 5, 3)], ("mean", "sum", "none")):
        scores, target = normal(*shape), labels_of((shape[0], *shape[2:]), shape[1])
        if shape[0] > 1:  # With few rows, that leaves a rank with none that counts.
            scores[0], target[0] = torch.nan, -100
        for dim, weight in itertools.product((0, 1), (None, normal(shape[1]).exp())):

            def loss(s, tau=0.5, alpha=1.0, target=target, weight=weight, reduction=reduction):
                return SmoothTopkLoss(2, tau, alpha, weight, reduction=reduction)(s, target)

            for numbers in ((), (0.7, 0.3)):
                agree(loss, scores, mesh, [Shard(dim)] * mesh.ndim, numbers)
    agree(
        lambda s: SmoothTopkSVM(11, k=3)(s, labels_of((7,), 11)), normal(7, 11), mesh, [Shard(1)] * mesh.ndim
    )


@scenario
def a_vocabulary_parallel_head(mesh):
    torch.manual_seed(0)
    whole = torch.nn.Linear(6, 11).double()
    line = mesh if mesh.ndim == 1 else mesh["inner"]
    sharded = parallelize_module(copy.deepcopy(whole), line, ColwiseParallel(use_local_output=False))
    inputs, target, criterion = normal(7, 6), labels_of((7,), 11), SmoothTopkLoss(3)
    histories = []
    for head in (whole, sharded):
        optimiser, losses = torch.optim.SGD(head.parameters(), lr=0.5), []
        for _ in range(5):
            optimiser.zero_grad()
            (loss := criterion(head(inputs), target)).backward()
            optimiser.step()
            losses.append(loss.item())
        histories.append(losses)
    assert histories[1] == pytest.approx(histories[0], rel=1e-12)
    assert histories[0][-1] < histories[0][0]
    assert_close(sharded.weight.full_tensor(), whole.weight)


@scenario
def draws(mesh):
    for shape, placements in itertools.product(SHAPES[:3], layouts(mesh, 2)):
        scores = distribute_tensor(normal(*shape), mesh, placements)
        drawn = logesp.sample_k(scores, 2, size=3, rng=5)
        assert torch.equal(drawn.full_tensor(), logesp.sample_k(normal(*shape), 2, size=3, rng=5))
        torch.manual_seed(dist.get_rank())
        drawn = logesp.sample_k(scores, 2).full_tensor()
        torch.manual_seed(0)
        assert torch.equal(drawn, logesp.sample_k(normal(*shape), 2))


@scenario
def every_rank_refuses_alike(mesh):
    plain, labels = normal(7, 11), labels_of((7,), 11)
    plain[6, 0], labels[6] = torch.nan, 11
    scores = distribute_tensor(plain, mesh, [Shard(0)] * mesh.ndim)
    wide = distribute_tensor(normal(mesh.size() + 1, 9000), mesh, scores.placements)
    orders = torch.tensor([30] + [1] * mesh.size())
    for call, words in (
        (lambda: logesp.hessian_k(wide, 2), "Hessians of 2 row"),
        (lambda: logesp.logsumexp_k(wide, orders, method="naive"), "refuses n=9000"),
        (lambda: logesp.topk_loss(scores, labels, 2), "labels=11"),
        (lambda: SmoothTopkLoss(2)(scores, distribute_tensor(labels, mesh, scores.placements)), "labels=11"),
        (lambda: logesp.logsumexp_k(scores, labels + 1), "k=12"),
        (lambda: logesp.topk_loss(scores, labels[:4], 2), r"labels has shape \(4,\)"),
        (lambda: logesp.hessian_k(scores, 2, vector=plain[:4]), "vector has shape"),
        (lambda: logesp.log_prob_k(scores, (labels[:, None] == 11) * 2), "chosen holds 2"),
        (lambda: logesp.sample_k(scores, 2), "row 6"),
    ):
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.warns(UserWarning, match=r"shape \(7, 1\)"):
        logesp.topk_loss(scores, labels[:, None] % 11, 2)


def main(rank, folder, *shape):
    warnings.simplefilter("error", RuntimeWarning)
    torch.set_num_threads(1)
    shape = tuple(map(int, shape))
    patience, world = datetime.timedelta(seconds=120), torch.Size(shape).numel()
    dist.init_process_group("gloo", f"file://{folder}/store", patience, world, int(rank))
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("outer", "inner")[-len(shape) :])
    outcomes = {}
    for function in SCENARIOS:
        try:
            outcomes[function.__name__] = function(mesh) or "passed"
        except BaseException:  # The ranks may be out of step now.
            outcomes[function.__name__] = traceback.format_exc()
            break
    Path(folder, f"{rank}.json").write_text(json.dumps(outcomes))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
