#include "unit.h"

#include "base/clock.h"
#include "escalate/limiter.h"

static bool faults(struct limiter *limiter, uint64_t workload, uint64_t born, uint64_t now)
{
    bool allowed = limiter_allows(limiter, workload, born, now);

    if (allowed)
        limiter_count(limiter, workload, born, now);
    return allowed;
}

static void ranks_that_fault_together_are_all_held(void **state)
{
    struct limiter limiter = {0};

    for (uint64_t rank = 0; rank < 64; rank++)
        assert_true(faults(&limiter, 7, SECOND + rank, MINUTE + rank));
}

static void fourth_restart_is_spared_until_the_first_is_old(void **state)
{
    struct limiter limiter = {0};

    for (uint64_t run = 1; run <= LIMITER_WAVES; run++)
        assert_true(faults(&limiter, 7, run * MINUTE - SECOND, run * MINUTE));
    assert_false(faults(&limiter, 7, 4 * MINUTE, 5 * MINUTE));
    assert_true(faults(&limiter, 8, 4 * MINUTE, 5 * MINUTE));
    assert_true(faults(&limiter, 7, 11 * MINUTE, 12 * MINUTE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_that_fault_together_are_all_held),
        cmocka_unit_test(fourth_restart_is_spared_until_the_first_is_old),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
