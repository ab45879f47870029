#include "format/last_words.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "format/traceback.h"

#define LONGEST_LINE 1024
#define MAX_LINES 128
/* A process that has written more lines than this since an error did not end of it. */
#define RECENT_LINES 12
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const *const noise =
    LIST("CUDA kernel errors might be asynchronously", "For debugging consider passing", "TORCH_USE_CUDA_DSA",
         "Search for `cuda", "Exception raised from ", "frame #", "destroy_process_group() was not called",
         "Since the operator is called asynchronously", "If you want to get the accurate stacktrace",
         "Traceback (most recent call last)", "During handling of the above", "The above exception was",
         "Extension modules:", "C++ CapturedTraceback", "Last error:");
static const char *const *const errors =
    LIST("Error:", "Exception:", "what():", "NCCL WARN", "CUDA error",
         "panic: ", "fatal error: ", "Check failed: ", "watchdog got stuck");
static const char *const *const troubles =
    LIST("error", "fatal", "fail", "timed out", "out of memory", "abort");
static const char *const *const device_words =
    LIST("cuda", "gpu", "nvidia", "nccl", "hccl", "npu", "cublas", "cudnn", "cusolver", "cufft", "acl",
         "device", "memory", "alloc", "oom", "nan");
static const char *const *const program_exceptions =
    LIST("AssertionError", "AttributeError", "ImportError", "IndentationError", "IndexError", "KeyError",
         "ModuleNotFoundError", "NameError", "NotImplementedError", "OverflowError", "RecursionError",
         "StopIteration", "SyntaxError", "TypeError", "UnboundLocalError", "ValueError", "ZeroDivisionError");

/* The first row of which a phrase is found decides. Case does not matter. */
static const struct {
    enum words_kind kind;
    const char *const *phrases;
} meanings[] = {
    {WORDS_DEVICE_MEMORY,
     LIST("CUDA out of memory", "CUDA error: out of memory", "CUDA_ERROR_OUT_OF_MEMORY", "NPU out of memory",
          "cudaErrorMemoryAllocation", "_STATUS_ALLOC_FAILED", "RESOURCE_EXHAUSTED: Out of memory",
          "Free memory on device", "No available memory for the cache", "Not enough GPU memory",
          "code is 207001", "code:207001", "code is 207018", "code:207018", "resource[DeviceMemory]")},
    {WORDS_PEER,
     LIST("collective operation timeout", "remote process exited", "ncclRemoteError",
          "communicator was aborted", "Connection closed by peer", "Connection reset by peer",
          "Connection closed by remote peer", "endpoint is not connected", "connectFullMesh failed",
          "DistStoreError", "DistNetworkError", "ms for recv operation", "ms for send operation",
          "failed to pass monitoredBarrier", "ChildFailedError", "ProcessExitedException",
          "ProcessRaisedException", "is killed by signal", "exited unexpectedly", "EI0002", "EI0006",
          "code is 507046", "code is 507047", "code:507046", "dump signal", "Barrier timed out",
          "stopped sending heartbeats", "JAX distributed service detected fatal errors")},
    {WORDS_PROGRAM_ERROR,
     LIST("double free or corruption", "free(): invalid", "malloc(): ", "stack smashing detected",
          "corrupted size vs. prev_size", "corrupted double-linked list")},
};

struct line {
    const char *start;
    size_t length;
    enum line_weight weight;
};

static const char *copy_line(char out[LONGEST_LINE], const struct line *line)
{
    snprintf(out, LONGEST_LINE, "%.*s", (int)line->length, line->start);
    return out;
}

static bool has_any(const char *text, const char *const *phrases, char *(*find)(const char *, const char *))
{
    while (*phrases && !find(text, *phrases))
        phrases++;
    return *phrases;
}

void last_words_add_phrases(struct phrase_set *set, unsigned tag)
{
    for (size_t i = 0; i < COUNT(meanings); i++)
        for (const char *const *phrase = meanings[i].phrases; *phrase; phrase++)
            phrase_set_add(set, *phrase, strlen(*phrase), tag);
}

static enum words_kind meaning_of(const char *text)
{
    for (size_t i = 0; i < COUNT(meanings); i++)
        if (has_any(text, meanings[i].phrases, strcasestr))
            return meanings[i].kind;
    return WORDS_UNCLEAR;
}

/* PyTorch begins lines with "[rank2]:", and its process group writes "[Rank 2]" or "(default_pg) Rank 2]". In
 * another group, that number is the rank's place in the group. */
static const char *rank_of(const char *line)
{
    const char *group = strstr(line, "[Rank ") ?: strstr(line, "(default_pg) Rank ");
    const char *number = text_starts(line, "[rank") ? line + strlen("[rank")
                         : group                    ? strstr(group, "k ") + 2
                                                    : "";
    size_t digits = strspn(number, "0123456789");

    return digits && number[digits] == ']' ? number : NULL;
}

static bool is_marked_as_others(const char *text, const char *rank)
{
    char copy[LONGEST_LINE];
    const char *number =
        rank_of(copy_line(copy, &(struct line){.start = text, .length = strcspn(text, "\n")}));

    return *rank && number && strtoul(number, NULL, 10) != strtoul(rank, NULL, 10);
}

bool last_words_continues(const char *text)
{
    return strchr("\n#", *text) || text_starts(text, "Exception raised from ") ||
           text_starts(text, "frame #") || text_starts(text, "nccl") || text_starts(text, "Last error:");
}

void last_words_remove_others(char *text, const char *rank)
{
    bool is_others = false, is_announced = false;
    char *kept = text;

    for (size_t length; *text; text += length) {
        length = strcspn(text, "\n");
        length += text[length] != '\0';
        bool is_heading = text_starts(text, "terminate called ") && text_starts(text + length, "  what():");
        is_others = is_marked_as_others(is_heading ? text + length : text, rank) ||
                    (is_others && (is_announced || last_words_continues(text)));
        is_announced = text_starts(text, "Last error:\n");
        if (!is_others && !text_starts(text, "faultline: "))
            kept = (char *)memmove(kept, text, length) + length;
    }
    *kept = '\0';
}

bool last_words_is_noise(const char *text)
{
    return has_any(text, noise, strstr);
}

static enum line_weight weight_of(const char *line)
{
    const char *text = text_starts(line, "[rank") && strstr(line, "]: ") ? strstr(line, "]: ") + 3 : line;

    if (strstr(text, "Assertion") && (strstr(text, "failed") || strstr(text, "[ASSERT] ")) &&
        !strstr(text, "AssertionError"))
        return LINE_ASSERTION;
    /* Indented lines are frames and their source. */
    if (!*text || last_words_is_noise(text) || (isspace((unsigned char)*text) && !strstr(text, "what():")))
        return LINE_NOISE;
    if (has_any(text, errors, strstr) || meaning_of(text))
        return LINE_ERROR;
    return has_any(text, troubles, strcasestr) ? LINE_TROUBLE : LINE_PLAIN;
}

/* Keeps the last lines that are no noise. Returns how many there are. */
static size_t split(const char *text, struct line lines[MAX_LINES])
{
    char copy[LONGEST_LINE];
    size_t count = 0;

    for (size_t length; *text; text += length + (text[length] != '\0')) {
        struct line line = {.start = text, .length = length = strcspn(text, "\r\n")};

        if (!(line.weight = weight_of(copy_line(copy, &line))))
            continue;
        if (count == MAX_LINES)
            memmove(lines, lines + 1, --count * sizeof(*lines));
        lines[count++] = line;
    }
    return count;
}

static bool is_program_exception(const char *exception)
{
    for (const char *const *name = program_exceptions; *name; name++)
        if (text_starts(exception, *name) && strcspn(exception, ":") == strlen(*name))
            return true;
    return false;
}

/* The exceptions that led to the last one count too, and so do the lines before one that says "above". */
static void judge_exception(const struct traceback *traceback, const struct line *lines, size_t count,
                            struct last_words *words)
{
    bool points_up = strstr(traceback->exception, "above");
    bool mentions_device = false;
    char copy[LONGEST_LINE];

    for (size_t i = count; i-- > 0 && (points_up || lines[i].start >= traceback->chain);) {
        bool is_later = lines[i].start > traceback->end;
        enum words_kind kind = meaning_of(copy_line(copy, &lines[i]));

        /* A message may go on over more lines, but a plain bug's peers write there too. */
        if (is_later && is_program_exception(traceback->exception))
            continue;
        words->kind = words->kind ?: kind;
        mentions_device |= !is_later && has_any(copy, device_words, text_find_word);
    }
    if (!words->kind && !mentions_device && is_program_exception(traceback->exception))
        words->kind = WORDS_PROGRAM_ERROR;
    words->is_unrelated_to_device = !mentions_device && words->kind != WORDS_DEVICE_MEMORY;
    words->line = traceback->line;
    TEXT_COPY(words->exception, traceback->exception);
    TEXT_COPY(words->file, traceback->file);
    TEXT_COPY(words->function, traceback->function);
}

static bool has_goroutines(const char *text)
{
    const char *found = strstr(text, "\ngoroutine ");

    return found && isdigit((unsigned char)found[strlen("\ngoroutine ")]) && strstr(found, "]:\n");
}

static void judge_last_error(const struct line *lines, size_t count, struct last_words *words)
{
    char copy[LONGEST_LINE];

    for (size_t i = count; i-- > 0 && i + RECENT_LINES >= count;) {
        if (lines[i].weight < LINE_ERROR)
            continue;
        words->kind = meaning_of(copy_line(copy, &lines[i]));
        /* A later complaint shows that the program went on after it had lacked memory. */
        if (words->kind == WORDS_DEVICE_MEMORY && i + 1 < count && lines[count - 1].weight == LINE_TROUBLE)
            words->kind = WORDS_UNCLEAR;
        if (!words->kind && lines[i].weight == LINE_ASSERTION)
            words->kind = WORDS_PROGRAM_ERROR;
        return;
    }
}

/* Threads of one kernel repeat an assertion with other numbers. */
static bool is_repeat(const struct line *line, const struct line *const *chosen, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (line == chosen[i] || (line->weight == LINE_ASSERTION && chosen[i]->weight == line->weight) ||
            (line->length == chosen[i]->length && memcmp(line->start, chosen[i]->start, line->length) == 0))
            return true;
    return false;
}

static void choose_lines(const struct line *lines, size_t count, struct last_words *words)
{
    const struct line *chosen[QUOTED_LINES];
    size_t found = 0;

    /* Plain lines are shown only where there is nothing better. */
    for (int weight = LINE_ASSERTION; weight >= (found ? LINE_TROUBLE : LINE_PLAIN); weight--)
        for (size_t i = count; i-- > 0 && found < QUOTED_LINES;)
            if ((int)lines[i].weight == weight && !is_repeat(&lines[i], chosen, found))
                chosen[found++] = &lines[i];
    if (!found)
        return;
    words->weight = chosen[0]->weight;
    snprintf(words->quote, sizeof(words->quote), "%.*s", (int)chosen[0]->length, chosen[0]->start);
    for (const struct line *line = lines; line < lines + count; line++)
        for (size_t i = 0; i < found; i++)
            if (chosen[i] == line)
                snprintf(words->lines[words->count++], QUOTE_BYTES, "%.*s", (int)line->length, line->start);
}

void last_words_read(const char *text, struct last_words *words)
{
    struct line lines[MAX_LINES];
    struct traceback traceback;
    size_t count = split(text, lines), later = 0;
    bool has_exception = traceback_find_last(text, &traceback);

    *words = (struct last_words){0};
    for (struct line *line = lines; has_exception && line < lines + count; line++) {
        later += line->start > traceback.end;
        /* A C++ exception that ends the process is newer than any of Python's. */
        if (line->start > traceback.end && memmem(line->start, line->length, "what():", strlen("what():")))
            later += RECENT_LINES;
        if (line->start + line->length == traceback.end && line->weight < LINE_ERROR)
            line->weight = LINE_ERROR;
    }
    choose_lines(lines, count, words);
    if (has_goroutines(text))
        words->kind = WORDS_PANIC;
    else if (has_exception && later <= RECENT_LINES)
        judge_exception(&traceback, lines, count, words);
    else
        judge_last_error(lines, count, words);
    if (*words->exception && words->weight != LINE_ASSERTION)
        TEXT_COPY(words->quote, words->exception);
}
