/* The registers that x86-64 saves on entry to the kernel. */
#pragma once

struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    unsigned long orig_ax, ip, cs, flags, sp, ss;
};

struct thread_struct {
    unsigned long fsbase;
};

#define THREAD_POINTER(task) BPF_CORE_READ(task, thread.fsbase)
/* At a function's entry, and just after its return. */
#define ENTRY_RETURN_ADDRESS(regs) user_word(PT_REGS_SP(regs))
#define ENTRY_CALLER_SP(regs) (PT_REGS_SP(regs) + 8)
#define ENTRY_PARM6(regs) ((regs)->r9)
#define ENTRY_LATER_PARM(regs, number) user_word(ENTRY_CALLER_SP(regs) + 8 * ((number)-7ULL))
/* The first argument of a C++ function that returns an object, whose place is passed ahead of it. */
#define PARM1_AFTER_RESULT(regs) PT_REGS_PARM2(regs)
