/* An incident as JSON: the form in which it is stored, and from which every other report is made. */
#pragma once

#include "base/json.h"
#include "incident/verdict.h"

const char *document_loss_name(enum loss cause);

/* One line. The caller frees it; NULL if memory ran out. */
char *document_write(const struct incident *incident, const struct verdict *verdict,
                     const struct precedents *precedents);
/* For an incident that has only lines of a saved kernel log. */
cJSON *document_of_log(const struct incident *incident);
/* For one whose casualties only show where a job's ranks stand. */
cJSON *document_of_survey(const struct incident *incident);
/* For what a saved core or transcript shows. It refers to the report. */
cJSON *document_of_device_state(const struct debugger_report *report);
