#include "core/diff/differ.h"

#include "core/base/text.h"
#include "core/graph/query.h"

#include <inttypes.h>
#include <string.h>

enum { SMALL_CONSTANT = 64 };

void mt_differ_add(mt_differ *d, mt_diff_subject subject, mt_scope_id scope, mt_difference entry)
{
    entry.scope = mt_scope_path(d->arena, entry.change == MT_DIFF_REMOVED ? d->before : d->after, scope);
    entry.detail = entry.detail ? entry.detail : "";
    entry.group = entry.group ? entry.group : entry.kind;
    MT_PUSH(d->arena, d->diff.of[subject], entry);
    d->diff.count++;
}

const char *mt_differ_arrow(mt_differ *d, const char *from, const char *to)
{
    return mt_arena_printf(d->arena, "%s -> %s", from, to);
}

static void add_name(mt_differ *d, const char *kind, mt_scope_id scope, const char *was, const char *now)
{
    mt_differ_add(d, MT_DIFF_NAME, scope,
                  (mt_difference){MT_DIFF_CHANGED, kind, now,
                                  .detail = mt_arena_printf(d->arena, "was %s", was), .near = was});
}

void mt_differ_add_rename(mt_differ *d, const mt_value *old, const mt_value *new)
{
    bool is_port = (old->is_input && new->is_input) || (old->output_count && new->output_count);
    if (!is_port && strcmp(old->name, new->name) != 0)
        add_name(d, new->tensor ? "weight" : "value", new->scope, old->name, new->name);
}

static const char *type_text(mt_differ *d, const mt_type *type)
{
    return mt_arena_printf(d->arena, "%s%s", mt_type_text(d->arena, type), mt_shape_text(d->arena, type));
}

/* A shape that stays the same is left out. */
static const char *type_change(mt_differ *d, const mt_type *from, const mt_type *to)
{
    const char *was = mt_type_text(d->arena, from), *now = mt_type_text(d->arena, to);
    if (strcmp(was, now) != 0 && strcmp(mt_shape_text(d->arena, from), mt_shape_text(d->arena, to)) == 0)
        return mt_differ_arrow(d, was, now);
    return mt_differ_arrow(d, type_text(d, from), type_text(d, to));
}

static const char *type_group(mt_differ *d, const mt_type *from, const mt_type *to)
{
    const char *was = mt_type_text(d->arena, from), *now = mt_type_text(d->arena, to);
    return strcmp(was, now) == 0 ? "shape" : mt_differ_arrow(d, was, now);
}

/* What inference knows of the elements is left out: it follows from weights, which are compared themselves.
 */
static bool same_type(const mt_type *a, const mt_type *b)
{
    if (!a || !b)
        return a == b;
    mt_type left = *a, right = *b;
    left.elements = right.elements = NULL;
    left.element_count = right.element_count = 0;
    return mt_type_equal(&left, &right);
}

/* ---- The model and its scopes */

static const char *number_text(mt_differ *d, int64_t number)
{
    return mt_arena_printf(d->arena, "%" PRId64, number);
}

static void diff_imports(mt_differ *d, const mt_scope *old, const mt_scope *new)
{
    for (uint32_t i = 0; i < old->opset_count; i++) {
        const mt_opset *was = &old->opsets[i];
        if (!mt_scope_opset(d->after, new->id, was->domain))
            mt_differ_add(d, MT_DIFF_MODEL, old->id,
                          (mt_difference){MT_DIFF_REMOVED, "opset", *was->domain ? was->domain : "ai.onnx",
                                          .detail = number_text(d, was->version)});
    }
    for (uint32_t i = 0; i < new->opset_count; i++) {
        const char *domain = new->opsets[i].domain;
        int64_t was = mt_scope_opset(d->before, old->id, domain),
                now = mt_scope_opset(d->after, new->id, domain);
        if (was != now)
            mt_differ_add(
                d, MT_DIFF_MODEL, new->id,
                (mt_difference){was ? MT_DIFF_CHANGED : MT_DIFF_ADDED, "opset", *domain ? domain : "ai.onnx",
                                .detail = was ? mt_differ_arrow(d, number_text(d, was), number_text(d, now))
                                              : number_text(d, now)});
    }
}

static void add_change(mt_text *text, const char *what, const char *from, const char *to)
{
    mt_text_printf(text, "%s%s: %s -> %s", text->length ? "; " : "", what, from, to);
}

typedef struct {
    const mt_attr *items;
    uint32_t count;
} attr_list;

/* Lists mostly agree in their order, so the search starts at the same place. */
static const mt_attr *find_attr(attr_list list, const char *name, uint32_t start)
{
    for (uint32_t i = 0; i < list.count; i++)
        if (strcmp(list.items[(start + i) % list.count].name, name) == 0)
            return &list.items[(start + i) % list.count];
    return NULL;
}

static void diff_attrs(mt_differ *d, attr_list old, attr_list new, mt_text *text)
{
    for (uint32_t i = 0; i < old.count; i++) {
        const mt_attr *was = &old.items[i], *now = find_attr(new, was->name, i);
        if (now && mt_attr_same(was, now))
            continue;
        const char *from = mt_attr_brief(d->arena, was), *to = now ? mt_attr_brief(d->arena, now) : "absent";
        add_change(text, was->name, from, strcmp(from, to) == 0 ? "other contents" : to);
    }
    for (uint32_t i = 0; i < new.count; i++)
        if (!find_attr(old, new.items[i].name, i))
            add_change(text, new.items[i].name, "absent", mt_attr_brief(d->arena, &new.items[i]));
}

typedef struct {
    const mt_graph *graph;
    const uint32_t *counterparts; /* of that model's values */
    mt_scope_id scope;
    const mt_port *ports;
    uint32_t count;
} port_list;

static const mt_value *port_value(port_list list, uint32_t index)
{
    return mt_graph_value(list.graph, list.ports[index].value);
}

static const mt_value *namesake_in(port_list list, const mt_value *value)
{
    return value ? mt_graph_resolve(list.graph, list.scope, value->name) : NULL;
}

/* For each port of `list`, the place in `other`, from 1, of the one with its name or else of its counterpart;
 * or 0. */
static uint32_t *find_ports(mt_differ *d, port_list list, port_list other)
{
    for (uint32_t i = other.count; i-- > 0;)
        d->places[other.ports[i].value] = i + 1;
    uint32_t *found = MT_NEW_ARRAY(d->arena, uint32_t, list.count);
    for (uint32_t i = 0; i < list.count; i++) {
        const mt_value *value = port_value(list, i), *facing = i < other.count ? port_value(other, i) : NULL;
        const mt_value *namesake = namesake_in(other, value);
        if (value && facing && strcmp(value->name, facing->name) == 0)
            found[i] = i + 1;
        else if (namesake && d->places[namesake->id])
            found[i] = d->places[namesake->id];
        else if (value && list.counterparts[value->id])
            found[i] = facing && facing->id == list.counterparts[value->id]
                           ? i + 1
                           : d->places[list.counterparts[value->id]];
    }
    for (uint32_t i = 0; i < other.count; i++)
        d->places[other.ports[i].value] = 0;
    return found;
}

static const mt_type *port_type(const mt_value *value)
{
    return value->declared ? value->declared : value->type;
}

static void diff_ports(mt_differ *d, const char *kind, port_list old, port_list new)
{
    const uint32_t *in_new = find_ports(d, old, new), *in_old = find_ports(d, new, old);
    for (uint32_t i = 0; i < old.count; i++) {
        const mt_value *was = port_value(old, i);
        if (was && !in_new[i])
            mt_differ_add(
                d, MT_DIFF_INTERFACE, old.scope,
                (mt_difference){MT_DIFF_REMOVED, kind, was->name, .detail = type_text(d, port_type(was))});
    }
    uint32_t last = 0;
    for (uint32_t i = 0; i < new.count; i++) {
        const mt_value *now = port_value(new, i), *was = in_old[i] ? port_value(old, in_old[i] - 1) : NULL;
        if (!now)
            continue;
        mt_text text = {.arena = d->arena};
        if (!was)
            mt_text_add(&text, type_text(d, port_type(now)));
        else if (!same_type(port_type(was), port_type(now)))
            mt_text_add(&text, type_change(d, port_type(was), port_type(now)));
        if (was && in_old[i] <= last)
            add_change(&text, "place", number_text(d, in_old[i] - 1), number_text(d, i));
        bool renamed = was && strcmp(was->name, now->name) != 0;
        /* Only the model's own callers go by name. */
        if (renamed && new.scope == MT_MAIN)
            add_change(&text, "name", was->name, now->name);
        else if (renamed)
            add_name(d, kind, new.scope, was->name, now->name);
        if (text.length)
            mt_differ_add(d, MT_DIFF_INTERFACE, new.scope,
                          (mt_difference){was ? MT_DIFF_CHANGED : MT_DIFF_ADDED, kind, now->name,
                                          .detail = text.chars, .near = was ? was->name : NULL});
        last = in_old[i] > last ? in_old[i] : last;
    }
}

static bool is_reordered(const mt_differ *d, const mt_scope *new)
{
    const mt_node *last = NULL;
    MT_EACH_NODE_IN (node, d->after, new->id) {
        const mt_node *old = mt_graph_node(d->before, d->match.nodes.back[node->id]);
        if (old && last && old->position < last->position)
            return true;
        last = old ? old : last;
    }
    return false;
}

static void diff_scope(mt_differ *d, const mt_scope *old, const mt_scope *new)
{
    diff_imports(d, old, new);
    mt_text text = {.arena = d->arena};
    diff_attrs(d, (attr_list){old->defaults, old->default_count},
               (attr_list){new->defaults, new->default_count}, &text);
    if (text.length)
        mt_differ_add(d, MT_DIFF_MODEL, MT_MAIN,
                      (mt_difference){MT_DIFF_CHANGED, "function", new->name, .detail = text.chars});
    if (is_reordered(d, new))
        mt_differ_add(
            d, MT_DIFF_MODEL, new->id,
            (mt_difference){MT_DIFF_CHANGED, "order", "nodes", .detail = "some stand in another order"});
    diff_ports(d, "input",
               (port_list){d->before, d->match.values.forward, old->id, old->inputs, old->input_count},
               (port_list){d->after, d->match.values.back, new->id, new->inputs, new->input_count});
    diff_ports(d, "output",
               (port_list){d->before, d->match.values.forward, old->id, old->outputs, old->output_count},
               (port_list){d->after, d->match.values.back, new->id, new->outputs, new->output_count});
}

static void diff_scopes(mt_differ *d)
{
    int64_t was = mt_graph_ir_version(d->before), now = mt_graph_ir_version(d->after);
    if (was != now)
        mt_differ_add(
            d, MT_DIFF_MODEL, MT_MAIN,
            (mt_difference){MT_DIFF_CHANGED, "version", "IR",
                            .detail = mt_differ_arrow(d, number_text(d, was), number_text(d, now))});
    MT_EACH_SCOPE (old, d->before)
        if (old->kind == MT_SCOPE_FUNCTION && !d->match.scopes.forward[old->id])
            mt_differ_add(d, MT_DIFF_MODEL, MT_MAIN, (mt_difference){MT_DIFF_REMOVED, "function", old->name});
    MT_EACH_SCOPE (new, d->after) {
        const mt_scope *old = mt_graph_scope(d->before, d->match.scopes.back[new->id]);
        if (old)
            diff_scope(d, old, new);
        else if (new->kind == MT_SCOPE_FUNCTION)
            mt_differ_add(d, MT_DIFF_MODEL, MT_MAIN, (mt_difference){MT_DIFF_ADDED, "function", new->name});
    }
}

/* ---- Nodes */

static const char *value_name(const mt_value *value)
{
    return value ? value->name : "none";
}

static const char *op_text(mt_differ *d, const mt_node *node)
{
    return *node->domain ? mt_arena_printf(d->arena, "%s.%s", node->domain, node->op) : node->op;
}

/* Whether a row for what was added or removed tells all: the name is the same, or the few numbers are. */
static bool is_stand_in(const mt_differ *d, const mt_value *was, const mt_value *now)
{
    if (d->match.values.forward[was->id] && d->match.values.back[now->id])
        return false;
    if (was->tensor && now->tensor && was->tensor->count <= SMALL_CONSTANT)
        return mt_tensor_compare(was->tensor, now->tensor).same;
    return strcmp(was->name, now->name) == 0;
}

/* True if each change follows from a value that only one model has, as where a Cast was put in. */
static bool diff_inputs(mt_differ *d, const mt_node *old, const mt_node *new, mt_text *text)
{
    bool follows = true;
    for (uint32_t i = 0; i < old->input_count || i < new->input_count; i++) {
        const mt_value *was = mt_node_input(d->before, old, i), *now = mt_node_input(d->after, new, i);
        if (was && now ? d->match.values.forward[was->id] == now->id || is_stand_in(d, was, now) : was == now)
            continue;
        bool same_name = was && now && strcmp(was->name, now->name) == 0;
        add_change(text, mt_arena_printf(d->arena, "input %u", i), value_name(was),
                   same_name ? "another value of that name" : value_name(now));
        follows &= was && now && !(d->match.values.forward[was->id] && d->match.values.back[now->id]);
    }
    return follows;
}

/* Whether both models have an output of its name. */
static bool is_shared_output(const mt_value *value, const mt_graph *other, mt_scope_id scope)
{
    const mt_value *namesake = value->output_count ? mt_graph_resolve(other, scope, value->name) : NULL;
    return namesake && namesake->output_count;
}

/* A new name is only that, unless it moves an output of the scope from one node to another. */
static void diff_outputs(mt_differ *d, const mt_node *old, const mt_node *new, mt_text *text)
{
    for (uint32_t i = 0; i < old->output_count || i < new->output_count; i++) {
        const mt_value *was = mt_node_output(d->before, old, i), *now = mt_node_output(d->after, new, i);
        if (was && now ? strcmp(was->name, now->name) == 0 : was == now)
            continue;
        if (!was || !now || is_shared_output(was, d->after, new->scope) ||
            is_shared_output(now, d->before, old->scope))
            add_change(text, mt_arena_printf(d->arena, "output %u", i), value_name(was), value_name(now));
        else if (!was->tensor || !now->tensor)
            mt_differ_add_rename(d, was, now);
    }
}

/* Its data is then compared as a weight, and only once. */
static bool is_plain_constant(const mt_graph *graph, const mt_node *node)
{
    const mt_value *output = mt_node_output(graph, node, 0);
    return output && output->tensor && node->attr_count == 1;
}

static void diff_node(mt_differ *d, const mt_node *old, const mt_node *new)
{
    mt_text text = {.arena = d->arena};
    const mt_scope *old_callee = mt_graph_scope(d->before, old->callee);
    const mt_scope *new_callee = mt_graph_scope(d->after, new->callee);
    if (strcmp(old->op, new->op) != 0 || strcmp(old->domain, new->domain) != 0)
        add_change(&text, "operator", op_text(d, old), op_text(d, new));
    else if (old_callee && new_callee && strcmp(old_callee->overload, new_callee->overload) != 0)
        add_change(&text, "overload", old_callee->overload, new_callee->overload);
    bool same_operator = !text.length, follows = diff_inputs(d, old, new, &text);
    size_t rewired = text.length;
    diff_outputs(d, old, new, &text);
    if (!is_plain_constant(d->before, old) || !is_plain_constant(d->after, new))
        diff_attrs(d, (attr_list){old->attrs, old->attr_count}, (attr_list){new->attrs, new->attr_count},
                   &text);
    if (text.length)
        mt_differ_add(
            d, MT_DIFF_NODE, new->scope,
            (mt_difference){
                MT_DIFF_CHANGED, op_text(d, new), mt_display_name(d->after, new), .detail = text.chars,
                .group = same_operator && follows && text.length == rewired ? "with a new neighbour" : NULL,
                .near = mt_display_name(d->before, old)});
}

static void add_node(mt_differ *d, mt_diff_change change, const mt_node *node)
{
    const mt_graph *graph = change == MT_DIFF_REMOVED ? d->before : d->after;
    const mt_value *input = mt_node_input(graph, node, 0), *output = mt_node_output(graph, node, 0);
    const char *detail =
        output ? mt_arena_printf(d->arena, "gives %s %s", output->name, type_text(d, output->type)) : NULL;
    mt_differ_add(d, MT_DIFF_NODE, node->scope,
                  (mt_difference){change, op_text(d, node), mt_display_name(graph, node), .detail = detail,
                                  .near = input ? input->name : NULL});
}

static void diff_output_types(mt_differ *d, const mt_node *old, const mt_node *new)
{
    for (uint32_t i = 0; i < new->output_count; i++) {
        const mt_value *was = mt_node_output(d->before, old, i), *now = mt_node_output(d->after, new, i);
        if (was && now && !(was->tensor && now->tensor) && !same_type(was->type, now->type))
            mt_differ_add(d, MT_DIFF_TYPE, new->scope,
                          (mt_difference){MT_DIFF_CHANGED, "value", now->name,
                                          .detail = type_change(d, was->type, now->type),
                                          .group = type_group(d, was->type, now->type), .near = was->name});
    }
}

/* What is inside a node or a function that was added or removed is not listed. */
static void diff_nodes(mt_differ *d)
{
    MT_EACH_NODE (old, d->before)
        if (!d->match.nodes.forward[old->id] && d->match.scopes.forward[old->scope])
            add_node(d, MT_DIFF_REMOVED, old);
    MT_EACH_NODE (new, d->after) {
        const mt_node *old = mt_graph_node(d->before, d->match.nodes.back[new->id]);
        if (!old) {
            if (d->match.scopes.back[new->scope])
                add_node(d, MT_DIFF_ADDED, new);
            continue;
        }
        if (strcmp(old->name, new->name) != 0)
            add_name(d, "node", new->scope, *old->name ? old->name : "unnamed",
                     mt_display_name(d->after, new));
        diff_node(d, old, new);
        diff_output_types(d, old, new);
    }
}

mt_status mt_diff_graphs(mt_arena *arena, const mt_graph *before, const mt_graph *after, mt_diff *out,
                         mt_error *err)
{
    mt_differ d = {
        .arena = arena, .before = before, .after = after, .match = mt_match_graphs(arena, before, after)};
    d.places =
        MT_NEW_ARRAY(arena, uint32_t, (size_t)mt_graph_value_limit(before) + mt_graph_value_limit(after));
    diff_scopes(&d);
    diff_nodes(&d);
    mt_differ_weights(&d);
    MT_TRY(mt_files_intact(mt_graph_source(before)->files, err));
    MT_TRY(mt_files_intact(mt_graph_source(after)->files, err));
    *out = d.diff;
    return MT_OK;
}
