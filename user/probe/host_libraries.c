#include "probe/host_libraries.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "vendor/vendor.h"

struct search {
    host_library_visitor *visit;
    void *context;
    int root;              /* of the host, or -1 for the agent's own side */
    const char *root_name; /* empty for the agent's own side */
    size_t count;
    struct {
        dev_t device;
        ino_t inode;
    } seen[32];
};

/* An absolute link among the host's files leads to another of the host's. */
static int open_file(const struct search *search, const char *path)
{
    return search->root < 0 ? file_open_regular(AT_FDCWD, path) : file_open_in_root(search->root, path);
}

static void consider(struct search *search, const char *path)
{
    AUTO_FD int file = vendor_is_library(path) ? open_file(search, path) : -1;
    struct stat status;
    char shown[PATH_MAX];

    if (file < 0 || fstat(file, &status) || search->count == COUNT(search->seen))
        return;
    for (size_t i = 0; i < search->count; i++)
        if (search->seen[i].device == status.st_dev && search->seen[i].inode == status.st_ino)
            return;
    search->seen[search->count].device = status.st_dev;
    search->seen[search->count++].inode = status.st_ino;
    snprintf(shown, sizeof(shown), "%s%s", search->root_name, path);
    search->visit(search->context, shown, file);
}

static void search_directory(struct search *search, const char *name)
{
    AUTO_FD int place =
        search->root < 0 ? open(name, O_PATH | O_CLOEXEC) : file_locate_in_root(search->root, name);
    DIR *directory = place < 0 ? NULL : file_list(place, ".");
    char path[PATH_MAX];

    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        snprintf(path, sizeof(path), "%s/%s", name, entry->d_name);
        consider(search, path);
    }
    closedir(directory);
}

/* Every format of the cache keeps whole paths as C strings. */
static void search_cache(struct search *search)
{
    AUTO_FD int file = open_file(search, "/etc/ld.so.cache");
    AUTO_BUFFER struct buffer cache = {0};

    if (file < 0 || file_read_fd(file, 16 << 20, 0, &cache))
        return;
    for (const char *text = cache.data; text < cache.data + cache.size; text += strlen(text) + 1)
        if (*text == '/')
            consider(search, text);
}

static void search_installed(struct search *search)
{
    const struct vendor *vendor;

    search_cache(search);
    for (unsigned i = 0; (vendor = vendor_at(i)); i++)
        for (const char *const *directory = vendor->directories; directory && *directory; directory++)
            search_directory(search, *directory);
}

void host_libraries_visit(const char *host_root, host_library_visitor *visit, void *context)
{
    struct search search = {.visit = visit, .context = context, .root = -1, .root_name = ""};
    const char *variable = getenv("LD_LIBRARY_PATH");
    AUTO_FREE char *list = variable ? strdup(variable) : NULL;
    bool has_other_root = host_root && strcmp(host_root, "/") != 0;
    AUTO_FD int root = has_other_root ? open(host_root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

    for (char *rest = list, *directory; (directory = strsep(&rest, ":"));)
        search_directory(&search, *directory ? directory : ".");
    search_installed(&search);
    if (root < 0)
        return;
    search.root = root;
    search.root_name = host_root;
    search_installed(&search);
}
