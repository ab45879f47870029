#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/colour.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/doctor_checks.h"

struct request {
    struct settings settings;
    bool wants_json;
};

static const char *const grade_names[] = {[GRADE_OK] = "ok", [GRADE_WARN] = "warn", [GRADE_FAIL] = "fail"};

static void print_text(const struct doctor_checks *checks)
{
    static const enum colour colours[] = {
        [GRADE_OK] = COLOUR_GOOD, [GRADE_WARN] = COLOUR_WARNING, [GRADE_FAIL] = COLOUR_BAD};
    char clean[1024];

    for (const struct doctor_check *check = checks->items; check < checks->items + checks->count; check++) {
        colour_print(stdout, colours[check->grade], "%-4s", grade_names[check->grade]);
        printf("  %-13s  %s\n", check->name, text_clean(clean, sizeof(clean), check->detail));
    }
}

static void print_json(const struct doctor_checks *checks, bool passed)
{
    AUTO_JSON cJSON *root = cJSON_CreateObject();

    cJSON_AddBoolToObject(root, "ok", passed);
    if (checks->probe_cost)
        json_add_integer(root, "probe_cost_ns", (int64_t)checks->probe_cost);

    cJSON *items = cJSON_AddArrayToObject(root, "checks");

    for (const struct doctor_check *check = checks->items; check < checks->items + checks->count; check++) {
        cJSON *item = json_append_object(items);

        json_add_text(item, "name", check->name);
        json_add_text(item, "status", grade_names[check->grade]);
        json_add_text(item, "detail", check->detail);
    }

    char *text = cJSON_Print(root);

    puts(text ? text : "");
    free(text);
}

static int run(void *context, char **operands, struct error *error)
{
    struct request *request = context;
    struct doctor_checks checks = {0};
    bool passed = true;
    int result =
        settings_load(&request->settings, error) ?: settings_check_debugger(&request->settings, error);

    if (result)
        return result;
    if (request->settings.command)
        return error_set(error, EINVAL, "doctor runs no command; see --help");
    doctor_checks_run(&request->settings, &checks);
    for (size_t i = 0; i < checks.count; i++)
        passed &= checks.items[i].grade != GRADE_FAIL;
    if (request->wants_json)
        print_json(&checks, passed);
    else
        print_text(&checks);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_doctor(char **argv)
{
    struct request request = {0};
    struct arguments arguments = {
        .usage = "Usage: faultline doctor [--json] [FLAGS OF RUN]\n\n"
                 "Says what `faultline run` with those flags would cover here, what it would be blind to\n"
                 "and why, whether the debugger can attach, and what a probed call costs. It tries these\n"
                 "on a child of its own, and touches no other process. Exits 1 if the agent could not run.",
        .needs = NEEDS_ONLY_ROOT,
        .examples = "  sudo faultline doctor\n"
                    "  sudo faultline doctor --json --debugger /usr/local/cuda/bin/cuda-gdb",
        .groups = {arguments_json_group(&request.wants_json), settings_flag_group(&request.settings, NULL)},
        .command = &request.settings.command,
        .context = &request,
    };

    arguments.groups[1].is_hidden = true;

    int status = arguments_run(&arguments, argv, run);

    settings_free(&request.settings);
    return status;
}
