/* Reads the Xid, SXid and PCIe AER lines of a kernel log. */
#pragma once

#include <stdint.h>

#include "vendor/xid.h"

enum log_source {
    LOG_XID,
    LOG_SXID,
    LOG_AER,
};

struct log_entry {
    uint64_t time; /* when it was read; the reader's to fill */
    enum log_source source;
    int code;
    int after;             /* the Xid that the line gives as its cause, or zero */
    const struct xid *xid; /* that cause's, if it is a failure of the device */
    char device[16];       /* a PCI address without its function; may be empty */
    uint32_t pid;          /* in the kernel's first namespace; zero if the line names none that is involved */
    char comm[COMM_BYTES];
    bool has_address;
    bool is_write;
    uint64_t address; /* of the faulting page */
    char text[384];   /* the line without its prefix */
};

/* Takes a record of /dev/kmsg, or a line of dmesg, syslog or the journal. With is_live, it takes only what
 * the kernel itself can have said; without, any prefix will do. False for a line of another kind. */
bool kernel_log_parse(const char *line, bool is_live, struct log_entry *entry);
/* "Xid 31", "SXid 20034" or "PCIe AER". Returns out. */
char *log_entry_name(char *out, size_t size, const struct log_entry *entry);
