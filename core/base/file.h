/* A file mapped for reading. It keeps its contents when the path is later replaced by a rename. If another
 * program truncates it, the lost pages read as zeros instead of raising SIGBUS; whoever reads weights asks
 * mt_files_intact before trusting the result. */
#ifndef MT_BASE_FILE_H
#define MT_BASE_FILE_H

#include "core/base/arena.h"

#include <sys/stat.h>

typedef struct mt_file {
    const char *path;
    const uint8_t *bytes; /* NULL when the file is empty */
    size_t size;
    struct stat status;         /* when it was mapped */
    int descriptor;             /* follows it through renames; -1 where only its path can */
    _Atomic bool lost_pages;    /* a read fell beyond a new end */
    const struct mt_file *next; /* for its owner's list */
} mt_file;

/* Maps a regular file until `arena` is freed. The message gives the cause without the path. */
mt_status mt_file_map(mt_arena *arena, const char *path, mt_file **out, mt_error *err);

struct timespec mt_file_modified(const struct stat *status);

/* Whether `path` leads to one in the list, or to what has since taken its place. */
bool mt_files_include(const mt_file *files, const char *path);

/* Fails, naming the file, if one in the list was cut short or rewritten in place since it was mapped. */
mt_status mt_files_intact(const mt_file *files, mt_error *err);

#endif
