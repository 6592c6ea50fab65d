"""The smooth sum of the k largest scores, its derivatives and random subsets, and the smooth top-k loss."""

from importlib import import_module as _import_module

from logesp._api import (
    entropy_k,
    hessian_k,
    log_prob_k,
    log_softmax_k,
    logit_k,
    logsumexp_k,
    sample_k,
    softmax_k,
    topk_loss,
    warmup,
)
from logesp._dispatch import methods

__all__ = [
    "entropy_k",
    "hessian_k",
    "log_prob_k",
    "log_softmax_k",
    "logit_k",
    "logsumexp_k",
    "methods",
    "sample_k",
    "softmax_k",
    "topk_loss",
    "warmup",
]


def __getattr__(name: str) -> object:
    """``logesp.nn`` and ``logesp.compat`` need torch, so they load when first used."""
    if name in ("nn", "compat"):
        return _import_module(f"logesp.{name}")
    raise AttributeError(f"module 'logesp' has no attribute {name!r}")
