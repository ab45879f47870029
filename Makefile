VERSION := 0.1.0

export BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
PYTEST ?= /usr/bin/python3 -m pytest
# The end-to-end tests mostly wait, so more of them run at once than there are processors.
WORKERS ?= 6
CFLAGS ?= -O2 -g
BENCHES ?= failures overhead footprint crowd reactions ledger marks timelines decode fleet ranks
export FAULTLINE_CACHE ?= /var/cache/faultline-tests
RUFF ?= $(FAULTLINE_CACHE)/lint/bin/ruff

JOBS := $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
comma := ,
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=BUILD$(comma)CI$(comma)FAULTLINE_CACHE)
PKG_CONFIG ?= pkg-config
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
PACKAGES := libbpf libelf libdw libcjson sqlite3 libevent_core libevent_extra libseccomp zlib yajl

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wvla -Wmissing-prototypes -Wformat=2 -Wno-unused-parameter \
	-Wno-format-truncation -Wno-unknown-warning-option
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DFAULTLINE_VERSION='"$(VERSION)"' -Iuser -I. -isystem $(BUILD)/bpf
HARDENING := -fstack-protector-strong -D_FORTIFY_SOURCE=2 -fPIE
DECODER := $(if $(filter x86_64,$(ARCH)),-lZydis)
# Every helper process is this same program and loads each shared library at its start, so small ones are linked in.
STATIC_LIBRARIES := -liberty -l:libinih.a -l:libunistring.a -l:libarchive.a -l:liblzma.a -l:libzstd.a -l:libbz2.a \
	-l:liblz4.a -l:libnettle.a
LIBRARIES = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) $(STATIC_LIBRARIES) $(DECODER) -pthread
# Every function that is not marked otherwise is inlined, so that the depths of calls do not depend on the compiler.
BPF_FLAGS := -g -O2 -target bpf -mcpu=v3 -mllvm -inline-threshold=10000 -D__TARGET_ARCH_$(if $(filter aarch64,$(ARCH)),arm64,x86) -Wall -Wextra \
	-Werror -Wno-unused-parameter -Ivmlinux -idirafter /usr/include/$(shell uname -m)-linux-gnu
# With this instruction set, an atomic operation that an older kernel lacks does not compile.
BASIC_BPF_FLAGS := -DBASIC_BPF -mcpu=v2

# The folders of user/, lowest first. A folder may include only itself and those before it; `make lint` checks that.
FOLDERS := base arch vendor detect format kernel target ranks probe marks escalate incident verdict store report \
	timeline decode export kube slurm node process monitor agent attach cli

# user/libmarks is a library for jobs, and no part of the program.
SOURCES := $(filter-out user/libmarks/% user/arch/%,$(wildcard user/*/*.c)) user/arch/snapshot.c \
	$(wildcard user/arch/$(ARCH)*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
SKELETON := $(BUILD)/bpf/programs.skel.h
C_FILES = $(shell find bpf deploy user vmlinux tests -name '*.[ch]' -o -name '*.cu')

.DELETE_ON_ERROR:
.PHONY: all help demo test test-real test-soak test-gpu bench lint format clean

all: $(BUILD)/faultline ## Build build/faultline; installs nothing

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile tests/*.mk deploy/*.mk | expand -t 14

$(BUILD)/bpf/%.o: bpf/%.c $(wildcard bpf/*.h bpf/*/*.h vmlinux/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c $< -o $@

# The same sources for older kernels; see bpf/portable.h.
$(BUILD)/bpf/basic/%.o: bpf/%.c $(wildcard bpf/*.h bpf/*/*.h vmlinux/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) $(BASIC_BPF_FLAGS) -c $< -o $@

$(BUILD)/bpf/basic_programs.skel.h: $(BPF_SOURCES:bpf/%.c=$(BUILD)/bpf/basic/%.o)
	$(BPFTOOL) gen object $(@D)/basic_programs.o $^
	$(BPFTOOL) gen skeleton $(@D)/basic_programs.o name basic_programs > $@

$(SKELETON): $(BPF_SOURCES:%.c=$(BUILD)/%.o) | $(BUILD)/bpf/basic_programs.skel.h
	$(BPFTOOL) gen object $(@D)/programs.o $^
	python3 tests/check_call_depths.py $(@D)/programs.o $(@D)/basic_programs.o
	$(BPFTOOL) gen skeleton $(@D)/programs.o name programs > $@

$(BUILD)/user/%.o: user/%.c | $(SKELETON)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(HARDENING) $(CFLAGS) -MD -MP -c $< -o $@

$(BUILD)/faultline: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -pie -Wl,-z,relro,-z,now $^ $(LIBRARIES) -o $@

-include $(OBJECTS:.o=.d)
include $(wildcard user/*/*.mk tests/*.mk) $(sort $(wildcard deploy/*.mk))

demo: ## Catch a fault on a stand-in driver and explain it
	@tests/setup.sh build
	@$(MAKE) -s $(JOBS) all demo-programs
	@$(AS_ROOT) tests/demo.sh $(BUILD)

test: ## Unit tests, then the real agent against stand-in drivers and the released files
	@tests/setup.sh build test
	@$(MAKE) -s $(JOBS) all sim-programs unit-programs
	@set -e; for program in $(UNIT_PROGRAMS); do $$program; done
	$(AS_ROOT) $(PYTEST) -n $(WORKERS) -m 'not serial' tests/compat tests/e2e tests/lint
	$(AS_ROOT) $(PYTEST) -m serial tests/e2e

test-real: ## The real agent against NVIDIA's programs, Kubernetes, Slurm and Prometheus; needs micromamba
	@tests/setup.sh build test real fleet slurm nvcc packages
	@$(MAKE) -s $(JOBS) all sim-programs real-programs gpu-kit
	$(AS_ROOT) $(PYTEST) tests/real

test-soak: ## The tests of faults and load at full scale; about an hour
	@tests/setup.sh build test
	@$(MAKE) -s $(JOBS) all sim-programs
	$(AS_ROOT) env FULL_SCALE=1 $(PYTEST) -rP tests/e2e/test_faults.py tests/e2e/test_load.py tests/soak

test-gpu: ## Real faults on a real GPU; prints what it learns. PARTS names some of its parts
	@tests/setup.sh build nvcc
	@$(MAKE) -s $(JOBS) gpu-kit
	$(AS_ROOT) python3 $(KIT)/ladder.py $(PARTS)

bench: ## The figures of docs/performance.md; BENCHES names a part of them
	@tests/setup.sh build test real bench
	@$(MAKE) -s $(JOBS) all sim-programs bench-programs
	set -e; for figures in $(BENCHES); do $(AS_ROOT) env PYTHONPATH=tests /usr/bin/python3 tests/bench/$$figures.py; done

lint: ## The order of includes, clang-format, clang-tidy, ruff and shellcheck
	python3 tests/check_includes.py user $(FOLDERS)
	@tests/setup.sh build lint
	@$(MAKE) -s $(JOBS) all
	clang-format --dry-run --Werror $(C_FILES)
	echo $(filter user/%.c tests/%.c,$(C_FILES)) | tr ' ' '\n' | \
		xargs -P $$(nproc) -I FILE clang-tidy --quiet FILE -- $(SOURCE_FLAGS) $(CUDA_HEADERS)
	clang-tidy --quiet $(BPF_SOURCES) -- $(BPF_FLAGS)
	clang-tidy --quiet bpf/portable.bpf.c -- $(BPF_FLAGS) $(BASIC_BPF_FLAGS)
	$(RUFF) check tests
	$(RUFF) format --check tests
	shellcheck .ci/run tests/*.sh tests/*/*.sh deploy/*.sh deploy/dist/*.sh deploy/debian/* \
		$(wildcard deploy/slurm/*)

format: ## Rewrite the sources in the project's style
	@tests/setup.sh lint
	clang-format -i $(C_FILES)
	$(RUFF) format tests

clean: ## Remove what was built
	rm -rf $(BUILD)
