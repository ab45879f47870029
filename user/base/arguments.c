#include "base/arguments.h"

#include <argp.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/colour.h"
#include "base/suggestion.h"
#include "base/text.h"

/* argp reads a key that is a printable character as a short flag. */
#define FIRST_LONG_KEY 256
#define FLAG_COLUMN 24

struct parser {
    struct arguments *arguments;
    struct error *error;
    char **word; /* the next word to parse, which is the one at fault when argp fails */
    int result;
    struct child_parser {
        struct parser *parser;
        const struct flag_group *group;
        struct argp argp;
        struct argp_option options[2 * MAX_GROUP_FLAGS + 1]; /* every flag may have an alias */
    } children[MAX_FLAG_GROUPS];
};

static bool is_accepted(const struct flag_group *group, const struct flag *flag)
{
    for (const char *const *name = group->only; name && *name; name++)
        if (strcmp(*name, flag->name) == 0)
            return true;
    return !group->only;
}

static int key_of(const struct flag_group *group, const struct flag *flag)
{
    return flag->letter ?: FIRST_LONG_KEY + (int)(flag - group->flags);
}

static bool has_long_name(const char *word, const char *name, bool may_be_abbreviated)
{
    size_t length = strcspn(word, "=");

    return name && length > 2 && text_starts(word, "--") && strncmp(word + 2, name, length - 2) == 0 &&
           (may_be_abbreviated || !name[length - 2]);
}

static bool names_flag(const char *word, const struct flag *flag, bool may_be_abbreviated)
{
    return has_long_name(word, flag->name, may_be_abbreviated) ||
           has_long_name(word, flag->alias, may_be_abbreviated) ||
           (flag->letter && word[1] == flag->letter && !word[2]);
}

/* Stops argp. The result is zero after --help. */
static error_t stop(struct parser *parser, int result)
{
    parser->result = result;
    return ECANCELED;
}

static int refuse_missing_value(const struct parser *parser, const struct flag *flag)
{
    return error_set(parser->error, EINVAL, "%.*s needs a value: %s", (int)strcspn(*parser->word, "="),
                     *parser->word, flag->value_name);
}

static int take_flag(const struct child_parser *child, const struct flag *flag, const char *value, char **end)
{
    const struct parser *parser = child->parser;
    const struct arguments *arguments = parser->arguments;
    const struct flag_group *group = child->group;
    int result = 0;

    if (!flag->set) {
        for (char **word = parser->word; word < end && !result; word++)
            result = arguments->take_unknown(arguments->context, *word, parser->error);
        return result;
    }

    bool took_next_flag = value && value == parser->word[1] && text_starts(value, "--");

    if ((took_next_flag && !arguments->is_lenient) ||
        (flag->value_name && value && !*value && !flag->may_be_empty))
        return refuse_missing_value(parser, flag);
    return group->take ? group->take(group->values, flag, value, parser->error)
                       : flag->set((char *)group->values + flag->offset, value, parser->error);
}

static error_t parse_flag(int key, char *value, struct argp_state *state)
{
    const struct child_parser *child = state->input;
    struct parser *parser = child->parser;
    const struct flag *flag = child->group->flags;

    while (flag->name && key_of(child->group, flag) != key)
        flag++;
    if (!flag->name)
        return ARGP_ERR_UNKNOWN;
    if (!parser->arguments->is_lenient && !names_flag(*parser->word, flag, false))
        return EINVAL;

    int result = take_flag(child, flag, value, state->argv + state->next);

    parser->word = state->argv + state->next;
    return result ? stop(parser, result) : 0;
}

static error_t parse_operand(struct parser *parser, char *word, struct argp_state *state)
{
    struct arguments *arguments = parser->arguments;

    if (arguments->command && state->quoted) {
        *arguments->command = state->argv + state->quoted;
        state->next = state->argc;
    } else if (arguments->operand_count < arguments->max_operands) {
        arguments->operands[arguments->operand_count++] = word;
    } else {
        return stop(parser, error_set(parser->error, EINVAL, "unexpected argument \"%s\"; %s", word,
                                      arguments->command ? "a command goes after --" : "see --help"));
    }
    parser->word = state->argv + state->next;
    return 0;
}

static error_t parse_top(int key, char *value, struct argp_state *state)
{
    struct parser *parser = state->input;
    struct arguments *arguments = parser->arguments;

    switch (key) {
    case ARGP_KEY_INIT:
        for (size_t i = 0; i < MAX_FLAG_GROUPS && arguments->groups[i].flags; i++)
            state->child_inputs[i] = &parser->children[i];
        return 0;
    case 'h':
        arguments->wants_help =
            arguments->is_lenient || names_flag(*parser->word, &(struct flag){"help", .letter = 'h'}, false);
        return arguments->wants_help ? stop(parser, 0) : EINVAL;
    case ARGP_KEY_ARG:
        return parse_operand(parser, value, state);
    case ARGP_KEY_END:
        if (arguments->command && state->quoted == state->argc)
            return stop(parser, error_set(parser->error, EINVAL, "a command must follow --"));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp *build_child(struct parser *parser, size_t index)
{
    struct child_parser *child = &parser->children[index];
    const struct flag_group *group = &parser->arguments->groups[index];
    struct argp_option *option = child->options;

    child->parser = parser;
    child->group = group;
    child->argp = (struct argp){.options = child->options, .parser = parse_flag};
    for (const struct flag *flag = group->flags; flag->name; flag++) {
        if (!is_accepted(group, flag))
            continue;
        *option++ = (struct argp_option){.name = flag->name,
                                         .key = key_of(group, flag),
                                         .arg = flag->may_have_value ? "VALUE" : flag->value_name,
                                         .flags = flag->may_have_value ? OPTION_ARG_OPTIONAL : 0};
        if (flag->alias)
            *option++ = (struct argp_option){.name = flag->alias, .flags = OPTION_ALIAS};
    }
    return &child->argp;
}

static int refuse_unknown(const struct parser *parser, const char *word)
{
    const struct flag_group *groups = parser->arguments->groups;
    struct suggestion suggestion = {.word = word + strspn(word, "-")};

    for (const struct flag_group *group = groups; group < groups + MAX_FLAG_GROUPS; group++)
        for (const struct flag *flag = group->flags; flag && flag->name; flag++)
            if (flag->help && is_accepted(group, flag))
                suggestion_consider(&suggestion, flag->name);
    suggestion_consider(&suggestion, "help");
    /* With the right name, the fault is a value that the flag does not take. */
    if (!suggestion.best || has_long_name(word, suggestion.best, false))
        return error_set(parser->error, EINVAL, "unknown flag %s; see --help", word);
    return error_set(parser->error, EINVAL, "unknown flag %.*s; did you mean --%s?", (int)strcspn(word, "="),
                     word, suggestion.best);
}

/* argp does not say why it failed. The word is either the last one and lacks its value, or is no flag. */
static int handle_bad_word(const struct parser *parser)
{
    const struct arguments *arguments = parser->arguments;
    char *word = *parser->word;

    for (size_t i = 0; i < MAX_FLAG_GROUPS && !parser->word[1]; i++) {
        const struct child_parser *child = &parser->children[i];

        for (const struct flag *flag = arguments->groups[i].flags; flag && flag->name; flag++)
            if (flag->value_name && is_accepted(child->group, flag) &&
                names_flag(word, flag, arguments->is_lenient))
                return (flag->may_be_empty ? take_flag(child, flag, "", NULL) : 0)
                           ?: refuse_missing_value(parser, flag);
    }
    if (arguments->take_unknown)
        return arguments->take_unknown(arguments->context, word, parser->error);
    return refuse_unknown(parser, word);
}

int arguments_parse(struct arguments *arguments, char **argv, struct error *error)
{
    static const struct argp_option options[] = {{.name = "help", .key = 'h'}, {0}};
    struct argp_child children[MAX_FLAG_GROUPS + 1] = {0};
    const struct argp top = {.options = options, .parser = parse_top, .children = children};
    struct parser parser = {.arguments = arguments, .error = error, .word = argv + 1};
    char **end = argv;

    while (*end)
        end++;
    if (!(arguments->operands = calloc(end - argv + 1, sizeof(*argv))))
        return error_set(error, ENOMEM, "out of memory");
    for (size_t i = 0; i < MAX_FLAG_GROUPS && arguments->groups[i].flags; i++)
        children[i].argp = build_child(&parser, i);

    /* argp cannot skip an unknown flag, so it starts again after each one that take_unknown accepts.
     * ARGP_IN_ORDER keeps it from permuting argv, and ARGP_SILENT from printing and exiting. */
    for (;; parser.word++) {
        char **rest = parser.word - 1;
        error_t failure =
            argp_parse(&top, (int)(end - rest), rest, ARGP_IN_ORDER | ARGP_SILENT, NULL, &parser);

        if (!failure || failure == ECANCELED)
            return parser.result;
        if (failure == ENOMEM)
            return error_set(error, ENOMEM, "out of memory");
        if ((parser.result = handle_bad_word(&parser)))
            return parser.result;
    }
}

static void print_flag(const struct flag *flag)
{
    char spelling[64];

    snprintf(spelling, sizeof(spelling), "%s--%s%s%s",
             flag->letter ? (char[]){'-', flag->letter, ',', ' ', '\0'} : "", flag->name,
             flag->value_name ? " " : "", flag->value_name ?: "");
    if (strlen(spelling) > FLAG_COLUMN) {
        printf("  %s\n", spelling);
        *spelling = '\0';
    }
    printf("  %-*s  %s", FLAG_COLUMN, spelling, flag->help);
    if (flag->default_value)
        printf(" (%s)", flag->default_value);
    putchar('\n');
}

static void print_section(const char *title, const char *rest)
{
    putchar('\n');
    colour_print(stdout, COLOUR_BOLD, "%s", title);
    fputs(rest, stdout);
}

static void print_help(const struct arguments *arguments)
{
    puts(arguments->usage);
    if (arguments->needs) {
        print_section("Needs:", " ");
        puts(arguments->needs);
    }
    print_section("Flags:", "\n");
    for (const struct flag_group *group = arguments->groups; group < arguments->groups + MAX_FLAG_GROUPS;
         group++)
        for (const struct flag *flag = group->flags; flag && flag->name; flag++)
            if (flag->help && !group->is_hidden && is_accepted(group, flag))
                print_flag(flag);
    print_section("Examples:", "\n");
    puts(arguments->examples);
}

int arguments_run(struct arguments *arguments, char **argv,
                  int (*run)(void *context, char **operands, struct error *error))
{
    struct error error;
    int result = arguments_parse(arguments, argv, &error);

    if (!result && arguments->wants_help)
        print_help(arguments);
    else if (!result)
        result = run(arguments->context, arguments->operands, &error);
    if (result < 0)
        log_line("%s", error.text);
    free(arguments->operands);
    return result < 0 ? EXIT_USAGE : result;
}

struct flag_group arguments_json_group(bool *wants_json)
{
    static const struct flag flags[] = {{"json", NULL, "print the result as JSON", .set = flag_set_true},
                                        {0}};

    return (struct flag_group){.flags = flags, .values = wants_json};
}

int flag_set_true(void *field, const char *value, struct error *error)
{
    *(bool *)field = true;
    return 0;
}

int flag_set_text(void *field, const char *value, struct error *error)
{
    *(const char **)field = value;
    return 0;
}
