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
