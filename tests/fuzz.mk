# The fuzzers: one program for all targets. Only the sources that read or show input are instrumented.

FUZZ := $(BUILD)/fuzz
FUZZ_SECONDS ?= 120
# clang's pointer-overflow forbids NULL + 0, which is where the loop over an empty array ends.
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=address,undefined,float-cast-overflow \
	-fno-sanitize=pointer-overflow -fno-sanitize-recover=all
FUZZED := $(wildcard $(addprefix user/,base/*.c format/*.c vendor/*.c arch/*.c detect/*.c marks/*.c report/*.c \
	timeline/*.c decode/*.c ranks/recorder_dump.c incident/verdict*.c incident/*json*.c incident/*evidence.c incident/summary.c incident/saved_log.c incident/recent_xids.c \
	cli/decode.c cli/import.c cli/why.c agent/settings.c escalate/mi*.c escalate/gdb_queries.c escalate/gdb_find.c \
	probe/failure_log.c probe/offsets.c target/elf_file.c target/python*.c target/mappings.c target/identity.c \
	target/slurm_job.c target/stack.c ranks/flight_recorder.c ranks/nccl_state.c target/cxx_memory.c store/collective_json.c \
	verdict/collective_text.c))
FUZZED := $(filter $(SOURCES),$(FUZZED))
FUZZ_OBJECTS := $(patsubst %.c,$(FUZZ)/%.o,$(FUZZED) user/libmarks/config.c $(wildcard tests/fuzz/*.c))

.PHONY: fuzz test-fuzz

$(FUZZ)/user/report/html.o: $(wildcard user/report/html/*)
$(FUZZ)/%.o: %.c | $(SKELETON)
	@mkdir -p $(@D)
	$(CLANG) $(SOURCE_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MD -MP -c $< -o $@

-include $(FUZZ_OBJECTS:.o=.d)

$(FUZZ)/fuzzer: $(FUZZ_OBJECTS) $(filter-out %/cli/main.o $(FUZZED:%.c=$(BUILD)/%.o),$(OBJECTS))
	$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

test-fuzz: ## Every parser under libFuzzer, for a fixed number of runs from a fixed seed
	@tests/setup.sh build test fuzz
	@$(MAKE) -s $(JOBS) all demo-programs $(FUZZ)/fuzzer
	$(PYTEST) tests/fuzz

fuzz: ## The same for FUZZ_SECONDS a parser, from a new seed; PARSERS names a part of them
	@tests/setup.sh build test fuzz
	@$(MAKE) -s $(JOBS) all demo-programs $(FUZZ)/fuzzer
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(PYTEST) -v $(or $(PARSERS:%='tests/fuzz/test_parsers.py::test_parser[%]'),tests/fuzz)
