#include "format/gpu_core.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum core_check gpu_core_check(int file)
{
    Elf64_Ehdr header = {0};
    ssize_t got = pread(file, &header, sizeof(header), 0);
    struct stat status;

    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || fstat(file, &status))
        return CORE_NOT_ELF;
    if (got != sizeof(header))
        return CORE_CUT_OFF;
    if (header.e_type != ET_CORE || header.e_machine != EM_CUDA)
        return CORE_OTHER_ELF;

    /* The section table is written last. */
    uint64_t size = status.st_size;
    return header.e_shoff && header.e_shoff < size &&
                   (uint64_t)header.e_shnum * header.e_shentsize <= size - header.e_shoff
               ? CORE_WHOLE
               : CORE_CUT_OFF;
}
