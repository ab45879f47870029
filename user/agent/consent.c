#include "agent/consent.h"

bool consent_refresh(struct subject *subject, struct custody *custody)
{
    const struct wishes *wishes = &subject->target.identity.wishes;

    pthread_mutex_lock(subject->target_lock);
    census_identify(subject->services->census, &subject->target.identity);
    pthread_mutex_unlock(subject->target_lock);

    unsigned steps = wishes->opts_out ? LADDER_OFF : wishes->steps;
    bool has_changed = steps != custody->wished_steps;

    if (wishes->opts_out && subject->holder.is_listed)
        holders_remove(subject->services->holders, &subject->holder);
    custody->wished_steps = steps;
    if (has_changed && subject->ledger && !subject->history.has_failed)
        escalator_arm(subject->services->escalator, &subject->target, custody);
    return !wishes->opts_out;
}
