#include "tui/commands/present.h"

#include "core/base/text.h"
#include "core/diff/compare.h"
#include "core/graph/edit.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/select.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NUMBERS = 16, MOST_INPUTS = 8 };

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    const char *const *operands; /* after the pass's name */
} line;

static mt_id_list nodes_of(line at)
{
    mt_selection selected;
    mt_error ignored;
    return mt_select(at.arena, at.graph, at.operands[0], &selected, &ignored) == MT_OK ? selected.nodes
                                                                                       : (mt_id_list){0};
}

static const mt_node *node_of(line at)
{
    mt_id_list nodes = nodes_of(at);
    return nodes.count ? mt_graph_node(at.graph, nodes.items[0]) : NULL;
}

static const mt_value *value_of(line at)
{
    const mt_value *value;
    mt_error ignored;
    return mt_select_value(at.arena, at.graph, at.operands[0], &value, &ignored) == MT_OK ? value : NULL;
}

static const char *joined(mt_text *text, const char *between)
{
    return text->length ? between : "";
}

/* NULL for what cannot be typed. */
static const char *attr_text(mt_arena *arena, const mt_attr *attr)
{
    if (!attr || attr->ref)
        return NULL;
    if (attr->kind == MT_ATTR_INT || attr->kind == MT_ATTR_FLOAT)
        return mt_attr_brief(arena, attr);
    if (attr->kind == MT_ATTR_STRING)
        return mt_quote(arena, attr->s.chars);
    bool is_list =
        attr->kind == MT_ATTR_INTS || attr->kind == MT_ATTR_FLOATS || attr->kind == MT_ATTR_STRINGS;
    if (!is_list || !attr->count || attr->count > MOST_NUMBERS)
        return NULL;
    mt_text text = {.arena = arena};
    for (uint32_t i = 0; i < attr->count; i++) {
        if (attr->kind == MT_ATTR_STRINGS) {
            mt_text_printf(&text, "%s%s", joined(&text, ","), attr->strings[i].chars);
            continue;
        }
        mt_attr item =
            attr->kind == MT_ATTR_INTS ? mt_attr_int("", attr->ints[i]) : mt_attr_float("", attr->floats[i]);
        mt_text_printf(&text, "%s%s", joined(&text, ","), mt_attr_brief(arena, &item));
    }
    return mt_quote(arena, mt_text_string(&text));
}

static mt_words attribute_names(line at)
{
    const mt_node *node = node_of(at);
    const mt_op *op = node ? mt_op_of(at.graph, node) : NULL;
    mt_words names = {0};
    for (size_t i = 0; node && i < node->attr_count; i++)
        MT_PUSH(at.arena, names, node->attrs[i].name);
    for (size_t i = 0; op && i < op->attr_count; i++)
        if (!mt_node_attr(node, op->attrs[i].name))
            MT_PUSH(at.arena, names, op->attrs[i].name);
    return names;
}

static const char *attribute_list(line at)
{
    mt_words names = attribute_names(at);
    const mt_node *node = node_of(at);
    mt_text text = {.arena = at.arena};
    for (size_t i = 0; i < names.count; i++) {
        const mt_attr *attr = mt_node_attr(node, names.items[i]);
        mt_text_printf(&text, "%s%s%s%s", joined(&text, "  "), names.items[i], attr ? "=" : "",
                       attr ? mt_attr_brief(at.arena, attr) : "");
    }
    return text.length ? mt_arena_printf(at.arena, "Attributes: %s", text.chars) : NULL;
}

/* Of several nodes, only a value on which they agree. */
static const char *attribute_value(line at)
{
    mt_id_list nodes = nodes_of(at);
    const mt_attr *first = NULL;
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_attr *attr = mt_node_attr(mt_graph_node(at.graph, nodes.items[i]), at.operands[1]);
        if (!attr || (first && !mt_attr_same(first, attr)))
            return NULL;
        first = attr;
    }
    return attr_text(at.arena, first);
}

static const char *numbers(line at)
{
    const mt_value *value = value_of(at);
    const mt_tensor *tensor = value ? value->tensor : NULL;
    if (!tensor || !tensor->count || tensor->count > MOST_NUMBERS || !mt_tensor_readable(tensor) ||
        !(mt_dtype_is_float(tensor->dtype) || mt_dtype_is_integer(tensor->dtype)))
        return NULL;
    mt_text text = {.arena = at.arena};
    for (uint64_t i = 0; i < tensor->count; i++)
        mt_text_printf(&text, "%s%s", joined(&text, ","), mt_element_brief(at.arena, tensor, i));
    return text.chars;
}

static const char *dimensions(line at)
{
    const mt_value *value = value_of(at);
    mt_text text = {.arena = at.arena};
    for (int32_t i = 0; value && i < mt_type_rank(value->declared); i++) {
        mt_dim dim = value->declared->dims[i];
        if (dim.size != MT_DIM_UNKNOWN)
            mt_text_printf(&text, "%s%" PRId64, joined(&text, ","), dim.size);
        else /* a symbol such as "past + 1" would be read as three; _ keeps it */
            mt_text_printf(&text, "%s%s", joined(&text, ","),
                           !dim.name                     ? "?"
                           : strpbrk(dim.name, ", \t[]") ? "_"
                                                         : dim.name);
    }
    return text.length ? mt_quote(at.arena, text.chars) : NULL;
}

static const char *own_name(line at)
{
    const mt_node *node = node_of(at);
    bool by_term = node && *node->name && strncmp(at.operands[0], "value:", 6) != 0;
    const mt_value *value = by_term ? NULL : value_of(at);
    return by_term ? mt_quote(at.arena, node->name) : value ? mt_quote(at.arena, value->name) : NULL;
}

static const char *input_list(line at)
{
    const mt_node *node = node_of(at);
    mt_text text = {.arena = at.arena};
    for (uint32_t slot = 0; node && slot < node->input_count && slot < MOST_INPUTS; slot++) {
        const mt_value *input = mt_node_input(at.graph, node, slot);
        mt_text_printf(&text, "%s%u %s", joined(&text, "  "), slot, input ? input->name : "(none)");
    }
    return text.length ? mt_arena_printf(at.arena, "Inputs: %s", text.chars) : NULL;
}

static const char *input(line at)
{
    const mt_node *node = node_of(at);
    const mt_value *value = node ? mt_node_input(at.graph, node, strtoul(at.operands[1], NULL, 10)) : NULL;
    return value ? mt_quote(at.arena, mt_value_operand(at.arena, at.graph, value)) : NULL;
}

static mt_words operators(line at)
{
    mt_words names = {0};
    int64_t opset = mt_scope_opset(at.graph, MT_MAIN, "");
    for (size_t i = 0; mt_op_at(i); i++) {
        const mt_op *op = mt_op_at(i);
        if (!*op->domain && !op->removed && op->input_count && mt_op_find("", op->name, opset) == op)
            MT_PUSH(at.arena, names, op->name);
    }
    return names;
}

typedef struct {
    const char *pass;
    size_t operand; /* from 0 */
    const char *(*value)(line at);
    const char *(*list)(line at);
    mt_words (*choices)(line at);
} place;

static const place places[] = {
    {"set-attr", 1, .list = attribute_list, .choices = attribute_names},
    {"set-attr", 2, attribute_value},
    {"set-value", 1, numbers},
    {"set-shape", 1, dimensions},
    {"rename", 1, own_name},
    {"rewire", 1, .list = input_list},
    {"rewire", 2, input},
    {"insert-node", 1, .choices = operators},
};

static place place_after(mt_words operands)
{
    for (size_t i = 0; i < MT_COUNT(places); i++)
        if (operands.count == places[i].operand + 1 && strcmp(operands.items[0], places[i].pass) == 0)
            return places[i];
    return (place){0};
}

mt_words mt_present_choices(mt_arena *arena, const mt_graph *graph, mt_words operands)
{
    place at = place_after(operands);
    return at.choices ? at.choices((line){arena, graph, operands.items + 1}) : (mt_words){0};
}

const char *mt_present_value(mt_arena *arena, const mt_graph *graph, mt_words operands)
{
    place at = place_after(operands);
    return at.value ? at.value((line){arena, graph, operands.items + 1}) : NULL;
}

/* A name that is wrong takes a search too, for a suggestion. */
static bool is_plain_name(mt_arena *arena, const mt_graph *graph, const char *term, bool of_node)
{
    bool by_value = strncmp(term, "value:", 6) == 0;
    const char *name = mt_term_unescape(arena, term + (by_value ? 6 : 0));
    return of_node && !by_value ? mt_graph_node_namesakes(graph, name)
                                : mt_graph_value_namesakes(graph, name);
}

const char *mt_present_hint(mt_arena *arena, const mt_graph *graph, mt_words operands)
{
    place at = place_after(operands);
    if (!at.pass ||
        !is_plain_name(arena, graph, operands.items[1], at.value != numbers && at.value != dimensions))
        return NULL;
    if (at.list)
        return at.list((line){arena, graph, operands.items + 1});
    const char *value = mt_present_value(arena, graph, operands);
    return value ? mt_arena_printf(arena, "Now %s; Tab writes that here.", value) : NULL;
}
