/* A stand-in for the reporting functions of PyTorch's libc10.so and libtorch_cpu.so, under their C++ names.
 */
#include <stdint.h>

static volatile int64_t sink;

#ifdef C10
void report_memory(void *address, int64_t size, uint64_t allocated, uint64_t reserved,
                   uint16_t device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_refusal(int64_t size, uint64_t allocated, uint64_t reserved,
                    uint16_t device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

void report_memory(void *address, int64_t size, uint64_t allocated, uint64_t reserved, uint16_t device)
{
    sink = size;
}

void report_refusal(int64_t size, uint64_t allocated, uint64_t reserved, uint16_t device)
{
    sink = size;
}
#else
/* Too large for registers, so that it is returned as a C++ object is. */
struct range {
    uint64_t words[3];
};

struct range enter_range(const char **name) __asm__(
    "_ZN5torch8autograd8profiler25record_function_enter_newERKSsRKSt8optionalISsE");

struct range enter_range(const char **name)
{
    sink = (intptr_t)*name;
    return (struct range){0};
}
#endif
