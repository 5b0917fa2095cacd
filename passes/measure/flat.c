#include "passes/measure/flat.h"

#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/scaled.h"
#include "passes/rewrites/tidy/tidy.h"

typedef struct {
    mt_arena *arena;
    mt_flat *flat;
} copy_log;

static void log_copy(void *context, mt_value_id original, mt_value_id copy)
{
    copy_log *log = context;
    MT_PUSH(log->arena, log->flat->copies, (mt_value_copy){original, copy});
}

static mt_status inline_functions(mt_arena *arena, mt_flat *flat, mt_error *err)
{
    bool has_functions = false;
    MT_EACH_SCOPE (scope, flat->graph)
        has_functions |= scope->kind == MT_SCOPE_FUNCTION;
    if (!has_functions)
        return MT_OK;
    mt_edit *edit = mt_edit_begin(arena, flat->graph);
    MT_TRY(mt_inline_calls(edit, log_copy, &(copy_log){arena, flat}, err));
    mt_infer_changes(edit, false);
    flat->graph = mt_graph_owned_by(arena, mt_edit_finish(edit));
    return MT_OK;
}

static bool is_scaled(const mt_graph *graph, const mt_node *node)
{
    return mt_scaled_verdict_of(graph, node) != MT_SCALED_NO;
}

static bool has_scalar_attribute(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_is_in(node, MT_GRAPHCORE, "BinaryConstScalar") || mt_node_is_in(node, MT_GRAPHCORE, "Scale");
}

static mt_status lower_foreign_operators(mt_arena *arena, mt_flat *flat, mt_error *err)
{
    static const struct {
        bool (*needed_by)(const mt_graph *graph, const mt_node *node);
        const char *pass;
    } steps[] = {{has_scalar_attribute, "decompose-scalar"}, {is_scaled, "fp8-guard"}, {is_scaled, "fp8-lower"}};

    for (size_t i = 0; i < MT_COUNT(steps); i++) {
        const mt_node *node = mt_graph_next_node(flat->graph, NULL);
        while (node && !steps[i].needed_by(flat->graph, node))
            node = mt_graph_next_node(flat->graph, node);
        if (!node)
            continue;
        mt_plan *plan;
        MT_TRY(mt_plan_from_words(flat->graph, &steps[i].pass, 1, &plan, err));
        flat->graph = mt_plan_owned_by(arena, plan)->result;
    }
    MT_EACH_NODE (node, flat->graph)
        if (is_scaled(flat->graph, node))
            return mt_fail(err, MT_ERR_MODEL, "%s cannot run as it stands; `check` says why",
                           mt_node_label(arena, flat->graph, node));
    return MT_OK;
}

static mt_status check_runnable(mt_arena *arena, const mt_graph *graph, mt_error *err)
{
    if (mt_graph_scope(graph, MT_MAIN)->output_count == 0)
        return mt_fail(err, MT_ERR_MODEL, "the model has no outputs");
    MT_EACH_VALUE (value, graph) {
        if (!mt_value_is_used(value))
            continue;
        if (!mt_value_is_defined(value))
            return mt_fail(err, MT_ERR_MODEL, "the model cannot run: nothing defines '%s'", value->name);
        const char *problem = value->tensor ? mt_tensor_verify(value->tensor) : NULL;
        if (problem)
            return mt_fail(err, MT_ERR_MODEL, "the model cannot run: weight '%s': %s", value->name, problem);
    }
    MT_EACH_NODE (node, graph)
        if (node->fault && node->fault->kind == MT_FAULT_CYCLE)
            return mt_fail(err, MT_ERR_MODEL, "the model cannot run: %s is on a cycle", mt_node_label(arena, graph, node));
    return MT_OK;
}

mt_status mt_flatten(mt_arena *arena, const mt_graph *source, mt_flat *out, mt_error *err)
{
    *out = (mt_flat){.source = source, .graph = source};
    MT_TRY(inline_functions(arena, out, err));
    MT_TRY(check_runnable(arena, out->graph, err));
    MT_TRY(lower_foreign_operators(arena, out, err));

    MT_EACH_VALUE (value, source)
        if (mt_graph_value(out->graph, value->id))
            MT_PUSH(arena, out->copies, (mt_value_copy){value->id, value->id});
    mt_value_id *originals = MT_NEW_ARRAY(arena, mt_value_id, mt_graph_value_limit(out->graph));
    for (size_t i = 0; i < out->copies.count; i++)
        originals[out->copies.items[i].copy] = out->copies.items[i].original;
    out->originals = originals;
    return MT_OK;
}

bool mt_graphs_related(const mt_graph *a, const mt_graph *b)
{
    return mt_graph_source(a)->origin == mt_graph_source(b)->origin;
}
