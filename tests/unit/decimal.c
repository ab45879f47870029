#include "unit.h"

#include "base/cleanup.h"
#include "base/decimal.h"

static void every_digit_counts(void **state)
{
    static const struct {
        const char *text;
        int shift;
        int64_t value;
    } cases[] = {
        {"1764753365727896.901", 3, 1764753365727896901},
        {"7349072292008.4619", 3, 7349072292008462},
        {"1.669783687464181e+15", 3, 1669783687464181000},
        {"-12.5", 0, -13},
        {"5e-4", 3, 1},
        {"5e-40", 3, 0},
        {"7.", 1, 70},
        {"18446744073709551615", 0, -1},
    };
    int64_t value;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(decimal_parse(cases[i].text, strlen(cases[i].text), cases[i].shift, &value));
        assert_int_equal(value, cases[i].value);
    }
}

static void what_is_no_number_or_too_large_is_refused(void **state)
{
    static const char *const texts[] = {
        "", "-", "1e", "1e+", "1x", "1.2.3", "18446744073709551616", "1e99999999999", "-9223372036854775809"};
    int64_t value;

    for (size_t i = 0; i < COUNT(texts); i++)
        assert_false(decimal_parse(texts[i], strlen(texts[i]), 0, &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_digit_counts),
                                       cmocka_unit_test(what_is_no_number_or_too_large_is_refused)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
