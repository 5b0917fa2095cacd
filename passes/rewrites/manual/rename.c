#include "core/base/suggestion.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

#include <string.h>

static mt_status rename_node(mt_rewrite *rw, const mt_node *node, const char *name, mt_error *err)
{
    if (strcmp(node->name, name) == 0)
        return MT_OK;
    if (*name && mt_graph_node_namesakes(rw->graph, name))
        return mt_fail(err, MT_ERR_USAGE, "another node is named '%s' already", name);
    if (mt_site_at(rw, node, "name it '%s'", name))
        mt_edit_rename_node(rw->edit, node->id, name);
    return MT_OK;
}

static mt_status rename_value(mt_rewrite *rw, const mt_value *value, const char *name, mt_error *err)
{
    if (strcmp(value->name, name) == 0)
        return MT_OK;
    if (!*name)
        return mt_fail(err, MT_ERR_USAGE, "a value needs a name");
    if (mt_graph_value_namesakes(rw->graph, name))
        return mt_fail(err, MT_ERR_USAGE, "another value is named '%s' already", name);
    if (!mt_site_at_value(rw, value, "rename '%s' to '%s'", value->name, name))
        return MT_OK;
    mt_edit_rename_value(rw->edit, value->id, name);
    if (value->scope == MT_MAIN && (value->is_input || value->output_count))
        mt_rewrite_note(rw, "'%s' is an %s of the model: callers must use the new name", value->name,
                        value->is_input ? "input" : "output");
    return MT_OK;
}

static mt_status report_unknown(const mt_graph *graph, const char *name, mt_error *err)
{
    mt_suggestion suggestion = {.typed = name};
    MT_EACH_NODE (node, graph)
        if (*node->name)
            mt_suggestion_offer(&suggestion, node->name);
    MT_EACH_VALUE (value, graph)
        mt_suggestion_offer(&suggestion, value->name);
    return mt_fail(err, MT_ERR_USAGE, "no one node or value is named '%s'%s", name,
                   mt_suggestion_text(&suggestion));
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    const char *name = mt_args_text(rw->args, "NAME"), *new_name = mt_args_text(rw->args, "NEW");
    bool is_node = mt_args_has(rw->args, "--node"), is_value = mt_args_has(rw->args, "--value");
    if (!is_node && !is_value) {
        is_node = mt_graph_node_namesakes(rw->graph, name) > 0;
        is_value = mt_graph_value_namesakes(rw->graph, name) > 0;
    }
    if (is_node && is_value)
        return mt_fail(err, MT_ERR_USAGE, "'%s' could be a node or a value; give either --node or --value",
                       name);

    /* A word that is no plain name may still be a term such as #12, or a value's NAME@2. */
    const mt_node *node;
    mt_status status = is_value ? MT_ERR_USAGE : mt_select_node(rw->scratch, rw->graph, name, &node, err);
    if (status == MT_OK)
        return rename_node(rw, node, new_name, err);
    if (is_node)
        return status;
    const mt_value *value;
    status = mt_select_value(rw->scratch, rw->graph, name, &value, err);
    if (status == MT_OK)
        return rename_value(rw, value, new_name, err);
    return is_value ? status : report_unknown(rw->graph, name, err);
}

static const mt_param params[] = {
    {"NAME", MT_ARG_NODES, NULL, "the node or the value", .required = true},
    {"NEW", MT_ARG_TEXT, NULL, "its new name", .required = true},
    {"--node", MT_ARG_FLAG, NULL, "NAME is a node, where a value has that name too"},
    {"--value", MT_ARG_FLAG, NULL, "NAME is a value, where a node has that name too"},
    {0},
};

const mt_pass mt_pass_rename = {
    .name = "rename",
    .summary = "Give a node or a value another name",
    .help =
        "A value's readers follow, in subgraphs too. An unnamed node can be chosen as #N or value:OUTPUT. A "
        "name that another node, or another value, has in any graph of the model is refused.\n\n"
        "  mantissa apply untidy.onnx rename input.1 features -o renamed.onnx",
    .params = params,
    .run = run,
};
