/* The commands by task. --help comes from this table, and the manual page and the completion from --help. */
#pragma once

/* Runs the command that argv[0] names, and returns its exit status. */
int command_table_run(char **argv);
void command_table_print_help(void);
