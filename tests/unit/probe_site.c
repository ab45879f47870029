#include "unit.h"

#include <stdlib.h>

#include "arch/arch.h"

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define PUSH_RBP "\x55"
#define COMPARE_GLOBAL "\x81\x3d\x00\x00\x00\x00\x00\xba\x1c\x32"
#define JUMP_IF_EQUAL "\x74\x10"
#define OFFSET_IN(code) offset_in(code, sizeof(code) - 1)

/* On the heap, so that the sanitizer sees a read past the end. */
static size_t offset_in(const char *code, size_t size)
{
    uint8_t *copy = malloc(size ? size : 1);

    memcpy(copy, code, size);
    size_t offset = arch_probe_offset(copy, size);
    free(copy);
    return offset;
}

static void probe_slides_to_the_first_emulated_instruction(void **state)
{
    assert_int_equal(OFFSET_IN(PUSH_RBP), 0);
    assert_int_equal(OFFSET_IN(ENDBR64 PUSH_RBP), 4);
    assert_int_equal(OFFSET_IN(COMPARE_GLOBAL JUMP_IF_EQUAL), 10);
    assert_int_equal(OFFSET_IN(ENDBR64 "\x48\x85\xff" JUMP_IF_EQUAL), 7); /* test %rdi,%rdi */
}

static void probe_never_passes_an_instruction_with_effects(void **state)
{
    assert_int_equal(OFFSET_IN(ENDBR64 "\x48\x83\xec\x08" PUSH_RBP), 0); /* sub $8,%rsp */
    assert_int_equal(OFFSET_IN("\x48\x89\xf7" PUSH_RBP), 0);             /* mov %rsi,%rdi */
    assert_int_equal(OFFSET_IN("\x83\x3f\x00" JUMP_IF_EQUAL), 0);        /* cmpl $0,(%rdi) */
    assert_int_equal(OFFSET_IN("\xf7\xdf" PUSH_RBP PUSH_RBP PUSH_RBP PUSH_RBP PUSH_RBP), 0); /* neg %edi */
    assert_int_equal(OFFSET_IN(ENDBR64 "\xc3" PUSH_RBP), 0);                                 /* ret */
}

static void code_that_is_cut_short_keeps_its_first_byte(void **state)
{
    static const char code[] = ENDBR64 COMPARE_GLOBAL JUMP_IF_EQUAL;

    for (size_t size = 0; size < sizeof(code) - 1; size++)
        assert_int_equal(offset_in(code, size), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(probe_slides_to_the_first_emulated_instruction),
        cmocka_unit_test(probe_never_passes_an_instruction_with_effects),
        cmocka_unit_test(code_that_is_cut_short_keeps_its_first_byte),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
