#include "target/identity.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "target/mappings.h"
#include "vendor/arming.h"
#include "vendor/vendor.h"

#define MAX_PROC_FILE (256 << 10)
#define CONTAINER_ID_DIGITS 64
#define POD_UID_CHARACTERS 36
#define SHORTEST_SECRET 6

/* Returns NULL if the variable is not set. An entry with a value wins over an empty one of the same name. */
static const char *find_variable(const struct buffer *environment, const char *name)
{
    const char *value = NULL;

    for (size_t at = 0; name && at < environment->size && !(value && *value);
         at += strlen(environment->data + at) + 1)
        if (text_starts(environment->data + at, name) && environment->data[at + strlen(name)] == '=')
            value = environment->data + at + strlen(name) + 1;
    return value;
}

static const char *value_of(const struct buffer *environment, const char *name)
{
    return find_variable(environment, name) ?: "";
}

/* The value of the first of the names that has one, or NULL. */
static const char *variable(const struct buffer *environment, const char *const *names)
{
    for (; *names; names++)
        if (*value_of(environment, *names))
            return value_of(environment, *names);
    return NULL;
}

/* The uid has bits of its own in the key, so that no text gives one user another user's key. */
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

static void read_temporary_folder(struct identity *identity, const struct buffer *environment)
{
    const char *folder = value_of(environment, "TMPDIR");
    bool is_relative = *folder && *folder != '/';

    snprintf(identity->temporary_folder, sizeof(identity->temporary_folder), "%s%s%s",
             is_relative ? identity->arming.directory : "", is_relative ? "/" : "", folder);
}

static void read_ascend_paths(struct ascend_paths *paths, const struct buffer *environment)
{
    const char *logs = value_of(environment, "ASCEND_PROCESS_LOG_PATH");
    const char *dumps = value_of(environment, "ASCEND_DUMP_PATH");
    const char *work = value_of(environment, "ASCEND_WORK_PATH");

    snprintf(paths->logs, sizeof(paths->logs), "%s%s", *logs ? logs : work, !*logs && *work ? "/log" : "");
    TEXT_COPY(paths->dumps, *dumps ? dumps : work);
}

static void read_device_lists(struct identity *identity, const struct buffer *environment)
{
    static const char *const slurm[] = {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS", NULL};
    const struct vendor *vendor;

    *identity->visible_devices = '\0';
    identity->hides_devices = false;
    TEXT_COPY(identity->slurm_devices, variable(environment, slurm));
    for (unsigned i = 0; (vendor = vendor_at(i)); i++) {
        const char *visible = find_variable(environment, vendor->visible_variable);

        if (!*identity->visible_devices)
            TEXT_COPY(identity->visible_devices, visible);
        if (!*identity->granted_devices)
            TEXT_COPY(identity->granted_devices, value_of(environment, vendor->granted_variable));
        identity->hides_devices |= vendor->empty_list_hides && visible && !*visible;
    }
    identity->hides_devices |= *identity->visible_devices == '-';
}

static const char *find_rank(const struct buffer *environment)
{
    static const char *const names[] = {"RANK",     "RANK_ID",      "OMPI_COMM_WORLD_RANK",
                                        "PMI_RANK", "SLURM_PROCID", NULL};
    const char *number = variable(environment, names);

    return number && strlen(number) < 10 && !number[strspn(number, "0123456789")] ? number : NULL;
}

int32_t identity_rank_number(const struct identity *identity)
{
    return *identity->rank ? (int32_t)strtol(identity->rank, NULL, 10) : -1;
}

bool identity_has_rank(const struct buffer *environment)
{
    return find_rank(environment);
}

void identity_update(struct identity *identity, const struct buffer *environment)
{
    if (find_rank(environment))
        TEXT_COPY(identity->rank, find_rank(environment));
    identity->world_size = strtoul(find_variable(environment, "WORLD_SIZE") ?: "", NULL, 10);
    read_ascend_paths(&identity->ascend, environment);
    read_device_lists(identity, environment);
}

/* Only these variables are kept. The rest of the environment may hold secrets. */
static void read_environment(struct identity *identity, const struct buffer *environment, int proc,
                             uint32_t uid)
{
    static const char *const kubernetes[] = {"KUBERNETES_SERVICE_HOST", NULL};
    static const char *const pod[] = {"POD_NAME", "HOSTNAME", NULL};
    static const char *const job[] = {"SLURM_JOB_ID", "SLURM_JOBID", "TORCHELASTIC_RUN_ID", NULL};
    static const char *const slurm[] = {"SLURM_JOB_ID", "SLURM_JOBID", NULL};
    static const char *const step[] = {"SLURM_STEP_ID", "SLURM_STEPID", NULL};
    static const char *const port[] = {"MASTER_PORT", NULL};

    if (variable(environment, kubernetes))
        TEXT_COPY(identity->pod, variable(environment, pod));
    TEXT_COPY(identity->job, variable(environment, job));
    if (strcmp(identity->job, "none") == 0) /* torchrun's default */
        identity->job[0] = '\0';
    TEXT_COPY(identity->slurm.number, variable(environment, slurm));
    if (*identity->slurm.number)
        TEXT_COPY(identity->slurm.step, variable(environment, step));
    read_arming(&identity->arming, environment, proc);
    read_temporary_folder(identity, environment);
    identity_update(identity, environment);

    /* Anyone can set a variable, so it joins a process only to those of its own user. */
    const char *name = *identity->job ? identity->job : *identity->rank ? variable(environment, port) : NULL;
    if (name)
        identity->job_key = key_of(uid, name);
}

/* Returns the part of a cgroup's path that the kubelet made, or NULL. Any user may name cgroups below their
 * own, so those do not count. Seen from a cgroup namespace, a path starts with "/.." and has lost the
 * "kubepods" that it shares with the agent's. */
static const char *kubepods_part(const char *path)
{
    const char *top = text_starts(path, "/../") ? path : strstr(path, "kubepods");
    const char *users = strstr(path, "/user.slice/");

    return top && !users ? top : NULL;
}

/* "pod" and a UID, with hyphens or, under systemd, underscores. Returns what follows, or NULL. */
static const char *read_pod(struct identity *identity, const char *path)
{
    for (const char *text = kubepods_part(path); text && (text = strstr(text + 1, "pod"));) {
        int length = (int)strspn(text + 3, "0123456789abcdef-_");

        if (length < POD_UID_CHARACTERS - 4 || length > POD_UID_CHARACTERS)
            continue;
        snprintf(identity->pod_uid, sizeof(identity->pod_uid), "%.*s", length, text + 3);
        for (char *mark = identity->pod_uid; (mark = strchr(mark, '_'));)
            *mark = '-';
        return text + 3 + length;
    }
    return NULL;
}

/* Each step is an srun of its own, and steps that run side by side have ranks of the same numbers. */
static void read_slurm_job(struct identity *identity, const char *cgroups)
{
    struct slurm_job *job = &identity->slurm;

    if (!slurm_job_read_cgroups(job, cgroups))
        return;
    TEXT_COPY(identity->job, *job->number ? job->number : job->sluid);
    identity->job_key =
        text_hash(text_hash(HASH_START, *job->sluid ? job->sluid : job->number) + 1, job->step);
}

/* Docker, containerd and CRI-O all name the cgroup after the container's id. What lies below a pod's
 * container is the pod's own doing. */
static void read_container(struct identity *identity, const char *path)
{
    const char *in_pod = read_pod(identity, path);

    for (const char *text = in_pod ? in_pod : path; *text;) {
        size_t digits = strspn(text, "0123456789abcdef");

        if (digits == CONTAINER_ID_DIGITS)
            TEXT_COPY(identity->container, text);
        if (digits == CONTAINER_ID_DIGITS && in_pod)
            return;
        text += digits ? digits : 1;
    }
}

void identity_read_memory_cgroup(const char *cgroups, char *out, size_t size)
{
    const char *line = strstr(cgroups, ":memory:") ?: strstr(cgroups, "0::/");
    const char *path = line ? strchr(line, '/') ?: "" : "";

    snprintf(out, size, "%.*s", (int)strcspn(path, "\n"), path);
}

void identity_read_cgroups(struct identity *identity, const char *cgroups)
{
    AUTO_FREE char *lines = strdup(cgroups);

    for (char *rest = lines, *line; !*identity->pod_uid && (line = strsep(&rest, "\n"));)
        if (strchr(line, '/'))
            read_container(identity, strchr(line, '/'));
    identity_read_memory_cgroup(cgroups, identity->memory_cgroup, sizeof(identity->memory_cgroup));
    if (*identity->container)
        identity->job_key = text_hash(HASH_START, identity->container);
    read_slurm_job(identity, cgroups);
    if (*identity->pod_uid)
        identity->job_key = text_hash(HASH_START, identity->pod_uid);
}

void identity_read_script(struct identity *identity, const struct buffer *command)
{
    const char *end = command->data + command->size;
    char awaited = '\0'; /* the option whose value is the next word */

    if (!command->size || !text_starts(text_basename(command->data), "python"))
        return;
    for (const char *word = command->data; (word += strlen(word) + 1) < end;) {
        const char *value = word;
        char option = awaited;

        if (!option && text_starts(word, "--")) {
            awaited = strcmp(word, "--check-hash-based-pycs") == 0 ? 'X' : '\0';
            continue;
        }
        if (!option && *word == '-') {
            /* Letters can be joined, and the first that takes a value takes the rest of the word. */
            value = word + strcspn(word, "cmWX");
            option = *value;
            if (!word[1])
                return;
            if (!option || !*++value) {
                awaited = option;
                continue;
            }
        }
        awaited = '\0';
        if (option == 'W' || option == 'X')
            continue;
        if (option != 'c')
            TEXT_COPY(identity->script, text_basename(value));
        return;
    }
}

const char *identity_name(const struct identity *identity, const struct process_ids *ids)
{
    /* PyTorch gives every main thread the same name, and the kernel cuts a script's short. */
    bool is_generic = text_starts(ids->comm, "python") || text_starts(ids->comm, "pt_main_thread") ||
                      text_starts(identity->script, ids->comm);

    return *identity->script && is_generic ? identity->script : ids->comm;
}

/* Digits are left out: ranks, ports and times differ between runs of one job. Overwrites the command's
 * text. */
static uint64_t hash_workload(struct buffer command, const struct process_ids *ids)
{
    size_t kept = 0;

    if (!command.size)
        return key_of(ids->uid, ids->comm);
    for (size_t i = 0; i < command.size; i++)
        if (!isdigit((unsigned char)command.data[i]))
            command.data[kept++] = (char)(command.data[i] ? command.data[i] : ' ');
    command.data[kept] = '\0';
    return key_of(ids->uid, command.data);
}

/* Each line of the map gives a range's first uid inside the namespace, its first outside, and its length. */
static uint32_t inner_uid(int proc, uint32_t uid)
{
    AUTO_BUFFER struct buffer map = {0};

    file_read(proc, "uid_map", MAX_PROC_FILE, &map);
    for (char *next = map.data; next && next[strspn(next, " \n")];) {
        uint64_t inner = strtoull(next, &next, 10), outer = strtoull(next, &next, 10),
                 count = strtoull(next, &next, 10);

        if (!count)
            break;
        if (uid - outer < count)
            return uid - outer + inner;
    }
    return uid;
}

void identity_read(struct identity *identity, int proc, const struct process_ids *ids,
                   const struct buffer *environment)
{
    AUTO_BUFFER struct buffer cgroups = {0};
    AUTO_BUFFER struct buffer command = {0};

    *identity = (struct identity){0};
    file_read(proc, "cmdline", MAX_PROC_FILE, &command);
    identity_read_script(identity, &command);
    identity->workload = hash_workload(command, ids);
    if (readlinkat(proc, "exe", identity->executable, sizeof(identity->executable) - 1) > 0)
        mapping_tidy_path(identity->executable);
    identity->ascend.uid = inner_uid(proc, ids->uid);
    read_environment(identity, environment, proc, ids->uid);
    if (file_read(proc, "cgroup", MAX_PROC_FILE, &cgroups) == 0)
        identity_read_cgroups(identity, cgroups.data);
    if (*identity->slurm.sluid)
        slurm_job_read_ancestors(&identity->slurm, ids->parent);
    if (*identity->slurm.sluid && *identity->slurm.number)
        TEXT_COPY(identity->job, identity->slurm.number);
}

static bool looks_secret(const char *name, const char *value)
{
    static const char *const words[] = {"TOKEN", "SECRET", "KEY", "PASS", "CREDENTIAL", "AUTH"};

    for (size_t i = 0; i < COUNT(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return strstr(value, "://") && strchr(value, '@');
}

void identity_keep_secrets(struct buffer *secrets)
{
    size_t kept = 0;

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
    *identity->script = '\0';
    *identity->rank = '\0';
}

uint32_t identity_tenant(const struct identity *identity, const struct process_ids *ids)
{
    if (*identity->namespace)
        return (uint32_t)text_hash(HASH_START, identity->namespace) << 2 | 2;
    return ids->uid << 1 | 1;
}
