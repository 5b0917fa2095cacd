/* test_describe: a snapshot as one line of text. */
#include "tests/unit/support/support.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_ELEMENTS = 8 };

static void describe_scope(mt_text *out, const mt_graph *graph, const mt_scope *scope);

static void describe_elements(mt_text *out, const mt_tensor *tensor, char first, char between)
{
    for (uint64_t i = 0; mt_tensor_readable(tensor) && i < tensor->count && i < MOST_ELEMENTS; i++) {
        mt_text_printf(out, "%c", i ? between : first);
        if (mt_dtype_is_float(tensor->dtype))
            mt_text_printf(out, "%g", mt_tensor_at(tensor, i));
        else
            mt_text_printf(out, "%" PRId64, mt_tensor_int_at(tensor, i));
    }
}

static void describe_list(mt_text *out, const mt_attr *attr)
{
    mt_text_add(out, "[");
    for (uint32_t i = 0; i < attr->count; i++) {
        mt_text_add(out, i ? "," : "");
        if (attr->kind == MT_ATTR_INTS)
            mt_text_printf(out, "%" PRId64, attr->ints[i]);
        else if (attr->kind == MT_ATTR_FLOATS)
            mt_text_printf(out, "%g", attr->floats[i]);
        else if (attr->kind == MT_ATTR_STRINGS)
            mt_text_printf(out, "'%s'", attr->strings[i].chars);
    }
    mt_text_add(out, "]");
}

static void describe_attr(mt_text *out, const mt_graph *graph, const mt_attr *attr)
{
    bool names_type = strcmp(attr->name, "to") == 0 || strstr(attr->name, "dtype");
    mt_text_printf(out, " %s=", attr->name);
    if (attr->ref) {
        mt_text_printf(out, "@%s", attr->ref);
    } else if (attr->kind == MT_ATTR_INT && names_type && mt_dtype_from_onnx(attr->i)) {
        mt_text_add(out, mt_dtype_name(mt_dtype_from_onnx(attr->i)));
    } else if (attr->kind == MT_ATTR_INT) {
        mt_text_printf(out, "%" PRId64, attr->i);
    } else if (attr->kind == MT_ATTR_FLOAT) {
        mt_text_printf(out, "%g", attr->f);
    } else if (attr->kind == MT_ATTR_STRING) {
        mt_text_printf(out, "'%s'", attr->s.chars);
    } else if (attr->kind == MT_ATTR_TENSOR || attr->kind == MT_ATTR_SPARSE) {
        mt_text_add(out, mt_dtype_name(attr->tensor->dtype));
        describe_elements(out, attr->tensor, ':', ',');
    } else if (attr->kind == MT_ATTR_GRAPH) {
        describe_scope(out, graph, mt_graph_scope(graph, attr->body));
    } else {
        describe_list(out, attr);
    }
}

static void describe_node(mt_text *out, const mt_graph *graph, const mt_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        const mt_value *value = mt_node_output(graph, node, i);
        mt_text_printf(out, "%s%s", i ? ", " : "", value ? value->name : "_");
        if (value)
            mt_text_printf(out, ":%s", mt_type_text(out->arena, value->type));
    }
    mt_text_printf(out, " = %s%s%s(", node->domain, *node->domain ? "." : "", node->op);
    for (uint32_t i = 0; i < node->input_count; i++)
        mt_text_printf(out, "%s%s", i ? ", " : "",
                       node->inputs[i] ? mt_node_input(graph, node, i)->name : "_");
    mt_text_add(out, ")");
    for (uint32_t i = 0; i < node->attr_count; i++)
        describe_attr(out, graph, &node->attrs[i]);
    mt_text_add(out, "; ");
}

static void describe_ports(mt_text *out, const mt_graph *graph, const char *keyword, const mt_port *ports,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const mt_value *value = mt_graph_value(graph, ports[i].value);
        mt_text_printf(out, "%s %s %s; ", keyword, value->name, mt_type_text(out->arena, value->type));
    }
}

static void describe_scope(mt_text *out, const mt_graph *graph, const mt_scope *scope)
{
    mt_text inner = {.arena = out->arena};
    describe_ports(&inner, graph, "input", scope->inputs, scope->input_count);
    MT_EACH_VALUE (value, graph) {
        if (value->scope == scope->id && value->is_initializer) {
            mt_text_printf(&inner, "weight %s %s", value->name, mt_dtype_name(value->tensor->dtype));
            describe_elements(&inner, value->tensor, ' ', ' ');
            mt_text_add(&inner, "; ");
        }
    }
    MT_EACH_NODE_IN (node, graph, scope->id)
        describe_node(&inner, graph, node);
    describe_ports(&inner, graph, "output", scope->outputs, scope->output_count);
    int length = inner.length ? (int)inner.length - 2 : 0;
    mt_text_printf(out, scope->id == MT_MAIN ? "%.*s" : "{ %.*s }", length, mt_text_string(&inner));
}

const char *test_describe(const mt_graph *graph)
{
    mt_text out = {.arena = test_arena()};
    MT_EACH_SCOPE (scope, graph) {
        if (scope->kind == MT_SCOPE_FUNCTION)
            mt_text_printf(&out, "; function %s.%s ", scope->domain, scope->name);
        if (scope->kind != MT_SCOPE_BODY)
            describe_scope(&out, graph, scope);
    }
    return mt_text_string(&out);
}
