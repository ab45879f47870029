/* Reads the exported symbols of a job's ELF file, in a confined helper. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct elf_file;

/* In the agent: runs the helper on the file, and fills in its answer. */
int elf_file_ask(const char *helper, int file, void *answer, size_t size, struct error *error);

/* In the helper: visits each symbol that the file defines or imports, sends the answer, and returns the exit
 * status. */
typedef void elf_file_visitor(void *answer, const struct elf_file *file, const char *name,
                              const Elf64_Sym *symbol);
int elf_file_answer(elf_file_visitor *visit, void *answer, size_t size);

/* Where in the file a function's probe is cheapest. False if the symbol is not in the file's code. */
bool elf_file_probe_offset(const struct elf_file *file, const Elf64_Sym *symbol, uint64_t *offset);
/* What to add to an offset in the file's first code segment to get its address in the file's own terms. */
uint64_t elf_file_code_shift(const struct elf_file *file);
