#include "agent/consent.h"

bool consent_refresh(struct subject *subject, struct custody *custody)
{
    const struct wishes *wishes = &subject->target.identity.wishes;

    pthread_mutex_lock(subject->target_lock);
    census_identify(subject->services->census, &subject->target.identity);
    pthread_mutex_unlock(subject->target_lock);

    unsigned steps = wishes->opts_out ? LADDER_OFF : wishes->steps;
    bool has_changed = steps != custody->wished_steps;

    custody->wished_steps = steps;
    if (has_changed && subject->ledger && !subject->history.has_failed)
        escalator_arm(subject->services->escalator, &subject->target, custody);
    return !wishes->opts_out;
}

void consent_withdraw(struct subject *subject)
{
    if (!subject->coverage.count)
        return;
    holders_remove(subject->services->holders, subject->ledger);
    marks_tap_close(subject);
    coverage_clear(&subject->coverage, subject->services, &subject->tap.probe);
    subject->coverage.blind_spot = "its pod had opted out for a while";
}
