#include "probe/sites.h"

#include <errno.h>
#include <unistd.h>

#include "arch/arch.h"
#include "probe/elf_file.h"
#include "vendor/vendor.h"

static void add_site(void *answer, const struct elf_file *file, const char *name, const Elf64_Sym *symbol)
{
    struct sites *sites = answer;
    struct site site;

    if (!vendor_match_symbol(name, &site.spec))
        return;
    sites->has_inner[site.spec.api] |= (site.spec.flags & CALL_INNER) != 0;
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
        !elf_file_probe_offset(file, symbol, &site.offset))
        return;
    uint8_t code[ARCH_PROLOGUE_BYTES];
    ssize_t got = pread(STDIN_FILENO, code, sizeof(code), (off_t)site.offset);
    site.spec.flags |= got > 0 && arch_is_emulated(code, got) ? 0 : CALL_STEPPED;
    for (size_t i = 0; i < sites->count; i++)
        if (sites->items[i].offset == site.offset) {
            sites->items[i].spec.flags |= site.spec.flags & CALL_INNER;
            return;
        }
    if (sites->count < MAX_SITES)
        sites->items[sites->count++] = site;
}

int sites_helper_main(const char *argument)
{
    struct sites sites = {0};

    return elf_file_answer(add_site, &sites, sizeof(sites));
}

int sites_find(int file, struct sites *sites, struct error *error)
{
    int result = elf_file_ask(SITES_HELPER, file, sites, sizeof(*sites), error);

    if (!result && (!sites->count || sites->count > MAX_SITES))
        result = error_set(error, ENOEXEC, "it defines no CUDA or AscendCL call");
    size_t found = result ? 0 : sites->count;
    sites->count = 0;
    for (const struct site *site = sites->items; site < sites->items + found; site++)
        if (vendor_api(site->spec.api) &&
            (site->spec.flags & CALL_INNER || !sites->has_inner[site->spec.api]))
            sites->items[sites->count++] = *site;
    return result;
}
