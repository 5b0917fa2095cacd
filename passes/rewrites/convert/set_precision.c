#include "core/numeric/format.h"
#include "passes/rewrites/convert/passes.h"
#include "passes/rewrites/retype/retype.h"
#include "passes/select.h"

static mt_status set_precision(mt_rewrite *rw, mt_error *err)
{
    mt_selection chosen;
    MT_TRY(mt_select(rw->scratch, rw->graph, mt_args_text(rw->args, "NODES"), &chosen, err));
    mt_retype_request request = {.target = mt_args_dtype(rw->args, "--to", MT_F32), .nodes = chosen.nodes};
    const mt_graph *before = rw->graph;
    const char *original = mt_args_text(rw->args, "--from");
    if (original && mt_dtype_is_half(request.target))
        return mt_fail(err, MT_ERR_USAGE, "--from is for widening, to f32 or f64");
    MT_TRY(mt_retype(rw, &request, err));
    return original ? mt_take_original_weights(rw, before, original, err) : MT_OK;
}

const mt_pass mt_pass_set_precision = {
    .name = "set-precision",
    .summary = "Make chosen nodes compute in another type",
    .help =
        "The nodes change to T with the constants that they read. An If, a Loop or a call takes all that is "
        "inside it along. Every other node keeps its type: Casts are added at the edge, and those that are "
        "no longer needed go. A weight that an earlier step of this session rounded gets its precision "
        "back. Choosing the Cast that narrows in a round trip removes the round trip.\n\n"
        "A node whose operator does not take T is skipped. Nothing else is held back: a note counts the "
        "weights' elements that overflow or flush to zero.\n\n"
        "  mantissa apply block-bf16.onnx set-precision '/block/attention/*' --to f32 -o mixed.onnx",
    .params =
        (const mt_param[]){
            {"NODES", MT_ARG_NODES, NULL, "the nodes to change", .required = true},
            {"--to", MT_ARG_DTYPE, "T", "the type to compute in", MT_HALF_CHOICES "|" MT_WIDE_CHOICES,
             .required = true},
            {"--from", MT_ARG_PATH, "ORIGINAL", "weights that are widened get their numbers from this model"},
            {0},
        },
    .run = set_precision,
};
