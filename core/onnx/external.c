#include "core/onnx/external.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/onnx/identify.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct location {
    const struct location *next;
    const char *name, *problem;
    const mt_file *file;
} location;

bool mt_entry_has_key(const Onnx__StringStringEntry *entry, const char *key)
{
    return entry->key.len == strlen(key) && memcmp(entry->key.data, key, entry->key.len) == 0;
}

static const char *entry_text(mt_arena *arena, const Onnx__Tensor *message, const char *key)
{
    for (size_t i = message->n_external_data; i--;) {
        const Onnx__StringStringEntry *entry = message->external_data[i];
        if (mt_entry_has_key(entry, key))
            return mt_arena_strndup(arena, (const char *)entry->value.data, entry->value.len);
    }
    return NULL;
}

static bool parse_size(const char *text, uint64_t *size)
{
    if (!text)
        return true;
    char *end = NULL;
    errno = 0;
    *size = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno;
}

static bool climbs_out(const char *name)
{
    for (long depth = 0; *name; name += strspn(name, "/\\")) {
        size_t length = strcspn(name, "/\\");
        if (length == 2 && strncmp(name, "..", 2) == 0)
            depth--;
        else if (length != 1 || *name != '.')
            depth++;
        if (depth < 0)
            return true;
        name += length;
    }
    return false;
}

static bool is_allowed(const mt_external_files *files, const char *path)
{
    for (size_t i = 0; i < files->folders.count; i++) {
        const char *folder = files->folders.items[i];
        size_t length = strlen(folder);
        if (strncmp(folder, path, length) == 0 && (path[length] == '/' || length == 1))
            return true;
    }
    return false;
}

/* The model's own, then that of each file on the way if it is a link: one to a model in the Hugging Face
 * cache leads to a second link, and only that has the weights' names beside it. */
static void find_folders(mt_external_files *files)
{
    enum { MOST_LINKS = 40 };
    for (const char *path = files->model->path; path && files->folders.count <= MOST_LINKS;) {
        const char *folder = mt_path_resolve(files->arena, mt_path_folder(files->arena, path));
        if (!folder)
            return;
        MT_PUSH(files->arena, files->folders, folder);
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        path = length <= 0 ? NULL
                           : mt_arena_printf(files->arena, "%s/%.*s", *target == '/' ? "" : folder,
                                             (int)length, target);
    }
}

/* Gives the reason if it cannot. */
static const char *map_location(mt_external_files *files, const char *name, const mt_file **out)
{
    if (*name == '/' || *name == '\\' || (*name && name[1] == ':' && (name[2] == '\\' || name[2] == '/')))
        return "is an absolute path, so it is not read; external data must be inside the model's folder";
    if (climbs_out(name))
        return "climbs out of the model's folder, so it is not read";
    if (!files->model)
        return "cannot be found, as the model is not in a file";
    if (!files->folders.count)
        find_folders(files);
    const char *path = NULL;
    for (size_t i = 0; !path && i < files->folders.count; i++)
        path = mt_path_resolve(files->arena,
                               mt_arena_printf(files->arena, "%s/%s", files->folders.items[i], name));
    if (!path)
        return errno == ENOENT ? "is missing; put it beside the model"
                               : mt_arena_printf(files->arena, "cannot be read: %s", strerror(errno));
    if (!is_allowed(files, path))
        return "is a link that leaves the model's folder, so it is not read";
    mt_file *file = NULL;
    mt_error err;
    if (mt_file_map(files->arena, path, &file, &err) != MT_OK)
        return mt_arena_printf(files->arena, "cannot be read: %s", err.message);
    file->next = files->model->next;
    *out = files->model->next = file;
    return mt_is_lfs_pointer(file->bytes, file->size)
               ? "is a Git LFS pointer, not the weights; fetch those with `git lfs pull`"
               : NULL;
}

static const location *locate(mt_external_files *files, const char *name)
{
    uint32_t bucket = (uint32_t)(mt_hash_text(name) >> 49);
    for (const location *known = mt_trie_get(&files->locations, bucket); known; known = known->next)
        if (strcmp(known->name, name) == 0)
            return known;
    location *new = MT_NEW(files->arena, location);
    const char *reason = map_location(files, name, &new->file);
    new->name = name;
    new->problem = reason ? mt_arena_printf(files->arena, "its data file '%s' %s", name, reason) : NULL;
    new->next = mt_trie_set(&files->locations, files->arena, bucket, new);
    return new;
}

static const char *attach(mt_external_files *files, const Onnx__Tensor *message, uint64_t needed,
                          mt_tensor *tensor)
{
    mt_arena *arena = files->arena;
    const char *name = entry_text(arena, message, "location");
    if (!name || !*name)
        return "it is stored externally, but names no file";
    uint64_t offset = 0, length = 0;
    if (!parse_size(entry_text(arena, message, "offset"), &offset) ||
        !parse_size(entry_text(arena, message, "length"), &length))
        return mt_arena_printf(arena, "its offset or length in '%s' is not a number", name);
    const location *place = locate(files, name);
    if (place->problem)
        return place->problem;
    if (length && length != needed)
        return mt_arena_printf(arena, "it has %" PRIu64 " bytes in '%s', but its shape needs %" PRIu64,
                               length, name, needed);
    if (offset > place->file->size || needed > place->file->size - offset)
        return mt_arena_printf(
            arena,
            "its data file '%s' is truncated: it has %zu bytes, and the tensor takes %" PRIu64
            " from offset %" PRIu64,
            name, place->file->size, needed, offset);
    tensor->bytes = needed ? place->file->bytes + offset : NULL;
    tensor->size = (size_t)needed;
    return NULL;
}

void mt_external_attach(mt_external_files *files, const Onnx__Tensor *message, uint64_t needed,
                        mt_tensor *tensor)
{
    tensor->problem = attach(files, message, needed, tensor);
}
