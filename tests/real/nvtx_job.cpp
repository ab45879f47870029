// Makes every kind of mark and range through NVIDIA's own headers, waits, and aborts inside some of them.
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <nvtx3/nvToolsExt.h>

static void await_line()
{
    std::puts("waiting");
    std::fflush(stdout);
    std::getchar();
}

static nvtxEventAttributes_t described(nvtxMessageType_t type, nvtxMessageValue_t message)
{
    nvtxEventAttributes_t attributes = {};

    attributes.version = NVTX_VERSION;
    attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    attributes.messageType = type;
    attributes.message = message;
    return attributes;
}

int main()
{
    nvtxRangePushA("main");
    nvtxDomainHandle_t comm = nvtxDomainCreateA("comm");
    nvtxDomainHandle_t data = nvtxDomainCreateW(L"donn\u00e9es");
    auto narrow = described(NVTX_MESSAGE_TYPE_ASCII, {.ascii = "narrow"});
    auto wide = described(NVTX_MESSAGE_TYPE_UNICODE, {.unicode = L"wide \u4e2d\U0001f600"});
    auto kept = described(NVTX_MESSAGE_TYPE_REGISTERED, {.registered = nvtxDomainRegisterStringA(comm, "kept")});
    auto kept_wide =
        described(NVTX_MESSAGE_TYPE_REGISTERED, {.registered = nvtxDomainRegisterStringW(data, L"kept wide")});

    nvtxNameCategoryA(1, "ignored");
    await_line();

    nvtxMarkA("A");
    nvtxMarkW(L"W");
    nvtxMarkEx(&narrow);
    nvtxDomainMarkEx(data, &kept_wide);
    nvtxRangeEnd(nvtxRangeStartW(L"step start"));
    nvtxRangeEnd(nvtxRangeStartEx(&wide));
    nvtxDomainRangeEnd(comm, nvtxDomainRangeStartEx(comm, &narrow));
    std::thread(nvtxRangeEnd, nvtxRangeStartA("handed over")).join();
    for (int depth = 0; depth < 100; depth++)
        nvtxRangePushA("deep");
    for (int depth = 0; depth < 100; depth++)
        nvtxRangePop();
    nvtxRangePushW(L"step start");
    nvtxRangePushEx(&narrow);
    nvtxDomainRangePushEx(comm, &kept);
    nvtxRangePop();
    nvtxDomainRangePop(data);
    await_line();
    std::abort();
}
