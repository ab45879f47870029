/* A stand-in for the public layer of CANN 8.3 and later. With BY_NAME, nothing in its symbols shows that it
 * forwards. */
#include <dlfcn.h>

typedef int call(void *, void *, void *, void *, void *);

#ifdef BY_NAME
#define TARGET(name) ((call *)dlsym(RTLD_NEXT, #name "Impl"))
#else
#define TARGET(name) name##Impl
#endif

#define FORWARD(name)                                                                                        \
    call name, name##Impl;                                                                                   \
    int name(void *a, void *b, void *c, void *d, void *e)                                                    \
    {                                                                                                        \
        return TARGET(name)(a, b, c, d, e);                                                                  \
    }

FORWARD(aclInit)
FORWARD(aclrtSetDevice)
FORWARD(aclrtResetDevice)
FORWARD(aclrtMalloc)
FORWARD(aclrtMallocAlign32)
FORWARD(aclrtMallocHost)
FORWARD(aclrtMallocPhysical)
FORWARD(aclrtMapMem)
FORWARD(aclrtUnmapMem)
FORWARD(aclrtFreePhysical)
FORWARD(aclrtFree)
FORWARD(aclrtLaunchKernel)
FORWARD(aclrtSynchronizeStream)
FORWARD(aclrtSynchronizeStreamWithTimeout)
FORWARD(aclmdlExecute)
