/* The flags of `attach`, which include all of vram_excep's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define MAX_ATTACHED 256
#define DEFAULT_IMAGE_DEBUGGER "/usr/local/cuda/bin/cuda-gdb"

enum attach_format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_GPUDIAG,
};

/* The texts point into argv, or are NULL where there is no default. */
struct attach_options {
    size_t pid_count;
    uint32_t pids[MAX_ATTACHED]; /* as given, repeats included */
    uint64_t timeout;            /* zero for none */
    const char *output_file, *check_dir, *ilog_file, *instance, *state_dir, *config;
    const char *cuda_gdb; /* in the job's image */
    const char *debugger; /* on our side */
    enum attach_format format;
    bool foreground, now, dry_run, force, no_parse, keep_logs, text_report, wants_help;
};

int attach_options_read(struct attach_options *options, char **argv, enum attach_format format,
                        struct error *error);
extern const char attach_usage[];
