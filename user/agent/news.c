#include "agent/news.h"

#include <stdlib.h>
#include <string.h>

static struct news *allocate(enum news_kind kind, uint32_t pid, uint64_t time, size_t extra)
{
    struct news *news = calloc(1, sizeof(*news) + extra);

    if (news) {
        news->kind = kind;
        news->pid = pid;
        news->time = time;
    }
    return news;
}

struct news *news_new(enum news_kind kind, uint32_t pid, uint64_t time)
{
    return allocate(kind, pid, time, 0);
}

struct news *news_of_mapping(uint32_t pid, const struct mapping *mapping)
{
    size_t size = strlen(mapping->path) + 1;
    struct news *news = allocate(NEWS_MAPPED, pid, mapping->time, size);

    if (news) {
        news->mapping = *mapping;
        news->mapping.path = memcpy(news->path, mapping->path, size);
    }
    return news;
}

void news_free(struct news *news)
{
    if (!news)
        return;
    free(news->observation);
    survey_release(news->survey);
    free(news);
}
