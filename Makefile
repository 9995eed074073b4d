# Each target makes the virtual environment that it needs.
#   make run [FILE=path]       the entropy map of a file
#   make test                  lint, types, layers and tests
#   make bench [NAMES="..."]   vyre beside Numba
#   make bench-programs        whole programs, beside numexpr and jax.jit
#   make bench-ops             vy.ops beside NumPy
#   make bench-graph           vy.graph beside SciPy
#   make bench-scanner         vy.Scanner beside Hyperscan, ahocorasick_rs and ripgrep
#   make bench-egraph          vy.egraph beside egglog
#   make bench-selfhost        the optimiser beside the plain passes
#   make bench-duplicates      the near-duplicates example beside datasketch
#   make bench-webgpu          a launch on WebGPU, beside plain wgpu
#   make bench-cluster         two Dask workers beside one, and the cost of a task
#   make bench-cuda            vyre on a GPU, beside CUDA C and Numba CUDA

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# A sound WebGPU driver in software, for a machine without a GPU. Only Debian packages it.
SWIFTSHADER := $(VENV)/swiftshader/vk_swiftshader_icd.json

# The default is LLVM's shared library, a large binary that every installation has.
FIND_LLVM := import llvmlite, pathlib; \
	print(max(pathlib.Path(llvmlite.__path__[0]).rglob("*"), key=lambda p: p.stat().st_size))

# Compiling all of the peers' bytecode takes longer than installing them, so Python does it on use.
unexport PYTHONDONTWRITEBYTECODE

# The shell reads the name from the environment, so spaces, quotes and dollars in it are safe.
unexport FILE
run: export ENTROPY_FILE := $(value FILE)

.PHONY: run test bench bench-programs bench-ops bench-graph bench-egraph bench-cuda bench-cluster
.PHONY: bench-scanner bench-selfhost bench-duplicates bench-webgpu

run: $(VENV)/installed-run
	@$(BIN)/python examples/entropy.py -- "$${ENTROPY_FILE:-$$($(BIN)/python -c '$(FIND_LLVM)')}"

test: $(VENV)/installed-test $(SWIFTSHADER)
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --maxprocesses 8

bench: $(VENV)/installed-bench
	@$(BIN)/python -m benchmarks $(NAMES)

bench-programs bench-ops bench-graph bench-egraph bench-selfhost bench-duplicates: bench-%: \
		$(VENV)/installed-bench
	@$(BIN)/python -m benchmarks.$*

bench-cluster: $(VENV)/installed-cluster
	@$(BIN)/python -m benchmarks.cluster

bench-scanner: $(VENV)/installed-bench-scanner
	@$(BIN)/python -m benchmarks.scanner $(NAMES)

bench-cuda: $(VENV)/installed-bench-cuda
	@$(BIN)/python -m benchmarks.cuda $(NAMES)

bench-webgpu: $(VENV)/installed-webgpu $(SWIFTSHADER)
	@VK_ADD_DRIVER_FILES="$(abspath $(SWIFTSHADER))" \
		LD_LIBRARY_PATH="$${LD_LIBRARY_PATH:+$$LD_LIBRARY_PATH:}$(abspath $(dir $(SWIFTSHADER)))" \
		$(BIN)/python -m benchmarks.webgpu

$(SWIFTSHADER): | $(BIN)/pip
	@tools/get_swiftshader.sh $(@D) || echo "No SwiftShader here: webgpu needs a GPU." >&2

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "vyre needs Python 3.11 or later. Fix: name one, as in make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-test: EXTRAS := [test,bench,bench-scanner,cuda,webgpu,graph,cluster]
$(VENV)/installed-test: PINNED := torch==2.13.0
$(VENV)/installed-bench: EXTRAS := [bench]
$(VENV)/installed-cluster: EXTRAS := [cluster]
$(VENV)/installed-bench-scanner: EXTRAS := [bench-scanner]
$(VENV)/installed-bench-cuda: EXTRAS := [cuda,bench-cuda]
$(VENV)/installed-webgpu: EXTRAS := [webgpu]
$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--editable '.$(EXTRAS)' $(PINNED)
	@$(BIN)/python -m compileall -q src
	@touch $@
