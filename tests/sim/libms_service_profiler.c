/* A stand-in for the vendor's service profiler, from its documented behaviour. It keeps no marks. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static __thread uint64_t spans;
static volatile size_t bytes;
static volatile int step;

static void take(const char *text)
{
    bytes += text ? strlen(text) : 0;
}

uint64_t StartSpan(void)
{
    return ++spans;
}

uint64_t StartSpanWithName(const char *name)
{
    take(name);
    return StartSpan();
}

void MarkSpanAttr(const char *message, uint64_t span)
{
    take(message);
}

void EndSpan(uint64_t span)
{
}

void MarkEvent(const char *message)
{
    take(message);
}

void SpanEndEx(const char *name, const char *domain, const char *message, uint64_t span)
{
    take(message);
}

void MarkEventEx(const char *name, const char *domain, const char *message)
{
    take(message);
}

void AddMetaInfo(const char *key, const char *value)
{
    take(value);
}

void SetProfilerCurrentStep(int number)
{
    step = number;
}

/* Like the vendor's, it reads its file again only when the whole seconds of the file's time differ. */
bool IsEnable(uint32_t level)
{
    static time_t seen;
    static bool is_enabled;
    const char *path = getenv("SERVICE_PROF_CONFIG_PATH");
    struct stat status;
    char text[4096] = "";
    FILE *file = path && stat(path, &status) == 0 && status.st_mtime != seen ? fopen(path, "r") : NULL;

    if (file) {
        const char *key = fread(text, 1, sizeof(text) - 1, file) ? strstr(text, "\"enable\":") : NULL;
        is_enabled = key && strtol(key + strlen("\"enable\":"), NULL, 10) == 1;
        seen = status.st_mtime;
        fclose(file);
    }
    return is_enabled;
}
