# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
CUDA ?= 13
# What make verify installs besides the package. EXTRAS= leaves out torch, which can be a large download.
EXTRAS ?= torch
BIN := $(VENV)/bin
# The tests and benchmarks start hundreds of interpreters, and each would compile our sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: verify verify-gpu test lint bench bench-check bench-compare times speed mutation mutation-kernels report

verify: $(VENV)/.base$(EXTRAS)
	$(BIN)/logesp verify $(ARGS)

# Needs an NVIDIA GPU. With a CUDA 12 driver: make verify-gpu CUDA=12
verify-gpu: $(VENV)/.cuda$(CUDA)
	$(BIN)/python -m logesp_verify.gpu $(ARGS)

# The workers fill the cores, so a library's idle threads must not spin.
test: export OMP_WAIT_POLICY = passive
test: export OPENBLAS_NUM_THREADS = 1
test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy benchmarks examples --exclude label_noise.py
	$(BIN)/lint-imports

# asv cannot see which code an existing environment holds, so the code must be that of the commit.
bench: $(VENV)/.dev
	@git diff --quiet HEAD -- algorithms verify benchmarks/asv_suite || \
		{ echo "make bench saves its results under HEAD: commit your changes first." >&2; exit 2; }
	$(BIN)/asv machine --yes > /dev/null
	$(BIN)/asv run --python=same --set-commit-hash $$(git rev-parse HEAD) --show-stderr $(ARGS)

# Each point is a process, and the separate errors have thousands. One method's gradient stands for them.
SAMPLED_ERRORS = ^(?!accuracy\.(Accuracy|Failures)\.\w+\((?!'grad', 'simd'))
# Valgrind takes minutes over all the workloads, so it gets a compiled one and an array one. The rest still run without it.
bench-check: export LOGESP_BENCH_COUNTED ?= ^(simd F 64x4000 k=11|naive F)
bench-check: $(VENV)/.dev
	$(BIN)/asv machine --yes > /dev/null
	$(BIN)/asv check --python=same
	$(BIN)/asv run --python=same --quick --show-stderr $(or $(ARGS),--bench "$(SAMPLED_ERRORS)")

bench-compare: $(VENV)/.dev
	@test -n "$(BASE)" || { echo "Name the commit to compare HEAD with: make bench-compare BASE=main" >&2; exit 2; }
	$(BIN)/python -m benchmarks.gate "$(BASE)" $(ARGS)

times: $(VENV)/.dev
	mkdir -p reports
	$(BIN)/python -m benchmarks.sweeps reports/times.json

speed: $(VENV)/.dev
	$(BIN)/python -m pip install -q -c constraints.txt fast-poibin dppy
	$(BIN)/python -m benchmarks.speed $(ARGS)

mutation: $(VENV)/.dev
	$(BIN)/python -m benchmarks.mutation $(ARGS)

mutation-kernels: $(VENV)/.dev
	$(BIN)/python -m benchmarks.mutation.kernels $(ARGS)

# The first figure: the same scores for our default method, the textbook's and the paper's package.
STABILITY = --method simd plain_recursion log_recursion untilted_fft examples/published.py:topk --torch --only F \
	--family ordinary --n 1000 --k 5 --dtype float32 --tau 100 10 1 0.1 0.01 1e-3 1e-4 1e-5 1e-6 1e-7 1e-8

# A failed verification (status 1) belongs in the report; any other failure stops it.
report: $(VENV)/.dev
	mkdir -p reports
	$(BIN)/logesp verify --full --out reports/verify.json || test $$? = 1
	$(BIN)/logesp verify $(STABILITY) --out reports/stability.json || test $$? = 1
	$(BIN)/python -m benchmarks.mutation --out reports/mutation.json || test $$? = 1
	$(BIN)/python -m benchmarks.mutation.kernels --out reports/kernel_mutation.json || test $$? = 1
	$(MAKE) bench ARGS="--bench '^(timings|memory|startup|versions)\.'"
	$(MAKE) times
	$(MAKE) speed ARGS="--out reports/speed.json"
	$(BIN)/python -m benchmarks.single_files reports/single_files.json
	$(BIN)/python examples/audit_published.py reports/others.json
	$(BIN)/logesp report

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base$(EXTRAS): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".$(if $(EXTRAS),[$(EXTRAS)])"
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@ $(VENV)/.base $(VENV)/.basetorch

# The pinned torch is built for CUDA 13, and its libraries would conflict with CUDA 12's.
$(VENV)/.cuda13: GPU_EXTRAS = cuda13,torch
$(VENV)/.cuda12: GPU_EXTRAS = cuda12
$(VENV)/.cuda12 $(VENV)/.cuda13: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$(GPU_EXTRAS)]"
	touch $@ $(VENV)/.base
