#include "core/onnx/metadata.h"

#include "core/onnx/external.h"

#include <string.h>

typedef struct {
    const char *chars;
    size_t length;
} span;

static const ProtobufCBinaryData *find_entry(const Onnx__Node *message, const char *key)
{
    for (size_t i = 0; message && i < message->n_metadata_props; i++) {
        const Onnx__StringStringEntry *entry = message->metadata_props[i];
        if (mt_entry_has_key(entry, key))
            return &entry->value;
    }
    return NULL;
}

/* A module that is called from outside its parent keeps its whole name. */
static span relative_name(span name, span outer)
{
    if (outer.length && name.length > outer.length + 1 && name.chars[outer.length] == '.' &&
        memcmp(name.chars, outer.chars, outer.length) == 0)
        return (span){name.chars + outer.length + 1, name.length - outer.length - 1};
    return name;
}

/* The entry is ": Model/encoder: Stack/encoder.block.3: Block/add_30: aten.add.Tensor": each module's full
 * name and class, and last the node's own. */
bool mt_node_module(const mt_node *node, char path[MT_MODULE_PATH_SIZE])
{
    const ProtobufCBinaryData *entry = find_entry(node->origin, "namespace");
    path[0] = '\0';
    if (!entry || !entry->len)
        return false;
    const char *at = (const char *)entry->data, *end = at + entry->len;
    span outer = {0};
    size_t length = 1;
    for (const char *slash; (slash = memchr(at, '/', (size_t)(end - at))); at = slash + 1) {
        const char *colon = memchr(at, ':', (size_t)(slash - at));
        span name = {at, strnlen(at, (size_t)((colon ? colon : slash) - at))};
        span part = relative_name(name, outer);
        outer = name;
        if (!part.length)
            continue;
        if (length + part.length + 2 > MT_MODULE_PATH_SIZE)
            break;
        memcpy(path + length, part.chars, part.length);
        length += part.length + 1;
        path[0] = path[length - 1] = '/';
        path[length] = '\0';
    }
    return true;
}
