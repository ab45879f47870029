/* An incident as JSON: the form in which it is stored, and from which every other report is made. */
#pragma once

#include "incident/verdict.h"

/* One line. The caller frees it; NULL if memory ran out. */
char *document_write(const struct incident *incident, const struct verdict *verdict);
