#include "core/graph/diff.h"

#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/match.h"
#include "core/graph/query.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    mt_arena *arena;
    const mt_graph *before, *after;
    mt_match match;
    mt_pairs values;
    uint32_t *places; /* by value id of either model; all zero between uses */
    mt_diff diff;
} differ;

/* The entry's scope is one of the model that has it. */
static mt_difference *add(differ *d, mt_diff_subject subject, mt_scope_id scope, mt_difference entry)
{
    entry.scope = mt_scope_path(d->arena, entry.change == MT_DIFF_REMOVED ? d->before : d->after, scope);
    entry.detail = entry.detail ? entry.detail : "";
    MT_PUSH(d->arena, d->diff.of[subject], entry);
    d->diff.count++;
    return &d->diff.of[subject].items[d->diff.of[subject].count - 1];
}

static const char *arrow(differ *d, const char *from, const char *to)
{
    return mt_arena_printf(d->arena, "%s -> %s", from, to);
}

static const char *type_text(differ *d, const mt_type *type)
{
    return mt_arena_printf(d->arena, "%s%s", mt_type_text(d->arena, type), mt_shape_text(d->arena, type));
}

/* A shape that stays the same is left out. */
static const char *type_change(differ *d, const mt_type *from, const mt_type *to)
{
    const char *was = mt_type_text(d->arena, from), *now = mt_type_text(d->arena, to);
    if (strcmp(was, now) != 0 && strcmp(mt_shape_text(d->arena, from), mt_shape_text(d->arena, to)) == 0)
        return arrow(d, was, now);
    return arrow(d, type_text(d, from), type_text(d, to));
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

/* ---- Pairing values */

static const mt_value *counterpart(const differ *d, const mt_value *value)
{
    return value ? mt_graph_value(d->after, d->values.forward[value->id]) : NULL;
}

static void pair_values(differ *d, const mt_value *old, const mt_value *new)
{
    if (!old || !new || d->values.forward[old->id] || d->values.back[new->id])
        return;
    d->values.forward[old->id] = new->id;
    d->values.back[new->id] = old->id;
}

/* What a node makes is paired through the node; any other value by name; and a weight that was renamed,
 * through a reader. */
static void match_values(differ *d)
{
    d->values.forward = MT_NEW_ARRAY(d->arena, uint32_t, mt_graph_value_limit(d->before));
    d->values.back = MT_NEW_ARRAY(d->arena, uint32_t, mt_graph_value_limit(d->after));
    MT_EACH_NODE (node, d->before) {
        const mt_node *other = mt_graph_node(d->after, d->match.nodes.forward[node->id]);
        for (uint32_t i = 0; other && i < node->output_count; i++)
            pair_values(d, mt_node_output(d->before, node, i), mt_node_output(d->after, other, i));
    }
    MT_EACH_VALUE (value, d->before) {
        mt_scope_id scope = d->match.scopes.forward[value->scope];
        const mt_value *other =
            scope && !counterpart(d, value) ? mt_graph_resolve(d->after, scope, value->name) : NULL;
        if (other && other->scope == scope && !value->tensor == !other->tensor)
            pair_values(d, value, other);
    }
    MT_EACH_NODE (node, d->before) {
        const mt_node *other = mt_graph_node(d->after, d->match.nodes.forward[node->id]);
        for (uint32_t i = 0; other && i < node->input_count; i++) {
            const mt_value *old = mt_node_input(d->before, node, i), *new = mt_node_input(d->after, other, i);
            if (old && new && old->tensor &&new->tensor)
                pair_values(d, old, new);
        }
    }
}

/* ---- The model and its scopes */

static const char *version_text(differ *d, int64_t version)
{
    return mt_arena_printf(d->arena, "%" PRId64, version);
}

static void diff_imports(differ *d, const mt_scope *old, const mt_scope *new)
{
    for (uint32_t i = 0; i < old->opset_count; i++) {
        const mt_opset *was = &old->opsets[i];
        if (!mt_scope_opset(d->after, new->id, was->domain))
            add(d, MT_DIFF_MODEL, old->id,
                (mt_difference){MT_DIFF_REMOVED, "opset", *was->domain ? was->domain : "ai.onnx",
                                .detail = version_text(d, was->version)});
    }
    for (uint32_t i = 0; i < new->opset_count; i++) {
        const char *domain = new->opsets[i].domain;
        int64_t was = mt_scope_opset(d->before, old->id, domain),
                now = mt_scope_opset(d->after, new->id, domain);
        if (was != now)
            add(d, MT_DIFF_MODEL, new->id,
                (mt_difference){was ? MT_DIFF_CHANGED : MT_DIFF_ADDED, "opset", *domain ? domain : "ai.onnx",
                                .detail = was ? arrow(d, version_text(d, was), version_text(d, now))
                                              : version_text(d, now)});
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

static void diff_attrs(differ *d, attr_list old, attr_list new, mt_text *text)
{
    for (uint32_t i = 0; i < old.count; i++) {
        const mt_attr *was = &old.items[i], *now = find_attr(new, was->name, i);
        if (!now || !mt_attr_same(was, now))
            add_change(text, was->name, mt_attr_brief(d->arena, was),
                       now ? mt_attr_brief(d->arena, now) : "absent");
    }
    for (uint32_t i = 0; i < new.count; i++)
        if (!find_attr(old, new.items[i].name, i))
            add_change(text, new.items[i].name, "absent", mt_attr_brief(d->arena, &new.items[i]));
}

typedef struct {
    const mt_graph *graph;
    mt_scope_id scope;
    const mt_port *ports;
    uint32_t count;
} port_list;

static const mt_value *port_value(port_list list, uint32_t index)
{
    return mt_graph_value(list.graph, list.ports[index].value);
}

/* For each port of `list`, the place of the one of that name in `other`, from 1; or 0. */
static uint32_t *find_ports(differ *d, port_list list, port_list other)
{
    for (uint32_t i = other.count; i-- > 0;)
        d->places[other.ports[i].value] = i + 1;
    uint32_t *found = MT_NEW_ARRAY(d->arena, uint32_t, list.count);
    for (uint32_t i = 0; i < list.count; i++) {
        const mt_value *value = port_value(list, i), *facing = i < other.count ? port_value(other, i) : NULL;
        const mt_value *namesake = value ? mt_graph_resolve(other.graph, other.scope, value->name) : NULL;
        if (value && facing && strcmp(value->name, facing->name) == 0)
            found[i] = i + 1;
        else if (namesake)
            found[i] = d->places[namesake->id];
    }
    for (uint32_t i = 0; i < other.count; i++)
        d->places[other.ports[i].value] = 0;
    return found;
}

static const mt_type *port_type(const mt_value *value)
{
    return value->declared ? value->declared : value->type;
}

static void diff_ports(differ *d, const char *kind, port_list old, port_list new)
{
    const uint32_t *in_new = find_ports(d, old, new), *in_old = find_ports(d, new, old);
    for (uint32_t i = 0; i < old.count; i++) {
        const mt_value *was = port_value(old, i);
        if (was && !in_new[i])
            add(d, MT_DIFF_INTERFACE, old.scope,
                (mt_difference){MT_DIFF_REMOVED, kind, was->name, .detail = type_text(d, port_type(was))});
    }
    uint32_t last = 0;
    for (uint32_t i = 0; i < new.count; i++) {
        const mt_value *now = port_value(new, i), *was = in_old[i] ? port_value(old, in_old[i] - 1) : NULL;
        if (!now)
            continue;
        mt_difference entry = {was ? MT_DIFF_CHANGED : MT_DIFF_ADDED, kind, now->name};
        if (!was)
            entry.detail = type_text(d, port_type(now));
        else if (!same_type(port_type(was), port_type(now)))
            entry.detail = type_change(d, port_type(was), port_type(now));
        else if (in_old[i] <= last)
            entry.detail = mt_arena_printf(d->arena, "place: %u -> %u", in_old[i] - 1, i);
        if (entry.detail)
            add(d, MT_DIFF_INTERFACE, new.scope, entry);
        last = in_old[i] > last ? in_old[i] : last;
    }
}

static bool is_reordered(const differ *d, const mt_scope *new)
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

static void diff_scope(differ *d, const mt_scope *old, const mt_scope *new)
{
    diff_imports(d, old, new);
    mt_text text = {.arena = d->arena};
    diff_attrs(d, (attr_list){old->defaults, old->default_count},
               (attr_list){new->defaults, new->default_count}, &text);
    if (text.length)
        add(d, MT_DIFF_MODEL, MT_MAIN,
            (mt_difference){MT_DIFF_CHANGED, "function", new->name, .detail = text.chars});
    if (is_reordered(d, new))
        add(d, MT_DIFF_MODEL, new->id,
            (mt_difference){MT_DIFF_CHANGED, "order", "nodes", .detail = "some stand in another order"});
    diff_ports(d, "input", (port_list){d->before, old->id, old->inputs, old->input_count},
               (port_list){d->after, new->id, new->inputs, new->input_count});
    diff_ports(d, "output", (port_list){d->before, old->id, old->outputs, old->output_count},
               (port_list){d->after, new->id, new->outputs, new->output_count});
}

static void diff_scopes(differ *d)
{
    int64_t was = mt_graph_ir_version(d->before), now = mt_graph_ir_version(d->after);
    if (was != now)
        add(d, MT_DIFF_MODEL, MT_MAIN,
            (mt_difference){MT_DIFF_CHANGED, "version", "IR",
                            .detail = arrow(d, version_text(d, was), version_text(d, now))});
    MT_EACH_SCOPE (old, d->before)
        if (old->kind == MT_SCOPE_FUNCTION && !d->match.scopes.forward[old->id])
            add(d, MT_DIFF_MODEL, MT_MAIN, (mt_difference){MT_DIFF_REMOVED, "function", old->name});
    MT_EACH_SCOPE (new, d->after) {
        const mt_scope *old = mt_graph_scope(d->before, d->match.scopes.back[new->id]);
        if (old)
            diff_scope(d, old, new);
        else if (new->kind == MT_SCOPE_FUNCTION)
            add(d, MT_DIFF_MODEL, MT_MAIN, (mt_difference){MT_DIFF_ADDED, "function", new->name});
    }
}

/* ---- Nodes */

static const char *value_name(const mt_value *value)
{
    return value ? value->name : "none";
}

static const char *op_text(differ *d, const mt_node *node)
{
    return *node->domain ? mt_arena_printf(d->arena, "%s.%s", node->domain, node->op) : node->op;
}

static void diff_operands(differ *d, const mt_node *old, const mt_node *new, bool outputs, mt_text *text)
{
    const mt_value *(*operand)(const mt_graph *, const mt_node *, size_t) =
        outputs ? mt_node_output : mt_node_input;
    uint32_t old_count = outputs ? old->output_count : old->input_count;
    uint32_t new_count = outputs ? new->output_count : new->input_count;
    for (uint32_t i = 0; i < old_count || i < new_count; i++) {
        const mt_value *was = operand(d->before, old, i), *now = operand(d->after, new, i);
        if (!was != !now || strcmp(value_name(was), value_name(now)) != 0)
            add_change(text, mt_arena_printf(d->arena, "%s %u", outputs ? "output" : "input", i),
                       value_name(was), value_name(now));
    }
}

/* Its data is then compared as a weight, and only once. */
static bool is_plain_constant(const mt_graph *graph, const mt_node *node)
{
    const mt_value *output = mt_node_output(graph, node, 0);
    return output && output->tensor && node->attr_count == 1;
}

static const char *node_changes(differ *d, const mt_node *old, const mt_node *new)
{
    mt_text text = {.arena = d->arena};
    const mt_scope *old_callee = mt_graph_scope(d->before, old->callee);
    const mt_scope *new_callee = mt_graph_scope(d->after, new->callee);
    if (strcmp(old->op, new->op) != 0 || strcmp(old->domain, new->domain) != 0)
        add_change(&text, "operator", op_text(d, old), op_text(d, new));
    else if (old_callee && new_callee && strcmp(old_callee->overload, new_callee->overload) != 0)
        add_change(&text, "overload", old_callee->overload, new_callee->overload);
    if (strcmp(old->name, new->name) != 0)
        add_change(&text, "name", *old->name ? old->name : "none", *new->name ? new->name : "none");
    diff_operands(d, old, new, false, &text);
    diff_operands(d, old, new, true, &text);
    if (!is_plain_constant(d->before, old) || !is_plain_constant(d->after, new))
        diff_attrs(d, (attr_list){old->attrs, old->attr_count}, (attr_list){new->attrs, new->attr_count},
                   &text);
    return text.length ? text.chars : NULL;
}

static void add_node(differ *d, mt_diff_change change, const mt_node *node, const char *detail)
{
    const mt_value *output = mt_node_output(change == MT_DIFF_REMOVED ? d->before : d->after, node, 0);
    if (!detail && output)
        detail = mt_arena_printf(d->arena, "gives %s %s", output->name, type_text(d, output->type));
    const char *name = *node->name || !output ? node->name : output->name;
    add(d, MT_DIFF_NODE, node->scope, (mt_difference){change, op_text(d, node), name, .detail = detail});
}

static void diff_output_types(differ *d, const mt_node *old, const mt_node *new)
{
    for (uint32_t i = 0; i < new->output_count; i++) {
        const mt_value *was = mt_node_output(d->before, old, i), *now = mt_node_output(d->after, new, i);
        if (was && now && !(was->tensor && now->tensor) && !same_type(was->type, now->type))
            add(d, MT_DIFF_TYPE, new->scope,
                (mt_difference){MT_DIFF_CHANGED, "value", now->name,
                                .detail = type_change(d, was->type, now->type)});
    }
}

/* What is inside a node or a function that was added or removed is not listed. */
static void diff_nodes(differ *d)
{
    MT_EACH_NODE (old, d->before)
        if (!d->match.nodes.forward[old->id] && d->match.scopes.forward[old->scope])
            add_node(d, MT_DIFF_REMOVED, old, NULL);
    MT_EACH_NODE (new, d->after) {
        const mt_node *old = mt_graph_node(d->before, d->match.nodes.back[new->id]);
        if (!old) {
            if (d->match.scopes.back[new->scope])
                add_node(d, MT_DIFF_ADDED, new, NULL);
            continue;
        }
        const char *changes = node_changes(d, old, new);
        if (changes)
            add_node(d, MT_DIFF_CHANGED, new, changes);
        diff_output_types(d, old, new);
    }
}

/* ---- Weights */

static void diff_weight(differ *d, const mt_value *old, const mt_value *new)
{
    mt_tensor_difference data = mt_tensor_compare(old->tensor, new->tensor);
    bool renamed =
        !new->producer &&strcmp(old->name, new->name) != 0; /* a Constant's node tells that itself */
    if (data.same && !renamed)
        return;
    const char *was = mt_tensor_brief(d->arena, old->tensor), *now = mt_tensor_brief(d->arena, new->tensor);
    mt_text text = {.arena = d->arena};
    mt_text_add(&text, strcmp(was, now) == 0 ? now : arrow(d, was, now));
    if (renamed)
        add_change(&text, "name", old->name, new->name);
    if (data.problem)
        mt_text_printf(&text, "; not compared: %s", data.problem);
    add(d, MT_DIFF_WEIGHT, new->scope,
        (mt_difference){MT_DIFF_CHANGED, "weight", new->name, .detail = text.chars})
        ->data = mt_arena_copy(d->arena, &data, 1, sizeof data);
}

static double sort_error(const mt_difference *entry)
{
    return entry->data && entry->data->measured ? entry->data->error : -1;
}

static int by_falling_error(const void *left, const void *right)
{
    const mt_difference *a = left, *b = right;
    if (sort_error(a) != sort_error(b))
        return sort_error(a) > sort_error(b) ? -1 : 1;
    int order = strcmp(a->scope, b->scope);
    return order ? order : strcmp(a->name, b->name);
}

static void diff_weights(differ *d)
{
    MT_EACH_VALUE (old, d->before) {
        const mt_value *new = counterpart(d, old);
        if (old->is_initializer && !(new &&new->tensor) && d->match.scopes.forward[old->scope])
            add(d, MT_DIFF_WEIGHT, old->scope,
                (mt_difference){MT_DIFF_REMOVED, "weight", old->name,
                                .detail = mt_tensor_brief(d->arena, old->tensor)});
    }
    MT_EACH_VALUE (new, d->after) {
        const mt_value *old = mt_graph_value(d->before, d->values.back[new->id]);
        if (new->tensor && old && old->tensor) {
            mt_progress("Comparing weights", new->id, mt_graph_value_limit(d->after));
            diff_weight(d, old, new);
        } else if (new->is_initializer && d->match.scopes.back[new->scope]) {
            add(d, MT_DIFF_WEIGHT, new->scope,
                (mt_difference){MT_DIFF_ADDED, "weight", new->name,
                                .detail = mt_tensor_brief(d->arena, new->tensor)});
        }
    }
    mt_differences *weights = &d->diff.of[MT_DIFF_WEIGHT];
    if (weights->count)
        qsort(weights->items, weights->count, sizeof *weights->items, by_falling_error);
}

mt_status mt_diff_graphs(mt_arena *arena, const mt_graph *before, const mt_graph *after, mt_diff *out,
                         mt_error *err)
{
    differ d = {
        .arena = arena, .before = before, .after = after, .match = mt_match_graphs(arena, before, after)};
    d.places =
        MT_NEW_ARRAY(arena, uint32_t, (size_t)mt_graph_value_limit(before) + mt_graph_value_limit(after));
    match_values(&d);
    diff_scopes(&d);
    diff_nodes(&d);
    diff_weights(&d);
    MT_TRY(mt_files_intact(mt_graph_source(before)->files, err));
    MT_TRY(mt_files_intact(mt_graph_source(after)->files, err));
    *out = d.diff;
    return MT_OK;
}
