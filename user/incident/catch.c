#include "incident/catch.h"

#include "base/text.h"

void casualty_take_catch(struct casualty *casualty, struct catch *catch)
{
    TEXT_COPY(catch->report.core, casualty->debugger.core);
    debugger_report_clear(&casualty->debugger);
    casualty->debugger = catch->report;
    catch->report = (struct debugger_report){0};
    casualty->paused += catch->paused;
    if (!casualty->stacks.count)
        casualty->stacks = stacks_copy(&casualty->debugger.threads);
    if (catch->kind == CATCH_EXCEPTION && casualty->kind > FINDING_HARDWARE)
        casualty->kind = FINDING_DEVICE_FAULT;
    if (catch->kind != CATCH_SIGNAL || casualty->has_cause)
        return;
    casualty->kind = FINDING_CRASH;
    casualty->has_cause = true;
    casualty->cause = (struct occurrence){
        .kind = EVENT_FATAL_SIGNAL,
        .time_ns = catch->time,
        .who = casualty->who,
        .signal = catch->signal,
        .code = catch->signal_code,
        .address = catch->signal_address,
    };
}
