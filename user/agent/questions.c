#include "agent/questions.h"

#include <string.h>
#include <sys/socket.h>

#include "agent/roster.h"
#include "base/cleanup.h"

static void ask_watch(void *survey, struct watch *watch)
{
    struct news *news = news_new(NEWS_SURVEY, 0, 0);

    if (news)
        news->survey = survey_share(survey);
    watch_tell(watch, news);
}

static void list_conflict(void *pids, struct watch *watch)
{
    struct watch_status status = watch_status(watch);

    if (status.has_both_modes)
        json_add_integer(pids, NULL, status.pid);
}

void questions_answer(void *roster, const char *question, int socket)
{
    if (strcmp(question, "stuck") == 0) {
        struct survey *survey = survey_new(socket);
        if (survey)
            roster_visit(roster, ask_watch, survey);
        survey_release(survey);
        return;
    }
    if (strcmp(question, "conflicts") == 0) {
        AUTO_JSON cJSON *pids = cJSON_CreateArray();
        roster_visit(roster, list_conflict, pids);
        AUTO_FREE char *text = cJSON_PrintUnformatted(pids);
        if (text)
            send(socket, text, strlen(text), MSG_DONTWAIT);
    }
    close(socket);
}
