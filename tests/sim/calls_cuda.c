#include "calls.h"
#include "libcuda.h"

int call_init(int device)
{
    void *context;
    int result = cuInit(0);

    return result ? result : cuDevicePrimaryCtxRetain(&context, device);
}

int call_allocate(uint64_t *address, uint64_t size)
{
    return cuMemAlloc_v2(address, size);
}

int call_free(uint64_t address)
{
    return cuMemFree_v2(address);
}

int call_free_host(void)
{
    return cuMemFreeHost(NULL);
}

int call_copy(void)
{
    float loss;

    return cuMemcpyDtoH_v2(&loss, 0, sizeof(loss));
}

int call_launch(const char *kernel)
{
    void *function;

    cuModuleGetFunction(&function, NULL, kernel);
    return cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL);
}

bool call_is_busy(void)
{
    return cuStreamQuery(NULL) == 600;
}

int wait_for_device(void)
{
    return cuStreamSynchronize_ptsz(NULL);
}

const char *call_error_text(int error)
{
    const char *text;

    cuGetErrorString(error, &text);
    return text;
}
