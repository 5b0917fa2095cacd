#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/tidy/live.h"

typedef struct {
    mt_id_list from, to;
    mt_id_list inputs; /* of the part: `from`, then the model's own that it needs too */
    mt_live live;
    bool *is_from; /* by value id */
    size_t kept_nodes;
} part;

static mt_status find_part(mt_rewrite *rw, part *p, mt_error *err)
{
    const mt_scope *scope = mt_graph_scope(rw->graph, MT_MAIN);
    MT_TRY(mt_operand_main_values(rw, "--from", &p->from, err));
    MT_TRY(mt_operand_main_values(rw, "--to", &p->to, err));
    if (!p->from.count && !p->to.count)
        return mt_fail(err, MT_ERR_USAGE, "give --from, --to or both");
    if (!p->to.count)
        mt_add_scope_outputs(rw->scratch, scope, &p->to);
    p->live = mt_find_live(rw->scratch, rw->graph, &p->to, &p->from);

    p->is_from = MT_NEW_ARRAY(rw->scratch, bool, mt_graph_value_limit(rw->graph));
    for (size_t i = 0; i < p->from.count; i++) {
        const mt_value *value = mt_graph_value(rw->graph, p->from.items[i]);
        if (!p->live.values[value->id])
            return mt_fail(err, MT_ERR_USAGE, "no output of the part depends on '%s'", value->name);
        p->is_from[value->id] = true;
        MT_PUSH(rw->scratch, p->inputs, value->id);
    }
    for (uint32_t i = 0; i < scope->input_count; i++) {
        mt_value_id input = scope->inputs[i].value;
        if (p->live.values[input] && !p->is_from[input])
            MT_PUSH(rw->scratch, p->inputs, input);
    }
    MT_EACH_NODE_IN (node, rw->graph, MT_MAIN)
        p->kept_nodes += p->live.nodes[node->id];
    return MT_OK;
}

static bool same_ports(const mt_id_list *values, const mt_port *ports, size_t count)
{
    for (size_t i = 0; i < count && i < values->count; i++)
        if (values->items[i] != ports[i].value)
            return false;
    return values->count == count;
}

static bool is_whole_model(const mt_graph *graph, const part *p)
{
    const mt_scope *scope = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < p->from.count; i++)
        if (mt_graph_value(graph, p->from.items[i])->is_initializer)
            return false;
    return p->kept_nodes == scope->node_count && same_ports(&p->inputs, scope->inputs, scope->input_count) &&
           same_ports(&p->to, scope->outputs, scope->output_count);
}

static mt_status declare_ports(mt_rewrite *rw, const mt_id_list *values, mt_error *err)
{
    for (size_t i = 0; i < values->count; i++) {
        const mt_value *value = mt_graph_value(rw->graph, values->items[i]);
        if (!value || (value->declared && (value->is_input || value->output_count)))
            continue;
        const mt_type *type;
        MT_TRY(mt_port_type(rw, value, &type, err));
        mt_edit_declare(rw->edit, value->id, type);
    }
    return MT_OK;
}

static void replace_in(mt_id_list *list, mt_value_id old, mt_value_id new)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == old)
            list->items[i] = new;
}

/* A new value, for the caller to feed, takes over the name and the readers of one that was computed or
 * stored. */
static void cut_at(mt_rewrite *rw, part *p, const mt_value *value)
{
    const mt_type *type = mt_graph_value(mt_edit_draft(rw->edit), value->id)->declared;
    mt_edit_rename_value(rw->edit, value->id, mt_edit_fresh_name(rw->edit, value->name));
    mt_value_id input = mt_edit_add_value(rw->edit, MT_MAIN, value->name, type);
    mt_edit_rename_value(rw->edit, input, value->name);
    mt_edit_declare(rw->edit, input, type);
    mt_edit_replace_uses(rw->edit, value->id, input);
    replace_in(&p->inputs, value->id, input);
    replace_in(&p->to, value->id, input);
}

static void remove_the_rest(mt_rewrite *rw, const part *p)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    MT_EACH_NODE_IN (node, rw->graph, MT_MAIN)
        if (!p->live.nodes[node->id])
            mt_edit_remove_node(rw->edit, node->id);
    MT_EACH_VALUE (old, rw->graph) {
        const mt_value *value = mt_graph_value(draft, old->id);
        if (value && value->scope == MT_MAIN && !value->producer && !mt_value_is_used(value))
            mt_edit_remove_value(rw->edit, value->id);
    }
    mt_id_list uncalled = mt_uncalled_functions(rw->scratch, draft);
    for (size_t i = 0; i < uncalled.count; i++)
        mt_edit_remove_function(rw->edit, uncalled.items[i]);
}

static void note_further_inputs(mt_rewrite *rw, const part *p)
{
    for (size_t i = p->from.count; p->from.count && i < p->inputs.count; i++) {
        const mt_value *input = mt_graph_value(rw->graph, p->inputs.items[i]);
        if (!input->is_initializer)
            mt_rewrite_note(rw, "the part needs the model's input '%s' too", input->name);
    }
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    part p = {0};
    MT_TRY(find_part(rw, &p, err));
    if (is_whole_model(rw->graph, &p) ||
        !mt_site_whole(rw, "keep %zu of %u nodes, with %zu output%s", p.kept_nodes,
                       mt_graph_scope(rw->graph, MT_MAIN)->node_count, p.to.count, mt_plural(p.to.count)))
        return MT_OK;
    MT_TRY(declare_ports(rw, &p.from, err));
    MT_TRY(declare_ports(rw, &p.to, err));
    note_further_inputs(rw, &p);
    for (size_t i = 0; i < p.from.count; i++) {
        const mt_value *value = mt_graph_value(rw->graph, p.from.items[i]);
        if (value->producer || value->is_initializer)
            cut_at(rw, &p, value);
    }
    mt_edit_set_scope_inputs(rw->edit, MT_MAIN, (mt_ids){p.inputs.items, p.inputs.count});
    mt_edit_set_scope_outputs(rw->edit, MT_MAIN, (mt_ids){p.to.items, p.to.count});
    remove_the_rest(rw, &p);
    return MT_OK;
}

static const mt_param params[] = {
    {"--from", MT_ARG_VALUE, "VALUES", "the values that become inputs; by default the model's"},
    {"--to", MT_ARG_VALUE, "VALUES", "the values that become outputs; by default the model's"},
    {"--type", MT_ARG_DTYPE, "T", "the element type of any of them for which it cannot be inferred"},
    {"--rank", MT_ARG_INT, "N", "the rank of any of them for which it cannot be inferred"},
    {0},
};

const mt_pass mt_pass_extract = {
    .name = "extract",
    .summary = "Keep only the part between some values, as a small model",
    .help = "For a bug report or a test: keeps the nodes that lead from --from to --to, with the weights, "
            "subgraphs and functions that they need. Values keep their names. If the part needs one of the "
            "model's inputs as well, that stays an input, and a note says so. A weight in --from becomes an "
            "input, which keeps its numbers out of the report.\n\n"
            "The values must be in the main graph.\n\n"
            "  mantissa apply attention.onnx extract --from q,k --to /Mul_output_0 -o bug.onnx",
    .params = params,
    .run = run,
};
