#include "format/profile_readers.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

#define SQLITE_MAGIC "SQLite format 3"

static const struct {
    const char *magic, *advice;
} strangers[] = {
    {"PK\3\4", "a zip archive or an Excel workbook: unpack it, or save the sheet as CSV"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook: save the sheet as CSV"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"},
    {"\xfd\x37zXZ", "compressed with xz: unpack it first"},
    {"BZh", "compressed with bzip2: unpack it first"},
    {"\x80\x04\x95", "a pickle: PyTorch's memory snapshots open at pytorch.org/memory_viz"},
    {SQLITE_MAGIC, "a database that is gzipped or piped in: give the unpacked file by its name"},
};

static bool begins_with(const struct input *input, const char *magic)
{
    return input->size >= strlen(magic) && strncmp(input->data, magic, strlen(magic)) == 0;
}

static int read_file(struct profile *profile, struct input *input, struct error *error)
{
    size_t blank = 0;

    if (input->is_plain_file && begins_with(input, SQLITE_MAGIC)) {
        input_close(input);
        return memscope_database_read(profile, error);
    }
    for (size_t i = 0; i < COUNT(strangers); i++)
        if (begins_with(input, strangers[i].magic))
            return error_set(error, EINVAL, "%s is %s", profile->path, strangers[i].advice);
    while (blank < input->size && input->data[blank] && strchr(" \t\r\n", input->data[blank]))
        blank++;
    if (blank == input->size)
        return error_set(error, ENODATA, "%s is empty", profile->path);
    if (input->data[blank] == '{' || input->data[blank] == '[')
        return torch_trace_read(profile, input, error);
    return memscope_csv_read(profile, input, error);
}

static int check_events(struct profile *profile, struct error *error)
{
    const char *advice = profile->is_cut_off            ? ": it is cut off before the first"
                         : profile_is_memscope(profile) ? ""
                                                        : ": profile with profile_memory=True";

    if (!profile->total)
        return error_set(error, ENODATA, "%s has no memory events%s", profile->path, advice);
    if (profile->last_time + profile->base_time >= PROFILE_MAX_TIME)
        return error_set(error, ERANGE, "%s has a time after 2116", profile->path);
    if (!profile->counts[MEMORY_MALLOC] && !profile->counts[MEMORY_FREE])
        profile_warn(profile, "%s has no memory events%s", profile->path, advice);
    return 0;
}

int profile_read(const char *path, struct profile **profile, struct error *error)
{
    struct input input = {0};
    struct stat status;
    int result;

    if (!(*profile = profile_new(path)))
        return error_set(error, ENOMEM, "out of memory");
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        result = npu_profile_read(*profile, error);
    else
        result = input_open(&input, path, error) ?: read_file(*profile, &input, error);
    input_close(&input);
    result = result ?: check_events(*profile, error);
    for (size_t i = 0; !result && i < (*profile)->warning_count; i++)
        log_line("warning: %s", (*profile)->warnings[i].text);
    if (result)
        profile_free(profile);
    return result;
}
