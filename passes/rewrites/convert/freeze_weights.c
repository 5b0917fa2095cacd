#include "core/graph/query.h"
#include "passes/rewrites/convert/passes.h"

static mt_status freeze_weights(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    const mt_scope *model = mt_graph_scope(rw->graph, MT_MAIN);
    mt_id_list inputs = {0};
    for (size_t i = 0; i < model->input_count; i++) {
        const mt_value *input = mt_graph_value(rw->graph, model->inputs[i].value);
        if (!mt_value_is_default(rw->graph, input) ||
            !mt_site_at_value(rw, input, "'%s' becomes a constant, which callers cannot feed", input->name))
            MT_PUSH(rw->scratch, inputs, model->inputs[i].value);
    }
    if (inputs.count < model->input_count)
        mt_edit_set_scope_inputs(rw->edit, MT_MAIN, (mt_ids){inputs.items, inputs.count});
    return MT_OK;
}

const mt_pass mt_pass_freeze_weights = {
    .name = "freeze-weights",
    .summary = "Take the weights out of the model's inputs",
    .help = "From IR 4 on, a weight that is also listed as an input is only a default, which a caller may "
            "override. So `convert` leaves its type, and runtimes cannot fold it. Exports made with "
            "keep_initializers_as_inputs list every weight like that, though nobody feeds them.\n\n"
            "Each such weight is a site. Leave those that callers do feed.",
    .run = freeze_weights,
};
