#include "kernel/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "kernel/uprobe_multi.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU
#define FIRST_USER_NAMESPACE 0xeffffffdU

int kernel_features_privileges(struct error *error)
{
    static const struct {
        unsigned number;
        const char *name;
    } needed[] = {
        {CAP_SYS_ADMIN, "CAP_SYS_ADMIN"}, {CAP_SYS_PTRACE, "CAP_SYS_PTRACE"}, {CAP_KILL, "CAP_KILL"},
        {CAP_SETUID, "CAP_SETUID"},       {CAP_SETGID, "CAP_SETGID"},
    };
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    struct stat status;

    syscall(SYS_capget, &header, sets);
    for (size_t i = 0; i < COUNT(needed); i++)
        if (!(sets[0].effective >> needed[i].number & 1))
            return error_set(error, EPERM,
                             "missing privilege (%s): run as root, with sudo or in a privileged container",
                             needed[i].name);
    if (stat("/proc/self/ns/user", &status) == 0 && status.st_ino != FIRST_USER_NAMESPACE)
        return error_set(
            error, EPERM,
            "missing privilege: root in a user namespace cannot load BPF; run as the host's root");
    return 0;
}

#define WITHOUT_AGENT "; decode and analyze work without it"

int kernel_features_btf(struct error *error)
{
    if (access("/sys/kernel/btf/vmlinux", R_OK) == 0)
        return 0;
    return error_set(
        error, ENOENT,
        "no BTF at /sys/kernel/btf/vmlinux: the agent needs /sys mounted, and Linux 5.10 or later with "
        "CONFIG_DEBUG_INFO_BTF=y" WITHOUT_AGENT);
}

/* The integrity mode, which Secure Boot turns on, lets BPF read the kernel's memory. */
static bool is_locked_down(void)
{
    AUTO_BUFFER struct buffer modes = {0};

    return !file_read(AT_FDCWD, "/sys/kernel/security/lockdown", 1 << 10, &modes) &&
           strstr(modes.data, "[confidentiality]");
}

/* Returns the first thing that the basic programs need and this kernel lacks, or NULL. */
static const char *missing_feature(void)
{
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_SOCKET_FILTER, NULL) != 1)
        return "the bpf() system call, which a seccomp filter or a security module may forbid";
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_KPROBE, NULL) != 1)
        return "BPF tracing (CONFIG_BPF_EVENTS)";
    if (libbpf_probe_bpf_map_type(BPF_MAP_TYPE_RINGBUF, NULL) != 1)
        return "BPF ring buffers (Linux 5.10 has them)";
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_probe_read_kernel, NULL) != 1)
        return "BPF's bpf_probe_read_kernel(), which lockdown=confidentiality forbids";
    return NULL;
}

int kernel_features_explain_refusal(int result, struct error *error)
{
    const char *missing = missing_feature();

    if (is_locked_down())
        return error_set(
            error, EPERM,
            "the kernel is locked down for confidentiality, so BPF may not read its memory: boot with "
            "lockdown=integrity");
    if (missing)
        return error_set(error, -result, "the agent needs %s" WITHOUT_AGENT, missing);
    return error_set(error, -result,
                     "the kernel refused the BPF programs (%s): they need Linux 5.10 or later; "
                     "FAULTLINE_DEBUG=1 prints its reasons",
                     strerror(-result));
}

int kernel_features_pid_namespace(struct bpf_settings *settings, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    struct stat status;
    char own[32];

    /* Through a /proc of an outer namespace, this line has more than one number. */
    snprintf(own, sizeof(own), "\nNSpid:\t%d\n", getpid());
    if (file_read(AT_FDCWD, "/proc/self/status", 1 << 20, &text) || !strstr(text.data, own) ||
        stat("/proc/self/ns/pid", &status))
        return error_set(
            error, EINVAL,
            "/proc does not belong to this PID namespace: mount a fresh one (unshare --mount-proc)");
    settings->agent_pid = getpid();
    settings->pid_namespace = status.st_ino;
    settings->nested = status.st_ino != FIRST_PID_NAMESPACE;
    return 0;
}

/* Lines of /proc/self/cgroup read "ID:CONTROLLERS:PATH", and a v1 mount has its controllers as options. */
static int hierarchy_of_mount(const struct mntent *mount)
{
    AUTO_BUFFER struct buffer text = {0};

    if (file_read(AT_FDCWD, "/proc/self/cgroup", 1 << 20, &text))
        return -ENOENT;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        char *id = strsep(&line, ":");
        char *controller = strsep(&line, ",:");

        if (controller && *controller && hasmntopt(mount, controller))
            return (int)strtol(id, NULL, 10);
    }
    return -ENOENT;
}

static int v1_hierarchy(dev_t device)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    int hierarchy = -ENOENT;
    struct stat status;

    if (!mounts)
        return -ENOENT;
    for (struct mntent *mount; hierarchy < 0 && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, "cgroup") == 0 && stat(mount->mnt_dir, &status) == 0 &&
            status.st_dev == device)
            hierarchy = hierarchy_of_mount(mount);
    endmntent(mounts);
    return hierarchy;
}

int kernel_features_cgroup(const char *path, struct bpf_settings *settings, struct error *error)
{
    AUTO_FD int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs kind;
    struct stat status;

    if (directory < 0 || fstatfs(directory, &kind) || fstat(directory, &status))
        return error_errno(error, "--cgroup %s", path);

    int hierarchy = kind.f_type == CGROUP2_SUPER_MAGIC  ? 0
                    : kind.f_type == CGROUP_SUPER_MAGIC ? v1_hierarchy(status.st_dev)
                                                        : -EINVAL;

    if (hierarchy < 0)
        return error_set(error, EINVAL, "--cgroup %s: not a cgroup; give its directory under /sys/fs/cgroup",
                         path);
    settings->cgroup_hierarchy = hierarchy;
    return 0;
}

/* Found in BTF and not by trying: a kernel without the allocator logs a warning, and some nodes are set to
 * panic at a warning. */
bool kernel_features_has_bpf_allocator(void)
{
    struct btf *types = btf__load_vmlinux_btf();
    bool has_it = types && btf__find_by_name_kind(types, "bpf_mem_alloc", BTF_KIND_STRUCT) > 0;

    btf__free(types);
    return has_it;
}

bool kernel_features_has_uprobe_multi(void)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_TYPE_UPROBE_MULTI);
    AUTO_FD int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", return_zero, 2, &options);
    const uint64_t zero = 0;
    struct multi_link link = {.path = "/", .offsets = &zero, .count = 1};

    /* A directory is refused with EBADF only by a kernel that knows the link type. */
    if (program < 0 || uprobe_multi_link(program, &link) != -EBADF)
        return false;
    /* The fix that made the pid filter cover all threads also began to refuse negative pids. */
    link.pid = -1;
    return uprobe_multi_link(program, &link) == -EINVAL;
}
