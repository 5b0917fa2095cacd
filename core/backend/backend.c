#include "core/backend/backend.h"

#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

#include <string.h>

const mt_backend *const mt_backends[] = {&mt_backend_ort_cpu, &mt_backend_webgpu, &mt_backend_cuda,
                                         &mt_backend_strict, NULL};

const mt_backend *mt_backend_named(const char *name)
{
    for (const mt_backend *const *backend = mt_backends; name && *backend; backend++)
        if (strcmp((*backend)->name, name) == 0)
            return *backend;
    return NULL;
}

static bool covers(const mt_narrow_sum *sum, const mt_node *node)
{
    if (!sum->domain)
        return mt_node_has(node, MT_SUMS);
    return sum->domain[0] ? mt_node_is_in(node, sum->domain, sum->ops) : mt_node_is_any(node, sum->ops);
}

const mt_narrow_sum *mt_backend_narrow_sum(const mt_backend *backend, const mt_node *node, mt_dtype dtype)
{
    if (!backend || !mt_dtype_is_half(dtype) || !(backend->computes_in & MT_DTYPE_BIT(dtype)))
        return NULL;
    for (const mt_narrow_sum *sum = backend->narrow_sums; sum && sum->lanes; sum++)
        if (covers(sum, node))
            return sum;
    return NULL;
}

bool mt_backend_flushes(const mt_backend *backend, mt_dtype dtype)
{
    return backend && backend->flushes_subnormals && dtype == MT_F16;
}

static bool concerns(const mt_kernel_limit *limit, const mt_node *node, mt_dtype dtype)
{
    return limit->dtype == dtype && limit->op[0] == node->op[0] &&
           mt_node_is_in(node, limit->domain, limit->op);
}

int64_t mt_backend_longest_axis(const mt_backend *backend, const mt_node *node, mt_dtype dtype)
{
    for (const mt_kernel_limit *limit = backend->limits; limit && limit->op; limit++)
        if (concerns(limit, node, dtype) && limit->longest_axis)
            return limit->longest_axis;
    return 0;
}

static bool seems_longer(const mt_value *result, int64_t longest)
{
    int32_t rank = mt_type_rank(result ? result->type : NULL);
    bool longer = rank == MT_RANK_UNKNOWN;
    for (int32_t axis = 2; result && axis < rank; axis++) {
        int64_t size = result->type->dims[axis].size;
        longer |= size == MT_DIM_UNKNOWN ? rank == 3 : size > longest;
    }
    return longer;
}

bool mt_backend_refuses(const mt_backend *backend, const mt_graph *graph, const mt_node *node,
                        const mt_formal *formal, mt_dtype dtype)
{
    for (const mt_kernel_limit *limit = backend->limits; limit && limit->op; limit++) {
        if (concerns(limit, node, dtype) && (!limit->operand || strcmp(limit->operand, formal->name) == 0) &&
            (!limit->applies || limit->applies(graph, node)) &&
            (!limit->longest_axis || seems_longer(mt_node_output(graph, node, 0), limit->longest_axis)))
            return true;
    }
    return false;
}

bool mt_backend_fails(const mt_backend *backend, const mt_graph *graph, const mt_node *node, mt_dtype dtype)
{
    const mt_op *op = backend->limits ? mt_op_of(graph, node) : NULL;
    for (size_t slot = 0; op && slot < node->input_count; slot++)
        if (mt_op_input(op, slot) && mt_compute_type_of(mt_node_input(graph, node, slot)) &&
            mt_backend_refuses(backend, graph, node, mt_op_input(op, slot), dtype))
            return true;
    return false;
}

bool mt_backend_falls_back(const mt_backend *backend, const mt_graph *graph, const mt_node *node)
{
    if (!backend || !backend->fallbacks || !mt_compute_type_of(mt_node_input(graph, node, 0)) ||
        mt_node_has(node, MT_COPIES | MT_INSPECTS)) /* these are optimised away */
        return false;
    int64_t opset = mt_node_opset(graph, node);
    for (const mt_fallback *row = backend->fallbacks; row->op; row++)
        if (row->op[0] == node->op[0] && opset >= row->first && opset <= row->last &&
            mt_node_is(node, row->op))
            return true;
    return false;
}

/* ---- Quirks */

bool mt_anchors_a_quirk(const mt_backend *backend, const mt_graph *graph, const mt_node *node)
{
    for (const mt_quirk *quirk = backend->quirks; quirk->find; quirk++)
        if (quirk->anchors(graph, node))
            return true;
    return false;
}

mt_id_list mt_quirk_find(mt_arena *arena, const mt_quirk *quirk, const mt_graph *graph, const mt_flow **flow,
                         mt_id_list nodes, bool certain)
{
    mt_quirk_search search = {.arena = arena, .certain = certain};
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(graph, nodes.items[i]);
        if (!node || !quirk->anchors(graph, node))
            continue;
        search.flow = *flow = *flow ? *flow : mt_flow_of(arena, graph);
        quirk->find(&search, node);
    }
    mt_ids_sort_unique(&search.found);
    return search.found;
}

/* ---- Ports */

static void restore_name(mt_edit *edit, mt_scope_id scope, size_t index, const mt_value *was)
{
    const mt_graph *draft = mt_edit_draft(edit);
    const mt_value *now = mt_graph_value(draft, mt_graph_scope(draft, scope)->outputs[index].value);
    if (!now || now->id == was->id || strcmp(now->name, was->name) == 0)
        return;
    const mt_value *holder = mt_graph_resolve(draft, scope, was->name);
    if (holder && (holder->scope != scope || holder->is_input || holder->output_count))
        return; /* another port has the name */
    mt_value_id id = now->id;
    if (now->scope != scope || now->is_input || now->output_count > 1) {
        id = mt_build_op(edit, (mt_place){scope, MT_NONE}, "Identity", MT_IDS(id), MT_NO_ATTRS, was->name);
        mt_edit_set_scope_output(edit, scope, index, id);
    }
    if (holder) {
        const char *hint = mt_arena_printf(mt_edit_arena(edit), "%s_inner", was->name);
        mt_edit_rename_value(edit, holder->id, mt_edit_fresh_name(edit, hint));
    }
    mt_edit_rename_value(edit, id, was->name);
}

void mt_keep_port_names(mt_edit *edit, const mt_graph *before)
{
    MT_EACH_SCOPE (was, before) {
        const mt_node *owner = mt_graph_node(before, was->owner);
        const mt_scope *now = owner && owner->domain[0] ? mt_graph_scope(mt_edit_draft(edit), was->id) : NULL;
        if (!now || now->output_count != was->output_count)
            continue;
        for (size_t i = 0; i < was->output_count; i++)
            if (was->outputs[i].value)
                restore_name(edit, was->id, i, mt_graph_value(before, was->outputs[i].value));
    }
}
