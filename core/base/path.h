/* Parts of paths. */
#ifndef MT_BASE_PATH_H
#define MT_BASE_PATH_H

#include "core/base/arena.h"

/* What comes before the last slash ("." if there is none), and what comes after it. */
const char *mt_path_folder(mt_arena *arena, const char *path);
const char *mt_path_name(const char *path);

/* The absolute path without links; NULL, with errno set, if it leads nowhere. */
const char *mt_path_resolve(mt_arena *arena, const char *path);

/* With a leading ~/ replaced by the home folder, as a shell would. */
const char *mt_path_expand(mt_arena *arena, const char *path);

#endif
