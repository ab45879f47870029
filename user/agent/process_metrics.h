/* The series of each watched process, which last as long as it does. Safe on any thread. */
#pragma once

#include <stdio.h>

#include "agent/holders.h"

void process_metrics_write(FILE *out, struct holders *holders);
