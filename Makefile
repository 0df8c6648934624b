# Set-up and short cuts for people. The build itself is CMake's, and works without this file.

CMAKE_FLAGS ?=
TEST_SECONDS ?= 600
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

python := $(CURDIR)/.toolchain/python/bin
configure = cmake -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$(CURDIR)/.toolchain/vulkan;$(CURDIR)/.toolchain/cuda" \
	$(CMAKE_FLAGS)
configure_tests = $(configure) -DLATHE_TESTS=ON -DPython3_EXECUTABLE="$(python)/python" \
	-DLATHE_SHADER_CACHE="$(CURDIR)/build/shader-cache"
ctest = ctest --output-on-failure --no-tests=error --parallel $(JOBS) --timeout $(TEST_SECONDS)
tracked = git ls-files -z --cached --others --exclude-standard
c_files = $(tracked) '*.c' '*.h' '*.cpp' '*.cu' '*.cuh'

.PHONY: build demo wheel test test-plain test-sanitized test-threads configure-tests lint format clean
.NOTPARALLEL:

build:
	scripts/setup build
	$(configure) -B build
	cmake --build build

demo: build
	build/lathe devices
	@echo
	build/lathe bench suites/demo.txt --quick

wheel:
	scripts/setup wheel
	CMAKE_PREFIX_PATH="$(CURDIR)/.toolchain/vulkan" python3 -m pip wheel --no-deps --wheel-dir build/wheel .

test: test-plain test-sanitized test-threads

configure-tests:
	scripts/setup test
	$(configure_tests) -B build -DLATHE_PYTHON=ON

test-plain: configure-tests
	cmake --build build
	$(ctest) --test-dir build

test-sanitized: configure-tests
	cmake --build build --target lathe_command
	$(configure_tests) -B build-sanitized -DLATHE_SANITIZE=address,undefined -DCMAKE_C_FLAGS_RELEASE='-O1 -g1' \
		-DLATHE_CUDA_KERNELS_FROM="$(CURDIR)/build"
	cmake --build build-sanitized
	$(ctest) --test-dir build-sanitized

# ThreadSanitizer cannot see OpenMP's own locks, so each of the test's threads works alone.
test-threads:
	scripts/setup test
	$(configure_tests) -B build-threads -DLATHE_SANITIZE=thread -DLATHE_CUDA=OFF -DCMAKE_C_FLAGS_RELEASE='-O0 -g1'
	cmake --build build-threads --target threads
	OMP_NUM_THREADS=1 $(ctest) --test-dir build-threads -R '^threads'

lint: configure-tests
	scripts/setup lint
	$(c_files) | xargs -0 clang-format-14 --dry-run --Werror
	"$(python)/ruff" check
	"$(python)/ruff" format --check
	"$(python)/mypy"
	shellcheck scripts/fuzz scripts/setup .ci/*
	cmake --build build
	run-clang-tidy-14 -quiet -p build -j $(JOBS) '^$(CURDIR)/(?!build)'

format:
	scripts/setup lint
	$(c_files) | xargs -0 clang-format-14 -i
	"$(python)/ruff" format

clean:
	rm -rf build build-sanitized build-threads build-fuzz build-aarch64
