#include "unit.h"

#include <stdlib.h>

#include "target/python.h"
#include "target/python_lines.h"

static void each_format_maps_positions_to_lines(void **state)
{
    static const uint8_t v9[] = {0, 1, 6, 2, 4, 0xff};
    static const uint8_t v10[] = {6, 1, 4, 0x80, 2, 2};
    /* The same line for 1 word; 2 on for 2 words; none for 1 word; 100 back for 1 word. */
    static const uint8_t v11[] = {0x80, 0, 0xe1, 4, 9, 0xf8, 0xe8, 0x49, 3};

    assert_int_equal(python_line(9, v9, sizeof(v9), 10, 4), 11);
    assert_int_equal(python_line(9, v9, sizeof(v9), 10, 6), 13);
    assert_int_equal(python_line(9, v9, sizeof(v9), 10, 10), 12);
    assert_int_equal(python_line(10, v10, sizeof(v10), 10, 6), 0);
    assert_int_equal(python_line(10, v10, sizeof(v10), 10, 10), 13);
    assert_int_equal(python_line(11, v11, sizeof(v11), 200, 4), 202);
    assert_int_equal(python_line(11, v11, sizeof(v11), 200, 6), 0);
    assert_int_equal(python_line(11, v11, sizeof(v11), 200, 8), 102);
    assert_int_equal(python_line(11, v11, sizeof(v11), 200, 10), 0);
}

static void frames_that_point_to_no_code_object_give_no_stack(void **state)
{
    struct python_trace *trace = calloc(1, sizeof(*trace));
    const uint64_t region[] = {0x1000, 160, 1, 0xbad};
    struct stack stack = {0};

    trace->layout = (struct python_layout){.runtime = 1, .code_type = 0x5000, .minor = 12};
    trace->count = 1;
    trace->frames->code = 0x1000;
    trace->used = 16 + 160;
    memcpy(trace->memory, region, sizeof(region));
    python_read_trace(trace, &stack);
    assert_int_equal(stack.python_count, 0);
    free(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_maps_positions_to_lines),
        cmocka_unit_test(frames_that_point_to_no_code_object_give_no_stack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
