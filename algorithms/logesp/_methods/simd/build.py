"""Compile every entry, for each dtype and each kind of CPU, and link them into one shared library.

Numba turns a kernel into LLVM's code, LLVM turns that into an object for each CPU, and a C compiler links
those. The library needs only the C library, and neither Numba nor Python.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

from logesp._methods.simd.batch import CPUS, DTYPES, ENTRIES, IS_X86, WIDE_CPU, WIDE_ENTRIES, Batch, symbol

#: The C compiler that pip can bring, in the package "ziglang".
ZIG = [sys.executable, "-m", "ziglang", "cc"]
#: Each process takes some 300 MB.
_MOST_PROCESSES = 8


def own_compiler() -> list[str] | None:
    """The machine's, if it can link."""
    command = os.environ.get("CC", "cc").split()
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "empty.c")).touch()
        try:
            subprocess.run(
                _linking(command, [source], Path(folder, "empty")), check=True, capture_output=True
            )
        except (OSError, subprocess.CalledProcessError):
            return None
    return command


def _linking(compiler: list[str], inputs: list[Path], target: Path) -> list[Any]:
    return [*compiler, "-shared", "-s", "-o", target, *inputs, "-lm"]


def build(target: Path) -> None:
    # The user's settings must not reach the library, nor the CPU that it happens to be built on.
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]
    os.environ.update(NUMBA_CPU_NAME="x86-64-v3" if IS_X86 else "generic", NUMBA_CPU_FEATURES="")
    os.environ.update(NUMBA_DISABLE_INTEL_SVML="1")
    processes, context = min(os.cpu_count() or 1, _MOST_PROCESSES), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        objects = []
        for bits in (256, 512):  # Numba keeps what it has compiled, so each width needs its own processes.
            with ProcessPoolExecutor(processes, context) as pool:
                jobs = [pool.submit(_compile, *each, bits, Path(folder)) for each in product(ENTRIES, DTYPES)]
                objects += [file for job in jobs for file in job.result()]
        subprocess.run(_linking(own_compiler() or ZIG, objects, target), check=True)


def _native_bits(entry: str, cpu: str) -> int:
    return 512 if entry in WIDE_ENTRIES and cpu == WIDE_CPU else 256


def _compile(entry: str, dtype: str, bits: int, folder: Path) -> list[Path]:
    """For those CPUs on which the entry's native vectors have so many bits."""
    if not (cpus := [cpu for cpu in CPUS if _native_bits(entry, cpu) == bits]):
        return []
    from llvmlite import binding

    from logesp._methods.simd import intrinsic
    from logesp._methods.simd.jit import kernel

    intrinsic.NATIVE_BITS = bits
    module, _, name = entry.rpartition(".")
    function: Any = kernel(getattr(import_module(f"{__package__}.{module}"), name))
    function.compile((_batch_type(dtype),))
    (compiled,) = function.overloads.values()
    # Numba has its own copy of this function of the C library.
    code = compiled.library.get_llvm_str().replace("@numba_nextafter", "@nextafter")
    # Objects in MinGW's manner need nothing of Microsoft's compiler.
    triple = binding.get_process_triple().replace("pc-windows-msvc", "w64-windows-gnu")
    files = []
    for cpu in cpus:
        exported = symbol(entry, dtype, cpu)
        own = binding.parse_assembly(code + _entry_point(exported, compiled.fndesc.mangled_name))
        for each in (*own.functions, *own.global_variables):
            if not each.is_declaration and each.name != exported:
                each.linkage = "internal"
        machine = binding.Target.from_triple(triple).create_target_machine(
            cpu, opt=3, reloc="pic", codemodel="small"
        )
        own.triple, own.data_layout = triple, str(machine.target_data)
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(own, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
        files.append(folder / f"{exported}.o")
        files[-1].write_bytes(machine.emit_object(own))
    return files


def _batch_type(dtype: str) -> Any:
    from numba import types

    def field(annotation: Any) -> Any:
        if element := getattr(annotation, "__metadata__", [None])[0]:
            return types.CPointer(getattr(types, element.replace("real", dtype)))
        return types.float64 if annotation is float else types.int64

    return types.NamedTuple([*map(field, Batch.__annotations__.values())], Batch)


def _entry_point(exported: str, compiled: str) -> str:
    """A C function of the struct. Numba's own takes the fields one by one, after a result and an exception.

    NumPy's C interface has the address of an array's data right after the object's header, whose size is the
    second argument. Reading it here spares Python several microseconds a call.
    """
    steps, arguments = [], []
    for place, annotation in enumerate(Batch.__annotations__.values()):
        kind = "ptr" if hasattr(annotation, "__metadata__") else "double" if annotation is float else "i64"
        address = f"%place{place}"
        steps.append(f"{address} = getelementptr i64, ptr %batch, i64 {place}")
        if kind == "ptr":
            steps.append(f"%array{place} = load ptr, ptr {address}")
            steps.append(f"%data{place} = getelementptr i8, ptr %array{place}, i32 %header")
            address = f"%data{place}"
        steps.append(f"%field{place} = load {kind}, ptr {address}")
        arguments.append(f"{kind} %field{place}")
    return f"""
        define {"dllexport" if sys.platform == "win32" else ""} i64 @{exported}(ptr %batch, i32 %header) {{
            %result = alloca i64
            %exception = alloca ptr
            {" ".join(steps)}
            call i32 @{compiled}(ptr %result, ptr %exception, {", ".join(arguments)})
            %left = load i64, ptr %result
            ret i64 %left
        }}"""


if __name__ == "__main__":
    build(Path(sys.argv[1]))
