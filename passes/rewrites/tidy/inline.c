/* Inlining. A call is replaced by one copy of its function's nodes; calls among the copies wait their turn,
 * so nothing recurses on the depth of calls. The functions are not changed until they are removed at the end.
 */
#include "core/base/progress.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/rewrites/tidy/tidy.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_COPIED_NODES = 2000000,
    MAX_BODY_DEPTH = 32, /* protobuf readers refuse more */
    MAX_PREFIX = 200,
};

/* What a value or a scope stands for while one call is expanded. Entries of earlier calls are stale. */
typedef struct {
    mt_node_id call;
    uint32_t copy;
    mt_scope_id home; /* for a value: the copy of its scope, as a body may be copied twice for one call */
} mapping;
typedef MT_LIST(mapping) mappings;

typedef struct {
    mt_edit *edit;
    const mt_graph *draft;
    mt_arena *arena;
    void (*copied)(void *context, mt_value_id original, mt_value_id copy);
    void *context;
    mappings values, scopes;
    mt_id_list pending;
    size_t node_count;
    const mt_node *call; /* the one being expanded */
    const mt_scope *function;
    const char *prefix; /* of the names of its copies */
} inliner;

/* ---- What can be inlined */

static mt_id_list *list_callees(mt_arena *arena, const mt_graph *graph, uint64_t *sizes)
{
    mt_id_list *callees = MT_NEW_ARRAY(arena, mt_id_list, mt_graph_scope_limit(graph));
    MT_EACH_NODE (node, graph) {
        mt_scope_id root = mt_graph_scope(graph, node->scope)->root;
        if (root != MT_MAIN)
            sizes[root]++;
        if (node->callee)
            MT_PUSH(arena, callees[root], node->callee);
    }
    return callees;
}

/* Walks the calls depth first, adding up how many nodes each function grows to. */
static mt_status check_growth(mt_arena *arena, const mt_graph *graph, mt_error *err)
{
    enum { UNSEEN, OPEN, DONE };
    uint64_t *sizes = MT_NEW_ARRAY(arena, uint64_t, mt_graph_scope_limit(graph));
    uint8_t *states = MT_NEW_ARRAY(arena, uint8_t, mt_graph_scope_limit(graph));
    mt_id_list *callees = list_callees(arena, graph, sizes);
    mt_id_list path = {0};
    MT_PUSH(arena, path, MT_MAIN);
    while (path.count) {
        mt_scope_id caller = path.items[path.count - 1];
        mt_id_list *left = &callees[caller];
        states[caller] = left->count ? OPEN : DONE;
        if (!left->count) {
            path.count--;
            continue;
        }
        mt_scope_id callee = left->items[left->count - 1];
        if (states[callee] == OPEN)
            return mt_fail(err, MT_ERR_MODEL, "function '%s' is recursive, so it cannot be inlined",
                           mt_graph_scope(graph, callee)->name);
        if (states[callee] == UNSEEN) {
            MT_PUSH(arena, path, callee);
            continue;
        }
        left->count--;
        sizes[caller] += sizes[callee];
        if (sizes[caller] > MAX_COPIED_NODES)
            return mt_fail(err, MT_ERR_LIMIT, "inlining would copy more than the limit of %d nodes",
                           MAX_COPIED_NODES);
    }
    return MT_OK;
}

static mt_status import_domain(inliner *in, const mt_node *node, mt_error *err)
{
    int64_t own = mt_node_opset(in->draft, node), outer = mt_scope_opset(in->draft, MT_MAIN, node->domain);
    if (own == outer || !own || node->callee)
        return MT_OK;
    if (!outer)
        mt_edit_set_opset(in->edit, MT_MAIN, node->domain, own);
    else if (!mt_op_is_same(node, own, outer))
        return mt_fail(err, MT_ERR_MODEL,
                       "function '%s' imports opset %" PRId64 " and the model %" PRId64
                       ", and %s differs between them",
                       in->function->name, own, outer, node->op);
    return MT_OK;
}

/* ---- Copying */

static mapping *entry(inliner *in, mappings *map, uint32_t id)
{
    while (map->count <= id)
        MT_PUSH(in->arena, *map, (mapping){0});
    return &map->items[id];
}

static mt_scope_id scope_copy(inliner *in, mt_scope_id scope)
{
    const mapping *found = entry(in, &in->scopes, scope);
    return found->call == in->call->id ? found->copy : MT_NONE;
}

static void map_scope(inliner *in, mt_scope_id scope, mt_scope_id copy)
{
    *entry(in, &in->scopes, scope) = (mapping){.call = in->call->id, .copy = copy};
}

static bool is_mapped(inliner *in, const mt_value *value)
{
    mt_scope_id home = scope_copy(in, value->scope);
    const mapping *found = entry(in, &in->values, value->id);
    return found->call == in->call->id && found->home == home;
}

static void map_value(inliner *in, const mt_value *value, mt_value_id copy)
{
    mt_scope_id home = scope_copy(in, value->scope);
    *entry(in, &in->values, value->id) = (mapping){.call = in->call->id, .copy = copy, .home = home};
}

static void report_copy(const inliner *in, const mt_value *value, mt_value_id copy)
{
    if (in->copied && mt_graph_value(mt_edit_base(in->edit), value->id))
        in->copied(in->context, value->id, copy);
}

/* A symbol in a function may stand for another size in each call. */
static const mt_type *without_symbols(mt_arena *arena, const mt_type *type)
{
    if (!type || type->kind != MT_TENSOR || type->rank <= 0)
        return type;
    mt_dim *dims = MT_NEW_ARRAY(arena, mt_dim, (size_t)type->rank);
    for (int32_t i = 0; i < type->rank; i++)
        dims[i].size = type->dims[i].size;
    return mt_type_tensor(arena, type->dtype, type->rank, dims);
}

static mt_value_id copy_value(inliner *in, mt_value_id id)
{
    const mt_value *value = mt_graph_value(in->draft, id);
    if (!value)
        return MT_NONE;
    mt_scope_id home = scope_copy(in, value->scope);
    if (!home && mt_graph_scope(in->draft, value->scope)->root == MT_MAIN)
        return id; /* the caller's own, read by a body that it passed as an attribute */
    if (is_mapped(in, value))
        return in->values.items[id].copy;

    const mt_type *declared = without_symbols(mt_edit_arena(in->edit), value->declared);
    mt_value_id copy =
        mt_edit_add_value(in->edit, home ? home : in->call->scope,
                          mt_arena_printf(in->arena, "%s/%s", in->prefix, value->name), declared);
    if (declared)
        mt_edit_declare(in->edit, copy, declared);
    if (value->is_initializer)
        mt_edit_set_tensor(in->edit, copy, value->tensor);
    map_value(in, value, copy);
    report_copy(in, value, copy);
    return copy;
}

/* Operands that are left out at the end are dropped. */
static mt_ids copy_operands(inliner *in, const mt_value_id *ids, size_t count)
{
    mt_value_id *copies = MT_NEW_ARRAY(in->arena, mt_value_id, count);
    for (size_t i = 0; i < count; i++)
        copies[i] = copy_value(in, ids[i]);
    while (count && !copies[count - 1] && ids[count - 1])
        count--;
    return (mt_ids){copies, count};
}

static mt_status copy_ports(inliner *in, const mt_port *ports, size_t count, mt_ids *out, mt_error *err)
{
    mt_value_id *copies = MT_NEW_ARRAY(in->arena, mt_value_id, count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = copy_value(in, ports[i].value);
        if (!copies[i])
            return mt_fail(err, MT_ERR_MODEL, "a subgraph in function '%s' gives a value that is left out",
                           in->function->name);
    }
    *out = (mt_ids){copies, count};
    return MT_OK;
}

static unsigned depth_of(const mt_graph *graph, mt_scope_id scope)
{
    unsigned depth = 0;
    while ((scope = mt_graph_scope(graph, scope)->parent))
        depth++;
    return depth;
}

static mt_status copy_nodes(inliner *in, mt_scope_id from, mt_place place, mt_error *err);

static mt_status copy_body(inliner *in, mt_scope_id id, mt_scope_id parent, mt_scope_id *out, mt_error *err)
{
    if (depth_of(in->draft, parent) >= MAX_BODY_DEPTH)
        return mt_fail(err, MT_ERR_LIMIT, "inlining would nest subgraphs deeper than the limit of %d",
                       MAX_BODY_DEPTH);
    const mt_scope *body = mt_graph_scope(in->draft, id);
    mt_scope_id copy = mt_edit_add_body(in->edit, parent, body->origin);
    map_scope(in, id, copy);
    mt_ids inputs, outputs;
    MT_TRY(copy_ports(in, body->inputs, body->input_count, &inputs, err));
    mt_edit_set_scope_inputs(in->edit, copy, inputs);
    MT_TRY(copy_nodes(in, id, (mt_place){.scope = copy}, err));
    MT_TRY(copy_ports(in, body->outputs, body->output_count, &outputs, err));
    mt_edit_set_scope_outputs(in->edit, copy, outputs);
    *out = copy;
    return MT_OK;
}

/* The attribute that gives a reference its value, or NULL if neither the call nor the function has one. */
static const mt_attr *resolve(const inliner *in, const mt_attr *attr)
{
    if (!attr->ref)
        return attr;
    const mt_attr *given = mt_node_attr(in->call, attr->ref);
    for (uint32_t i = 0; !given && i < in->function->default_count; i++)
        if (strcmp(in->function->defaults[i].name, attr->ref) == 0)
            given = &in->function->defaults[i];
    return given && !given->ref && given->kind != MT_ATTR_NONE ? given : NULL;
}

static mt_status copy_attr_bodies(inliner *in, mt_attr *attr, mt_scope_id parent, mt_error *err)
{
    if (attr->kind == MT_ATTR_GRAPH && attr->body)
        return copy_body(in, attr->body, parent, &attr->body, err);
    if (attr->kind != MT_ATTR_GRAPHS)
        return MT_OK;
    mt_scope_id *bodies = MT_NEW_ARRAY(mt_edit_arena(in->edit), mt_scope_id, attr->count);
    for (uint32_t i = 0; i < attr->count; i++)
        MT_TRY(copy_body(in, attr->bodies[i], parent, &bodies[i], err));
    attr->bodies = bodies;
    return MT_OK;
}

static mt_status copy_attrs(inliner *in, const mt_node *node, mt_scope_id parent, mt_attrs *out,
                            mt_error *err)
{
    mt_attr *copies = MT_NEW_ARRAY(in->arena, mt_attr, node->attr_count);
    size_t count = 0;
    for (uint32_t i = 0; i < node->attr_count; i++) {
        const mt_attr *source = resolve(in, &node->attrs[i]);
        if (!source)
            continue;
        copies[count] = *source;
        copies[count].name = node->attrs[i].name;
        MT_TRY(copy_attr_bodies(in, &copies[count++], parent, err));
    }
    *out = (mt_attrs){copies, count};
    return MT_OK;
}

static mt_status copy_node(inliner *in, const mt_node *node, mt_place place, mt_error *err)
{
    /* Bodies passed as attributes multiply in a way that check_growth does not see. */
    if (++in->node_count > MAX_COPIED_NODES)
        return mt_fail(err, MT_ERR_LIMIT, "inlining would copy more than the limit of %d nodes",
                       MAX_COPIED_NODES);
    if (in->node_count % 1024 == 0)
        mt_progress("Inlining functions", in->node_count, 0);
    MT_TRY(import_domain(in, node, err));

    mt_node_spec spec = {
        .op = node->op, .domain = node->domain, .callee = node->callee, .origin = node->origin};
    spec.name = *node->name ? mt_arena_printf(in->arena, "%s/%s", in->prefix, node->name) : "";
    spec.inputs = copy_operands(in, node->inputs, node->input_count);
    MT_TRY(copy_attrs(in, node, place.scope, &spec.attrs, err));
    spec.outputs = copy_operands(in, node->outputs, node->output_count);
    mt_node_id copy = mt_edit_add_node(in->edit, place, &spec);
    if (node->callee)
        MT_PUSH(in->arena, in->pending, copy);
    return MT_OK;
}

static mt_status copy_nodes(inliner *in, mt_scope_id from, mt_place place, mt_error *err)
{
    MT_EACH_NODE_IN (node, in->draft, from)
        MT_TRY(copy_node(in, node, place, err));
    return MT_OK;
}

/* ---- One call */

/* The copies make the call's own outputs, where they can. */
static void bind_operands(inliner *in)
{
    map_scope(in, in->function->id, in->call->scope);
    for (uint32_t i = 0; i < in->function->input_count; i++) {
        const mt_value *formal = mt_graph_value(in->draft, in->function->inputs[i].value);
        if (formal)
            map_value(in, formal, i < in->call->input_count ? in->call->inputs[i] : MT_NONE);
    }
    for (uint32_t i = 0; i < in->call->output_count && i < in->function->output_count; i++) {
        const mt_value *formal = mt_graph_value(in->draft, in->function->outputs[i].value);
        if (!formal || !formal->producer || !in->call->outputs[i] || is_mapped(in, formal))
            continue;
        map_value(in, formal, in->call->outputs[i]);
        report_copy(in, formal, in->call->outputs[i]);
    }
}

/* An output that is an input, or the same value as another output, needs a node of its own. */
static mt_status forward_outputs(inliner *in, mt_place place, mt_error *err)
{
    for (uint32_t i = 0; i < in->call->output_count; i++) {
        const mt_value *output = mt_node_output(in->draft, in->call, i);
        if (!output || output->producer)
            continue;
        mt_value_id source =
            i < in->function->output_count ? copy_value(in, in->function->outputs[i].value) : MT_NONE;
        if (!source)
            return mt_fail(err, MT_ERR_MODEL, "function '%s' gives nothing for '%s', output %u of its call",
                           in->function->name, output->name, i);
        if (!mt_scope_opset(in->draft, MT_MAIN, ""))
            mt_edit_set_opset(in->edit, MT_MAIN, "", mt_op_newest_opset(""));
        mt_edit_add_node(
            in->edit, place,
            &(mt_node_spec){.op = "Identity", .inputs = MT_IDS(source), .outputs = MT_IDS(output->id)});
    }
    return MT_OK;
}

static mt_status expand(inliner *in, const mt_node *call, mt_error *err)
{
    mt_node *original = mt_arena_copy(in->arena, call, 1, sizeof *call);
    original->outputs = mt_arena_copy(in->arena, call->outputs, call->output_count, sizeof *call->outputs);
    in->call = original;
    in->function = mt_graph_scope(in->draft, call->callee);
    in->prefix = *call->name && strlen(call->name) <= MAX_PREFIX ? call->name : in->function->name;

    bind_operands(in);
    mt_edit_set_outputs(in->edit, original->id, (mt_ids){0});
    mt_place place = mt_edit_before(in->edit, original->id);
    MT_TRY(copy_nodes(in, in->function->id, place, err));
    MT_TRY(forward_outputs(in, place, err));
    mt_edit_remove_node(in->edit, original->id);
    return MT_OK;
}

/* ---- The whole model */

/* Drops the import of each function's domain, unless a node that is no call still needs it. */
static void remove_functions(inliner *in, const mt_id_list *functions)
{
    const mt_scope *main_scope = mt_graph_scope(in->draft, MT_MAIN);
    size_t count = main_scope->opset_count;
    const mt_opset *imports = mt_arena_copy(in->arena, main_scope->opsets, count, sizeof *imports);
    bool *unused = MT_NEW_ARRAY(in->arena, bool, count);
    for (size_t f = 0; f < functions->count; f++) {
        const char *domain = mt_graph_scope(in->draft, functions->items[f])->domain;
        for (size_t i = 0; i < count && *domain; i++)
            unused[i] |= strcmp(imports[i].domain, domain) == 0;
        mt_edit_remove_function(in->edit, functions->items[f]);
    }
    MT_EACH_NODE (node, in->draft)
        for (size_t i = 0; i < count && *node->domain; i++)
            unused[i] &= strcmp(imports[i].domain, node->domain) != 0;
    for (size_t i = 0; i < count; i++)
        if (unused[i])
            mt_edit_set_opset(in->edit, MT_MAIN, imports[i].domain, 0);
}

static mt_id_list list_functions(mt_arena *arena, const mt_graph *graph)
{
    mt_id_list functions = {0};
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind == MT_SCOPE_FUNCTION)
            MT_PUSH(arena, functions, scope->id);
    return functions;
}

static mt_status inline_all(inliner *in, mt_error *err)
{
    mt_id_list functions = list_functions(in->arena, in->draft);
    if (!functions.count)
        return MT_OK;
    MT_TRY(check_growth(in->arena, in->draft, err));
    MT_EACH_NODE (node, in->draft)
        if (node->callee && mt_graph_scope(in->draft, node->scope)->root == MT_MAIN)
            MT_PUSH(in->arena, in->pending, node->id);
    for (size_t i = 0; i < in->pending.count; i++) {
        /* One in a body that was passed as an attribute has gone with that body. */
        const mt_node *call = mt_graph_node(in->draft, in->pending.items[i]);
        if (call)
            MT_TRY(expand(in, call, err));
    }
    remove_functions(in, &functions);
    return MT_OK;
}

mt_status mt_inline_calls(mt_edit *edit,
                          void (*copied)(void *context, mt_value_id original, mt_value_id copy),
                          void *context, mt_error *err)
{
    mt_scratch scratch;
    inliner in = {.edit = edit,
                  .draft = mt_edit_draft(edit),
                  .arena = mt_scratch_open(&scratch),
                  .copied = copied,
                  .context = context};
    mt_status status = inline_all(&in, err);
    mt_scratch_close(&scratch);
    return status;
}
