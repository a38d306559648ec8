# PRESET=dev builds without optimization, in build/dev, for a short edit-build-test loop.
PRESET ?= release
BUILD := $(if $(filter release,$(PRESET)),build,build/$(PRESET))
JOBS ?= $(shell nproc)
VENV := .venv/bin
LITERT := $(BUILD)/lib/libLiteRt.so
export LATHE_BIN := $(CURDIR)/$(BUILD)/bin

# Debian 12 has all that is needed as packages, if one may install them. Elsewhere it comes from
# conda-forge, into build/toolchain.
TOOLCHAIN ?= $(shell grep -qsx VERSION_CODENAME=bookworm /etc/os-release && \
  { test -d /usr/lib/llvm-22/lib/cmake/mlir || test $$(id -u) = 0 || sudo -n true; } 2>/dev/null && \
  echo debian || echo conda)
ifeq ($(TOOLCHAIN),conda)
export PATH := $(CURDIR)/build/toolchain/bin:$(PATH)
export CMAKE_TOOLCHAIN_FILE := $(CURDIR)/cmake/Toolchain.cmake
endif

.PHONY: all demo python wheel test test-arm tsan sanitize fuzz lint format benchmark lathe clean

all: $(BUILD)/build.ninja $(LITERT)
	cmake --build $(BUILD) -j $(JOBS)

lathe: $(BUILD)/build.ninja $(LITERT)
	cmake --build $(BUILD) -j $(JOBS) --target lathe

demo: lathe
	$(BUILD)/bin/lathe convert examples/digits/saved_model -o $(BUILD)/digits.tflite \
	  --quantize int8 --calibration examples/digits/samples.npz --report $(BUILD)/digits.html
	$(BUILD)/bin/lathe inspect $(BUILD)/digits.tflite

# The package, for PYTHONPATH=$(BUILD)/python.
python: $(BUILD)/.with-python $(LITERT)
	cmake --build $(BUILD) -j $(JOBS)

# Builds a wheel, and tries it on another system than this.
wheel: $(VENV)/.installed build/judges/.installed
	rm -rf build/wheel
	$(VENV)/pip wheel --no-deps -w build/wheel .
	scripts/check-package build/wheel/*.whl

test: python build/.test-packages build/vulkan/.installed build/judges/.installed build/jax/.installed build/embedded/.installed
	$(BUILD)/bin/lathe-unit-tests --gtest_brief=1
	$(BUILD)/bin/lathe-api-tests --gtest_brief=1
	$(if $(filter debian,$(TOOLCHAIN)),$(MAKE) test-arm)
	$(VENV)/lit -sv test
	$(PYTEST_ENV) $(VENV)/pytest -q -n $(JOBS)
	$(PYTEST_ENV) build/judges/bin/pytest -q -n $(JOBS) test/Language test/Onnx test/Torch
	$(PYTEST_ENV) build/jax/bin/pytest -q -n $(JOBS) test/Jax test/StableHLO/test_reading.py

# The microkernels of AArch64, on an emulated CPU that has all their instructions.
GTEST := /usr/src/googletest/googletest
test-arm: build/aarch64/microkernel-tests
	qemu-aarch64 -cpu max $< --gtest_brief=1

build/aarch64/microkernel-tests: $(wildcard lib/Kernels/Microkernels/* test/Microkernels/*) \
    lib/Kernels/Transpose.h | build/.test-packages
	mkdir -p $(@D)
	clang++-22 --target=aarch64-linux-gnu -std=c++20 -O1 -static -fuse-ld=lld -Ilib -I$(GTEST) \
	  -isystem $(GTEST)/include $(GTEST)/src/gtest-all.cc $(GTEST)/src/gtest_main.cc $(filter %.cpp,$^) -o $@

tsan: build/.packages
	cmake --preset tsan
	cmake --build build/tsan -j $(JOBS) --target lathe-api-tests
	build/tsan/bin/lathe-api-tests --gtest_brief=1

# Python loads the instrumented library, so it must start with ASan's runtime. MLIR's allocator is
# only partly instrumented, so its poisoning would raise false alarms. ASan's dlopen ignores run
# paths, by which the JIT's module is found.
sanitize: export LD_LIBRARY_PATH := $(CURDIR)/build/sanitize/lib
sanitize: export ASAN_OPTIONS := abort_on_error=1:allocator_may_return_null=1:allow_user_poisoning=0:detect_leaks=0:detect_odr_violation=0
sanitize: export UBSAN_OPTIONS := abort_on_error=1:print_stacktrace=1
sanitize: build/.packages
	$(MAKE) test PRESET=sanitize \
	  PYTEST_ENV=LD_PRELOAD=$$(clang-22 -print-file-name=libclang_rt.asan-$$(uname -m).so):libstdc++.so.6

FUZZ_SECONDS ?= 600
fuzz: build/.packages build/judges/.installed
	cmake --preset sanitize
	cmake --build build/sanitize -j $(JOBS) --target lathe lathe-fuzz
	LATHE_BIN=$(CURDIR)/build/sanitize/bin ASAN_OPTIONS=allow_user_poisoning=0:detect_leaks=0 \
	  $(VENV)/python test/Fuzz/fuzz.py build/sanitize --seconds $(FUZZ_SECONDS) $(if $(PARSERS),--parsers $(PARSERS))

lint: python
	scripts/lint $(BUILD)

format: build/.packages $(VENV)/.installed
	git ls-files -co --exclude-standard '*.h' '*.cpp' | xargs clang-format-22 -i
	$(VENV)/ruff format -q

benchmark: lathe $(VENV)/.installed
	$(VENV)/python benchmarks/convert.py $(MODELS)

clean:
	rm -rf build

$(BUILD)/build.ninja: | build/.packages
	cmake --preset $(PRESET)

# The package is configured only if it finds .venv, which may be newer than the build.
$(BUILD)/.with-python: $(VENV)/.installed | $(BUILD)/build.ninja
	cmake --preset $(PRESET)
	touch $@

# Where LiteRT has no wheel, lathe still builds, and verifies with its own interpreter.
$(LITERT): requirements-dev.txt | build/.packages
	-scripts/install-litert $(@D)

build/vulkan/.installed build/judges/.installed build/jax/.installed: build/%/.installed: \
    scripts/environments.py requirements-judges.txt requirements-jax.txt | $(VENV)/.installed
	$(VENV)/python $< $* $(@D)
	touch $@

build/embedded/.installed: requirements-embedded.txt | build/.packages
	python3 -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@

ifeq ($(TOOLCHAIN),conda)
build/.test-packages: | build/.packages
	touch $@

build/.packages: scripts/environments.py
	python3 -m venv build/bootstrap
	build/bootstrap/bin/pip install -q $$(grep ^py-rattler requirements-dev.txt)
	build/bootstrap/bin/python $< toolchain build/toolchain
	touch $@
else
build/.test-packages: scripts/packages.txt | build/.packages
	scripts/install-packages tests
	touch $@

build/.packages: scripts/packages.txt
	scripts/install-packages
	mkdir -p build && touch $@
endif

$(VENV)/.installed: requirements-dev.txt | build/.packages
	test -x $(VENV)/pip || python3 -m venv .venv
	$(VENV)/pip install -q -r $<
	touch $@
