#include "slurm/tools.h"

#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/cleanup.h"

#define REASON_MARK "faultline: "

static int execute(void *context)
{
    char **words = context;

    execvp(*words, words);
    printf("%s; it must be on the PATH", strerror(errno));
    return EXIT_FAILURE;
}

static int run_tool(const char *const *words, uint64_t deadline, struct buffer *output, struct error *error)
{
    int status = child_run(execute, (void *)words, deadline, output);

    if (status < 0)
        return error_set(error, -status, "%s: %s", *words, strerror(-status));
    if (status)
        return error_set(error, EIO, "%s: %.*s", *words, (int)strcspn(output->data, "\n"), output->data);
    return 0;
}

/* Copies the rest of the first line that begins with the name, after any spaces. */
static void copy_field(const char *text, const char *name, char *value, size_t size)
{
    *value = '\0';
    for (; text && *text; text = strchr(text, '\n')) {
        text += strspn(text, " \n");
        if (strncmp(text, name, strlen(name)) == 0) {
            snprintf(value, size, "%.*s", (int)(strcspn(text, "\n") - strlen(name)), text + strlen(name));
            return;
        }
    }
}

void slurm_find_job_output(const char *job, uint64_t deadline, char *path, size_t size)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    char start[48];

    *path = '\0';
    if (run_tool((const char *[]){"scontrol", "show", "job", job, NULL}, deadline, &output, &ignored))
        return;
    /* One task of an array has the array's own id, for which scontrol shows every task. */
    snprintf(start, sizeof(start), "JobId=%s ", job);
    for (char *record = output.data, *end; record; record = end ? end + 2 : NULL) {
        if ((end = strstr(record, "\n\n")))
            *end = '\0';
        if (strncmp(record, start, strlen(start)) == 0)
            return copy_field(record, "StdErr=", path, size);
    }
}

int slurm_drain_node(const char *node, const char *reason, uint64_t deadline, struct error *error)
{
    AUTO_BUFFER struct buffer listing = {0};
    AUTO_BUFFER struct buffer answer = {0};
    char name[320], earlier[512], whole[1024];
    int result = run_tool((const char *[]){"sinfo", "--all", "--noheader", "--Node", "--nodes", node,
                                           "--format", "Reason=%E", NULL},
                          deadline, &listing, error);

    if (result)
        return result;
    copy_field(listing.data, "Reason=", earlier, sizeof(earlier));
    if (strcmp(earlier, "none") == 0)
        *earlier = '\0';
    if (strstr(earlier, REASON_MARK))
        snprintf(whole, sizeof(whole), "Reason=%s", earlier);
    else
        snprintf(whole, sizeof(whole), "Reason=%s%s" REASON_MARK "%s", earlier, *earlier ? "; " : "", reason);
    snprintf(name, sizeof(name), "NodeName=%s", node);
    return run_tool((const char *[]){"scontrol", "update", name, "State=DRAIN", whole, NULL}, deadline,
                    &answer, error);
}
