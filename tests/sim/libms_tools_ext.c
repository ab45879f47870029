/* A stand-in for the vendor's mstx, from its documented behaviour: each call goes to the tool that
 * MSTX_INJECTION_PATH names, or does nothing and returns 0. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#define MODULES 4
#define SLOTS 6

/* Every argument and result is a pointer or a 64-bit number. */
typedef uint64_t (*slot)(uint64_t, uint64_t, uint64_t);

static slot slots[MODULES][SLOTS];
static slot *tables[MODULES][SLOTS];

static int get_table(int module, slot ***table, unsigned *size)
{
    static const unsigned sizes[MODULES] = {0, 5, 6, 5};

    if (module < 1 || module >= MODULES)
        return 1;
    for (unsigned i = 1; i < sizes[module]; i++)
        tables[module][i] = &slots[module][i];
    *table = tables[module];
    *size = sizes[module];
    return 0;
}

static void load_tool(void)
{
    const char *path = getenv("MSTX_INJECTION_PATH");
    int (*inject)(void *) = dlsym(path ? dlopen(path, RTLD_LAZY) : RTLD_DEFAULT, "InitInjectionMstx");

    if (inject)
        inject(get_table);
}

#define CALL(name, module, index)                                                                            \
    uint64_t name(uint64_t first, uint64_t second, uint64_t third)                                           \
    {                                                                                                        \
        pthread_once(&once, load_tool);                                                                      \
        return slots[module][index] ? slots[module][index](first, second, third) : 0;                        \
    }

static pthread_once_t once = PTHREAD_ONCE_INIT;

CALL(mstxMarkA, 1, 1)
CALL(mstxRangeStartA, 1, 2)
CALL(mstxRangeEnd, 1, 3)
CALL(mstxDomainCreateA, 2, 1)
CALL(mstxDomainDestroy, 2, 2)
CALL(mstxDomainMarkA, 2, 3)
CALL(mstxDomainRangeStartA, 2, 4)
CALL(mstxDomainRangeEnd, 2, 5)
CALL(mstxMemHeapRegister, 3, 1)
CALL(mstxMemHeapUnregister, 3, 2)
CALL(mstxMemRegionsRegister, 3, 3)
CALL(mstxMemRegionsUnregister, 3, 4)
