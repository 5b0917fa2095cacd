#include "core/graph/build.h"
#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_port_list named;
    MT_TRY(mt_operand_ports(rw, "NAME", MT_OUTPUTS, &named, err));
    mt_id_list gone = {0}, kept = {0};
    bool leaves_work = false;
    for (size_t i = 0; i < named.count; i++) {
        const mt_value *value = mt_graph_value(rw->graph, named.items[i].value);
        if (!mt_site_at_value(rw, value, "'%s' is no longer an output", value->name))
            continue;
        MT_PUSH(rw->scratch, gone, value->id);
        leaves_work |= value->producer && !value->tensor && !value->use_count;
    }
    if (!gone.count)
        return MT_OK;
    mt_ids_sort_unique(&gone);
    const mt_scope *scope = mt_graph_scope(rw->graph, MT_MAIN);
    for (uint32_t i = 0; i < scope->output_count; i++)
        if (!mt_ids_contain(&gone, scope->outputs[i].value))
            MT_PUSH(rw->scratch, kept, scope->outputs[i].value);
    if (!kept.count)
        return mt_fail(err, MT_ERR_MODEL, "the model would have no output left; add-output another first");
    mt_edit_set_scope_outputs(rw->edit, MT_MAIN, (mt_ids){kept.items, kept.count});
    for (size_t i = 0; i < gone.count; i++)
        mt_build_drop_unused_weight(rw->edit, gone.items[i]);
    if (leaves_work)
        mt_rewrite_note(rw, "`apply prune` removes the nodes that only a removed output needed");
    return MT_OK;
}

static const mt_param params[] = {
    {"NAME", MT_ARG_VALUE, NULL, "an output of the model or a glob, or several with commas",
     .required = true},
    {0},
};

const mt_pass mt_pass_remove_output = {
    .name = "remove-output",
    .summary = "Take an output off the model",
    .help =
        "The other outputs keep their order. The nodes stay, until `prune` removes those that nothing needs. "
        "The last output cannot be removed.\n\n"
        "  mantissa apply attention.onnx add-output /Softmax_output_0 -o probed.onnx\n"
        "  mantissa apply probed.onnx remove-output '/Softmax*' -o out.onnx",
    .params = params,
    .run = run,
};
