/* The names of the standard signals, which glibc gives only from 2.32 on. */
#pragma once

/* "SEGV" for SIGSEGV; NULL for a number that is no standard signal. */
const char *signal_abbreviation(int signal);
