#include "unit.h"

#include "base/clock.h"
#include "escalate/repeats.h"

#define SPAN (60 * MINUTE)

static bool takes(struct repeats *repeats, uint64_t workload, uint64_t born_minute)
{
    return repeats_take(repeats, workload, born_minute * MINUTE, born_minute * MINUTE + SECOND, SPAN) != 0;
}

static void only_later_runs_of_the_workload_are_taken_and_only_three(void **state)
{
    struct repeats repeats = {0};

    repeats_note_fault(&repeats, 7, false, 10 * MINUTE, SPAN);
    assert_false(takes(&repeats, 8, 11));
    assert_int_equal(repeats_take(&repeats, 7, 9 * MINUTE, 11 * MINUTE, SPAN), 0);
    for (uint64_t minute = 11; minute < 11 + REPEAT_RUNS; minute++)
        for (int rank = 0; rank < 8; rank++)
            assert_true(takes(&repeats, 7, minute));
    repeats_note_fault(&repeats, 7, false, 19 * MINUTE, SPAN);
    assert_false(takes(&repeats, 7, 20));
}

static void following_ends_with_its_time_or_with_a_catch(void **state)
{
    struct repeats repeats = {0};

    repeats_note_fault(&repeats, 7, false, 10 * MINUTE, SPAN);
    repeats_note_fault(&repeats, 8, false, 10 * MINUTE, SPAN);
    repeats_note_fault(&repeats, 8, true, 12 * MINUTE, SPAN);
    assert_false(takes(&repeats, 7, 71));
    assert_false(takes(&repeats, 8, 13));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_later_runs_of_the_workload_are_taken_and_only_three),
        cmocka_unit_test(following_ends_with_its_time_or_with_a_catch),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
