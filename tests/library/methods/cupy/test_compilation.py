"""NVRTC compiles the variants as CuPy would have it do, which takes no GPU and no driver."""

import ctypes
import inspect
import itertools
import json
import re
import shutil
import subprocess
from importlib import metadata, resources
from typing import get_args

import pytest

from logesp._methods.cupy import launch, variants
from logesp_verify.support.atomic import write_atomically

#: What CuPy adds to the options of every RawModule.
ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


@pytest.fixture(scope="module")
def nvrtc():
    try:
        files = metadata.files("nvidia-cuda-nvrtc")
    except metadata.PackageNotFoundError:
        pytest.skip("nvidia-cuda-nvrtc, of the dev extra on Linux, is not installed")
    # The compiler looks for its builtins by name, and finds them if they are loaded already.
    loaded = [
        ctypes.CDLL(str(next(file for file in files if file.name.startswith(name)).locate()))
        for name in ("libnvrtc-builtins.so", "libnvrtc.so")
    ]
    return loaded[-1]


def compile_variant(nvrtc, variant, architecture):
    """The compiler's log, and the PTX."""
    program = ctypes.c_void_p()

    def fetch(what):
        size = ctypes.c_size_t()
        assert getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size)) == 0
        text = ctypes.create_string_buffer(size.value)
        assert getattr(nvrtc, f"nvrtcGet{what}")(program, text) == 0
        return text.value.decode()

    # A cached compilation would report no registers.
    options = [*launch.OPTIONS, *ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v", "--no-cache"]
    encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), launch.source().encode(), b"fused.cu", 0, None, None)
        == 0
    )
    try:
        assert nvrtc.nvrtcAddNameExpression(program, variant.name.encode()) == 0
        assert nvrtc.nvrtcCompileProgram(program, len(options), encoded) == 0, fetch("ProgramLog")
        return fetch("ProgramLog"), fetch("PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


VARIANTS = variants.every_variant()
#: Half precision changes only how a score is read and written, so one variant of each solver takes it.
IN_HALF = {
    variant.solver: variant for variant in VARIANTS if (variant.real, variant.work) == ("BFloat", "float")
}
#: A recent architecture; and for each solver the oldest that NVRTC 13 takes, which lacks some instructions.
TARGETS = [
    *((variant, "sm_90") for variant in VARIANTS if variant.real in ("float", "double")),
    *((variant, "sm_90") for variant in IN_HALF.values()),
    *((variant, "sm_75") for variant in IN_HALF.values()),
    *((variant._replace(real="Half"), "sm_80") for variant in IN_HALF.values() if variant.degree),
]


@pytest.mark.parametrize(("variant", "architecture"), TARGETS, ids=lambda each: getattr(each, "name", each))
def test_variant(nvrtc, build_folder, variant, architecture):
    how = (
        launch.OPTIONS,
        ADDED_BY_CUPY,
        inspect.getsource(compile_variant),
        metadata.version("nvidia-cuda-nvrtc"),
    )
    saved = build_folder(launch.source(), how) / f"{variant.name} {architecture}.json"
    if not saved.exists():
        write_atomically(saved, json.dumps(compile_variant(nvrtc, variant, architecture)))
    log, ptx = json.loads(saved.read_text())
    print(log)
    assert "warning" not in log
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in log
    threads = variants.plan(variant, 1 if variant.share else 10**6, 10**5).threads
    assert threads <= int(re.search(r"\.maxntid (\d+)", ptx)[1]) <= variant.resident
    is_asynchronous = architecture != "sm_75" and not variant.share
    assert re.search(r"cp\.async\.cg.*, 16;" if is_asynchronous else r"ld\.global(\.nc)?\.v[24]", ptx)
    if (variant.real, variant.work) == ("float", "double"):
        # The optimiser must not give a score to any operation that flushes it.
        loads = re.findall(r"ld\.global(?:\.nc)?\.[bfu]32\s+(%\w+)", ptx)
        flushing = re.findall(r"(\w+)\S*\.ftz\S*\s+%\w+, (%\w+)", ptx)
        assert {operation for operation, operand in flushing if operand in loads} == set()
        assert "cvt.f64.f32" in ptx


def test_the_launcher_asks_for_those_variants_and_no_others():
    lengths = (1, 9, 16, 17, 128, 129, 256, 257, 1024, 1025, 200_000, variants.MAX_CLASSES)
    problems = itertools.product(
        get_args(variants.Job), variants.ITEMSIZES, lengths, range(11), (0, 5e-324, 1)
    )
    assert set(itertools.starmap(variants.choose, problems)) == set(VARIANTS)


@pytest.mark.parametrize("name", ["WARP", "LONGEST_FOR_EIGHT_LANES", "BATCH", "SPARE", "EXCHANGE_BYTES"])
def test_the_launcher_has_the_kernels_constants(name):
    assert f"constexpr int {name} = {getattr(variants, name)};" in launch.source()


@pytest.mark.parametrize("most_bytes", [34_000, 60_000, 227 * 1024])
def test_a_plan_fits_and_holds_all_that_it_can(most_bytes):
    lengths = (1, 128, 129, 2049, 7000, 50_257, variants.MAX_CLASSES)
    for job, real, n, k in itertools.product(get_args(variants.Job), variants.ITEMSIZES, lengths, (1, 9)):
        variant = variants.choose(job, real, n, k, 1.0)
        plan = variants.plan(variant, n, most_bytes)
        assert plan.threads == variants.plan(variant, n, 2**20).threads <= variant.resident
        assert n <= plan.threads * 2**24, "a thread counts in a float"
        if variant.share:
            assert n <= variant.share * plan.threads // plan.rows_a_block < max(2 * n, variant.share + 1)
        else:
            held = min(plan.copied, plan.vector_copied) if job == "Hessian" else plan.copied
            assert plan.shared_bytes <= most_bytes
            assert held >= n or plan.shared_bytes + 256 * variants.ITEMSIZES[real] > most_bytes


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_plain_nvcc(tmp_path):
    source, cubin = tmp_path / "kernels.cu", tmp_path / "kernels.cubin"
    addresses = ", ".join(f"(const void*){variant.name}" for variant in IN_HALF.values())
    source.write_text(f'#include "fused.cu"\nconst void* kernels[] = {{{addresses}}};')
    folder = resources.files(launch.__package__) / "cuda"
    subprocess.run(["nvcc", "-std=c++17", "-cubin", "-I", folder, source, "-o", cubin], check=True)
    assert len(set(re.findall(rb"\.text\._Z\d+\w+_rows\w+", cubin.read_bytes()))) == len(IN_HALF)
