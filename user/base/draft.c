#include "base/draft.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

int draft_open(struct draft *draft, const char *path, unsigned mode, struct error *error)
{
    struct stat status;

    *draft = (struct draft){.path = path};
    /* Renaming over a device would replace it. */
    if (!*text_basename(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return error_set(error, EINVAL, "cannot write %s: it is not a regular file", path);

    int made = file_make_parents(AT_FDCWD, path, 0777);
    snprintf(draft->temporary, sizeof(draft->temporary), "%.*s.faultline-%d-%" PRIx64,
             (int)(text_basename(path) - path), path, getpid(), clock_now());

    AUTO_FD int fd = open(draft->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 && errno == ENOENT && made < 0)
        errno = -made;
    if (fd < 0)
        *draft->temporary = '\0';
    if (fd < 0 || !(draft->stream = fdopen(fd, "w+")))
        return error_errno(error, "cannot write %s", path);
    take_fd(&fd);
    return 0;
}

int draft_commit(struct draft *draft, struct error *error)
{
    if (fflush(draft->stream) || ferror(draft->stream) || fdatasync(fileno(draft->stream)) ||
        rename(draft->temporary, draft->path))
        return error_errno(error, "cannot write %s", draft->path);
    *draft->temporary = '\0';
    draft_discard(draft);
    return 0;
}

void draft_discard(struct draft *draft)
{
    if (draft->stream)
        fclose(draft->stream);
    if (*draft->temporary)
        unlink(draft->temporary);
    draft->stream = NULL;
    *draft->temporary = '\0';
}
