#include "base/progress.h"

#include <stdio.h>
#include <unistd.h>

struct progress progress_begin(const char *label, uint64_t total, uint64_t least)
{
    bool is_wanted = total && total >= least && isatty(STDERR_FILENO);

    return (struct progress){label, total, is_wanted ? 0 : UINT64_MAX, false};
}

void progress_update(struct progress *progress, uint64_t done)
{
    if (done < progress->next || done > progress->total)
        return;
    fprintf(stderr, "\rfaultline: %s, %.0f%%\033[K", progress->label,
            100 * (double)done / (double)progress->total);
    progress->next = done + progress->total / 100 + 1;
    progress->is_shown = true;
}

void progress_end(struct progress *progress)
{
    if (progress->is_shown)
        fputs("\r\033[K", stderr);
    progress->is_shown = false;
}
