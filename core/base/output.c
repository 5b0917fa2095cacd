#include "core/base/output.h"

#include "core/base/path.h"
#include "core/base/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BUFFER_SIZE = 1 << 18, MOST_TRIES = 100 };

struct mt_output {
    mt_arena *arena;
    const char *path, *folder;
    const char *temporary; /* NULL while it has no such name */
    int descriptor;
    _Atomic int error; /* the first errno */
    bool finished, keep_temporary;
    uint64_t offset; /* of the buffer's first byte */
    size_t buffered;
    uint8_t *buffer;
};

static _Atomic size_t writes_until_failure;

size_t mt_fail_write(size_t nth)
{
    return atomic_exchange(&writes_until_failure, nth);
}

static bool fails_on_purpose(void)
{
    if (!writes_until_failure || --writes_until_failure)
        return false;
    errno = ENOSPC;
    return true;
}

static void note_failure(mt_output *output)
{
    int none = 0;
    atomic_compare_exchange_strong(&output->error, &none, errno ? errno : EIO);
}

static mt_status outcome(const mt_output *output, mt_error *err)
{
    return output->error
               ? mt_fail(err, MT_ERR_IO, "cannot write %s: %s", output->path, strerror(output->error))
               : MT_OK;
}

static void abandon(void *resource)
{
    mt_output *output = resource;
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (output->temporary && !output->keep_temporary)
        unlink(output->temporary);
}

/* Tries hidden names until `claim` gets one that was free. */
static const char *claim_name(mt_output *output, int (*claim)(mt_output *output, const char *name))
{
    static _Atomic unsigned serial;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        const char *name =
            mt_arena_printf(output->arena, "%s/.mantissa-%ld-%u", output->folder, (long)getpid(), serial++);
        if (claim(output, name) >= 0)
            return name;
        if (errno != EEXIST)
            break;
    }
    return NULL;
}

static int create_named(mt_output *output, const char *name)
{
    return output->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static int name_the_unnamed(mt_output *output, const char *name)
{
    char self[64];
    snprintf(self, sizeof self, "/proc/self/fd/%d", output->descriptor);
    return linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
}

static int add_name(mt_output *output, const char *name)
{
    return link(output->temporary, name);
}

mt_status mt_output_open(mt_arena *arena, const char *path, mt_output **out, mt_error *err)
{
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (!*mt_path_name(path) || (replaces && S_ISDIR(old.st_mode)))
        return mt_fail(err, MT_ERR_USAGE, "cannot write '%s': give the name of a file, not of a folder",
                       path);
    if (replaces && !S_ISREG(old.st_mode))
        return mt_fail(err, MT_ERR_USAGE, "cannot write %s: it is not a regular file", path);

    mt_output *output = MT_NEW(arena, mt_output);
    output->arena = arena;
    output->descriptor = -1;
    output->path = mt_arena_strdup(arena, path);
    output->folder = mt_path_folder(arena, path);
    output->buffer = mt_arena_alloc(arena, BUFFER_SIZE, 1);
    mt_arena_own(arena, abandon, output);
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0)
        output->descriptor = open(output->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#endif
    if (output->descriptor < 0)
        output->temporary = claim_name(output, create_named);
    if (output->descriptor < 0)
        note_failure(output);
    else if (replaces)
        fchmod(output->descriptor, old.st_mode & 0777); /* some file systems have no permissions to keep */
    *out = output;
    return outcome(output, err);
}

void mt_output_write_at(mt_output *output, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !output->error;) {
        ssize_t wrote = fails_on_purpose() ? -1
                                           : pwrite(output->descriptor, (const char *)bytes + done,
                                                    size - done, (off_t)(offset + done));
        if (wrote > 0)
            done += (size_t)wrote;
        else if (wrote == 0 || errno != EINTR)
            note_failure(output);
    }
#ifdef SYNC_FILE_RANGE_WRITE
    if (size >= BUFFER_SIZE) /* the disk starts on it now, so the final sync has little left to wait for */
        sync_file_range(output->descriptor, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
#endif
}

uint64_t mt_output_reserve(mt_output *output, uint64_t size)
{
    mt_output_write_at(output, output->offset, output->buffer, output->buffered);
    output->offset += output->buffered + size;
    output->buffered = 0;
    return output->offset - size;
}

void mt_output_write(mt_output *output, const void *bytes, size_t size)
{
    if (size > BUFFER_SIZE - output->buffered)
        mt_output_reserve(output, 0);
    if (size > BUFFER_SIZE) {
        mt_output_write_at(output, mt_output_reserve(output, size), bytes, size);
    } else if (size) {
        memcpy(output->buffer + output->buffered, bytes, size);
        output->buffered += size;
    }
}

void mt_output_pad(mt_output *output, size_t size)
{
    static const uint8_t zeros[256];
    for (; size > sizeof zeros; size -= sizeof zeros)
        mt_output_write(output, zeros, sizeof zeros);
    mt_output_write(output, zeros, size);
}

bool mt_output_failed(const mt_output *output)
{
    return output->error != 0;
}

mt_status mt_output_finish(mt_output *output, mt_error *err)
{
    if (output->finished)
        return outcome(output, err);
    output->finished = true;
    mt_output_reserve(output, 0);
    if (!output->error && (fails_on_purpose() || (fsync(output->descriptor) != 0 && errno != EINVAL)))
        note_failure(output);
    return outcome(output, err);
}

mt_status mt_output_stage(mt_output *output, mt_error *err)
{
    MT_TRY(mt_output_finish(output, err));
    if (!output->temporary) {
        output->temporary = claim_name(output, name_the_unnamed);
        if (!output->temporary)
            note_failure(output);
    }
    return outcome(output, err);
}

const char *mt_output_temporary_path(const mt_output *output)
{
    return output->temporary;
}

static bool rename_to_path(const mt_output *output, const char *name)
{
    if (fails_on_purpose() || rename(name, output->path) != 0)
        return false;
    int folder = open(output->folder, O_RDONLY | O_CLOEXEC);
    if (folder >= 0) { /* so that renames reach the disk in their order; not every system can */
        fsync(folder);
        close(folder);
    }
    return true;
}

mt_status mt_output_commit(mt_output *output, mt_error *err)
{
    MT_TRY(mt_output_stage(output, err));
    if (rename_to_path(output, output->temporary))
        output->temporary = NULL;
    else
        note_failure(output);
    return outcome(output, err);
}

bool mt_output_link(mt_output *output)
{
    const char *second = claim_name(output, add_name);
    if (second && rename_to_path(output, second))
        return true;
    if (second)
        unlink(second);
    return false;
}

void mt_output_keep_temporary(mt_output *output, bool keep)
{
    output->keep_temporary = keep;
}

static void unlock_folder(void *resource)
{
    int folder = *(int *)resource;
    if (folder >= 0) {
        flock(folder, LOCK_UN); /* a forked child may hold a copy */
        close(folder);
    }
}

/* The lock is on the folder, as a lock file would be left behind by a kill. */
mt_status mt_output_lock_folder(mt_output *output, mt_error *err)
{
    enum { PAUSES_A_SECOND = 200, MOST_SECONDS = 30 };
    int *folder = MT_NEW(output->arena, int);
    *folder = open(output->folder, O_RDONLY | O_CLOEXEC);
    mt_arena_own(output->arena, unlock_folder, folder);
    for (int pauses = 0; *folder >= 0 && flock(*folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         pauses++) {
        if (pauses == MOST_SECONDS * PAUSES_A_SECOND)
            return mt_fail(err, MT_ERR_IO,
                           "cannot write %s: another program has kept its folder locked for %d seconds",
                           output->path, MOST_SECONDS);
        mt_progress("Waiting for another export", 0, 0);
        nanosleep(&(struct timespec){.tv_nsec = 1000000000 / PAUSES_A_SECOND}, NULL);
    }
    return MT_OK;
}

mt_status mt_write_file(const char *path, const void *bytes, size_t size, mt_error *err)
{
    mt_scratch scratch;
    mt_output *output = NULL;
    mt_status status = mt_output_open(mt_scratch_open(&scratch), path, &output, err);
    if (status == MT_OK) {
        mt_output_write(output, bytes, size);
        status = mt_output_commit(output, err);
    }
    mt_scratch_close(&scratch);
    return status;
}
