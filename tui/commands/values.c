/* `values`: every value with its type, and its bound. */
#include "core/base/progress.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "passes/input_ranges.h"
#include "tui/commands/table.h"

#include <math.h>

typedef struct {
    const mt_call *call;
    json_t *list;
    mt_table table;
    mt_id_list *unproduced; /* by scope: inputs, initializers and undefined names */
    bool *was_called;       /* by scope */
    const char *scope;      /* the path of the one being listed */
    size_t listed;
    mt_bounds *bounds;      /* or NULL */
    size_t results, proved; /* the floats that nodes compute, and those of them that fit f16 */
} lister;

static const char *kind_of(const mt_value *value)
{
    if (value->tensor)
        return "weight";
    return value->producer ? "result" : value->is_input ? "input" : "undefined";
}

/* Gives the table's cell. */
static const char *list_bound(lister *out, json_t *entry, const mt_value *value, const mt_type *type)
{
    double bound = mt_bound_of(out->bounds, value);
    bool is_result = value->producer && !value->tensor && mt_is_compute_type(mt_type_leaf(type));
    out->results += is_result;
    out->proved += is_result && mt_bound_fits(bound, MT_F16);
    if (isinf(bound)) {
        mt_json_null(entry, "bound");
        return "unknown";
    }
    mt_json_number(entry, "bound", bound);
    return entry ? "" : mt_bound_text(out->call->arena, bound);
}

static void list_value(lister *out, const mt_value *value, const mt_type *type, const char *scope)
{
    mt_arena *arena = out->call->arena;
    const mt_node *producer = mt_value_producer(out->call->graph, value);
    json_t *entry = mt_json_object(out->list, NULL);
    mt_json_text(entry, "name", value->name);
    mt_json_text(entry, "scope", scope);
    mt_json_type(arena, entry, type);
    mt_json_text(entry, "kind", kind_of(value));
    mt_json_text(entry, "op", producer ? producer->op : NULL);
    const char *bound = out->bounds ? list_bound(out, entry, value, type) : NULL;
    const char *from = producer ? producer->op : kind_of(value);
    if (!entry && bound)
        mt_table_row(&out->table, "%s\t%s\t%s\t%s\t%s\t%s", value->name, mt_type_text(arena, type),
                     mt_shape_text(arena, type), from, bound, scope);
    else if (!entry)
        mt_table_row(&out->table, "%s\t%s\t%s\t%s\t%s", value->name, mt_type_text(arena, type),
                     mt_shape_text(arena, type), from, scope);
    if (++out->listed % 4096 == 0)
        mt_progress("Listing", out->listed, 0);
}

static void list_called_value(void *context, const mt_value *value, const mt_type *type)
{
    lister *out = context;
    const mt_graph *graph = out->call->graph;
    const char *path = mt_scope_path(out->call->arena, graph, value->scope);
    list_value(out, value, type, mt_arena_printf(out->call->arena, "%s > %s", out->scope, path));
}

/* A function's values are listed for each call in the main graph, with that call's types. */
static void list_call(lister *out, const mt_node *node, const char *path)
{
    const mt_graph *graph = out->call->graph;
    const mt_value *output = mt_node_output(graph, node, 0);
    const char *name = *node->name || !output
                           ? node->name
                           : mt_arena_printf(out->call->arena, "%s(%s)", node->op, output->name);
    out->scope = mt_arena_printf(out->call->arena, "%s%s%s", path, *path ? " > " : "", name);
    out->was_called[node->callee] = true;
    mt_infer_call(out->call->arena, graph, node, list_called_value, out);
}

static void list_scope(lister *out, const mt_scope *scope)
{
    const mt_graph *graph = out->call->graph;
    const char *path = mt_scope_path(out->call->arena, graph, scope->id);
    const mt_id_list *unproduced = &out->unproduced[scope->id];
    for (int inputs = 1; inputs >= 0; inputs--) {
        for (size_t i = 0; i < unproduced->count; i++) {
            const mt_value *value = mt_graph_value(graph, unproduced->items[i]);
            if ((value->is_input && !value->is_initializer) == inputs)
                list_value(out, value, value->type, path);
        }
    }
    MT_EACH_NODE_IN (node, graph, scope->id) {
        for (uint32_t slot = 0; slot < node->output_count; slot++) {
            const mt_value *value = mt_node_output(graph, node, slot);
            if (value)
                list_value(out, value, value->type, path);
        }
        for (uint32_t i = 0; i < node->body_count; i++)
            list_scope(out, mt_graph_scope(graph, node->bodies[i]));
        if (node->callee && scope->root == MT_MAIN)
            list_call(out, node, path);
    }
}

static mt_status run_values(const mt_call *call, mt_error *err)
{
    lister out = {
        .call = call, .list = mt_json_array(call->reply->json, "values"), .table = {.reply = call->reply}};
    if (mt_args_has(call->args, "--bounds") || mt_args_has(call->args, "--range"))
        MT_TRY(mt_bounds_in_ranges(call->arena, mt_flow_of(call->arena, call->graph), call->args, &out.bounds,
                                   err));
    out.unproduced = MT_NEW_ARRAY(call->arena, mt_id_list, mt_graph_scope_limit(call->graph));
    out.was_called = MT_NEW_ARRAY(call->arena, bool, mt_graph_scope_limit(call->graph));
    MT_EACH_VALUE (value, call->graph)
        if (!value->producer && (mt_value_is_defined(value) || mt_value_is_used(value)))
            MT_PUSH(call->arena, out.unproduced[value->scope], value->id);
    mt_table_row(&out.table,
                 out.bounds ? "value\ttype\tshape\tfrom\tbound\t%s" : "value\ttype\tshape\tfrom\t%s",
                 mt_graph_scope_limit(call->graph) > MT_MAIN + 1 ? "scope" : "");
    MT_EACH_SCOPE (scope, call->graph)
        if (scope->kind != MT_SCOPE_BODY && !out.was_called[scope->id])
            list_scope(&out, scope);
    mt_table_end(&out.table);
    if (out.bounds) {
        mt_say_blank(call->reply);
        mt_say(call->reply, "%zu of %zu computed floats are proved to fit f16, for any input%s.", out.proved,
               out.results, mt_args_has(call->args, "--range") ? " within the ranges" : "");
    }
    return MT_OK;
}

const mt_command mt_command_values = {
    .name = "values",
    .summary = "List every value, at every depth, with its type and shape",
    .help =
        "Types and shapes are inferred, so the file needs no value_info. A function's values are listed "
        "once for each call, with the types that they have in that call.\n\n"
        "A bound is a magnitude that the value cannot exceed in exact arithmetic, for any finite input of "
        "the declared shapes. It comes from the weights and the operators alone; nothing is run.\n\n"
        "  mantissa values encoder.onnx --bounds\n\n"
        "JSON: `values`, each with `name`, `scope` (\"\" in the main graph), `dtype` (null if unknown), "
        "`shape` (sizes, names or null; null for an unknown rank), `kind` and `op`; with --bounds also "
        "`bound` (null if none is known).",
    .params =
        (const mt_param[]){
            {"--bounds", MT_ARG_FLAG, NULL, "add what no input can make each value exceed"},
            {"--range", MT_ARG_TEXT, "NAME=LOW,HIGH",
             "the same, for inputs within this range; NAME may be a glob", .repeats = true},
            {0},
        },
    .run = run_values,
};
