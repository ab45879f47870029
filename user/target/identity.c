#include "target/identity.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "target/mappings.h"

#define MAX_PROC_FILE (256 << 10)
#define CONTAINER_ID_DIGITS 64

/* The value of the first of the names that is set. Nothing else of the environment is kept. */
static const char *variable(const struct buffer *environment, const char *const *names)
{
    for (; environment->data && *names; names++) {
        size_t length = strlen(*names);

        for (const char *entry = environment->data; entry < environment->data + environment->size;
             entry += strlen(entry) + 1)
            if (strncmp(entry, *names, length) == 0 && entry[length] == '=' && entry[length + 1])
                return entry + length + 1;
    }
    return NULL;
}

static void read_environment(struct identity *identity, int proc)
{
    static const char *const kubernetes[] = {"KUBERNETES_SERVICE_HOST", NULL};
    static const char *const pod[] = {"POD_NAME", "HOSTNAME", NULL};
    static const char *const job[] = {"SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", NULL};
    static const char *const rank[] = {"RANK", "RANK_ID", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID", NULL};
    AUTO_BUFFER struct buffer environment = {0};

    file_read(proc, "environ", MAX_PROC_FILE, &environment);
    if (variable(&environment, kubernetes))
        TEXT_COPY(identity->pod, variable(&environment, pod));
    TEXT_COPY(identity->job, variable(&environment, job));
    if (strcmp(identity->job, "none") == 0) /* torchrun's default */
        identity->job[0] = '\0';

    const char *number = variable(&environment, rank);

    if (number && strlen(number) < 10 && !number[strspn(number, "0123456789")])
        TEXT_COPY(identity->rank, number);
}

/* Docker, containerd and CRI-O all name the cgroup after the container's id. */
static void read_container(struct identity *identity, int proc)
{
    AUTO_BUFFER struct buffer cgroups = {0};

    if (file_read(proc, "cgroup", MAX_PROC_FILE, &cgroups))
        return;
    for (const char *text = cgroups.data; *text;) {
        size_t digits = strspn(text, "0123456789abcdef");

        if (digits == CONTAINER_ID_DIGITS)
            TEXT_COPY(identity->container, text);
        text += digits ? digits : 1;
    }
}

/* Digits are left out: ranks, ports and times differ between the runs of one job. */
static uint64_t hash_workload(int proc, const struct who *who)
{
    AUTO_BUFFER struct buffer command = {0};
    size_t kept = 0;

    file_read(proc, "cmdline", MAX_PROC_FILE, &command);
    if (!command.size)
        return text_hash(HASH_START + who->uid, who->comm);
    for (size_t i = 0; i < command.size; i++)
        if (!isdigit((unsigned char)command.data[i]))
            command.data[kept++] = (char)(command.data[i] ? command.data[i] : ' ');
    command.data[kept] = '\0';
    return text_hash(HASH_START + who->uid, command.data);
}

void identity_read(struct identity *identity, int proc, const struct who *who)
{
    *identity = (struct identity){.workload = hash_workload(proc, who)};
    if (readlinkat(proc, "exe", identity->executable, sizeof(identity->executable) - 1) > 0)
        mapping_tidy_path(identity->executable);
    read_environment(identity, proc);
    read_container(identity, proc);
}
