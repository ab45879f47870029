#include "unit.h"

#include "base/clock.h"
#include "base/text.h"

static void cleaning_keeps_words_and_escapes_the_rest(void **state)
{
    char out[64];

    assert_string_equal(text_clean(out, sizeof(out), "训练 é 🙂"), "训练 é 🙂");
    assert_string_equal(text_clean(out, sizeof(out), "\033[2J\n"), "\\x1b[2J\\x0a");
    assert_string_equal(text_clean(out, sizeof(out), "\xc2\x9b"), "\\xc2\\x9b");
    assert_string_equal(text_clean(out, sizeof(out), "\xc0\xaf\xed\xa0\x80"), "\\xc0\\xaf\\xed\\xa0\\x80");
    assert_string_equal(text_clean(out, sizeof(out), "\xe2\x80\xa8"), "\\xe2\\x80\\xa8");
}

static void cleaning_cuts_between_characters(void **state)
{
    char out[6];

    assert_string_equal(text_clean(out, sizeof(out), "训练"), "训");
}

static void quantities_need_a_unit_and_a_positive_number(void **state)
{
    static const char *const bad[] = {"",       "5",    "s",         "-1s",         "0s",
                                      "1.2.3s", "1e3s", "5 parsecs", "99999999999h"};
    uint64_t value;

    assert_int_equal(text_to_duration("1.5s", &value), 0);
    assert_int_equal(value, 1500 * MILLISECOND);
    assert_int_equal(text_to_bytes("64 MiB", &value), 0);
    assert_int_equal(value, 64 << 20);
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        assert_true(text_to_duration(bad[i], &value) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cleaning_keeps_words_and_escapes_the_rest),
        cmocka_unit_test(cleaning_cuts_between_characters),
        cmocka_unit_test(quantities_need_a_unit_and_a_positive_number),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
