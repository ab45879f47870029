/* The commands. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

int command_run(char **argv);
int command_incidents(char **argv);
int command_jobs(char **argv);
int command_why(char **argv);
int command_doctor(char **argv);
int command_stuck(char **argv);
int command_top(char **argv);
/* Runs `on` or `off`, whichever argv[0] names. */
int command_on_off(char **argv);
int command_mem(char **argv);
int command_record(char **argv);
int command_decode(char **argv);
int command_import(char **argv);
int command_analyze(char **argv);
int command_bundle(char **argv);
int command_arm(char **argv);
int command_profile(char **argv);
int command_attach(char **argv);
int command_slurm_epilog(char **argv);
int command_slurm_health(char **argv);
/* The kubectl plugin, which runs when the program is named kubectl-faultline. */
int command_kubectl(char **argv);
/* `attach` with vram_excep's output, which runs when the program is named vram_excep. */
int command_vram_excep(char **argv);
