#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/onnx/onnx.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/restore/parts.h"

#include <math.h>

mt_status mt_open_origins(mt_rewrite *rw, mt_origins **out, mt_error *err)
{
    const char *path = mt_args_text(rw->args, "--from");
    const mt_graph *original = NULL;
    if (path) {
        MT_TRY(mt_onnx_open(path, &original, err));
        mt_graph_owned_by(rw->scratch, original);
    }
    *out = mt_origins_find(rw->scratch, rw->graph, original);
    mt_origins_copy_weights(*out);
    return MT_OK;
}

static const char *what_happens(mt_arena *arena, const mt_origins *origins, const mt_node *site)
{
    mt_quant quant;
    mt_quant_at(origins->graph, site, 0, &quant);
    mt_text text = {.arena = arena};
    if (quant.role == MT_QUANT_DECODES)
        mt_text_printf(&text, "use the original's '%s' for the weight in %s",
                       origins->weights[mt_codes_source(origins->graph, &quant)->id].name,
                       mt_quant_text(arena, &quant));
    else if (quant.wide)
        mt_text_printf(&text, "'%s' is no longer rounded to %s", quant.wide->name,
                       mt_quant_text(arena, &quant));
    else
        mt_text_add(&text, "compute on wide numbers, with the original's weights");
    mt_span clamp = mt_origin_clamp(origins, site);
    if (clamp.low == 0 && clamp.high == INFINITY)
        mt_text_add(&text, "; the Relu that it had absorbed comes back");
    else if (isfinite(clamp.low) || isfinite(clamp.high))
        mt_text_printf(&text, "; the Clip to [%s, %s] that it had absorbed comes back",
                       mt_number_text(clamp.low).chars, mt_number_text(clamp.high).chars);
    return mt_text_string(&text);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_id_list nodes, taken = {0};
    mt_origins *origins;
    MT_TRY(mt_operand_nodes(rw, &nodes, err));
    MT_TRY(mt_open_origins(rw, &origins, err));
    mt_id_list sites = mt_quant_sites_of(rw->scratch, rw->graph, nodes);
    for (size_t i = 0; i < nodes.count && !sites.count; i++)
        mt_skip(rw, mt_graph_node(rw->graph, nodes.items[i]),
                "neither its weights nor its result is quantised; `set-precision` widens a node");
    for (size_t i = 0; i < sites.count; i++) {
        const mt_node *site = mt_graph_node(rw->graph, sites.items[i]);
        const char *refusal = mt_restore_refusal(rw->scratch, origins, site);
        if (refusal)
            mt_skip(rw, site, "%s", refusal);
        else if (mt_site_at(rw, site, "%s", what_happens(rw->scratch, origins, site)))
            MT_PUSH(rw->scratch, taken, site->id);
    }
    mt_restore_sites(rw->scratch, origins, rw->edit, taken, NULL);
    return mt_files_intact(mt_graph_source(origins->original)->files, err);
}

static const mt_param params[] = {
    {"NODES", MT_ARG_NODES, NULL, "the quantisers, or the layers", .required = true},
    {"--from", MT_ARG_PATH, "ORIGINAL", "the model that was quantised", .required = true},
    {0},
};

const mt_pass mt_pass_restore = {
    .name = "restore",
    .summary = "Take quantisers out, and weights back from the original",
    .help =
        "A QuantizeLinear goes with its DequantizeLinear, whichever is named, and a Relu or a Clip that it "
        "had "
        "absorbed comes back. A quantised weight becomes the original's. An operator on codes, such as "
        "QLinearConv, MatMulInteger or MatMulNBits, becomes the one that it stands for; codes remain where "
        "a neighbour still reads them. Any other node means the quantisers of its weights and of its "
        "result. `measure --rank` shows which are worth it.\n\n"
        "A weight is skipped unless one in the original rounds to it, so where a tool has folded a "
        "BatchNormalization first, give the folded model. The weights are copied, and a recipe needs "
        "ORIGINAL to replay.\n\n"
        "  mantissa apply classifier-fp8.onnx restore op:DequantizeLinear --from classifier.onnx -o "
        "wide.onnx",
    .params = params,
    .run = run,
};
