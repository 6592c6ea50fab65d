"""What a new process pays before its first answer, once the compiled kernels are on disk."""

import logesp
from logesp_verify.track.benchmarks import skip

from . import candidates


class _Startup:
    version = "1"
    repeat = 3
    rounds = 1
    warmup_time = 0


class Import(_Startup):
    def timeraw_import(self) -> str:
        return "import logesp"


class FirstCall(_Startup):
    param_names = ("method",)
    params = ([method.name for method in logesp.methods()],)

    def timeraw_first_call(self, name: str) -> tuple[str, str]:
        if candidates.find(name).unavailable:
            skip()
        setup = "import logesp, numpy; scores = numpy.arange(10, dtype='float32')"
        return f"logesp.softmax_k(scores, 5, method={name!r})", setup
