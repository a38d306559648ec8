# PRESET=dev builds without optimization, in build/dev, for a short edit-build-test loop.
PRESET ?= release
BUILD := $(if $(filter release,$(PRESET)),build,build/$(PRESET))
JOBS ?= $(shell nproc)
VENV := .venv/bin
LITERT := $(BUILD)/lib/libLiteRt.so
export LATHE_BIN := $(CURDIR)/$(BUILD)/bin

.PHONY: all demo python wheel test tsan sanitize fuzz lint format benchmark lathe clean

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

# Builds a wheel, and tries it in a new virtual environment.
wheel: build/.packages $(VENV)/.installed
	rm -rf build/wheel
	$(VENV)/pip wheel --no-deps -w build/wheel .
	scripts/check-package build/wheel/*.whl

test: python build/.test-packages build/vulkan/.installed build/judges/.installed build/jax/.installed build/embedded/.installed
	$(BUILD)/bin/lathe-unit-tests --gtest_brief=1
	$(BUILD)/bin/lathe-api-tests --gtest_brief=1
	$(VENV)/lit -sv test
	$(PYTEST_ENV) $(VENV)/pytest -q -n $(JOBS)
	$(PYTEST_ENV) build/judges/bin/pytest -q -n $(JOBS) test/Language test/Onnx test/Torch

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

build/vulkan/.installed: scripts/install-vulkan | $(VENV)/.installed
	$(VENV)/python $< $(@D)
	touch $@

build/judges/.installed build/jax/.installed: build/%/.installed: scripts/install-judges requirements-%.txt | $(VENV)/.installed
	$(VENV)/python $< $* $(@D)
	touch $@

build/embedded/.installed: requirements-embedded.txt | build/.packages
	python3 -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@

build/.test-packages: scripts/packages.txt | build/.packages
	scripts/install-packages tests
	touch $@

build/.packages: scripts/packages.txt
	scripts/install-packages
	mkdir -p build && touch $@

$(VENV)/.installed: requirements-dev.txt | build/.packages
	test -x $(VENV)/pip || python3 -m venv .venv
	$(VENV)/pip install -q -r $<
	touch $@
