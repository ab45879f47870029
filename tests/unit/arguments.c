#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arguments.h"

#define PARSE(arguments, ...) parse(arguments, (char *[]){"program", __VA_ARGS__, NULL})

static struct values {
    const char *output;
    bool force, json;
    char **command;
    char unknown[64];
} values;

static const struct flag flags[] = {
    {"output", "FILE", "", flag_set_text, offsetof(struct values, output), .letter = 'o',
     .alias = "out-file"},
    {"force", NULL, "", flag_set_true, .offset = offsetof(struct values, force)},
    {"context", .value_name = "NAME"},
    {0},
};

static int keep_unknown(void *context, char *word, struct error *error)
{
    size_t used = strlen(values.unknown);

    snprintf(values.unknown + used, sizeof(values.unknown) - used, "[%s]", word);
    return 0;
}

/* Returns the operands, or else the error. */
static const char *parse(struct arguments arguments, char **argv)
{
    static struct error error;
    char *before[16];
    size_t count = 0;

    for (; argv[count]; count++)
        before[count] = argv[count];
    values = (struct values){0};
    arguments.groups[0] = (struct flag_group){.flags = flags, .values = &values};
    arguments.groups[1] = arguments_json_group(&values.json);
    if (!arguments_parse(&arguments, argv, &error)) {
        error_format(&error, "%s", arguments.wants_help ? "help" : "");
        for (char **operand = arguments.operands; *operand; operand++)
            error_format(&error, "%s[%s]", error.text, *operand);
    }
    free(arguments.operands);
    assert_memory_equal(before, argv, count * sizeof(*argv));
    return error.text;
}

static void flags_may_stand_anywhere_among_operands(void **state)
{
    struct arguments two = {.max_operands = 2};

    assert_string_equal(PARSE(two, "a", "-o", "x", "-", "--json"), "[a][-]");
    assert_true(values.json && !values.force);
    assert_string_equal(values.output, "x");
    assert_string_equal(PARSE(two, "--out-file=--y", "--", "--force"), "[--force]");
    assert_string_equal(values.output, "--y");
    assert_string_equal(PARSE(two, "a", "b", "c"), "unexpected argument \"c\"; see --help");
    assert_string_equal(PARSE(two, "-h", "--frob"), "help");
}

static void a_command_keeps_its_own_flags(void **state)
{
    struct arguments runner = {.command = &values.command};
    char *argv[] = {"program", "--force", "--", "job", "--help", "--json", "--", NULL};

    assert_string_equal(parse(runner, argv), "");
    assert_ptr_equal(values.command, argv + 3);
    assert_false(values.json);
    assert_string_equal(PARSE(runner, "--"), "a command must follow --");
    assert_contains(PARSE(runner, "job"), "a command goes after --");
    assert_string_equal(PARSE(runner, "--output", "--", "job"), "--output needs a value: FILE");
}

static void abbreviations_work_only_where_lenient(void **state)
{
    struct arguments strict = {0}, lenient = {.is_lenient = true};

    assert_string_equal(PARSE(strict, "--forc"), "unknown flag --forc; did you mean --force?");
    assert_string_equal(PARSE(strict, "--he"), "unknown flag --he; see --help");
    assert_string_equal(PARSE(strict, "-ox"), "unknown flag -ox; see --help");
    assert_string_equal(PARSE(lenient, "--forc", "--out", "y", "-ox"), "");
    assert_true(values.force);
    assert_string_equal(values.output, "x");
}

static void errors_name_the_word_at_fault(void **state)
{
    struct arguments plain = {0};

    assert_string_equal(PARSE(plain, "--force", "--usage", "--json"), "unknown flag --usage; see --help");
    assert_string_equal(PARSE(plain, "--force=1"), "unknown flag --force=1; see --help");
    assert_string_equal(PARSE(plain, "--force", "-o"), "-o needs a value: FILE");
    assert_string_equal(PARSE(plain, "--output="), "--output needs a value: FILE");
}

static void unknown_flags_can_be_passed_on(void **state)
{
    struct arguments plugin = {.max_operands = 2, .take_unknown = keep_unknown};

    assert_string_equal(PARSE(plugin, "-A", "a", "--context", "b", "--con", "c", "--json", "--x=1"),
                        "[a][c]");
    assert_string_equal(values.unknown, "[-A][--context][b][--con][--x=1]");
    assert_true(values.json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_may_stand_anywhere_among_operands),
        cmocka_unit_test(a_command_keeps_its_own_flags),
        cmocka_unit_test(abbreviations_work_only_where_lenient),
        cmocka_unit_test(errors_name_the_word_at_fault),
        cmocka_unit_test(unknown_flags_can_be_passed_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
