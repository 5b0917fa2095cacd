#include "passes/rewrites/float8/copies.h"

#include "core/graph/query.h"

#include <math.h>

enum { MOST_STEPS = 8, MOST_COPIES = 1024 };

const mt_tensor *mt_copied_constant(const mt_graph *graph, const mt_value *value)
{
    for (int step = 0; step < MOST_STEPS && mt_node_is(mt_value_producer(graph, value), "Identity"); step++)
        value = mt_node_input(graph, mt_value_producer(graph, value), 0);
    return mt_value_constant(graph, value);
}

static bool find_scalar(const mt_graph *graph, const mt_value *value, int steps, double *out)
{
    const mt_node *node = mt_value_producer(graph, value);
    if (!steps || !mt_node_is_any(node, "Identity Cast CastLike Neg Reshape Squeeze Unsqueeze"))
        return mt_value_scalar(graph, value, out);
    mt_dtype dtype = mt_value_dtype(value);
    if (!find_scalar(graph, mt_node_input(graph, node, 0), steps - 1, out))
        return false;
    *out = mt_node_is(node, "Neg") ? -*out : *out;
    *out = mt_dtype_is_float(dtype) ? mt_round(dtype, *out, MT_OVERFLOW) : trunc(*out);
    return mt_dtype_is_float(dtype) || dtype == MT_I32 || dtype == MT_I64;
}

bool mt_carried_scalar(const mt_graph *graph, const mt_value *value, double *out)
{
    return find_scalar(graph, value, MOST_STEPS, out);
}

static bool is_wide_float(const mt_value *value)
{
    mt_dtype dtype = mt_value_dtype(value);
    return mt_dtype_is_float(dtype) && mt_dtype_row(dtype)->bits >= 16;
}

/* The value under which a reader hands its input on, or NULL. */
static const mt_value *onward(const mt_graph *graph, mt_use use)
{
    const mt_node *reader = mt_graph_node(graph, use.node);
    const mt_scope *callee = mt_graph_scope(graph, reader->callee);
    if (callee)
        return use.slot < callee->input_count ? mt_graph_value(graph, callee->inputs[use.slot].value) : NULL;
    const mt_value *output = use.slot == 0 ? mt_node_output(graph, reader, 0) : NULL;
    bool keeps_numbers =
        mt_node_is(reader, "Identity") || (mt_node_is_any(reader, "Cast CastLike") && is_wide_float(output) &&
                                           is_wide_float(mt_node_input(graph, reader, 0)));
    return keeps_numbers ? output : NULL;
}

bool mt_is_handed_on(const mt_graph *graph, const mt_value *value)
{
    for (size_t i = 0; i < value->use_count; i++)
        if (onward(graph, value->uses[i]))
            return true;
    return false;
}

static bool is_listed(const mt_id_list *copies, mt_value_id value)
{
    for (size_t i = 0; i < copies->count; i++)
        if (copies->items[i] == value)
            return true;
    return false;
}

mt_id_list mt_copies_of(mt_arena *arena, const mt_graph *graph, const mt_value *weight)
{
    mt_id_list copies = {0};
    MT_PUSH(arena, copies, weight->id);
    for (size_t next = 0; next < copies.count; next++) {
        const mt_value *from = mt_graph_value(graph, copies.items[next]);
        for (size_t i = 0; i < from->use_count && copies.count < MOST_COPIES; i++) {
            const mt_value *value = onward(graph, from->uses[i]);
            if (value && !(value->is_input && is_listed(&copies, value->id)))
                MT_PUSH(arena, copies, value->id);
        }
    }
    return copies;
}
