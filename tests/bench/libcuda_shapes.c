/* A driver whose calls do nothing, and begin as libcuda 575's do, or with COMPARE as 595's. */

__attribute__((visibility("hidden"))) int shut_down;

#ifdef COMPARE
#define PROLOGUE "cmpl $0x321cba00, shut_down(%rip)\n je 1f\n"
#else
#define PROLOGUE ""
#endif

#define CALL(name, body)                                                                                     \
    __asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n.cfi_startproc\n" PROLOGUE     \
            "1: push %rbp\n.cfi_def_cfa_offset 16\n" body                                                    \
            "xor %eax, %eax\n pop %rbp\n.cfi_def_cfa_offset 8\n"                                             \
            "ret\n.cfi_endproc\n.size " #name ", . - " #name "\n")

CALL(cuInit, "");
CALL(cuLaunchKernel, "");
CALL(cuEventQuery, "");
CALL(cuStreamSynchronize, "");
CALL(cuMemcpyDtoH_v2, "");
CALL(cuMemAlloc_v2, "movq $0x7f000000, (%rdi)\n");
CALL(cuMemFree_v2, "");
