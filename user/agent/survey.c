#include "agent/survey.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "report/document.h"

struct survey {
    int socket;
    unsigned references;
    pthread_mutex_t lock;
    cJSON *items;
    size_t count;
    struct incident *jobs[MAX_PROCESSES];
};

struct survey *survey_new(int socket)
{
    struct survey *survey = calloc(1, sizeof(*survey));

    if (!survey) {
        close(socket);
        return NULL;
    }
    survey->socket = socket;
    survey->references = 1;
    survey->items = cJSON_CreateArray();
    pthread_mutex_init(&survey->lock, NULL);
    return survey;
}

struct survey *survey_share(struct survey *survey)
{
    __atomic_add_fetch(&survey->references, 1, __ATOMIC_RELAXED);
    return survey;
}

void survey_add(struct survey *survey, struct casualty *casualty)
{
    size_t place = 0;

    pthread_mutex_lock(&survey->lock);
    while (place < survey->count && incident_first(survey->jobs[place])->job != casualty->job)
        place++;
    if (place == survey->count && (survey->jobs[place] = incident_new()))
        survey->count++;
    if (place < survey->count)
        incident_add(survey->jobs[place], casualty);
    else
        casualty_free(casualty);
    pthread_mutex_unlock(&survey->lock);
}

void survey_add_item(struct survey *survey, cJSON *item)
{
    pthread_mutex_lock(&survey->lock);
    if (!cJSON_AddItemToArray(survey->items, item))
        cJSON_Delete(item);
    pthread_mutex_unlock(&survey->lock);
}

void survey_release(struct survey *survey)
{
    if (!survey || __atomic_sub_fetch(&survey->references, 1, __ATOMIC_ACQ_REL))
        return;

    AUTO_JSON cJSON *items = survey->items;
    for (size_t i = 0; i < survey->count; i++) {
        cJSON_AddItemToArray(items, document_of_survey(survey->jobs[i]));
        incident_free(survey->jobs[i]);
    }
    AUTO_FREE char *text = cJSON_PrintUnformatted(items);
    if (text)
        file_write(survey->socket, text, strlen(text));
    close(survey->socket);
    free(survey);
}
