#include "escalate/tripwire.h"

#include <fcntl.h>

#include "base/cleanup.h"

int tripwire_new(struct tripwire *wire, pid_t owner, int signal)
{
    *wire = TRIPWIRE_NONE;
    if (pipe2(wire->ends, O_CLOEXEC))
        return -errno;
    /* Whichever end closes first signals the owner of the other. */
    for (size_t i = 0; i < COUNT(wire->ends); i++) {
        if (fcntl(wire->ends[i], F_SETOWN, owner) || fcntl(wire->ends[i], F_SETSIG, signal)) {
            tripwire_close(wire);
            return -errno;
        }
    }
    return 0;
}

int tripwire_set_live(const struct tripwire *wire, bool live)
{
    for (size_t i = 0; i < COUNT(wire->ends); i++)
        if (fcntl(wire->ends[i], F_SETFL, live ? O_ASYNC : 0))
            return -errno;
    return 0;
}

void tripwire_close(struct tripwire *wire)
{
    close_fd(&wire->ends[0]);
    close_fd(&wire->ends[1]);
}
