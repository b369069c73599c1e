# Each target does all the set-up it needs. docs/development.md has the details.

PYTHON := .venv/bin/python
export PATH := $(CURDIR)/build/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/build/python
# PyTorch is installed without bytecode, and would be compiled anew by every process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build test test-large fuzz demo bench lint format docs wheel gpu-bundle test-release
.PHONY: test-sanitizers fuzz-inputs fuzz-passes
.NOTPARALLEL:

# $(call build,TARGETS) also installs PyTorch, whose download overlaps the build.
define build
@scripts/setup.sh
@scripts/setup.sh --torch & cmake --build build --target $(1); status=$$?; wait $$! && exit $$status
endef

build:
	$(call build,all)

test: build
	$(PYTHON) scripts/run_tests.py

test-large: tools
	$(PYTHON) -m pytest -q -m large

N := 1000
SEED := 0
fuzz: build
	$(PYTHON) test/Fuzz/fuzz.py --programs=$(N) --first=$(SEED)

fuzz-passes: build
	$(PYTHON) test/Fuzz/campaign.py passes --mutants=$(N) --first=$(SEED)

SECONDS := 600
INPUTS := arguments cache descriptor ir literal npy
fuzz-inputs: build
	@scripts/setup.sh --sanitizers
	cmake --build build-sanitizers --target jagged-fuzzers
	scripts/with_sanitizers.sh $(PYTHON) test/Fuzz/campaign.py $(INPUTS) --seconds=$(SECONDS)

test-sanitizers: build
	@scripts/setup.sh --sanitizers
	cmake --build build --target jagged-thread-tests
	build/test/unit/jagged-thread-tests --gtest_filter='*Concurrent*' --gtest_repeat=20 --gtest_brief=1
	cmake --build build-sanitizers
	scripts/with_sanitizers.sh $(PYTHON) scripts/run_tests.py --sanitizers

demo: tools
	$(PYTHON) examples/demo.py
	$(PYTHON) examples/recommender.py

# A forced OpenBLAS kernel would raise the floor of the products.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE PYTHONPATH=$(PYTHONPATH):.venv/fbgemm $(PYTHON)
bench: tools
	@scripts/setup.sh --fbgemm
	for name in bench sweep bench_ir fbgemm_ops latency memory; do $(BENCH) benchmarks/$$name.py || exit; done

lint: build
	@scripts/setup.sh --linters
	scripts/lint.sh

format:
	@scripts/setup.sh --linters
	scripts/lint.sh --fix

docs: build
	cmake --build build --target jagged-docs

# build-wheel/ is as deep as build/, so that ccache finds the same commands. An old
# CMake cache would lose the preset's compiler if PATH now finds that elsewhere.
wheel:
	@scripts/setup.sh
	rm -rf dist build-wheel/CMakeCache.txt
	CMAKE_ARGS="$$(cat build/setup-options) -DJAGGED_CCACHE=ON" $(PYTHON) -m pip wheel . \
	  --no-deps --no-build-isolation --config-settings=build-dir=build-wheel --wheel-dir=dist

gpu-bundle:
	@scripts/setup.sh
	cmake --build build --target jagged-self-contained
	$(PYTHON) scripts/gpu_bundle/pack.py

test-release: build wheel gpu-bundle
	@scripts/setup.sh --fbgemm
	PYTHONPATH=$(PYTHONPATH):$(CURDIR)/.venv/fbgemm $(PYTHON) -m pytest -q -m release
	JAGGED_TEST_TARGETS=cuda-sim JAGGED_TEST_PTXAS=$(CURDIR)/build/test/assembled \
	  $(PYTHON) /usr/lib/llvm-22/bin/lit -sv build/test/Execution
	scripts/gpu_bundle/check.sh
	@scripts/setup.sh --linters
	scripts/lint.sh --all

.PHONY: tools
tools:
	$(call build,jagged-opt jagged-run jagged-python)
