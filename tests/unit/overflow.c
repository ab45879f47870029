#include "unit.h"

#include "base/clock.h"
#include "detect/overflow.h"

/* Judges 40 windows. The first few, or all, have those overflows. Returns the one that finds them, or zero.
 */
static int first_finding(struct overflow_counts each, int overflowing)
{
    struct overflow_detector detector = {0};
    struct overflow_counts counts = {0}, during;

    for (int window = 0; window < 40; window++) {
        counts.time += MINUTE;
        if (overflow_judge(&detector, &counts, &during))
            return window;
        counts.waits += each.waits;
        counts.codes += window < overflowing ? each.codes : 0;
        counts.slices += window < overflowing ? each.slices : 0;
        counts.dumps += window < overflowing ? each.dumps : 0;
    }
    return 0;
}

static void overflow_in_every_step_is_found_whatever_the_steps_are_like(void **state)
{
    assert_int_equal(first_finding((struct overflow_counts){.codes = 60, .slices = 8, .waits = 60000}, 40),
                     3);
    assert_int_equal(first_finding((struct overflow_counts){.codes = 2, .slices = 2, .waits = 2}, 40), 16);
    assert_int_equal(first_finding((struct overflow_counts){.dumps = 60, .waits = 60}, 40), 3);
}

static void a_scalers_start_and_its_one_bad_step_a_window_are_not(void **state)
{
    assert_int_equal(first_finding((struct overflow_counts){.codes = 2, .slices = 2, .waits = 2}, 12), 0);
    assert_int_equal(
        first_finding((struct overflow_counts){.codes = 300, .slices = 1, .waits = 2000000, .dumps = 300},
                      40),
        0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overflow_in_every_step_is_found_whatever_the_steps_are_like),
        cmocka_unit_test(a_scalers_start_and_its_one_bad_step_a_window_are_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
