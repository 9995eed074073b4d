# Each target makes the virtual environment that it needs.
#   make run [FILE=path]       a kernel that maps a file's entropy, and a program beside NumPy
#   make test                  lint, types, layers and tests
#   make fuzz [ARGS="..."]     fuzz every parser, and try both sides of each limit
#   make stress                the model of the ring of jobs, and a million jobs through it
#   make budgets [ARGS="..."]  static counts of the hot CUDA kernels, without a GPU
#   make aarch64 [ARGS="..."]  vyre conform on an emulated AArch64 processor
#   make bench [ARGS="..."]    every benchmark, written into docs/performance.md

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# A sound WebGPU driver in software, for a machine without a GPU. Only Debian packages it.
SWIFTSHADER := $(VENV)/swiftshader/vk_swiftshader_icd.json
AARCH64_PYTHON := $(VENV)/aarch64/bin/python

# The default is LLVM's shared library, a large binary that every installation has.
FIND_LLVM := import llvmlite, pathlib; \
	print(max(pathlib.Path(llvmlite.__path__[0]).rglob("*"), key=lambda p: p.stat().st_size))

# Compiling all of the peers' bytecode takes longer than installing them, so Python does it on use.
unexport PYTHONDONTWRITEBYTECODE

# The shell reads the name from the environment, so spaces, quotes and dollars in it are safe.
unexport FILE
run: export ENTROPY_FILE := $(value FILE)

.PHONY: run test fuzz stress budgets aarch64 bench

run: $(VENV)/installed-run
	@$(BIN)/python examples/entropy.py -- "$${ENTROPY_FILE:-$$($(BIN)/python -c '$(FIND_LLVM)')}"
	@echo && $(BIN)/python examples/heat.py

fuzz: $(VENV)/installed-test
	@cd tests && ../$(BIN)/python -m fuzzing $(ARGS)

stress: $(VENV)/installed-test
	@cd tests && ../$(BIN)/python -m serving.test_protocol && ../$(BIN)/python -m serving.stress

budgets: $(VENV)/installed-test
	@cd tests && ../$(BIN)/python -m devices.cuda.test_budgets $(ARGS)

aarch64: $(AARCH64_PYTHON)
	@tools/check_aarch64.sh $< $(ARGS)

# Installing and mypy each use one core, so other work runs beside them.
test:
	@$(MAKE) --no-print-directory --jobs=2 lint pytest

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A test that hangs shows its stacks and fails, and the others still run.
pytest: $(VENV)/installed-test $(SWIFTSHADER)
	MAKEFLAGS= $(BIN)/pytest -n auto --maxprocesses 8 \
		-o faulthandler_timeout=400 -o faulthandler_exit_on_timeout=true

bench: $(VENV)/installed-bench $(if $(shell command -v nvidia-smi),$(VENV)/installed-bench-cuda) \
		$(SWIFTSHADER)
	@VK_ADD_DRIVER_FILES="$(abspath $(SWIFTSHADER))" \
		LD_LIBRARY_PATH="$${LD_LIBRARY_PATH:+$$LD_LIBRARY_PATH:}$(abspath $(dir $(SWIFTSHADER)))" \
		$(BIN)/python -m benchmarks $(ARGS)

$(SWIFTSHADER): | $(BIN)/pip
	@tools/get_swiftshader.sh $(@D) || echo "No SwiftShader here: webgpu needs a GPU." >&2

$(AARCH64_PYTHON): pyproject.toml tools/get_aarch64.sh | $(BIN)/pip
	tools/get_aarch64.sh $(VENV)/aarch64 $(BIN)/pip

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "vyre needs Python 3.11 or later. Fix: name one, as in make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-test: EXTRAS := [test,bench,cuda,webgpu,graph,cluster,gpt2]
$(VENV)/installed-test $(VENV)/installed-bench: PINNED := torch==2.13.0
$(VENV)/installed-bench: EXTRAS := [bench,cuda,webgpu,cluster,gpt2]
$(VENV)/installed-bench-cuda: EXTRAS := [bench-cuda]
$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--editable '.$(EXTRAS)' $(PINNED)
	@$(BIN)/python -m compileall -q src
	@touch $@
