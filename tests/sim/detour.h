/* What detour_library.cpp offers to detour_job.cpp. */
#pragma once

#define DETOUR_RESULT 600 /* not ready, which is no fault */

typedef void (*Deed)(void *return_address);

int cuInit(unsigned flags) __asm__("cuInit");
int cuStreamSynchronize_ptsz(Deed deed) __asm__("cuStreamSynchronize_ptsz");
void report_refusal(Deed deed) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
