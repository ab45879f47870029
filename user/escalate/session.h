/* One run of a debugger under the launcher. */
#pragma once

#include "base/child.h"
#include "escalate/debugger.h"
#include "escalate/launch.h"

struct session {
    struct child launcher;
    enum launch_mode mode;
    struct capture capture;
};

/* End the session after a failure too. For LAUNCH_CORE the job has no target, and needs its core. */
int session_start(struct session *session, const struct debugger_job *job, const struct candidate *candidate,
                  enum launch_mode mode, struct error *error);
/* Reads its version, and fails with -ENOTSUP for one that the candidate may not be. */
int session_greet(struct session *session, const struct candidate *candidate,
                  struct debugger_version *version, struct error *error);
/* A debugger that may have written to its target gets time to undo that and detach. */
void session_end(struct session *session);

/* Asks the debugger for its version, with the rights that it would run with. The job may have no target. */
int session_read_version(const struct debugger_job *job, const struct candidate *candidate,
                         struct debugger_version *version, struct error *error);
