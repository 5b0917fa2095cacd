#include "core/infer/call_types.h"

#include "core/graph/query.h"
#include "core/infer/infer.h"

static void add_call_type(void *context, const mt_value *value, const mt_type *type)
{
    mt_dtype_set *types = context;
    types[value->id] |= MT_DTYPE_BIT(mt_type_dtype(type));
}

const mt_dtype_set *mt_call_types(mt_arena *arena, const mt_graph *graph)
{
    mt_dtype_set *types = MT_NEW_ARRAY(arena, mt_dtype_set, mt_graph_value_limit(graph));
    bool *untyped = MT_NEW_ARRAY(arena, bool, mt_graph_scope_limit(graph));
    MT_EACH_VALUE (value, graph)
        if (mt_type_leaf(value->type) == MT_UNKNOWN)
            untyped[mt_graph_scope(graph, value->scope)->root] = true;
    MT_EACH_NODE (node, graph) {
        if (!node->callee || !untyped[node->callee])
            continue;
        mt_scratch scratch;
        mt_infer_call(mt_scratch_open(&scratch), graph, node, add_call_type, types);
        mt_scratch_close(&scratch);
    }
    return types;
}

mt_dtype_set mt_possible_types(const mt_dtype_set *calls, const mt_value *value)
{
    mt_dtype dtype = mt_value_dtype(value);
    if (dtype == MT_UNKNOWN && value && calls && calls[value->id])
        return calls[value->id];
    return MT_DTYPE_BIT(dtype);
}

mt_dtype mt_only_type(mt_dtype_set types)
{
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++)
        if (types == MT_DTYPE_BIT(dtype))
            return dtype;
    return MT_UNKNOWN;
}
