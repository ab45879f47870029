#include "unit.h"

#include <stdlib.h>

#include "arch/arch.h"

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

#ifdef __aarch64__
#define BTI "\x5f\x24\x03\xd5"
#define PACIASP "\x3f\x23\x03\xd5"
#define COMPARE "\x1f\x04\x00\x71"
#define JUMP_IF_EQUAL "\x80\x00\x00\x54"
#define ADRP "\x01\x00\x00\x90"
#define LONGEST_SLIDE BTI COMPARE JUMP_IF_EQUAL

static void probe_slides_to_the_first_emulated_instruction(void **state)
{
    assert_int_equal(OFFSET_IN(ADRP), 0);
    assert_int_equal(OFFSET_IN(BTI ADRP), 4);
    assert_int_equal(OFFSET_IN(LONGEST_SLIDE), 8);
    assert_int_equal(OFFSET_IN("\x1f\x00\x01\xeb" JUMP_IF_EQUAL), 4); /* cmp x0, x1 */
}

static void probe_never_passes_an_instruction_with_effects(void **state)
{
    assert_int_equal(OFFSET_IN(PACIASP ADRP), 0);
    assert_int_equal(OFFSET_IN(BTI "\xfd\x7b\xbf\xa9" ADRP), 0); /* stp x29, x30, [sp, #-16]! */
    assert_int_equal(OFFSET_IN("\x00\x04\x00\x71" ADRP), 0);     /* subs w0, w0, #1 */
    assert_int_equal(OFFSET_IN(BTI "\xc0\x03\x5f\xd6" ADRP), 0); /* ret */
}
#else
#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define PUSH_RBP "\x55"
#define COMPARE_GLOBAL "\x81\x3d\x00\x00\x00\x00\x00\xba\x1c\x32"
#define JUMP_IF_EQUAL "\x74\x10"
#define LONGEST_SLIDE ENDBR64 COMPARE_GLOBAL JUMP_IF_EQUAL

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
#endif

static void code_that_is_cut_short_keeps_its_first_byte(void **state)
{
    static const char code[] = LONGEST_SLIDE;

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
