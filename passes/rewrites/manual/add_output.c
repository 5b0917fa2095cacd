#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_id_list values;
    MT_TRY(mt_operand_main_values(rw, "VALUE", &values, err));
    size_t count = mt_graph_scope(rw->graph, MT_MAIN)->output_count;
    for (size_t i = 0; i < values.count; i++) {
        const mt_value *value = mt_graph_value(rw->graph, values.items[i]);
        if (value->output_count)
            continue;
        if (!mt_value_is_defined(value))
            return mt_fail(err, MT_ERR_MODEL, "nothing defines '%s'", value->name);
        const mt_type *type;
        MT_TRY(mt_port_type(rw, value, &type, err));
        if (!mt_site_at_value(rw, value, "make '%s' output %zu, as %s %s", value->name, count,
                              mt_type_text(rw->scratch, type), mt_shape_text(rw->scratch, type)))
            continue;
        if (!value->is_input)
            mt_edit_declare(rw->edit, value->id, type);
        mt_edit_set_scope_output(rw->edit, MT_MAIN, count++, value->id);
    }
    return MT_OK;
}

static const mt_param params[] = {
    {"VALUE", MT_ARG_VALUE, NULL, "a value of the main graph, or several with commas", .required = true},
    {"--type", MT_ARG_DTYPE, "T", "the element type, where it cannot be inferred"},
    {"--rank", MT_ARG_INT, "N", "the rank, where it cannot be inferred"},
    {0},
};

const mt_pass mt_pass_add_output = {
    .name = "add-output",
    .summary = "Make a value an output of the model",
    .help =
        "The value goes after the existing outputs, with its inferred type and shape, so that any runtime "
        "can show it. ONNX wants an element type and a rank for each output: where the file does not show "
        "them, the pass asks for --type and --rank. A value inside a subgraph or a function is refused.\n\n"
        "  mantissa apply attention.onnx add-output /Softmax_output_0 -o probed.onnx",
    .params = params,
    .run = run,
};
