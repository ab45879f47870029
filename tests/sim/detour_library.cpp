// Stand-ins whose probed functions run a deed of their caller's, and tell it their return address.
// As libc10.so it has PyTorch's report of a refusal, and otherwise it is a libcuda.so.1.
#include "detour.h"

#ifdef C10
void report_refusal(Deed deed)
{
    deed(__builtin_return_address(0));
}
#else
int cuInit(unsigned flags)
{
    return 0;
}

int cuStreamSynchronize_ptsz(Deed deed)
{
    deed(__builtin_return_address(0));
    return DETOUR_RESULT;
}
#endif
