#include "core/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* A file this small is read instead: a model may have more of them than a process may have mappings. */
enum { LARGEST_READ = 4096 };

typedef struct mapping {
    mt_file file;
    struct mapping *before, *after;
} mapping;

/* The SIGBUS handler takes this lock too. That is safe: no mapped byte is touched while it is held. */
static atomic_flag mappings_lock = ATOMIC_FLAG_INIT;
static mapping *mappings;
static struct sigaction earlier_handler;
static size_t page_size;

/* For the same reason only so many stay open. */
enum { MOST_OPEN = 256 };
static _Atomic unsigned open_count;

static void lock_mappings(void)
{
    while (atomic_flag_test_and_set(&mappings_lock))
        continue;
}

static void unlock_mappings(void)
{
    atomic_flag_clear(&mappings_lock);
}

/* Puts zero pages from `address` to the end of its file. */
static bool patch_lost_pages(uintptr_t address)
{
    bool patched = false;
    lock_mappings();
    for (mapping *each = mappings; each && !patched; each = each->after) {
        size_t offset = address - (uintptr_t)each->file.bytes;
        if (offset >= each->file.size)
            continue;
        offset -= offset % page_size;
        each->file.lost_pages = true;
        patched = mmap((void *)(each->file.bytes + offset), each->file.size - offset, PROT_READ,
                       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
    }
    unlock_mappings();
    return patched;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    if (!patch_lost_pages((uintptr_t)info->si_addr)) {
        sigaction(number, &earlier_handler, NULL);
        raise(number);
    }
    errno = saved;
}

static void install_handler(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, &earlier_handler);
    pthread_atfork(lock_mappings, unlock_mappings, unlock_mappings);
}

static void unmap(void *resource)
{
    mapping *gone = resource;
    lock_mappings();
    *(gone->before ? &gone->before->after : &mappings) = gone->after;
    if (gone->after)
        gone->after->before = gone->before;
    unlock_mappings();
    munmap((void *)gone->file.bytes, gone->file.size);
    if (gone->file.descriptor >= 0) {
        close(gone->file.descriptor);
        open_count--;
    }
}

static int keep_open(int descriptor)
{
    struct rlimit limit;
    if (open_count >= MOST_OPEN || getrlimit(RLIMIT_NOFILE, &limit) != 0 || open_count >= limit.rlim_cur / 4)
        return -1;
    int kept = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    open_count += kept >= 0;
    return kept;
}

static mt_status map_bytes(mt_arena *arena, int descriptor, mapping *new, mt_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    void *bytes = mmap(NULL, new->file.size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return mt_fail(err, MT_ERR_IO, "cannot be mapped: %s", strerror(errno));
    new->file.bytes = bytes;
    new->file.descriptor = keep_open(descriptor);
    lock_mappings();
    new->after = mappings;
    if (mappings)
        mappings->before = new;
    mappings = new;
    unlock_mappings();
    mt_arena_own(arena, unmap, new);
    return MT_OK;
}

static mt_status load(mt_arena *arena, int descriptor, mapping *new, mt_error *err)
{
    mt_file *file = &new->file;
    if (fstat(descriptor, &file->status) != 0)
        return mt_fail(err, MT_ERR_IO, "%s", strerror(errno));
    if (S_ISDIR(file->status.st_mode))
        return mt_fail(err, MT_ERR_IO, "is a folder");
    if (!S_ISREG(file->status.st_mode))
        return mt_fail(err, MT_ERR_IO,
                       "is a pipe or a device, which cannot be mapped; save it to a file first");
    if ((uintmax_t)file->status.st_size > SIZE_MAX / 2)
        return mt_fail(err, MT_ERR_LIMIT, "is beyond the limit of this machine's address space");
    file->size = (size_t)file->status.st_size;
    if (file->size > LARGEST_READ)
        return map_bytes(arena, descriptor, new, err);
    if (file->size) {
        uint8_t *bytes = mt_arena_alloc(arena, file->size, 1);
        ssize_t got = read(descriptor, bytes, file->size);
        if (got != (ssize_t)file->size)
            return mt_fail(err, MT_ERR_IO, "%s", got < 0 ? strerror(errno) : "changed while it was read");
        file->bytes = bytes;
    }
    return MT_OK;
}

static void close_descriptor(void *descriptor)
{
    close(*(int *)descriptor);
}

mt_status mt_file_map(mt_arena *arena, const char *path, mt_file **out, mt_error *err)
{
    mapping *new = MT_NEW(arena, mapping);
    new->file.path = mt_arena_strdup(arena, path);
    new->file.descriptor = -1;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
    if (descriptor < 0)
        return mt_fail(err, MT_ERR_IO, "%s", strerror(errno));
    mt_cleanup closer;
    mt_cleanup_push(&closer, close_descriptor, &descriptor);
    mt_status status = load(arena, descriptor, new, err);
    mt_cleanup_pop(&closer, true);
    if (status == MT_OK)
        *out = &new->file;
    return status;
}

struct timespec mt_file_modified(const struct stat *status)
{
#ifdef __APPLE__
    return status->st_mtimespec;
#else
    return status->st_mtim;
#endif
}

static bool modified_together(const struct stat *a, const struct stat *b)
{
    struct timespec x = mt_file_modified(a), y = mt_file_modified(b);
    return x.tv_sec == y.tv_sec && x.tv_nsec == y.tv_nsec;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool mt_files_include(const mt_file *files, const char *path)
{
    struct stat wanted, now;
    if (stat(path, &wanted) != 0)
        return false;
    for (const mt_file *file = files; file; file = file->next)
        if (stat(file->path, &now) == 0 && same_file(&now, &wanted))
            return true;
    return false;
}

/* False for a file that was read, not mapped, and for one that can no longer be found. */
static bool present_status(const mt_file *file, struct stat *now)
{
    if (file->descriptor >= 0)
        return fstat(file->descriptor, now) == 0;
    return file->size > LARGEST_READ && stat(file->path, now) == 0 && same_file(&file->status, now);
}

mt_status mt_files_intact(const mt_file *files, mt_error *err)
{
    for (const mt_file *file = files; file; file = file->next) {
        struct stat now;
        bool there = present_status(file, &now);
        if (file->lost_pages || (there && now.st_size < file->status.st_size))
            return mt_fail(err, MT_ERR_IO,
                           "%s was truncated by another program while it was open, so its weights are lost; "
                           "`recipe FILE` saves your steps, to replay on a whole copy",
                           file->path);
        if (there && !modified_together(&file->status, &now))
            return mt_fail(err, MT_ERR_IO,
                           "%s was changed by another program while it was open; `recipe FILE` saves your "
                           "steps, to replay after opening it again",
                           file->path);
    }
    return MT_OK;
}
