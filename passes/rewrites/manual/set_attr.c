#include "core/base/suggestion.h"
#include "core/base/text.h"
#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/rewrites/manual/manual.h"

#include <math.h>
#include <string.h>

static const char *const KIND_NAMES[] = {
    [MT_ATTR_FLOAT] = "float",   [MT_ATTR_INT] = "int",   [MT_ATTR_STRING] = "string",
    [MT_ATTR_FLOATS] = "floats", [MT_ATTR_INTS] = "ints", [MT_ATTR_STRINGS] = "strings",
};

static mt_status report_unknown(const mt_node *node, const mt_op *op, const char *name, mt_error *err)
{
    mt_suggestion suggestion = {.typed = name};
    for (size_t i = 0; op && i < op->attr_count; i++)
        mt_suggestion_offer(&suggestion, op->attrs[i].name);
    for (size_t i = 0; node && i < node->attr_count; i++)
        mt_suggestion_offer(&suggestion, node->attrs[i].name);
    return mt_fail(err, MT_ERR_USAGE, "it has no attribute '%s'%s", name, mt_suggestion_text(&suggestion));
}

static mt_attr_kind guess_kind(const mt_words *items)
{
    bool integers = true, reals = items->count > 0;
    for (size_t i = 0; i < items->count; i++) {
        integers &= mt_parse_int(items->items[i], &(int64_t){0});
        reals &= mt_parse_real(items->items[i], &(double){0});
    }
    if (!reals)
        return MT_ATTR_STRING;
    if (items->count == 1)
        return integers ? MT_ATTR_INT : MT_ATTR_FLOAT;
    return integers ? MT_ATTR_INTS : MT_ATTR_FLOATS;
}

/* For an operator that the table does not know: what the user says, or the node has, or the text looks like.
 */
static mt_attr_kind free_kind(const mt_rewrite *rw, const mt_node *node, const char *name,
                              const mt_words *items)
{
    const char *asked = mt_args_text(rw->args, "--kind");
    for (size_t kind = 0; asked && kind < MT_COUNT(KIND_NAMES); kind++)
        if (KIND_NAMES[kind] && strcmp(KIND_NAMES[kind], asked) == 0)
            return (mt_attr_kind)kind;
    const mt_attr *known = mt_node_attr(node, name);
    const mt_scope *callee = mt_graph_scope(rw->graph, node->callee);
    for (uint32_t i = 0; !known && callee && i < callee->default_count; i++)
        if (strcmp(callee->defaults[i].name, name) == 0)
            known = &callee->defaults[i];
    return known && known->kind ? known->kind : guess_kind(items);
}

/* Where the attribute holds a type, a name stands for its number, as in `to f16`. */
static mt_status parse_ints(mt_arena *arena, bool takes_types, const mt_words *items, const int64_t **out,
                            mt_error *err)
{
    int64_t *numbers = MT_NEW_ARRAY(arena, int64_t, items->count);
    for (size_t i = 0; i < items->count; i++) {
        if (mt_parse_int(items->items[i], &numbers[i]))
            continue;
        numbers[i] = takes_types ? mt_dtype_parse(items->items[i]) : MT_UNKNOWN;
        if (numbers[i] == MT_UNKNOWN)
            return mt_fail(err, MT_ERR_USAGE, "'%s' is not an integer", items->items[i]);
    }
    *out = numbers;
    return MT_OK;
}

static mt_status parse_floats(mt_arena *arena, const mt_words *items, const float **out, mt_error *err)
{
    float *numbers = MT_NEW_ARRAY(arena, float, items->count);
    for (size_t i = 0; i < items->count; i++) {
        double number;
        if (!mt_parse_real(items->items[i], &number))
            return mt_fail(err, MT_ERR_USAGE, "'%s' is not a number", items->items[i]);
        numbers[i] = (float)mt_round(MT_F32, number, MT_OVERFLOW);
        if (isinf(numbers[i]) != isinf(number) || (numbers[i] == 0) != (number == 0))
            return mt_fail(err, MT_ERR_USAGE,
                           "%s is outside the range of f32, in which attributes are stored", items->items[i]);
    }
    *out = numbers;
    return MT_OK;
}

static const mt_string *copy_strings(mt_arena *arena, const mt_words *items)
{
    mt_string *strings = MT_NEW_ARRAY(arena, mt_string, items->count);
    for (size_t i = 0; i < items->count; i++)
        strings[i] = (mt_string){mt_arena_strdup(arena, items->items[i]), strlen(items->items[i])};
    return strings;
}

static const char *typed_text(const mt_rewrite *rw)
{
    mt_words words = mt_args_all(rw->scratch, rw->args, "VALUE");
    mt_text text = {.arena = rw->scratch};
    for (size_t i = 0; i < words.count; i++)
        mt_text_printf(&text, "%s%s", i ? " " : "", words.items[i]);
    return mt_text_string(&text);
}

/* Gives `attr`, which has its name and kind, the value that was typed. */
static mt_status parse_value(const mt_rewrite *rw, const char *text, bool takes_types, mt_attr *attr,
                             mt_error *err)
{
    const mt_words split = mt_items_of(rw->scratch, text), *items = &split;
    mt_arena *arena = mt_edit_arena(rw->edit);
    mt_attr list = *attr;
    list.count = (uint32_t)items->count;
    if ((attr->kind == MT_ATTR_INT || attr->kind == MT_ATTR_FLOAT) && items->count != 1)
        return mt_fail(err, MT_ERR_USAGE, "'%s' is one %s", attr->name, KIND_NAMES[attr->kind]);
    switch (attr->kind) {
    case MT_ATTR_INT:
    case MT_ATTR_INTS:
        MT_TRY(parse_ints(arena, takes_types, items, &list.ints, err));
        *attr = attr->kind == MT_ATTR_INT ? mt_attr_int(attr->name, list.ints[0]) : list;
        return MT_OK;
    case MT_ATTR_FLOAT:
    case MT_ATTR_FLOATS:
        MT_TRY(parse_floats(arena, items, &list.floats, err));
        *attr = attr->kind == MT_ATTR_FLOAT ? mt_attr_float(attr->name, list.floats[0]) : list;
        return MT_OK;
    case MT_ATTR_STRING:
        *attr = mt_attr_string(arena, attr->name, text);
        return MT_OK;
    case MT_ATTR_STRINGS:
        list.strings = copy_strings(arena, items);
        *attr = list;
        return MT_OK;
    case MT_ATTR_TENSOR:
        return mt_fail(err, MT_ERR_USAGE, "'%s' is a tensor; use set-value on the node's output", attr->name);
    default:
        return mt_fail(err, MT_ERR_USAGE, "'%s' holds graphs, tensors or types, which cannot be typed in",
                       attr->name);
    }
}

mt_status mt_parse_attr(const mt_rewrite *rw, const mt_op *op, const char *name, const char *text,
                        mt_attr *out, mt_error *err)
{
    const mt_op_attr *formal = mt_op_attribute(op, name);
    if (!formal)
        return report_unknown(NULL, op, name, err);
    *out = (mt_attr){.name = name, .kind = formal->kind};
    return parse_value(rw, text, mt_attr_names_type(name), out, err);
}

static mt_status set_on(mt_rewrite *rw, const mt_node *node, const char *name, mt_error *err)
{
    const mt_op *op = mt_op_of(rw->graph, node);
    const mt_op_attr *formal = op ? mt_op_attribute(op, name) : NULL;
    if (op && !formal)
        return report_unknown(node, op, name, err);
    if (mt_node_is(node, "Constant") && node->attr_count && !mt_node_attr(node, name))
        return mt_fail(err, MT_ERR_USAGE,
                       "it holds its value in '%s', and may have only one; use set-value on its output",
                       node->attrs[0].name);
    mt_words items = mt_operand_items(rw, "VALUE");
    mt_attr attr = {.name = name, .kind = formal ? formal->kind : free_kind(rw, node, name, &items)};
    MT_TRY(parse_value(rw, typed_text(rw), !op || mt_attr_names_type(name), &attr, err));

    const mt_attr *old = mt_node_attr(node, name);
    if (old && mt_attr_same(old, &attr))
        return MT_OK;
    if (mt_site_at(rw, node, "%s: %s -> %s", name, old ? mt_attr_brief(rw->scratch, old) : "absent",
                   mt_attr_brief(rw->scratch, &attr)))
        mt_edit_set_attr(rw->edit, node->id, attr);
    return MT_OK;
}

static mt_status remove_from(mt_rewrite *rw, const mt_node *node, const char *name, mt_error *err)
{
    const mt_op *op = mt_op_of(rw->graph, node);
    const mt_op_attr *formal = op ? mt_op_attribute(op, name) : NULL;
    const mt_attr *old = mt_node_attr(node, name);
    if (!old)
        return formal ? MT_OK : report_unknown(node, op, name, err);
    if ((formal && formal->required) || mt_node_is(node, "Constant"))
        return mt_fail(err, MT_ERR_USAGE, "it must have '%s'", name);
    if (mt_site_at(rw, node, "%s: %s -> absent", name, mt_attr_brief(rw->scratch, old)))
        mt_edit_remove_attr(rw->edit, node->id, name);
    return MT_OK;
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    const char *name = mt_args_text(rw->args, "NAME");
    bool remove = mt_args_has(rw->args, "--remove");
    if (remove == mt_args_has(rw->args, "VALUE"))
        return mt_fail(err, MT_ERR_USAGE, "give either a VALUE for '%s' or --remove", name);
    if (!*name)
        return mt_fail(err, MT_ERR_USAGE, "an attribute needs a name");
    mt_id_list nodes;
    MT_TRY(mt_operand_nodes(rw, &nodes, err));
    rw->outputs_follow = true;
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, nodes.items[i]);
        mt_status status = remove ? remove_from(rw, node, name, err) : set_on(rw, node, name, err);
        if (status != MT_OK) {
            mt_error_prefix(err, "%s", mt_node_label(rw->scratch, rw->graph, node));
            return status;
        }
    }
    return mt_check_shapes_fit(rw, err);
}

static const mt_param params[] = {
    {"NODES", MT_ARG_NODES, NULL, "the nodes to change", .required = true},
    {"NAME", MT_ARG_TEXT, NULL, "the attribute", .required = true},
    {"VALUE", MT_ARG_TEXT, NULL, "a number, a type, a text, or a list such as 1,2,3", .repeats = true},
    {"--remove", MT_ARG_FLAG, NULL, "remove the attribute, so that its default holds"},
    {"--kind", MT_ARG_CHOICE, "KIND", "how to store it, for an operator that is not standard",
     "int|float|string|ints|floats|strings"},
    MT_ALLOW_MISFIT,
    {0},
};

const mt_pass mt_pass_set_attr = {
    .name = "set-attr",
    .summary = "Set or remove an attribute of some nodes",
    .help =
        "The operator's schema says whether the value is an integer, a float, a text or a list. Where an "
        "integer names a type, the name will do. For an operator without a schema the attribute keeps its "
        "kind, and a new one takes --kind or what its value looks like.\n\n"
        "Types and shapes downstream follow, those of the model's outputs too. An edit that would give a "
        "node a type that it cannot take is refused.\n\n"
        "  mantissa apply block-bf16.onnx set-attr op:LayerNormalization epsilon 1e-4 -o out.onnx",
    .params = params,
    .run = run,
};
