# Each target sets up what it needs: see tools/environment.py.
PYTHON ?= python3
JOBS ?= $(shell nproc)
PYTEST_FLAGS ?=
BENCH_FLAGS ?=
CMAKE_FLAGS ?=
# The Python tests that `make sanitize` runs.
MEMORY_TESTS ?= $(addprefix tests/python/,project/test_failures.py project/test_limits.py \
	frameworks/test_bad_arrays.py) $(wildcard tests/python/*/test_fuzz_*.py)
THREAD_TESTS ?= tests/python/project/test_threads.py

# Starts a recipe line: sets $$py, and puts its programs and this checkout's package first.
ENTER = py=$$($(PYTHON) tools/environment.py $(NEEDS)) && \
	export PATH="$$(dirname "$$py"):$$PATH" PYTHONPATH="$(CURDIR)/python$${PYTHONPATH:+:$$PYTHONPATH}"
# C programs do not look in wheels, so they are told where OpenBLAS's is, if there is one.
CTEST = LD_LIBRARY_PATH="$$("$$py" -c 'import scipy_openblas32 as b; print(b.get_lib_dir())' \
	2>/dev/null || echo /usr/lib)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" ctest --output-on-failure -j $(JOBS)
C_FILES = $(shell find include src python/ext python/handrail/_compile tests examples bench -name '*.[ch]' -o -name '*.cu' \
	-o -name '*.cuh' -o -name '*.[ch]pp')

.PHONY: build demo test test-gpu test-packages wheel bench sanitize sanitize-memory \
	sanitize-threads lint format clean

build:
	@$(ENTER) && cmake -S . -B build --log-level=WARNING -DHANDRAIL_PYTHON=ON -DHANDRAIL_TESTS=ON \
		-DPython_EXECUTABLE="$$py" -DCMAKE_INSTALL_MESSAGE=NEVER $(CMAKE_FLAGS) >/dev/null && \
		cmake --build build -j $(JOBS) >/dev/null && cmake --install build --prefix python >/dev/null

demo: NEEDS = demo
demo: build
	@$(ENTER) && "$$py" examples/demo.py

test: NEEDS = test
test: build
	@$(ENTER) && (cd build && $(CTEST)) && "$$py" -m pytest -n $(JOBS) --dist worksteal $(PYTEST_FLAGS)

# As `test`, with the C programs that can use a real GPU run on it too.
test-gpu: NEEDS = test
test-gpu: build
	@$(ENTER) && unset HANDRAIL_TEST_CUDA && "$$py" tests/python/support/driver.py && \
		(cd build && $(CTEST) --build-config gpu) && "$$py" -m pytest -n $(JOBS) --dist worksteal $(PYTEST_FLAGS)

test-packages: NEEDS = wheel packages
test-packages: build
	@$(ENTER) && "$$py" -m pytest tests/packaging $(PYTEST_FLAGS)

wheel: NEEDS = wheel
wheel:
	@$(ENTER) && "$$py" tools/package.py

bench: NEEDS = bench
bench: build
	@$(ENTER) && "$$py" bench/run.py $(BENCH_FLAGS)

CONFIGURE = cmake -S . -DHANDRAIL_PYTHON=ON -DHANDRAIL_TESTS=ON -DPython_EXECUTABLE="$$py" $(CMAKE_FLAGS)
# -O1 builds in less than half the time, but brings false warnings.
QUICK_BUILD = -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='-O1 -w -fno-var-tracking'
# GCC 12's ThreadSanitizer cannot start if addresses are as random as some systems make them.
FIXED_ADDRESSES = $$(setarch -R true 2>/dev/null && echo setarch -R)

sanitize:
	@$(MAKE) --no-print-directory sanitize-memory
	@$(MAKE) --no-print-directory sanitize-threads

# The C tests and MEMORY_TESTS, under AddressSanitizer and UndefinedBehaviorSanitizer.
sanitize-memory: NEEDS = test
sanitize-memory: build
	@$(ENTER) && $(CONFIGURE) -B build-sanitize -DHANDRAIL_SANITIZE=address,undefined \
		$(QUICK_BUILD) >/dev/null && \
		cmake --build build-sanitize -j $(JOBS) >/dev/null && (cd build-sanitize && $(CTEST)) && \
		"$$py" tools/sanitize.py build-sanitize $(MEMORY_TESTS) $(PYTEST_FLAGS)

# The tests of threads, under ThreadSanitizer.
sanitize-threads: NEEDS = test
sanitize-threads: build
	@$(ENTER) && $(CONFIGURE) -B build-threads -DHANDRAIL_SANITIZE=thread \
		$(QUICK_BUILD) >/dev/null && \
		cmake --build build-threads -j $(JOBS) >/dev/null && \
		(cd build-threads && $(FIXED_ADDRESSES) ctest --output-on-failure -R test_threads) && \
		$(FIXED_ADDRESSES) "$$py" tools/sanitize.py build-threads $(THREAD_TESTS) $(PYTEST_FLAGS)

lint: NEEDS = lint frameworks
lint: build
	@$(ENTER) && clang-format --dry-run --Werror $(C_FILES) && \
		"$$py" -m ruff format --check . && "$$py" -m ruff check . && "$$py" -m mypy && \
		"$$py" tools/tidy.py build

format: NEEDS = lint
format:
	@$(ENTER) && clang-format -i $(C_FILES) && "$$py" -m ruff format . && "$$py" -m ruff check --fix .

clean:
	rm -rf build build-sanitize build-threads python/handrail/*.so* python/handrail/include
