PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
COMPILED ?= 2000
SMALL_TILES ?= 1000
STATEFUL ?= 5000
LOOPS ?= 500
WITH_JAX ?= 20
EMULATED ?= 400
SEED ?= 1
# The extra that suits the NVIDIA driver. The tests use its compiler even where there is no GPU.
CUDA ?= cuda13
# The bridges are tested at PyTorch's lower bound, for which a CPU build is enough.
TORCH ?= torch==2.13.0
ifeq ($(shell nvidia-smi -L 2>/dev/null | grep ^GPU),)
BENCH_PACKAGES := ".[bench,mpi]" mpich
else
BENCH_PACKAGES := ".[bench,mpi,$(CUDA)]" mpich "jax[$(CUDA)]"
endif
PACKAGES := kernels ad model experiments
LINKS := $(PACKAGES:%=build/typecheck/undertow/%)

.PHONY: demo test test-bridges test-gpu validate test-lowest fuzz bench lint typecheck docs pictures format clean

demo: $(VENV)/.installed
	$(BIN)/undertow sensitivity double-gyre --out results/double-gyre --overwrite

# The tests of a file share kernels, and many start a new Python, which needs the bytecode.
test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q $(PACKAGES) tests/support
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

test-bridges: $(VENV)/.installed-bridges
	$(BIN)/pytest -n 2 --dist loadfile -m bridges

test-gpu: $(VENV)/.installed-dev
	$(BIN)/python -c "from undertow.kernels import CUDA; CUDA()"
	$(BIN)/pytest -n 4 --gpu
	$(BIN)/pytest -n 4 --gpu -m validation tests/kernels/backends/cuda tests/kernels/distributed/test_gpus.py

validate: $(VENV)/.installed-dev test-lowest
	$(BIN)/pytest -m validation -s

test-lowest: $(VENV)/lowest/.installed
	$(VENV)/lowest/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder

fuzz: $(VENV)/.installed-bridges
	FUZZ_COMPILED=$(COMPILED) FUZZ_SMALL_TILES=$(SMALL_TILES) FUZZ_CUDA=$(EMULATED) \
		FUZZ_SEED=$(SEED) $(BIN)/pytest -n 2 tests/ad/transforms/test_random_programs.py
	FUZZ_PROGRAMS=$(STATEFUL) FUZZ_SEED=$(SEED) $(BIN)/pytest -n 2 tests/ad/runtime/test_outside_state.py
	FUZZ_LOOPS=$(LOOPS) FUZZ_SEED=$(SEED) $(BIN)/pytest -n 2 tests/ad/runtime/test_random_*.py
	FUZZ_WITH_JAX=1 FUZZ_COMPILED=$(WITH_JAX) FUZZ_SEED=$(SEED) \
		$(BIN)/pytest tests/ad/transforms/test_random_programs.py -k compiled

bench: $(VENV)/.installed-bench $(VENV)/veros/.installed
	$(BIN)/python -m benchmarks

lint: $(VENV)/.installed-dev $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/typecheck && $(abspath $(BIN))/lint-imports --no-cache --no-logo ../../pyproject.toml

format: $(VENV)/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

typecheck: $(VENV)/.installed-dev $(LINKS)
	cd build/typecheck && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml -p undertow

# Every page is read again, so that a warning cannot hide in one that an earlier build has cached.
docs: $(VENV)/.installed-docs
	$(BIN)/sphinx-build -W --keep-going --fresh-env --quiet docs build/docs

pictures: $(VENV)/.installed-dev
	$(BIN)/python docs/pictures.py build/pictures

clean:
	rm -rf $(VENV) build dist *.egg-info docs/reference/generated

# mypy and import-linter find packages by folder name, so they read ours through these links.
$(LINKS):
	mkdir -p $(@D)
	ln -sfn ../../../$(@F) $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev,mpi,$(CUDA)]"
	touch $@ $(VENV)/.installed

$(VENV)/.installed-bridges: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet --editable ".[jax,torch]" "$(TORCH)"
	touch $@

$(VENV)/.installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable $(BENCH_PACKAGES)
	touch $@ $(VENV)/.installed

# Each dependency is held at its lower bound, which pip has no option for.
$(VENV)/lowest/.installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv --clear $(VENV)/lowest
	$(BIN)/python tests/support/lower_bounds.py > $(VENV)/lowest/constraints.txt
	$(VENV)/lowest/bin/python -m pip install --quiet --constraint $(VENV)/lowest/constraints.txt \
		--editable ".[dev,mpi,$(CUDA)]"
	touch $@

# Veros pins its dependencies, so it has an environment of its own.
$(VENV)/veros/.installed: benchmarks/ocean/veros-requirements.txt | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/veros
	$(VENV)/veros/bin/python -m pip install --quiet --requirement $<
	touch $@
