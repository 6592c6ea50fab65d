"""RawModule: compile with g++ under the shim, check the arguments, and run in both orders."""

import ctypes
import hashlib
import os
import re
import subprocess
from pathlib import Path

import numpy as np

from . import cuda
from ._array import _unwrap, addressed, ndarray

EMULATOR = Path(__file__).parents[1]
#: Fibers change stacks behind AddressSanitizer's back, so local arrays are left to the bounds sanitizer.
FLAGS = """-std=c++17 -O1 -shared -fPIC -fno-gnu-unique -march=native -ffp-contract=off -fno-exceptions
-fno-strict-aliasing --param=asan-stack=0"""


class LaunchFault(RuntimeError):
    """Something that a GPU would not report, or not every time."""


class RawModule:
    headers = ("shim.h",)
    instrumentation = """-fsanitize=address,alignment,bounds-strict,signed-integer-overflow
    -fno-sanitize-recover=all"""

    def __init__(self, code, *, options, name_expressions):
        assert isinstance(options, tuple)
        self.code, self.names = code, name_expressions

    def get_function(self, name):
        assert name in self.names
        # A barrier is known by the line that asks for it.
        code = self.code.replace("team.sync()", "shim::site() = __LINE__, team.sync()")
        headers = "".join((EMULATOR / header).read_text() for header in self.headers)
        flags = f"{FLAGS} {self.instrumentation}"
        program = f"{headers}\n#line 1\n{code}\n{_names_of_structs(code)}\nEXPORT({name})\n"
        digest = hashlib.sha256((flags + program).encode()).hexdigest()[:16]
        library = Path(os.environ["EMULATOR_BUILD"], f"{digest}.so")
        if not library.exists():
            unfinished = library.with_suffix(f".{os.getpid()}")  # Another run may want the same one.
            command = ["g++", *flags.split(), "-x", "c++", "-", "-o", unfinished]
            subprocess.run(command, input=program, text=True, check=True, env=os.environ | {"LD_PRELOAD": ""})
            unfinished.replace(library)
        return RawKernel(name, ctypes.CDLL(str(library)))


def _names_of_structs(code):
    if not (batch := re.search(r"struct Batch {(.+?)\n\n", code, re.DOTALL)):
        return ""
    fields = "".join(
        f'strcat(to, " "), Name<decltype(Batch<Real>::{field})>::add(to);'
        for field in re.findall(r"(\w+);", batch[1])
    )
    return f"""namespace shim {{
    template <> struct Name<Half> {{ static void add(char* to) {{ strcat(to, "float16"); }} }};
    template <> struct Name<BFloat> {{ static void add(char* to) {{ strcat(to, "bfloat16"); }} }};
    template <class Real> struct Name<Batch<Real>> {{
        static void add(char* to) {{ strcat(to, "struct"); {fields} }}
    }};
    }}"""


class RawKernel:
    #: The line of a barrier to leave out, to show that its absence would be caught.
    dropped_barrier = -1
    #: The static shared memory is allocated apart, and so counts for nothing here.
    shared_size_bytes = 0
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, name, library):
        library.signature.restype = library.launch.restype = ctypes.c_char_p
        self.name, self.library, self.parameters = name, library, library.signature().decode().split()
        # The kernels of earlier commits, which asv measures, take the fields one by one.
        self.takes_struct = self.parameters[0] == "struct"

    def fields(self, args):
        """The type of each parameter or of each field of the one struct, and what was passed for it."""
        if not self.takes_struct:
            return list(zip(self.parameters, args, strict=True))
        kinds = self.parameters[1:]
        layout = np.dtype([("", np.uintp if "*" in kind else kind) for kind in kinds], align=True)
        if [(each.size, each.itemsize) for each in args] != [(1, layout.itemsize)]:
            raise LaunchFault(f"the kernel takes one struct of {layout.itemsize} bytes")
        given = args[0].view(layout)[0]
        return [
            (kind, (addressed[int(field)] if field else None) if "*" in kind else field)
            for kind, field in zip(kinds, given, strict=True)
        ]

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,) = grid, block
        if not (0 < blocks < 2**31 and 0 < threads <= 1024 and threads % 32 == 0):
            raise LaunchFault(f"cannot launch {blocks} blocks of {threads} threads")
        if not shared_mem <= self.max_dynamic_shared_size_bytes <= cuda.Device.attributes[cuda.MOST_SHARED]:
            raise LaunchFault(f"cannot have {shared_mem} bytes of shared memory")
        pairs = self.fields(args)
        values = [_by_value(parameter, argument) for parameter, argument in pairs]
        values = args if self.takes_struct else values
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        outputs = [argument.memory for kind, argument in pairs if kind[-1] == "*" and argument is not None]
        cuda.log.append((self.name, cuda.runtime.getDevice(), cuda.get_current_stream().ptr))

        before, results = [output.copy() for output in outputs], []
        for backwards in (False, True):
            for output, contents in zip(outputs, before, strict=True):
                output[...] = contents
            if fault := self.library.launch(
                blocks, threads, shared_mem, addresses, backwards, self.dropped_barrier
            ):
                raise LaunchFault(fault.decode())
            results.append([output.tobytes() for output in outputs])
        if results[0] != results[1]:
            raise LaunchFault("the result depends on the order in which the warps run")


def _by_value(parameter, argument):
    """The bytes that CuPy would pass, if they are what the kernel expects."""
    wanted, star, _ = parameter.partition("*")
    if star and argument is None:
        return np.array(0, np.uintp)
    is_array = isinstance(argument, ndarray)
    value = _unwrap(argument) if is_array else np.array(_unwrap(argument))
    if is_array != bool(star) or value.dtype.name != wanted:
        raise LaunchFault(f"{value.dtype}{'*' * is_array} was passed for {parameter}")
    return np.array(value.ctypes.data, np.uintp) if star else value
