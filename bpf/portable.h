/* What the programs need that Linux 5.10 lacks, and arm64 before 5.18. The sources are compiled twice: as the
 * full programs, and with BASIC_BPF as the basic ones, which get the same results from older features. */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define MAX_THREADS 16384

#define HASH_TABLE(name, key_type, value_type, entries)                                                      \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_HASH);                                                                     \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                                \
        __uint(max_entries, entries);                                                                        \
        __type(key, key_type);                                                                               \
        __type(value, value_type);                                                                           \
    } name __weak SEC(".maps")

/* The registers that the task had when it last entered the kernel. `typed` is the same task as the verifier
 * knows it, or NULL for the current task. */
__hidden struct pt_regs *user_registers(struct task_struct *task, struct task_struct *typed);

/* Its result cannot be used. */
#define atomic_add(word, amount) ((void)__sync_fetch_and_add(word, amount))

#ifndef BASIC_BPF

/* Marks a global function that takes a pointer. It is verified once, and not at each call. */
#define VERIFIED_ONCE __noinline
/* The same, for a function that is called at several depths; see tests/check_call_depths.py. */
#define VERIFIED_ONCE_OR_INLINE __noinline

#define probe_cookie(regs) bpf_get_attach_cookie(regs)
#define current_tgid() ((__u32)bpf_get_current_task_btf()->tgid)

/* Calls the function with the current process's mapping at that address. Returns whether it did. */
#define find_mapping(address, function, argument)                                                            \
    (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_find_vma) &&                                      \
     !bpf_find_vma(bpf_get_current_task_btf(), address, function, argument, 0))

/* A table with a row for each thread, which goes when the thread exits. */
#define THREAD_TABLE(name, value_type, entries)                                                              \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE);                                                             \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                                \
        __type(key, int);                                                                                    \
        __type(value, value_type);                                                                           \
    } name __weak SEC(".maps")
#define thread_row_of(table, typed_task) bpf_task_storage_get(&(table), typed_task, NULL, 0)
#define thread_row(table) thread_row_of(table, bpf_get_current_task_btf())
#define thread_row_add(table)                                                                                \
    bpf_task_storage_get(&(table), bpf_get_current_task_btf(), NULL, BPF_LOCAL_STORAGE_GET_F_CREATE)
#define thread_row_remove(table) ((void)0)

/* These work on a word that only the current process changes. The first three return its old value. */
#define atomic_fetch_add(word, amount) __sync_fetch_and_add(word, amount)
#define atomic_exchange(word, value) __sync_lock_test_and_set(word, value)
#define atomic_set_if_zero(word, value) __sync_val_compare_and_swap(word, 0, value)
#define atomic_or(word, bits) ((void)__sync_fetch_and_or(word, bits))
#define atomic_and(word, bits) ((void)__sync_fetch_and_and(word, bits))

#else

/* Before Linux 5.12 a global function takes only numbers. A hidden one is verified at each call. */
#define VERIFIED_ONCE __noinline __hidden
#define VERIFIED_ONCE_OR_INLINE static __always_inline

__u64 cookie_from_path(void);
#define probe_cookie(regs) cookie_from_path()
#define current_tgid() ((__u32)(bpf_get_current_pid_tgid() >> 32))

/* Before Linux 5.13 even code that never runs may not take a function's address. */
#define find_mapping(address, function, argument) ((void)(function), false)

/* The key is the task's address, because a thread's id changes at exec. */
#define THREAD_TABLE(name, value_type, entries) HASH_TABLE(name, __u64, value_type, entries)
#define thread_row_of(table, typed_task)                                                                     \
    ({                                                                                                       \
        __u64 key;                                                                                           \
        bpf_probe_read_kernel(&key, sizeof(key), &(void *){typed_task});                                     \
        bpf_map_lookup_elem(&(table), &key);                                                                 \
    })
#define thread_row(table) bpf_map_lookup_elem(&(table), &(__u64){bpf_get_current_task()})
#define thread_row_add(table)                                                                                \
    ({                                                                                                       \
        static const typeof(*(table).value) blank SEC(".rodata.blank");                                      \
        __u64 key = bpf_get_current_task();                                                                  \
        if (!bpf_map_lookup_elem(&(table), &key))                                                            \
            bpf_map_update_elem(&(table), &key, &blank, BPF_NOEXIST);                                        \
        bpf_map_lookup_elem(&(table), &key);                                                                 \
    })
#define thread_row_remove(table) bpf_map_delete_elem(&(table), &(__u64){bpf_get_current_task()})

/* The only atomic instruction is an addition with no result. The others take the process's lock and then add
 * the difference, so that an atomic_add() at the same moment is not lost. */
int process_lock(void);
int process_unlock(void);
#define atomic_change(word, difference)                                                                      \
    ({                                                                                                       \
        typeof(word) changed = (word);                                                                       \
        process_lock();                                                                                      \
        typeof(*changed) old = *(volatile typeof(*changed) *)changed;                                        \
        atomic_add(changed, difference);                                                                     \
        process_unlock();                                                                                    \
        old;                                                                                                 \
    })
#define atomic_fetch_add(word, amount) atomic_change(word, amount)
#define atomic_exchange(word, value) atomic_change(word, (value)-old)
#define atomic_set_if_zero(word, value) atomic_change(word, old ? 0 : (value))
#define atomic_or(word, bits) ((void)atomic_change(word, (bits) & ~old))
#define atomic_and(word, bits) ((void)atomic_change(word, -(old & ~(bits))))

#endif
