/* Parses a command's arguments with glibc's argp, and prints its --help, from the same tables of flags.
 * Nothing here exits or changes argv. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define MAX_FLAG_GROUPS 3
#define MAX_GROUP_FLAGS 64
#define NEEDS_NO_ROOT "no root and no agent."
#define NEEDS_ONLY_ROOT "root, but no agent."

/* A table of flags ends with a row of zeros. */
struct flag {
    const char *name;       /* without the dashes */
    const char *value_name; /* such as "FILE"; NULL for a switch */
    const char *help;       /* NULL leaves the flag out of --help */
    /* Stores the value, which is NULL for a switch. A flag without this function goes to take_unknown. */
    int (*set)(void *field, const char *value, struct error *error);
    size_t offset; /* of the field that `set` is given, in the group's values */
    const char *alias;
    const char *default_value; /* shown in --help; the table's owner applies it */
    char letter;               /* of the short form, or zero */
    bool may_be_empty;         /* an empty value goes to `set` and is not refused beforehand */
    bool may_have_value;       /* a switch that also takes --name=VALUE */
};

/* A table of flags and the struct that it fills. Commands share flags by sharing a group. */
struct flag_group {
    const struct flag *flags;
    void *values;
    const char *const *only; /* the names to accept, up to a NULL; NULL accepts the whole table */
    bool is_hidden;          /* from --help */
    /* If given, it is called in place of each flag's `set`. */
    int (*take)(void *values, const struct flag *flag, const char *value, struct error *error);
};

struct arguments {
    const char *usage, *examples; /* --help prints the flags between them */
    const char *needs;            /* the rights and the like, as a sentence that follows "Needs: " */
    struct flag_group groups[MAX_FLAG_GROUPS];
    size_t max_operands;
    /* If given, it is pointed at the words after "--", and those are not parsed. */
    char ***command;
    /* Accepts what getopt_long does: abbreviations, -oVALUE, and a value that begins with "--". */
    bool is_lenient;
    /* If given, it takes each flag that no table has, in place of an error. */
    int (*take_unknown)(void *context, char *word, struct error *error);
    void *context;

    /* Filled by parsing. */
    char **operands; /* ends with NULL */
    size_t operand_count;
    bool wants_help; /* parsing stopped at --help */
};

/* argv[0] is skipped. The caller frees the operands, also after a failure. */
int arguments_parse(struct arguments *arguments, char **argv, struct error *error);
/* Parses, and then prints the help or calls `run`, which returns an exit status or a negative errno with the
 * error set. Logs any error, and returns the exit status. */
int arguments_run(struct arguments *arguments, char **argv,
                  int (*run)(void *context, char **operands, struct error *error));

/* The shared flag --json. */
struct flag_group arguments_json_group(bool *wants_json);

/* Setters for a `bool` field and for a `const char *` field, which then points into argv. */
int flag_set_true(void *field, const char *value, struct error *error);
int flag_set_text(void *field, const char *value, struct error *error);
