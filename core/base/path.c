#include "core/base/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *mt_path_folder(mt_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return !slash ? "." : slash == path ? "/" : mt_arena_strndup(arena, path, (size_t)(slash - path));
}

const char *mt_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *mt_path_resolve(mt_arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? mt_arena_strdup(arena, resolved) : NULL;
}

const char *mt_path_expand(mt_arena *arena, const char *path)
{
    const char *home = strncmp(path, "~/", 2) == 0 ? getenv("HOME") : NULL;
    return home ? mt_arena_printf(arena, "%s%s", home, path + 1) : path;
}
