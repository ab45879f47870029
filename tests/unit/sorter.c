#include "unit.h"

#include "base/cleanup.h"
#include "base/order.h"
#include "base/sorter.h"

static int compare(const void *first, const void *second)
{
    return ORDER(*(const uint32_t *)first, *(const uint32_t *)second);
}

static void any_number_of_runs_comes_back_sorted_and_again(void **state)
{
    static const uint32_t counts[] = {0, 1, 599, 600, 601, 1200, 10007};

    for (size_t i = 0; i < COUNT(counts); i++) {
        struct sorter *sorter = sorter_new(sizeof(uint32_t), 600, compare);
        uint32_t item;

        for (uint32_t n = 0; n < counts[i]; n++)
            assert_int_equal(sorter_add(sorter, &(uint32_t){n * 7919 % counts[i]}), 0);
        for (int pass = 0; pass < 2; pass++) {
            assert_int_equal(sorter_rewind(sorter), 0);
            for (uint32_t n = 0; n < counts[i]; n++) {
                assert_int_equal(sorter_next(sorter, &item), 1);
                assert_int_equal(item, n);
            }
            assert_int_equal(sorter_next(sorter, &item), 0);
        }
        sorter_free(sorter);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_number_of_runs_comes_back_sorted_and_again)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
