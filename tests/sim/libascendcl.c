/* A stand-in for libascendcl.so. */
#include "libascendcl.h"

#include <string.h>

#include "device.h"

enum {
    PARAM_INVALID = 107000,
    MEMORY_ALLOCATION = 207001
};

int aclInit(const char *config)
{
    return device_init();
}

int aclrtSetDevice(int32_t device)
{
    return device_error();
}

int aclrtMalloc(void **address, size_t size, int policy)
{
    *address = (void *)device_allocate(size, NULL);
    return *address ? 0 : MEMORY_ALLOCATION;
}

int aclrtFree(void *address)
{
    return device_free((uintptr_t)address) ? 0 : PARAM_INVALID;
}

int aclrtFreeHost(void *address)
{
    return device_wait();
}

int aclrtMemcpy(void *to, size_t room, const void *from, size_t size, int kind)
{
    memset(to, 0, size);
    return device_wait();
}

int aclrtBinaryGetFunction(void *binary, const char *name, void **function)
{
    *function = (void *)name;
    return 0;
}

int aclrtLaunchKernel(void *function, uint32_t blocks, const void *arguments, size_t size, void *stream)
{
    device_launch(function);
    return 0;
}

int aclrtStreamQuery(void *stream, int *status)
{
    *status = device_is_busy();
    return device_error();
}

int aclrtSynchronizeStream(void *stream)
{
    return device_wait();
}
