#include "agent/news.h"

#include <stdlib.h>
#include <string.h>

struct news *news_of_data(enum news_kind kind, uint32_t pid, uint64_t time, const void *data, size_t size)
{
    struct news *news = malloc(sizeof(*news) + size);

    if (news) {
        *news = (struct news){.kind = kind, .pid = pid, .time = time, .size = size};
        memcpy(news->data, data, size);
    }
    return news;
}

struct news *news_new(enum news_kind kind, uint32_t pid, uint64_t time)
{
    return news_of_data(kind, pid, time, "", 0);
}

struct news *news_of_mapping(uint32_t pid, const struct mapping *mapping)
{
    struct news *news =
        news_of_data(NEWS_MAPPED, pid, mapping->time, mapping->path, strlen(mapping->path) + 1);

    if (news) {
        news->mapping = *mapping;
        news->mapping.path = news->data;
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
