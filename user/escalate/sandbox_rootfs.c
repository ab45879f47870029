#include "escalate/sandbox_rootfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "arch/arch.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/system_calls.h"
#include "base/text.h"
#include "escalate/sandbox_credentials.h"
#include "escalate/sandbox_mounts.h"

#define EXCHANGE_FOLDER "cuda-dbg"

/* Copies of the job's mounts, not yet attached anywhere; negative where there is none. */
struct job_mounts {
    int root, proc, tmp, dev;
};

static int bind_host_path(int root, const char *path)
{
    return sandbox_mounts_attach(root, path, sandbox_mounts_clone(AT_FDCWD, path),
                                 MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID);
}

static bool shows_jobs_pids(int proc)
{
    struct statfs kind;
    struct stat first;
    struct stat job;

    return fstatfs(proc, &kind) == 0 && kind.f_type == PROC_SUPER_MAGIC &&
           fstatat(proc, "1/ns/pid", &first, 0) == 0 && fstatat(SANDBOX_PROC, "ns/pid", &job, 0) == 0 &&
           first.st_ino == job.st_ino;
}

static int clone_job_directory(const char *path)
{
    AUTO_FD int location = file_locate_in_root(SANDBOX_ROOT, path);

    return location < 0 ? location : sandbox_mounts_clone(location, "");
}

/* The job chooses the place, so it is found and made with the job's rights. */
static int locate_exchange_folder(const struct sandbox_request *request)
{
    char path[sizeof(request->temporary_folder) + sizeof(EXCHANGE_FOLDER)];
    const char *folder = *request->temporary_folder ? request->temporary_folder : "/tmp";
    AUTO_FD int parent = file_locate_in_root(SANDBOX_ROOT, folder);
    struct statvfs system;

    if (fstatvfs(parent, &system) || system.f_flag & ST_RDONLY)
        return -EROFS;
    if (mkdirat(parent, EXCHANGE_FOLDER, 0777) && errno != EEXIST)
        return -errno;
    snprintf(path, sizeof(path), "%s/" EXCHANGE_FOLDER "/.", folder);
    return file_locate_in_root(SANDBOX_ROOT, path);
}

/* Takes only the folder through which cuda-gdb and the driver talk. The job's whole /tmp could hide a
 * debugger that is installed under /tmp. */
static int clone_exchange_folder(const struct sandbox_request *request)
{
    AUTO_FD int location = sandbox_credentials_use_files_as(SANDBOX_PROC) ?: locate_exchange_folder(request);
    int result = sandbox_credentials_use_files_as(-1);

    return result ?: location < 0 ? location : sandbox_mounts_clone(location, "");
}

/* A mount can be copied only from inside its namespace. */
static int clone_job_mounts(const struct sandbox_request *request, struct job_mounts *mounts)
{
    AUTO_FD int own_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    AUTO_FD int own_root = open("/", O_PATH | O_CLOEXEC);

    if (own_namespace < 0 || own_root < 0 || setns(SANDBOX_PIDFD, CLONE_NEWNS))
        return -errno;
    mounts->root = sandbox_mounts_clone(SANDBOX_ROOT, "");
    mounts->proc = clone_job_directory("proc");
    if (!shows_jobs_pids(mounts->proc))
        close_fd(&mounts->proc);
    /* A device attach needs the GPU, and FIFOs that both sides reach. */
    mounts->tmp = request->mode == SANDBOX_DEVICE ? clone_exchange_folder(request) : -1;
    mounts->dev = request->mode == SANDBOX_DEVICE ? clone_job_directory("dev") : -1;
    if (setns(own_namespace, CLONE_NEWNS) || fchdir(own_root) || chroot("."))
        return -errno;
    return mounts->root < 0 ? mounts->root : 0;
}

/* What the loader would load for the program, as ldd prints it. Empty for a static one. */
static void list_libraries(const char *program, struct buffer *list)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return;

    pid_t loader = fork();

    if (loader == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execl(arch_dynamic_loader, arch_dynamic_loader, "--list", program, NULL);
        _exit(1);
    }
    close(ends[1]);
    file_read_fd(ends[0], 1 << 20, 0, list);
    close(ends[0]);
    if (loader > 0)
        waitpid(loader, NULL, 0);
}

/* A debugger that links libpython3.N does not start without python3.N's own modules. */
static void bind_python(int root, const char *library)
{
    const char *name = text_basename(library);
    const char *suffix = strstr(name, ".so");
    char path[PATH_MAX];

    if (!text_starts(name, "libpython") || !suffix)
        return;

    int length = (int)(suffix - name) - 3;

    snprintf(path, sizeof(path), "%.*s%.*s", (int)(name - library), library, length, name + 3);
    bind_host_path(root, path);
    snprintf(path, sizeof(path), "/usr/lib/%.*s", length, name + 3);
    bind_host_path(root, path);
}

static bool is_script(const char *path)
{
    AUTO_FD int fd = file_open_regular(AT_FDCWD, path);
    char start[2];

    return read(fd, start, sizeof(start)) == sizeof(start) && memcmp(start, "#!", sizeof(start)) == 0;
}

static int bind_program(int root, const char *path)
{
    static const char *const for_scripts[] = {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"};
    AUTO_BUFFER struct buffer list = {0};

    bind_host_path(root, "/etc/ld.so.cache");
    if (is_script(path)) {
        for (size_t i = 0; i < COUNT(for_scripts); i++)
            bind_host_path(root, for_scripts[i]);
        return bind_host_path(root, path);
    }
    list_libraries(path, &list);
    for (char *rest = list.data, *line; (line = strsep(&rest, "\n"));) {
        char *library = strchr(line, '/');
        char *arrow = strstr(line, " => /");
        char *address = strstr(line, " (0x");

        if (!library || !address)
            continue;
        *address = '\0';
        if (arrow && library < arrow)
            *arrow = '\0'; /* the loader, under the name by which the program asks for it */
        bind_host_path(root, library);
        bind_python(root, library);
    }
    return bind_host_path(root, path);
}

static void bind_disassembler(int root, const char *debugger)
{
    static const char *const tools[] = {"cuobjdump", "nvdisasm"};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT(tools); i++) {
        snprintf(path, sizeof(path), "%.*s%s", (int)(text_basename(debugger) - debugger), debugger, tools[i]);
        if (access(path, X_OK) == 0)
            bind_program(root, path);
    }
}

/* An absolute link in the image would lead to the debugger's files. These paths hold no links. */
static void link_mapped_files(int root, const struct mappings *mappings)
{
    char link[PATH_MAX];
    char file[PATH_MAX];

    for (size_t i = 0; i < mappings->count; i++) {
        const char *path = mappings->items[i].path;

        snprintf(link, sizeof(link), ".%s%s", SANDBOX_SYSROOT, path);
        snprintf(file, sizeof(file), "%s%s", SANDBOX_TARGET_ROOT, path);
        if (*path == '/' && (file_make_parents(AT_FDCWD, link, 0755) || symlinkat(file, root, link)))
            continue;
    }
}

/* cuda-gdb and the driver pass files by their paths, so the job's TMPDIR must lead to the exchange folder
 * here too. The path is the job's choice, so it is created only where it stays on this root's own mounts. */
static void link_temporary_folder(const struct sandbox_request *request)
{
    char path[sizeof(request->temporary_folder)];
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};

    TEXT_COPY(path, request->temporary_folder);

    bool is_in_tmp = text_starts(path, "/tmp/");
    AUTO_FD int parent = open(is_in_tmp ? "/tmp" : "/", O_PATH | O_CLOEXEC);
    char *rest;

    for (char *name = strtok_r(path + (is_in_tmp ? strlen("/tmp") : 0), "/", &rest), *next; name;
         name = next) {
        next = strtok_r(NULL, "/", &rest);
        if (next ? mkdirat(parent, name, 0755) && errno != EEXIST : symlinkat("/tmp", parent, name))
            return;
        int child = (int)syscall(SYS_openat2, parent, name, &how, sizeof(how));
        close_fd(&parent);
        parent = child;
    }
}

/* The Python inside gdb crashes if it gets no random numbers, and soon after a boot only this file has them.
 */
static int bind_devices(int root)
{
    bind_host_path(root, "/dev/urandom");
    return bind_host_path(root, "/dev/null");
}

static int populate(int root, const struct sandbox_request *request, struct job_mounts *mounts)
{
    int result = sandbox_mounts_attach(root, "tmp", sandbox_mounts_new_tmpfs("1777", "512m"), MOUNT_INERT);

    if (!result)
        result = bind_program(root, request->path);
    if (request->mode != SANDBOX_HOST)
        bind_disassembler(root, request->path);
    /* The job's own mounts come last, so that nothing is made inside them. */
    if (!result && mounts->tmp >= 0)
        result = sandbox_mounts_attach(root, "tmp/" EXCHANGE_FOLDER, take_fd(&mounts->tmp), MOUNT_INERT);
    if (!result)
        result = mounts->dev >= 0
                     ? sandbox_mounts_attach(root, "dev", take_fd(&mounts->dev), MOUNT_ATTR_NOSUID)
                     : bind_devices(root);
    if (!result && request->has_target)
        result = sandbox_mounts_attach(root, SANDBOX_TARGET_ROOT, take_fd(&mounts->root),
                                       MOUNT_INERT | MOUNT_ATTR_RDONLY);
    if (!result && mounts->proc >= 0)
        return sandbox_mounts_attach(root, "proc", take_fd(&mounts->proc), MOUNT_INERT);
    return result ? result : mkdirat(root, "proc", 0755) ? -errno : 0;
}

static int build(const struct sandbox_request *request, const struct mappings *mappings,
                 struct job_mounts *mounts)
{
    bool has_exchange_folder = mounts->tmp >= 0;

    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
        return -errno;

    AUTO_FD int root = sandbox_mounts_new_tmpfs("755", "16m");

    if (root < 0)
        return root;
    /* Mounted on top of "/", so that ".." cannot lead out. Until chroot(), paths still find host files. */
    if (sys_move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH))
        return -errno;
    int result = populate(root, request, mounts);

    if (result)
        return result;
    if (fchdir(root) || chroot("."))
        return -errno;
    link_mapped_files(root, mappings);
    if (has_exchange_folder)
        link_temporary_folder(request);
    umask(077);
    return mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL)
               ? -errno
               : 0;
}

int sandbox_rootfs_enter(const struct sandbox_request *request, const struct mappings *mappings,
                         struct error *error)
{
    struct job_mounts mounts = {-1, -1, -1, -1};
    umask(0);
    int result = request->has_target ? clone_job_mounts(request, &mounts) : 0;

    if (result)
        return error_set(error, -result, "cannot reach the job's files: %s", strerror(-result));
    result = build(request, mappings, &mounts);
    return result ? error_set(error, -result, "cannot build its root: %s", strerror(-result)) : 0;
}

int sandbox_rootfs_ensure_proc(struct error *error)
{
    int status = 0;

    if (access("/proc/1", F_OK) == 0)
        return 0;

    pid_t mounter = fork();

    if (mounter == 0) {
        sys_close_range(0, ~0U, 0);
        _exit(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "subset=pid") ? errno : 0);
    }
    if (mounter < 0 || waitpid(mounter, &status, 0) != mounter)
        return error_errno(error, "cannot mount its /proc");
    return status ? error_set(error, EIO, "cannot mount its /proc: %s", strerror(WEXITSTATUS(status))) : 0;
}
