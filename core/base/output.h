/* A file that is written aside and takes its name only when it is whole. Until then the folder is as it was:
 * where the system allows, the file has no name at all, so that not even a kill leaves anything behind. */
#ifndef MT_BASE_OUTPUT_H
#define MT_BASE_OUTPUT_H

#include "core/base/arena.h"

typedef struct mt_output mt_output;

/* Begins a file that will replace `path`, with that one's permissions. Freeing `arena` abandons it, and
 * removes its temporary name. Messages name `path`. */
mt_status mt_output_open(mt_arena *arena, const char *path, mt_output **out, mt_error *err);

/* Buffered. After a failure these do nothing, and the next call that returns a status reports it. */
void mt_output_write(mt_output *output, const void *bytes, size_t size);
void mt_output_pad(mt_output *output, size_t size);

/* Leaves `size` bytes for mt_output_write_at, and returns their offset. */
uint64_t mt_output_reserve(mt_output *output, uint64_t size);

/* Fills a reserved range. Several threads may do so at once. */
void mt_output_write_at(mt_output *output, uint64_t offset, const void *bytes, size_t size);

bool mt_output_failed(const mt_output *output);

/* Puts all that was written on the disk. */
mt_status mt_output_finish(mt_output *output, mt_error *err);

/* Finishes it, and gives it a hidden temporary name in the same folder. Committing it then needs no memory.
 */
mt_status mt_output_stage(mt_output *output, mt_error *err);
const char *mt_output_temporary_path(const mt_output *output);

/* Stages it and renames it to its path. */
mt_status mt_output_commit(mt_output *output, mt_error *err);

/* Gives a staged file its path as a second name. False, with nothing changed, where that cannot be done. */
bool mt_output_link(mt_output *output);

/* Whether the temporary name outlives the arena, because another file refers to it. */
void mt_output_keep_temporary(mt_output *output, bool keep);

/* For files that must be committed together: waits for any other process that does so in this folder, and
 * keeps them out until the arena is freed. Where the file system has no locks, it just returns. */
mt_status mt_output_lock_folder(mt_output *output, mt_error *err);

/* All of that, for a small file. */
mt_status mt_write_file(const char *path, const void *bytes, size_t size, mt_error *err);

/* For tests: the Nth write, sync or rename from now fails as on a full disk, once (0 turns this off).
 * Returns what was left of the count before. */
size_t mt_fail_write(size_t nth);

#endif
