#include "attach/results.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <linux/random.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define RUNS_KEPT 100
#define TRACEID_DIGITS 16

const char *severity_name(enum severity severity)
{
    return severity == SEVERITY_OK ? "OK" : severity == SEVERITY_WARN ? "WARN" : "ERROR";
}

char *local_time(char *out, size_t size, enum time_form form)
{
    struct timespec now = clock_timespec(clock_to_wall(clock_now()));
    struct tm parts;

    localtime_r(&now.tv_sec, &parts);
    size_t length = strftime(out, size,
                             form == TIME_COMPACT  ? "%Y%m%d_%H%M%S"
                             : form == TIME_SPACED ? "%F %T"
                                                   : "%FT%T",
                             &parts);
    if (form == TIME_ISO)
        snprintf(out + length, size - length, ".%06ld%c%02ld:%02ld", now.tv_nsec / 1000,
                 parts.tm_gmtoff < 0 ? '-' : '+', labs(parts.tm_gmtoff) / 3600,
                 labs(parts.tm_gmtoff) / 60 % 60);
    return out;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

/* Removes the oldest run's directory if there are too many, and returns whether it did. A run whose watchers
 * still wait holds a lock on its directory, and is skipped. */
static bool remove_oldest_run(const char *parent)
{
    DIR *directory = opendir(parent);
    char oldest[PATH_MAX] = "";
    time_t earliest = 0;
    size_t count = 0;
    struct stat status;

    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        bool is_run = strlen(entry->d_name) == TRACEID_DIGITS &&
                      strspn(entry->d_name, "0123456789abcdef") == TRACEID_DIGITS;
        AUTO_FD int run =
            is_run ? openat(dirfd(directory), entry->d_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                   : -1;
        if (run < 0 || flock(run, LOCK_EX | LOCK_NB) || fstat(run, &status) ||
            (count++ && status.st_mtime >= earliest))
            continue;
        earliest = status.st_mtime;
        snprintf(oldest, sizeof(oldest), "%s/%s", parent, entry->d_name);
    }
    if (directory)
        closedir(directory);
    return count >= RUNS_KEPT && nftw(oldest, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0;
}

int attach_results_open(struct attach_results *results, const struct attach_options *options,
                        struct error *error)
{
    uint64_t random = clock_now();

    *results = (struct attach_results){
        .options = options, .results = cJSON_CreateArray(), .lines = cJSON_CreateArray(), .lock = -1};
    results->is_quiet = options->format != FORMAT_TEXT || options->output_file;
    if (getrandom(&random, sizeof(random), GRND_INSECURE) < 0)
        random ^= getpid();
    snprintf(results->traceid, sizeof(results->traceid), "%016" PRIx64, random);
    snprintf(results->directory, sizeof(results->directory), "%s/%s", options->check_dir, results->traceid);
    while (remove_oldest_run(options->check_dir))
        continue;
    if (file_make_parents(AT_FDCWD, results->directory, 0755) || mkdir(results->directory, 0700))
        return error_set(error, errno, "cannot make %s (%s): run as root, or give another --check-dir",
                         results->directory, strerror(errno));
    results->lock = open(results->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    flock(results->lock, LOCK_SH);
    return 0;
}

void attach_results_close(struct attach_results *results)
{
    cJSON_Delete(results->results);
    cJSON_Delete(results->lines);
    close_fd(&results->lock);
}

static void append_to_check_log(const struct attach_results *results, uint32_t pid, const char *line)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%u_check.log", results->directory, pid);
    AUTO_FD int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file >= 0)
        dprintf(file, "%s\n", line);
}

void attach_results_log_checks_boundary(const struct attach_results *results, uint32_t pid, bool is_start)
{
    char line[128];
    char now[48];

    if (is_start)
        snprintf(line, sizeof(line), "\n==== preflight start pid=%u ts=%s ====", pid,
                 local_time(now, sizeof(now), TIME_ISO_PLAIN));
    else
        snprintf(line, sizeof(line), "==== preflight end pid=%u ====", pid);
    append_to_check_log(results, pid, line);
}

static void add_line(struct attach_results *results, const char *line)
{
    char clean[4096];

    json_add_text(results->lines, NULL, line);
    if (!results->is_quiet)
        puts(text_clean(clean, sizeof(clean), line));
    fflush(stdout);
}

static char *line_of(char *out, size_t size, const cJSON *result)
{
    snprintf(out, size, "[%-5s] %s: pid %.0f: %s%s%s", json_text(result, "severity"),
             json_text(result, "check"), json_number(result, "pid"), json_text(result, "message"),
             json_member(result, "suggestion") ? " -> " : "", json_text(result, "suggestion"));
    return out;
}

void attach_results_add_json(struct attach_results *results, const cJSON *result)
{
    char line[2048];

    while (results->worst < SEVERITY_ERROR && strcmp(json_text(result, "severity"), "OK") != 0 &&
           strcmp(json_text(result, "severity"), severity_name(results->worst)) != 0)
        results->worst++;
    cJSON_AddItemToArray(results->results, cJSON_Duplicate(result, true));
    add_line(results, line_of(line, sizeof(line), result));
}

bool attach_results_add(struct attach_results *results, uint32_t pid, const char *check,
                        enum severity severity, const char *suggestion, const char *format, ...)
{
    AUTO_JSON cJSON *result = cJSON_CreateObject();
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    json_add_text(result, "check", check);
    json_add_text(result, "severity", severity_name(severity));
    json_add_text(result, "message", text);
    json_add_text(result, "suggestion", suggestion);
    json_add_integer(result, "pid", pid);
    attach_results_add_json(results, result);
    append_to_check_log(results, pid, line_of(text, sizeof(text), result));
    return severity != SEVERITY_ERROR;
}

void attach_results_add_info(struct attach_results *results, const char *format, ...)
{
    char line[2048] = "[INFO] ";
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line + strlen(line), sizeof(line) - strlen(line), format, arguments);
    va_end(arguments);
    add_line(results, line);
}
