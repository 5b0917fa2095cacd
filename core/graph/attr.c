#include "core/graph/edit.h"

#include <string.h>

mt_attr mt_attr_int(const char *name, int64_t value)
{
    return (mt_attr){.name = name, .kind = MT_ATTR_INT, .i = value};
}

mt_attr mt_attr_float(const char *name, float value)
{
    return (mt_attr){.name = name, .kind = MT_ATTR_FLOAT, .f = value};
}

mt_attr mt_attr_tensor(const char *name, const mt_tensor *tensor)
{
    mt_attr_kind kind = tensor->storage == MT_STORED_SPARSE ? MT_ATTR_SPARSE : MT_ATTR_TENSOR;
    return (mt_attr){.name = name, .kind = kind, .tensor = tensor};
}

mt_attr mt_attr_body(const char *name, mt_scope_id body)
{
    return (mt_attr){.name = name, .kind = MT_ATTR_GRAPH, .body = body};
}

mt_attr mt_attr_string(mt_arena *arena, const char *name, const char *value)
{
    return (mt_attr){
        .name = name, .kind = MT_ATTR_STRING, .s = {mt_arena_strdup(arena, value), strlen(value)}};
}

mt_attr mt_attr_ints(mt_arena *arena, const char *name, size_t count, const int64_t *values)
{
    const int64_t *copy = mt_arena_copy(arena, values, count, sizeof *values);
    return (mt_attr){.name = name, .kind = MT_ATTR_INTS, .count = (uint32_t)count, .ints = copy};
}
