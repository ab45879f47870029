/* Writes a MemScope database that MindStudio Insight opens. It appears whole or not at all. */
#pragma once

#include "base/error.h"
#include "detect/memory_event.h"

struct memscope_writer;

/* The path must outlive the writer. The umask applies to the mode. */
int memscope_writer_new(const char *path, unsigned mode, struct memscope_writer **writer,
                        struct error *error);
/* Discards a database that was not finished. */
void memscope_writer_free(struct memscope_writer *writer);

/* The time is in Unix ns. A stack has a frame a line, innermost first, and may be NULL. */
int memscope_writer_add(struct memscope_writer *writer, const struct memory_event *event,
                        const char *python_stack, const char *native_stack, struct error *error);
int memscope_writer_finish(struct memscope_writer *writer, struct error *error);
/* Warns on stderr if Insight would refuse a file of that name. */
void memscope_warn_of_name(const char *path);
