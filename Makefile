# Set-up and short cuts for people. The build itself is CMake's, and works without this file.

CMAKE_FLAGS ?=
TEST_SECONDS ?= 600
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

python := $(CURDIR)/.toolchain/python/bin
configure = cmake -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$(CURDIR)/.toolchain/vulkan" $(CMAKE_FLAGS)
configure_tests = $(configure) -DLATHE_TESTS=ON -DPython3_EXECUTABLE="$(python)/python"
ctest = ctest --output-on-failure --no-tests=error --parallel $(JOBS) --timeout $(TEST_SECONDS)
tracked = git ls-files -z --cached --others --exclude-standard
c_files = $(tracked) '*.c' '*.h' '*.cpp'

.PHONY: build demo wheel test test-plain test-sanitized configure-tests lint format clean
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
	scripts/setup build
	CMAKE_PREFIX_PATH="$(CURDIR)/.toolchain/vulkan" python3 -m pip wheel --no-deps --wheel-dir build/wheel .

test: test-plain test-sanitized

configure-tests:
	scripts/setup test
	$(configure_tests) -B build -DLATHE_PYTHON=ON

test-plain: configure-tests
	cmake --build build
	$(ctest) --test-dir build

test-sanitized:
	scripts/setup test
	$(configure_tests) -B build-sanitized -DLATHE_SANITIZE=address,undefined -DCMAKE_C_FLAGS_RELEASE='-O1 -g1'
	cmake --build build-sanitized
	$(ctest) --test-dir build-sanitized

lint: configure-tests
	scripts/setup lint
	$(c_files) | xargs -0 clang-format-14 --dry-run --Werror
	"$(python)/ruff" check
	"$(python)/ruff" format --check
	"$(python)/mypy"
	shellcheck scripts/setup .ci/*
	cmake --build build
	run-clang-tidy-14 -quiet -p build -j $(JOBS) '^$(CURDIR)/(?!build)'

format:
	scripts/setup lint
	$(c_files) | xargs -0 clang-format-14 -i
	"$(python)/ruff" format

clean:
	rm -rf build build-sanitized build-aarch64
