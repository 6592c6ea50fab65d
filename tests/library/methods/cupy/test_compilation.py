"""NVRTC compiles every variant as CuPy would have it do, which takes no GPU and no driver."""

import ctypes
import itertools
import re
import shutil
import subprocess
from importlib import metadata, resources

import pytest

from logesp._methods.cupy import launch, variants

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


#: The oldest that NVRTC 13 takes and a recent one for every variant; and one between them for small k.
TARGETS = [
    (variant, architecture)
    for variant in variants.VARIANTS
    for architecture in ("sm_75", "sm_80", "sm_90")
    if architecture != "sm_80" or variant.solver == "SmallK"
]


@pytest.mark.parametrize(("variant", "architecture"), TARGETS, ids=lambda each: getattr(each, "name", each))
def test_variant(nvrtc, variant, architecture):
    log, ptx = compile_variant(nvrtc, variant, architecture)
    print(log)
    assert "warning" not in log
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in log
    assert int(re.search(r"\.maxntid (\d+)", ptx)[1]) == variant.max_threads
    in_128_bits = r"ld\.global(\.nc)?\.v4\.[bfu]32" if architecture == "sm_75" else r"cp\.async\.cg.*, 16;"
    assert re.search(in_128_bits, ptx)
    if (variant.real, variant.work) == ("float", "double"):
        # The optimiser must not turn the test on a score's bits into an operation that flushes it.
        loads = re.findall(r"ld\.global(?:\.nc)?\.[bfu]32\s+(%\w+)", ptx)
        flushing = re.findall(r"(\w+)\S*\.ftz\S*\s+%\w+, (%\w+)", ptx)
        assert {operation for operation, operand in flushing if operand in loads} == {"cvt"}


def test_the_launcher_asks_for_those_variants_and_no_others():
    asked = set()
    for itemsize, n, tau in itertools.product((4, 8), (33, 1000, variants.MAX_CLASSES), (5e-324, 1.0)):
        asked |= {variants.for_values(itemsize, n, k, tau) for k in range(33)}
        asked.add(variants.for_hessian(itemsize, n, tau))
    assert asked == set(variants.VARIANTS)
    listed = re.findall(r"\(const void\*\)(.+),", launch.source())
    names = [name.replace("Lanes", lanes) for lanes in ("8", "32") for name in listed]
    assert names == [variant.name for variant in variants.VARIANTS]


@pytest.mark.parametrize("name", ["WARP", "LONGEST_SHORT_ROW", "BATCH", "SPARE", "EXCHANGE_BYTES"])
def test_the_launcher_has_the_kernels_constants(name):
    assert f"constexpr int {name} = {getattr(variants, name)};" in launch.source()


@pytest.mark.parametrize("most_bytes", [34_000, 60_000, 227 * 1024])
def test_a_plan_fits_and_holds_all_that_it_can(most_bytes):
    for variant, n in itertools.product(variants.VARIANTS, (1, 128, 129, 2049, 7000, 50_257, 2**32 - 2**12)):
        if (variant.lanes == 8) == (n <= 128):
            plan = variants.plan(variant, n, most_bytes)
            assert plan.shared_bytes <= most_bytes
            assert min(plan.copied) >= n or plan.shared_bytes + 256 * variant.itemsize > most_bytes
            assert plan.threads == variants.plan(variant, n, 2**20).threads <= variant.max_threads


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_plain_nvcc(tmp_path):
    source, cubin = resources.files(launch.__package__) / "cuda/fused.cu", tmp_path / "fused.cubin"
    subprocess.run(["nvcc", "-std=c++17", "-cubin", source, "-o", cubin], check=True)
    assert len(set(re.findall(rb"\.text\._Z\d+\w+_rows\w+", cubin.read_bytes()))) == len(variants.VARIANTS)
