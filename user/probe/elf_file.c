#include "probe/elf_file.h"

#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "arch/arch.h"
#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"

#define HELPER_MEMORY (128ULL << 20)
#define HELPER_TIME (5 * SECOND)
#define MAX_SEGMENTS 16

struct elf_file {
    Elf *elf;
    size_t segment_count;
    GElf_Phdr segments[MAX_SEGMENTS]; /* the executable ones */
};

static const char *read_segments(struct elf_file *file)
{
    struct stat status;
    GElf_Ehdr header;
    size_t count;

    if (!file->elf || !gelf_getehdr(file->elf, &header) || fstat(STDIN_FILENO, &status))
        return "not an ELF file";
    if (header.e_machine != arch_elf_machine || header.e_ident[EI_CLASS] != ELFCLASS64)
        return "built for another architecture";
    if (elf_getphdrnum(file->elf, &count))
        return "truncated";
    for (size_t i = 0; i < count && file->segment_count < MAX_SEGMENTS; i++) {
        GElf_Phdr segment;
        uint64_t size = status.st_size;

        if (!gelf_getphdr(file->elf, (int)i, &segment))
            return "truncated";
        if (segment.p_type == PT_LOAD &&
            (segment.p_offset > size || segment.p_filesz > size - segment.p_offset))
            return "truncated";
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            file->segments[file->segment_count++] = segment;
    }
    return NULL;
}

bool elf_file_probe_offset(const struct elf_file *file, const GElf_Sym *symbol, uint64_t *offset)
{
    for (const GElf_Phdr *segment = file->segments; segment < file->segments + file->segment_count;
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

uint64_t elf_file_code_shift(const struct elf_file *file)
{
    return file->segments->p_vaddr - file->segments->p_offset;
}

static const char *read_symbols(elf_file_visitor *visit, void *context)
{
    elf_version(EV_CURRENT);

    struct elf_file file = {.elf = elf_begin(STDIN_FILENO, ELF_C_READ, NULL)};
    const char *fault = read_segments(&file);
    bool has_symbols = false;
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; !fault && (section = elf_nextscn(file.elf, section));) {
        Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM
                             ? elf_getdata(section, NULL)
                             : NULL;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(file.elf, header.sh_link, symbol.st_name);
            has_symbols = true;
            if (name)
                visit(context, &file, name, &symbol);
        }
    }
    elf_end(file.elf);
    return fault || has_symbols ? fault : "truncated, or without a dynamic symbol table";
}

int elf_file_answer(elf_file_visitor *visit, void *answer, size_t size)
{
    const char *fault =
        child_confine(HELPER_MEMORY) ? "its reader could not be confined" : read_symbols(visit, answer);

    if (fault) {
        file_write(STDOUT_FILENO, fault, strlen(fault));
        return 1;
    }
    return file_write(STDOUT_FILENO, answer, size) ? 2 : 0;
}

int elf_file_ask(const char *helper, int file, void *answer, size_t size, struct error *error)
{
    struct child_options options = {.helper = helper, .fds = {file, -1, -1}, .fd_count = 3};
    AUTO_BUFFER struct buffer output = {0};
    int status = child_run(&options, clock_now() + HELPER_TIME, size + sizeof(*error), &output);

    if (status < 0)
        return error_set(error, -status, "reading it failed: %s", strerror(-status));
    if (WIFEXITED(status) && WEXITSTATUS(status) == 1)
        return error_set(error, ENOEXEC, "%s", output.data);
    if (status || output.size != size)
        return error_set(error, ENOEXEC, "its reader crashed");
    memcpy(answer, output.data, size);
    return 0;
}
