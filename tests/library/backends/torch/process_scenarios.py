"""Training across processes, each scenario run in an interpreter of its own by test_modules.py."""

import os
import socket
import sys
from pathlib import Path

import torch
from torch.testing import assert_close

import logesp
from logesp.nn import SmoothTopkLoss


def data():
    # Large enough that the kernel uses its threads.
    torch.manual_seed(0)
    return torch.randn(512, 8, dtype=torch.float64), torch.randint(600, (512,))


def train(features, labels, wrap=lambda model: model):
    torch.manual_seed(1)
    model = torch.nn.Linear(8, 600, dtype=torch.float64)
    wrapped, optimiser = wrap(model), torch.optim.SGD(model.parameters(), lr=5.0)
    losses = []
    for _ in range(3):
        optimiser.zero_grad()
        losses.append(SmoothTopkLoss(5)(wrapped(features), labels))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]
    return model.weight.detach()


def one_rank(rank, folder):
    torch.distributed.init_process_group(
        "gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2
    )
    features, labels = data()
    weight = train(features[rank::2], labels[rank::2], torch.nn.parallel.DistributedDataParallel)
    torch.save(weight, folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def distributed(folder):
    os.environ["GLOO_SOCKET_IFNAME"] = next(
        name for _, name in socket.if_nameindex() if name in ("lo", "lo0")
    )
    torch.multiprocessing.spawn(one_rank, (folder,), nprocs=2)
    for rank in range(2):
        assert_close(torch.load(folder / f"{rank}.pt"), train(*data()), rtol=0, atol=1e-13)


def workers(folder):
    def collate(rows):
        return logesp.logsumexp_k(torch.stack(rows), 5)

    before, scores = train(*data()), torch.randn(1024, 600, dtype=torch.float64)
    loader = torch.utils.data.DataLoader(
        scores, 256, num_workers=2, collate_fn=collate, multiprocessing_context="fork", timeout=120
    )
    assert torch.equal(torch.cat(list(loader)), logesp.logsumexp_k(scores, 5))
    assert torch.equal(train(*data()), before)


if __name__ == "__main__":
    {"distributed": distributed, "workers": workers}[sys.argv[1]](Path(sys.argv[2]))
