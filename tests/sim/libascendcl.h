/* The part of AscendCL that the stand-in has. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
int aclInit(const char *config);
int aclrtSetDevice(int32_t device);
int aclrtMalloc(void **address, size_t size, int policy);
int aclrtFree(void *address);
int aclrtFreeHost(void *address);
int aclrtMemcpy(void *to, size_t room, const void *from, size_t size, int kind);
int aclrtBinaryGetFunction(void *binary, const char *name, void **function);
int aclrtLaunchKernel(void *function, uint32_t blocks, const void *arguments, size_t size, void *stream);
/* The status is 0 once the stream is complete, and 1 before. */
int aclrtStreamQuery(void *stream, int *status);
int aclrtSynchronizeStream(void *stream);
#pragma GCC visibility pop
