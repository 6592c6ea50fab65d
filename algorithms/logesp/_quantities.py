"""The table of quantities: what can be asked of a method, besides k and τ."""

from logesp import _validate
from logesp._problem import Operand, Quantity

_LABELS, _VECTOR = Operand("labels", _validate.labels_in_range), Operand("vector", None, per_score=True)
_CHOSEN = Operand("chosen", None, per_score=True, is_subset=True)

HESSIAN = Quantity("hessian_k", 0, (_VECTOR,), degree=0, per_score=True)
LOSS_HESSIAN = Quantity("topk_loss_hessian", 1, (_LABELS, _VECTOR), has_margin=True, degree=0, per_score=True)
F = Quantity("logsumexp_k", hessian=HESSIAN)
LOSS = Quantity("topk_loss", 1, (_LABELS,), has_margin=True, hessian=LOSS_HESSIAN)
LOG_SOFTMAX = Quantity("log_softmax_k", degree=0, per_score=True, has_gradient=False, may_stack=False)
ENTROPY = Quantity("entropy_k", degree=0, has_gradient=False, may_stack=False)
#: Its Hessian is that of F, over −τ.
LOG_PROB = Quantity("log_prob_k", 0, (_CHOSEN,), degree=0, hessian=HESSIAN, may_stack=False)
#: The draw takes the place of a gradient, and so has degree 0.
SAMPLE = Quantity("sample_k", 0, (Operand("seeds", lambda seeds, n: seeds),), may_stack=False)
#: The derivatives need these two: the k-th largest score, and the gradient of Σ vector·log π.
CENTRE = Quantity("kth_largest", has_gradient=False, may_stack=False)
PULLBACK = HESSIAN._replace(
    name="log_softmax_pullback", operands=(Operand("logs", None, per_score=True), _VECTOR), may_stack=False
)
#: F at every k from 0 to n, for a method that has a kernel just for that.
ALL_ORDERS = Quantity("all_orders", may_stack=False)

_TARGETS = Operand("labels", _validate.labels_unless_ignored)
_CRITERION_HESSIAN = LOSS_HESSIAN._replace(
    name="criterion_hessian", operands=(_TARGETS, _VECTOR), unless_ignored=LOSS_HESSIAN
)
#: The loss of the torch modules; and the same on labels that are known to be classes.
CRITERION = LOSS._replace(
    name="criterion", operands=(_TARGETS,), hessian=_CRITERION_HESSIAN, unless_ignored=LOSS, is_summed=True
)
SUMMED_LOSS = LOSS._replace(operands=(Operand("labels", lambda labels, n: labels),), is_summed=True)

#: The masks of ``TopkGate``, by mode. Each takes the place of F's gradient, and has its derivatives.
GATES = {
    "sample": SAMPLE._replace(name="sample_gate", hessian=HESSIAN),
    "hard": F._replace(name="hard_gate"),
    "soft": F._replace(name="soft_gate"),
}
GATE_NAMES = frozenset(gate.name for gate in GATES.values())

QUANTITIES = {
    quantity.name: quantity
    for quantity in (F, LOSS, HESSIAN, LOSS_HESSIAN, LOG_SOFTMAX, ENTROPY, LOG_PROB, CRITERION, CENTRE)
} | {gate.name: gate for gate in GATES.values()}
