# Other kernels and arm64, in QEMU.

ARM64_ROOT := $(FAULTLINE_CACHE)/guest-arm64/root
ARM64_TOOLS := CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)' CXX='aarch64-linux-gnu-g++ --sysroot=$(ARM64_ROOT)' \
	PKG_CONFIG='PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM64_ROOT)/usr/share/pkgconfig \
	pkg-config' LDFLAGS=-L$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu

.PHONY: test-kernels arm64 guest-programs
guest-programs: all sim-programs $(BUILD)/sim/probe-sites

# The one unit test whose subject differs by architecture.
$(BUILD)/sim/probe-sites: tests/unit/probe_site.c $(filter $(BUILD)/user/arch/%,$(OBJECTS))
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(LDFLAGS) $^ $(DECODER) -lcmocka -o $@

arm64: ## Cross-build build/arm64/faultline against Debian's arm64 packages
	@tests/setup.sh build kernels
	@$(MAKE) -s $(JOBS) BUILD=$(BUILD)/arm64 $(ARM64_TOOLS) guest-programs

test-kernels: arm64 ## The core tests on Linux 5.10, 6.1 and 6.12, x86-64 and arm64; KERNELS=--short for a few
	@$(MAKE) -s $(JOBS) guest-programs
	PYTHONPATH=tests /usr/bin/python3 tests/kernels/matrix.py $(KERNELS)

DETOUR := $(BUILD)/sim/detour
DETOUR_FLAGS = $(filter-out -std=% -Wmissing-prototypes,$(SIM_FLAGS))

sim-programs: $(DETOUR)/job

$(DETOUR)/libcuda.so.1 $(DETOUR)/libc10.so: tests/sim/detour_library.cpp tests/sim/detour.h
	@mkdir -p $(@D)
	$(CXX) $(DETOUR_FLAGS) -shared -fPIC $(if $(findstring c10,$(@F)),-DC10) -Wl,-soname,$(@F) $< -o $@

$(DETOUR)/job: tests/sim/detour_job.cpp $(DETOUR)/libcuda.so.1 $(DETOUR)/libc10.so
	$(CXX) $(DETOUR_FLAGS) $^ -Wl,-rpath,'$$ORIGIN' -o $@
