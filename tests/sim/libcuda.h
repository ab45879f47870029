/* The part of CUDA's driver API that the stand-in has. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuGetErrorString(int error, const char **text);
int cuMemAlloc_v2(uint64_t *address, size_t size);
int cuMemFree_v2(uint64_t address);
int cuMemFreeHost(void *address);
int cuMemcpyDtoH_v2(void *host, uint64_t device, size_t size);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, void *stream, void **parameters,
                   void **extra);
int cuStreamQuery(void *stream);
int cuEventQuery(void *event);
int cuStreamSynchronize(void *stream);
int cuStreamSynchronize_ptsz(void *stream);
int cuCtxSynchronize(void);
int cuCheckpointProcessLock(int pid, void *arguments);
int cuCheckpointProcessUnlock(int pid, void *arguments);
#pragma GCC visibility pop
