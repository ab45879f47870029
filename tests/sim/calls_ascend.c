#include "calls.h"
#include "libascendcl.h"

int call_init(int device)
{
    int result = aclInit(NULL);

    return result ? result : aclrtSetDevice(device);
}

int call_allocate(uint64_t *address, uint64_t size)
{
    return aclrtMalloc((void **)address, size, 0);
}

int call_free(uint64_t address)
{
    return aclrtFree((void *)address);
}

int call_free_host(void)
{
    return aclrtFreeHost(NULL);
}

int call_copy(void)
{
    float loss;

    return aclrtMemcpy(&loss, sizeof(loss), NULL, sizeof(loss), 2);
}

int call_launch(const char *kernel)
{
    void *function;

    aclrtBinaryGetFunction(NULL, kernel, &function);
    return aclrtLaunchKernel(function, 1, NULL, 0, NULL);
}

bool call_is_busy(void)
{
    int status = 0;

    aclrtStreamQuery(NULL, &status);
    return status;
}

int wait_for_device(void)
{
    return aclrtSynchronizeStream(NULL);
}

const char *call_error_text(int error)
{
    return "the call failed";
}
