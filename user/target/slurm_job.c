#include "target/slurm_job.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define SLUID_DIGITS DIGITS "ABCDEFGHJKMNPQRSTVWXYZ"
#define SLUID_LENGTH 14
#define STEP_DAEMON_TITLE "slurmstepd: ["
#define MAX_GENERATIONS 32
#define MAX_PROC_FILE (1 << 20)

static bool is_job_number(const char *name)
{
    return text_starts(name, "job_") && name[4] && !name[4 + strspn(name + 4, DIGITS)];
}

static bool is_sluid(const char *name)
{
    return *name == 's' && strlen(name) == SLUID_LENGTH && !name[1 + strspn(name + 1, SLUID_DIGITS)];
}

/* Version 1 has /slurm[_NODE]/uid_U/job_N/step_S, and version 2 has /[NODE_]slurmstepd.scope/JOB/step_S. Only
 * the first job counts, because what lies below it may be the job's own doing. */
static bool read_path(struct slurm_job *job, char *path)
{
    char *rest = strstr(path, "/user.slice/") ? NULL : strstr(path, "slurm");

    for (const char *name; (name = strsep(&rest, "/"));) {
        if (!is_job_number(name) && !is_sluid(name))
            continue;
        *job->step = '\0';
        if (is_sluid(name))
            TEXT_COPY(job->sluid, name);
        else
            TEXT_COPY(job->number, name + strlen("job_"));
        if ((name = strsep(&rest, "/")) && text_starts(name, "step_"))
            TEXT_COPY(job->step, name + strlen("step_"));
        return true;
    }
    return false;
}

bool slurm_job_read_cgroups(struct slurm_job *job, const char *cgroups)
{
    AUTO_FREE char *lines = strdup(cgroups);

    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        if (read_path(job, line))
            return true;
    return false;
}

/* Any process can give itself that title, so only root's counts. */
static bool is_step_daemon(const char *status)
{
    return text_starts(status, "Name:\tslurmstepd") && strstr(status, "\nUid:\t0\t");
}

void slurm_job_read_ancestors(struct slurm_job *job, uint32_t pid)
{
    for (int i = 0; i < MAX_GENERATIONS && pid; i++) {
        AUTO_FD int proc = file_open_process(pid);
        AUTO_BUFFER struct buffer status = {0};
        AUTO_BUFFER struct buffer title = {0};

        if (file_read(proc, "status", MAX_PROC_FILE, &status))
            return;
        if (is_step_daemon(status.data) && !file_read(proc, "cmdline", MAX_PROC_FILE, &title) &&
            text_starts(title.data, STEP_DAEMON_TITLE)) {
            const char *number = title.data + strlen(STEP_DAEMON_TITLE);
            int length = (int)strspn(number, DIGITS);

            if (length)
                snprintf(job->number, sizeof(job->number), "%.*s", length, number);
            return;
        }

        const char *parent = strstr(status.data, "\nPPid:");

        pid = parent ? strtoul(parent + strlen("\nPPid:"), NULL, 10) : 0;
    }
}
