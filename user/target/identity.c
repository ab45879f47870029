#include "target/identity.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "target/mappings.h"
#include "vendor/arming.h"

#define MAX_PROC_FILE (256 << 10)
#define CONTAINER_ID_DIGITS 64
#define POD_UID_CHARACTERS 36
#define SHORTEST_SECRET 6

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

static const char *value_of(const struct buffer *environment, const char *name)
{
    const char *value = variable(environment, (const char *const[]){name, NULL});

    return value ? value : "";
}

/* The user is spelled out in it, so that no text gives one user the key of another. */
static uint64_t key_of(uint32_t uid, const char *text)
{
    uint64_t hash = text_hash(HASH_START, text);

    return (uint64_t)~uid << 32 | (uint32_t)(hash ^ hash >> 32);
}

static void read_arming(struct arming_state *arming, const struct buffer *environment, int proc)
{
    arming->has_marker = strcmp(value_of(environment, ARMING_MARKER), "wait") == 0;
    arming->waits = strtol(value_of(environment, ARMING_WAITS), NULL, 10);
    arming->dumps = strtol(value_of(environment, ARMING_DUMPS), NULL, 10);
    arming->is_triggered = strtol(value_of(environment, ARMING_TRIGGERED), NULL, 10);
    TEXT_COPY(arming->core_file, value_of(environment, ARMING_CORE_FILE));
    TEXT_COPY(arming->pipe, value_of(environment, ARMING_PIPE));
    if (readlinkat(proc, "cwd", arming->directory, sizeof(arming->directory) - 1) < 0)
        TEXT_COPY(arming->directory, "/");
}

static void read_ascend_paths(struct ascend_paths *paths, const struct buffer *environment)
{
    const char *logs = value_of(environment, "ASCEND_PROCESS_LOG_PATH");
    const char *dumps = value_of(environment, "ASCEND_DUMP_PATH");
    const char *work = value_of(environment, "ASCEND_WORK_PATH");
    const char *home = value_of(environment, "HOME");

    if (*logs)
        TEXT_COPY(paths->logs, logs);
    else if (*work)
        snprintf(paths->logs, sizeof(paths->logs), "%s/log", work);
    else
        snprintf(paths->logs, sizeof(paths->logs), "%s/ascend/log", *home ? home : "/root");
    TEXT_COPY(paths->dumps, *dumps ? dumps : work);
}

static void read_environment(struct identity *identity, int proc, uint32_t uid)
{
    static const char *const kubernetes[] = {"KUBERNETES_SERVICE_HOST", NULL};
    static const char *const pod[] = {"POD_NAME", "HOSTNAME", NULL};
    static const char *const job[] = {"SLURM_JOB_ID", "SLURM_JOBID", "TORCHELASTIC_RUN_ID", NULL};
    static const char *const rank[] = {"RANK",     "RANK_ID",      "OMPI_COMM_WORLD_RANK",
                                       "PMI_RANK", "SLURM_PROCID", NULL};
    static const char *const visible[] = {"CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES", NULL};
    static const char *const granted[] = {"NVIDIA_VISIBLE_DEVICES", "ASCEND_VISIBLE_DEVICES", NULL};
    static const char *const slurm[] = {"SLURM_JOB_ID", "SLURM_JOBID", NULL};
    static const char *const port[] = {"MASTER_PORT", NULL};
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
    read_arming(&identity->arming, &environment, proc);
    read_ascend_paths(&identity->ascend, &environment);
    TEXT_COPY(identity->slurm_job, variable(&environment, slurm));
    TEXT_COPY(identity->visible_devices, variable(&environment, visible));
    TEXT_COPY(identity->granted_devices, variable(&environment, granted));

    /* Anyone can set a variable, so it joins a process only to those of its own user. */
    const char *name = *identity->job ? identity->job : *identity->rank ? variable(&environment, port) : NULL;
    if (name)
        identity->job_key = key_of(uid, name);
}

/* "pod" and a UID, with hyphens or, under systemd, underscores. */
static void read_pod(struct identity *identity, const char *cgroups)
{
    char uid[POD_UID_CHARACTERS + 1];

    for (const char *text = strstr(cgroups, "kubepods"); text && (text = strstr(text + 1, "pod"));) {
        if (strspn(text + 3, "0123456789abcdef-_") >= POD_UID_CHARACTERS - 4) {
            snprintf(uid, sizeof(uid), "%.*s", (int)strspn(text + 3, "0123456789abcdef-_"), text + 3);
            identity->job_key = text_hash(HASH_START, uid);
            return;
        }
    }
}

static void read_slurm_job(struct identity *identity, const char *cgroups)
{
    const char *slurm = strstr(cgroups, "slurm");
    const char *job = slurm ? strstr(slurm, "/job_") : NULL;
    int digits = job ? (int)strspn(job + 5, "0123456789") : 0;

    if (!digits)
        return;
    snprintf(identity->slurm_job, sizeof(identity->slurm_job), "%.*s", digits, job + 5);
    TEXT_COPY(identity->job, identity->slurm_job);
    identity->job_key = text_hash(HASH_START, identity->job);
}

/* Docker, containerd and CRI-O all name the cgroup after the container's id. */
static void read_cgroups(struct identity *identity, int proc)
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
    if (*identity->container)
        identity->job_key = text_hash(HASH_START, identity->container);
    read_slurm_job(identity, cgroups.data);
    read_pod(identity, cgroups.data);
}

/* Digits are left out: ranks, ports and times differ between the runs of one job. */
static uint64_t hash_workload(int proc, const struct who *who)
{
    AUTO_BUFFER struct buffer command = {0};
    size_t kept = 0;

    file_read(proc, "cmdline", MAX_PROC_FILE, &command);
    if (!command.size)
        return key_of(who->uid, who->comm);
    for (size_t i = 0; i < command.size; i++)
        if (!isdigit((unsigned char)command.data[i]))
            command.data[kept++] = (char)(command.data[i] ? command.data[i] : ' ');
    command.data[kept] = '\0';
    return key_of(who->uid, command.data);
}

void identity_read(struct identity *identity, int proc, const struct who *who)
{
    *identity = (struct identity){.workload = hash_workload(proc, who)};
    if (readlinkat(proc, "exe", identity->executable, sizeof(identity->executable) - 1) > 0)
        mapping_tidy_path(identity->executable);
    read_environment(identity, proc, who->uid);
    read_cgroups(identity, proc);
}

static bool looks_secret(const char *name, const char *value)
{
    static const char *const words[] = {"TOKEN", "SECRET", "KEY", "PASS", "CREDENTIAL", "AUTH"};

    for (size_t i = 0; i < COUNT(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return strstr(value, "://") && strchr(value, '@');
}

void identity_read_secrets(int proc, struct buffer *secrets)
{
    size_t kept = 0;

    file_read(proc, "environ", MAX_PROC_FILE, secrets);
    for (size_t at = 0, length; at < secrets->size; at += length + 1) {
        char *value = secrets->data + at;
        length = strlen(value);
        const char *name = strsep(&value, "=");
        size_t size = value ? strlen(value) + 1 : 0;
        if (size > SHORTEST_SECRET && looks_secret(name, value)) {
            memmove(secrets->data + kept, value, size);
            kept += size;
        }
    }
    secrets->size = kept;
}

void identity_share_job(struct identity *identity, const struct identity *other)
{
    *identity = *other;
    identity->arming = (struct arming_state){0};
    *identity->executable = '\0';
    *identity->rank = '\0';
}

uint32_t identity_tenant(const struct identity *identity, const struct who *who)
{
    return (uint32_t)text_hash(HASH_START + who->uid, "uid") | 1;
}
