#include "escalate/dump.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "format/transcript.h"

enum need {
    ANY,
    CUDA,
    KERNEL,
    HOST
};

/* The focus stays on the faulting thread until the device's sections are done. */
static const struct {
    const char *name;
    enum need need;
    const char *command;
    const char *fallback;
} sections[] = {
    {"KERNELS", CUDA, "info cuda kernels", NULL},
    {"THREADS", CUDA, "info cuda threads", NULL},
    {"DEVICES", CUDA, "info cuda devices", NULL},
    {"GPU_BACKTRACE", KERNEL, "bt 100", NULL},
    {"GPU_ARGS", KERNEL, "info args", NULL},
    {"GPU_LOCALS", KERNEL, "info locals", NULL},
    {"SOURCE", ANY, "list", NULL},
    {"DISASM", ANY, "disassemble $errorpc-64,+144", "x/8i $pc"},
    {"REGISTERS", ANY, "info registers", NULL},
    {"CPU_THREADS", HOST, "info threads", NULL},
    {"CPU_BACKTRACE", HOST, "thread apply all -c bt full 64", NULL},
    {"PYTHON_BACKTRACE", HOST, "py-bt", NULL},
};

static int has_kernel_in_focus(struct mi *mi, bool *has_focus, struct error *error)
{
    int result = mi_type(mi, "cuda kernel block thread device sm warp lane", error);

    *has_focus = !result && strstr(mi_console(mi), "block (");
    return result == -EINVAL ? 0 : result;
}

int dump_sections(struct mi *mi, bool is_cuda, bool has_host, struct error *error)
{
    bool has[] = {[ANY] = true, [CUDA] = is_cuda, [KERNEL] = false, [HOST] = has_host};
    int result = is_cuda ? has_kernel_in_focus(mi, &has[KERNEL], error) : 0;

    mi_annotate(mi, "\n" DUMP_START "\n");
    for (size_t i = 0; i < COUNT(sections) && (!result || result == -EINVAL); i++) {
        mi_annotate(mi, "\n---- [%s] ----\n", sections[i].name);
        if (!has[sections[i].need])
            mi_annotate(mi, "%s\n",
                        sections[i].need == HOST ? "A GPU core has no host state."
                                                 : "No kernel is in focus.");
        else if (sections[i].fallback && !has[KERNEL])
            result = mi_type(mi, sections[i].fallback, error);
        else if ((result = mi_type(mi, sections[i].command, error)) == -EINVAL && sections[i].fallback)
            result = mi_type(mi, sections[i].fallback, error);
    }
    return result == -EINVAL ? 0 : result;
}
