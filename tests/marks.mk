# The stand-ins and workloads for marks.

VENDOR_MARKS := $(BUILD)/sim/vendor
MARKS_SIM_FLAGS = $(SIM_FLAGS) -Iuser -I.
NVTX_HEADERS := $(FAULTLINE_CACHE)/nvtx/targets/x86_64-linux/include

sim-programs: $(VENDOR_MARKS)/libms_service_profiler.so $(VENDOR_MARKS)/libms_tools_ext.so $(BUILD)/sim/marks-storm \
	$(BUILD)/sim/follow-pools
real-programs: $(BUILD)/real/nvtx-job
bench-programs: $(BUILD)/bench/mark-loop

$(VENDOR_MARKS)/%.so: tests/sim/%.c
	@mkdir -p $(@D)
	$(CC) $(MARKS_SIM_FLAGS) -Wno-missing-prototypes -shared -fPIC $< -o $@

$(BUILD)/sim/marks-storm: tests/sim/marks_storm.c $(BUILD)/libfaultline_marks.so
$(BUILD)/bench/mark-loop: tests/bench/mark_loop.c $(BUILD)/libfaultline_marks.so
$(BUILD)/sim/marks-storm $(BUILD)/bench/mark-loop:
	@mkdir -p $(@D)
	$(CC) $(MARKS_SIM_FLAGS) $< -L$(BUILD) -lfaultline_marks -Wl,-rpath,'$$ORIGIN/..' -o $@

$(BUILD)/sim/follow-pools: tests/sim/follow_pools.c $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(filter-out %/cli/main.o,$^) $(LIBRARIES) -o $@

$(BUILD)/real/nvtx-job: tests/real/nvtx_job.cpp
	@mkdir -p $(@D)
	$(CXX) -O2 -Wall -Werror -isystem $(NVTX_HEADERS) $< -ldl -pthread -o $@
