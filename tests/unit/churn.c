#include "unit.h"

#include "base/clock.h"
#include "detect/churn.h"

#define BLOCK (1 << 20)

/* Judges windows of one second, each with those calls, and returns the first that finds churn; or zero. */
static int first_finding(uint64_t allocs, uint64_t frees, uint64_t driver_ns, bool pauses)
{
    struct churn_detector detector = {0};
    struct memory_counters counters = {.live_bytes = 100LL * BLOCK, .peak_bytes = 101LL * BLOCK};
    struct finding finding;

    for (int window = 0; window < 10; window++) {
        if (churn_judge(&detector, &counters, (window + 1) * SECOND, &finding) == CHURN_FOUND)
            return window;
        if (pauses && window % 2)
            continue;
        counters.allocs += allocs;
        counters.frees += frees;
        counters.allocated_bytes += allocs * BLOCK;
        counters.driver_ns += driver_ns;
        counters.live_bytes += (int64_t)(allocs - frees) * BLOCK;
        counters.peak_bytes = counters.live_bytes + BLOCK;
    }
    return 0;
}

static void two_windows_of_high_rate_or_lost_time_are_churn(void **state)
{
    assert_int_equal(first_finding(300, 300, 0, false), 2);
    assert_int_equal(first_finding(10, 10, 60 * MILLISECOND, false), 2);
}

static void growth_bursts_and_modest_use_are_not(void **state)
{
    assert_int_equal(first_finding(600, 300, 0, false), 0);
    assert_int_equal(first_finding(300, 300, 0, true), 0);
    assert_int_equal(first_finding(50, 50, 40 * MILLISECOND, false), 0);
    assert_int_equal(first_finding(1, 1, 900 * MILLISECOND, false), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_windows_of_high_rate_or_lost_time_are_churn),
        cmocka_unit_test(growth_bursts_and_modest_use_are_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
