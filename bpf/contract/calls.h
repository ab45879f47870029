/* What each probed function means, and how the codes that it returns are classed. */
#pragma once

#include <linux/types.h>

#define MAX_APIS 192
/* Call numbers for the two kinds of probe that are not on a driver's call. */
#define API_WRITE (MAX_APIS - 1)
#define API_MARKS (MAX_APIS - 2)
#define NO_ARG 0xf
#define MAX_STACK_WORDS 2047

enum call_kind {
    CALL_INIT,
    CALL_CONTEXT_OPEN,
    CALL_CONTEXT_CLOSE,
    CALL_SUSPEND, /* a checkpoint tool blocks another process's calls */
    CALL_RESUME,
    CALL_FAILURE_LOG,  /* not an export, but the function to which a driver reports failed calls */
    CALL_ERROR_STRING, /* looks up an error's name or text */
    CALL_ALLOC,
    CALL_FREE,
    CALL_MAP,
    CALL_UNMAP,
    CALL_RETAIN,   /* adds a reference to a handle */
    CALL_CAPACITY, /* returns how much memory a device has */
    CALL_NAMING,   /* gives a kernel's name a handle; probed only for the launch recorder */
    CALL_DUMP_ON,  /* registers a model or stream for overflow dumps */
    CALL_DUMP_OFF,
    CALL_DUMP_OWNER_END, /* destroys a model or stream */
    CALL_SYNC,           /* waits for a device, a stream or an event */
    CALL_COPY,
    CALL_INNER_SYNC, /* a wait in a lower library, probed for overflow codes once dumps are on */
    CALL_QUERY,      /* probed only in a process that has gone silent */
    CALL_LAUNCH,     /* probed only in a silent process, or for the launch recorder */
    CALL_CONTEXT_SWITCH,
    CALL_POOL_ALLOC_FAILED, /* a framework's allocator has given up */
    CALL_TENSOR,            /* a framework allocates or frees a tensor; probed only for a while */
    CALL_STEP,              /* a framework's range, which may be an optimizer step; probed only for a while */
    CALL_WATCHDOG,          /* a framework gives up on a collective */
    CALL_GREEN_OPEN,        /* makes a green context, which is a part of a device's primary context */
    CALL_GREEN_ALIAS,       /* argument 0 gets the handle by which the green context in 1 is made current */
    CALL_GREEN_CLOSE,
    CALL_STREAM_OPEN,
    CALL_POOL_OPEN,     /* makes or looks up a pool of the driver's */
    CALL_HANDLE_CLOSE,  /* destroys a stream or a pool */
    CALL_CAPTURE_BEGIN, /* from now on, the stream's work only becomes nodes of a graph */
    CALL_CAPTURE_END,
};

/* Arguments count from 0 here. */
enum call_flag {
    CALL_HOST_MEMORY = 1 << 0,
    CALL_HANDLE = 1 << 1,     /* names the memory by a handle, not by an address */
    CALL_PITCHED = 1 << 2,    /* the size is *argument 1 times argument 3 */
    CALL_NARROW = 1 << 3,     /* sizes and device addresses have 32 bits */
    CALL_ENTRY_ONLY = 1 << 4, /* no return probe follows */
    CALL_BUSY_IF_0 = 1 << 5,  /* a query that stores 0 through argument 1 while the device is busy */
    CALL_BUSY_IF_1 = 1 << 6,  /* a query that stores 1 there */
    CALL_OUTLIVES = 1 << 7,   /* the memory is the device's, and survives its context */
    CALL_MAPPING = 1 << 8,    /* a range that only gives a handle's memory an address */
    /* Argument 2 points to a location, with the device at byte 12 and a type, 1 for a device, at byte 8 or
     * 16. */
    CALL_TYPE_AT_8 = 1 << 9,
    CALL_TYPE_AT_16 = 1 << 10,
    /* For contexts. */
    CALL_PRIMARY = 1 << 11, /* the device's default context, which is reference-counted */
    CALL_BORROWS = 1 << 12, /* the context's memory belongs to the primary context */
    CALL_SELECTS = 1 << 13, /* the context becomes the thread's current one */
    CALL_PUSHES = 1 << 14,
    CALL_POPS = 1 << 15,
    CALL_EMPTIES = 1 << 16, /* frees the context's memory, whatever its reference count */
    CALL_FORGETS = 1 << 17, /* also resets the reference count */
    /* For CALL_CAPACITY, the argument that receives the total, if it is not argument 0. */
    CALL_TOTAL_IN_1 = 1 << 18,
    CALL_TOTAL_IN_2 = 1 << 19,
    CALL_SINGLE = 1 << 20,      /* an unmap that is given no size */
    CALL_HANDLE_IN_1 = 1 << 21, /* a retain that answers through argument 1 */
    CALL_INNER = 1 << 22,       /* the function to which the public one forwards */
    CALL_DUMP_BUFFER = 1 << 23, /* on a range: it holds overflow dumps, so its free is reported */
    CALL_STEPPED = 1 << 24,     /* the kernel cannot emulate the probed instruction */
    CALL_RECORDED = 1 << 25,    /* the call goes to the launch recorder */
    CALL_CONFIRMS = 1 << 26,    /* probed only for its result, to confirm EVENT_ERROR_NAMED */
    CALL_LOGGED = 1 << 27,      /* the result comes from the failure log, before the call has returned */
    CALL_AT_RESULT = 1 << 28,   /* the probe is inside the function, where a register holds its result */
    CALL_LOG_FOLLOWS = 1 << 29, /* the failure log reports the call's failures, so this probe does not */
    CALL_SAMPLED = 1 << 30,     /* the probe leaves once it has been hit, so hits send EVENT_SAMPLED */
    CALL_FILE_WIDE = 1U << 31,  /* the probe is in every process that maps the file */
    CALL_FORM = 7,              /* for a launch, a wait or a naming, these bits are an enum call_form */
    /* These reuse bits that mean nothing to their kinds of call. */
    CALL_IN_PLACE = CALL_BUSY_IF_0,  /* an allocation that pins the program's own memory, at argument 0 */
    CALL_FROM_POOL = CALL_BUSY_IF_1, /* an allocation from the pool in argument 2 */
    CALL_IN_GREEN = CALL_BUSY_IF_0,  /* a stream of the green context in argument 1 */
    /* For a pool, argument 1 points to a location's type and number, at byte 0 or 8. */
    CALL_LOCATION_AT_0 = CALL_BUSY_IF_0,
    CALL_LOCATION_AT_8 = CALL_BUSY_IF_1,
};

/* Which arguments the launch recorder reads. The spec's device_arg is the stream's, unless the form has the
 * stream. The forms of CALL_NAMING reuse the numbers of the others. */
enum call_form {
    FORM_NONE,
    FORM_GRID,      /* the function, six dimensions, shared memory and the stream */
    FORM_CONFIG,    /* a pointer to FORM_GRID's shape and stream, and then the function */
    FORM_BLOCKS,    /* the function and a number of blocks */
    FORM_GRAPH,     /* a graph or a model */
    FORM_GRAPH_END, /* destroys a graph or a model */
    FORM_STREAM_WAIT,
    FORM_DEVICE_WAIT,
    FORM_NAME_IN_2 = 1, /* the name is argument 2, and the handle comes through argument 0 */
    FORM_NAME_IN_1,     /* the name is argument 1, and the handle comes through argument 2 */
    FORM_ALIAS,         /* argument 0 gets another handle for argument 1 */
};

/* What a probed function means. It travels as the probe's cookie, so a hit needs no table. */
union call_spec {
    struct {
        __u32 api : 8; /* the call's number in the vendors' tables */
        __u32 vendor : 3;
        __u32 kind : 6;
        __u32 device_arg : 4;   /* counted from 0, or NO_ARG; for a call that is ordered in a stream, the
                                   stream's */
        __u32 stack_words : 11; /* how much of the stack the function has taken where the probe is */
        __u32 flags;
    };
    __u64 cookie;
};

/* The cookie of a return probe that is a perf event. Before Linux 6.12 such a probe runs for every process
 * that returns from the function, whichever it was attached to. */
#define MAX_OWNED_COOKIES 8192
union owned_cookie {
    struct {
        __u32 index; /* of the real cookie, in a table */
        __u32 owner; /* a pid, or zero for all */
    };
    __u64 whole;
};

/* Before Linux 5.15 a probe has no cookie, so the path of its file carries one. The path begins with two
 * bytes for each bit, lowest first: "/." for 0 and "//" for 1. Neither changes which file it names. */
#define COOKIE_PATH_BYTES 128

enum code_class {
    CODE_ERROR,  /* the call failed and the device is still usable */
    CODE_STATUS, /* no failure at all */
    CODE_OUT_OF_MEMORY,
    CODE_OVERFLOW, /* of arithmetic; the work is done all the same */
    CODE_FATAL,    /* the context is dead */
    CODE_MISMATCH, /* the program was not built for this driver or device; it may have another way to go on */
};

struct code_key {
    __u32 vendor;
    __s32 code;
};

/* Whether the call is probed in every process that maps the file, whatever --probes says. */
static inline int call_is_file_wide(enum call_kind kind)
{
    switch (kind) {
    case CALL_INIT:
    case CALL_CONTEXT_OPEN:
    case CALL_CONTEXT_CLOSE:
    case CALL_SUSPEND:
    case CALL_RESUME:
    case CALL_FAILURE_LOG:
    case CALL_ERROR_STRING:
    case CALL_WATCHDOG:
        return 1;
    default:
        return 0;
    }
}

static inline int call_is_of_green_context(enum call_kind kind)
{
    switch (kind) {
    case CALL_GREEN_OPEN:
    case CALL_GREEN_ALIAS:
    case CALL_GREEN_CLOSE:
        return 1;
    default:
        return 0;
    }
}

static inline int call_is_of_stream_or_pool(enum call_kind kind)
{
    switch (kind) {
    case CALL_STREAM_OPEN:
    case CALL_POOL_OPEN:
    case CALL_HANDLE_CLOSE:
    case CALL_CAPTURE_BEGIN:
    case CALL_CAPTURE_END:
        return 1;
    default:
        return 0;
    }
}

/* Whether the call is a rare one that only tells where later allocations will go. */
static inline int call_guides_ledger(enum call_kind kind)
{
    return call_is_of_green_context(kind) || call_is_of_stream_or_pool(kind);
}

/* Whether the call changes which memory the process holds, or where that is counted. */
static inline int call_changes_ledger(enum call_kind kind)
{
    switch (kind) {
    case CALL_ALLOC:
    case CALL_FREE:
    case CALL_MAP:
    case CALL_UNMAP:
    case CALL_RETAIN:
        return 1;
    default:
        return call_guides_ledger(kind);
    }
}

/* Whether the function is a framework's, such as PyTorch's, and not a driver's. */
static inline int call_is_of_framework(enum call_kind kind)
{
    switch (kind) {
    case CALL_POOL_ALLOC_FAILED:
    case CALL_TENSOR:
    case CALL_STEP:
    case CALL_WATCHDOG:
        return 1;
    default:
        return 0;
    }
}

/* Whether the call returns at once by design, so that a thread inside it is not waiting for the device. */
static inline int call_never_waits(enum call_kind kind)
{
    switch (kind) {
    case CALL_QUERY:
    case CALL_LAUNCH:
    case CALL_CONTEXT_SWITCH:
    case CALL_POOL_ALLOC_FAILED:
    case CALL_TENSOR:
    case CALL_STEP:
    case CALL_WATCHDOG:
        return 1;
    default:
        return 0;
    }
}

/* Whether a failure of the call means that the process could not start using its device. */
static inline int call_is_startup(enum call_kind kind)
{
    switch (kind) {
    case CALL_INIT:
    case CALL_CONTEXT_OPEN:
        return 1;
    default:
        return 0;
    }
}

/* Whether the call waits for the device. Only its result matters, so it needs no entry probe. */
static inline int call_is_wait(enum call_kind kind)
{
    switch (kind) {
    case CALL_SYNC:
    case CALL_COPY:
    case CALL_INNER_SYNC:
        return 1;
    default:
        return 0;
    }
}

/* Whether the call's arguments say all that is needed, so that it never gets a return probe. */
static inline int call_is_entry_only(enum call_kind kind)
{
    switch (kind) {
    case CALL_ERROR_STRING:
    case CALL_LAUNCH:
    case CALL_CONTEXT_SWITCH:
    case CALL_POOL_ALLOC_FAILED:
    case CALL_TENSOR:
    case CALL_STEP:
    case CALL_WATCHDOG:
        return 1;
    default:
        return 0;
    }
}

/* Whether an entry of the launch recorder is a wait, and not a launch. */
static inline int form_is_wait(enum call_form form)
{
    switch (form) {
    case FORM_STREAM_WAIT:
    case FORM_DEVICE_WAIT:
        return 1;
    default:
        return 0;
    }
}

/* Whether a code of this class is worth an event whichever call returned it. */
static inline int code_is_always_reported(enum code_class class)
{
    switch (class) {
    case CODE_FATAL:
    case CODE_MISMATCH:
        return 1;
    default:
        return 0;
    }
}
