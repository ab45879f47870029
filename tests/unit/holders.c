#include "agent/holders.h"
#include "unit.h"

static void a_ledger_stays_listed_when_an_earlier_watch_ends_late(void **state)
{
    struct holders *holders = holders_new(NULL);
    struct holder earlier = {.ledger = 7}, later = earlier, unlisted = earlier;

    holders_update(holders, &later);
    holders_update(holders, &earlier);
    holders_update(holders, &later);
    holders_remove(holders, &earlier);
    holders_remove(holders, &earlier);
    holders_remove(holders, &unlisted);
    assert_true(holders_have(holders, 7));
    holders_remove(holders, &later);
    assert_false(holders_have(holders, 7));
    holders_free(holders);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ledger_stays_listed_when_an_earlier_watch_ends_late),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
