#include "probe/sites.h"

#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "arch/arch.h"
#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "vendor/vendor.h"

#define HELPER_MEMORY (128ULL << 20)
#define HELPER_TIME (5 * SECOND)
#define MAX_SEGMENTS 16

struct image {
    Elf *elf;
    size_t segment_count;
    GElf_Phdr segments[MAX_SEGMENTS]; /* the executable ones */
};

static const char *read_segments(struct image *image)
{
    struct stat status;
    GElf_Ehdr header;
    size_t count;

    if (!image->elf || !gelf_getehdr(image->elf, &header) || fstat(STDIN_FILENO, &status))
        return "not an ELF file";
    if (header.e_machine != arch_elf_machine || header.e_ident[EI_CLASS] != ELFCLASS64)
        return "built for another architecture";
    if (elf_getphdrnum(image->elf, &count))
        return "truncated";
    for (size_t i = 0; i < count && image->segment_count < MAX_SEGMENTS; i++) {
        GElf_Phdr segment;
        uint64_t size = status.st_size;

        if (!gelf_getphdr(image->elf, (int)i, &segment))
            return "truncated";
        if (segment.p_type == PT_LOAD &&
            (segment.p_offset > size || segment.p_filesz > size - segment.p_offset))
            return "truncated";
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            image->segments[image->segment_count++] = segment;
    }
    return NULL;
}

static bool choose_offset(const struct image *image, const GElf_Sym *symbol, uint64_t *offset)
{
    for (const GElf_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        uint64_t inside = symbol->st_value - segment->p_vaddr;
        uint8_t code[ARCH_PROLOGUE_BYTES];

        if (symbol->st_value < segment->p_vaddr || inside >= segment->p_filesz)
            continue;
        *offset = segment->p_offset + inside;

        /* A symbol without a size gives no proof of where the function ends. */
        size_t wanted = symbol->st_size < sizeof(code) ? symbol->st_size : sizeof(code);
        ssize_t got = pread(STDIN_FILENO, code, wanted, (off_t)*offset);

        *offset += got > 0 ? arch_probe_offset(code, got) : 0;
        return true;
    }
    return false;
}

static void add_site(struct sites *sites, struct site site)
{
    for (size_t i = 0; i < sites->count; i++)
        if (sites->items[i].offset == site.offset)
            return;
    if (sites->count < MAX_SITES)
        sites->items[sites->count++] = site;
}

static void read_symbols(const struct image *image, Elf_Scn *section, size_t names, struct sites *sites)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(image->elf, names, symbol.st_name);
        struct site site;

        if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
            vendor_match_symbol(name, &site.spec) && choose_offset(image, &symbol, &site.offset))
            add_site(sites, site);
    }
}

static const char *read_sites(struct sites *sites)
{
    elf_version(EV_CURRENT);

    struct image image = {.elf = elf_begin(STDIN_FILENO, ELF_C_READ, NULL)};
    const char *fault = read_segments(&image);
    bool has_symbols = false;

    for (Elf_Scn *section = NULL; !fault && (section = elf_nextscn(image.elf, section));) {
        GElf_Shdr header;

        if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM) {
            has_symbols = true;
            read_symbols(&image, section, header.sh_link, sites);
        }
    }
    elf_end(image.elf);
    if (fault || sites->count)
        return fault;
    return has_symbols ? "it defines no CUDA or AscendCL call"
                       : "truncated, or without a dynamic symbol table";
}

/* Prints the sites and exits 0, or prints what is wrong and exits 1. */
int sites_helper_main(const char *argument)
{
    struct sites sites = {0};
    const char *fault =
        child_confine(HELPER_MEMORY) ? "its reader could not be confined" : read_sites(&sites);

    if (fault) {
        file_write(STDOUT_FILENO, fault, strlen(fault));
        return 1;
    }
    return file_write(STDOUT_FILENO, sites.items, sites.count * sizeof(struct site)) ? 2 : 0;
}

int sites_find(int file, struct sites *sites, struct error *error)
{
    struct child_options options = {.helper = SITES_HELPER, .fds = {file, -1, -1}, .fd_count = 3};
    AUTO_BUFFER struct buffer output = {0};
    int status = child_run(&options, clock_now() + HELPER_TIME, sizeof(sites->items), &output);

    if (status < 0)
        return error_set(error, -status, "reading it failed: %s", strerror(-status));
    if (WIFEXITED(status) && WEXITSTATUS(status) == 1)
        return error_set(error, ENOEXEC, "%s", output.data);
    if (status)
        return error_set(error, ENOEXEC, "its reader crashed");
    sites->count = output.size / sizeof(struct site);
    memcpy(sites->items, output.data, sites->count * sizeof(struct site));
    return 0;
}
