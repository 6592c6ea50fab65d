"""An outside function in the form that the judge knows."""

from typing import NamedTuple, Self

from logesp_verify.judging.candidate import Answer, Array, Candidate
from logesp_verify.judging.judge import Misconduct
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.outside.protocol import Request
from logesp_verify.outside.worker import Worker
from logesp_verify.sweep.skip_policy import Patience


class Convention(NamedTuple):
    """How outside functions are called."""

    torch: bool = False
    loss: bool = False
    timeout: float = 5.0


class Function:
    """A context manager, whose worker lives from entry to exit."""

    def __init__(self, spec: str, convention: Convention) -> None:
        self.spec = spec
        self.convention = convention
        self.worker = Worker(spec, convention.torch, convention.timeout)
        self._patience = Patience()
        self._has_printed = False

    def __enter__(self) -> Self:
        try:
            self.worker.start()
        except BaseException:  # Ctrl-C during a slow import
            self.worker.stop()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.worker.stop()

    def candidate(self) -> Candidate:
        return Candidate(
            self.spec,
            "outside",
            None if self.convention.loss else self._logsumexp_k,
            self._topk_loss if self.convention.loss else None,
            tolerance=Tolerance(),
            want_grads=(True,),
            patience=self._patience,
        )

    def _logsumexp_k(self, scores: Array, k: int, tau: float, want_grad: bool) -> Answer:
        return self._answer(Request((scores,), (k, tau), want_grad))

    def _topk_loss(
        self, scores: Array, labels: Array, k: int, tau: float, alpha: float, want_grad: bool
    ) -> Answer:
        return self._answer(Request((scores, labels), (k, tau, alpha), want_grad))

    def _answer(self, request: Request) -> Answer:
        reply = self.worker.ask(request)
        if not request.is_trivial:
            self._patience.note_call(request.arrays[0].shape[1], int(request.numbers[0]), reply.seconds)
        if reply.printed and not self._has_printed:  # once, or a stray print would hide every other finding
            self._has_printed = True
            raise Misconduct(f"printed {reply.printed!r} to standard output", "print")
        assert reply.value is not None
        return reply.value, reply.grad
