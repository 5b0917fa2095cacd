#include "core/backend/backend.h"
#include "passes/rewrites/convert/passes.h"

static mt_status work_around(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    mt_id_list nodes = {0};
    MT_EACH_NODE (node, rw->graph)
        MT_PUSH(rw->scratch, nodes, node->id);
    const mt_flow *flow = NULL;
    for (const mt_quirk *quirk = mt_backend_ort_cpu.quirks; quirk->find; quirk++) {
        mt_id_list found = mt_quirk_find(rw->scratch, quirk, rw->graph, &flow, nodes, false);
        for (size_t i = 0; i < found.count; i++)
            if (mt_site_at(rw, mt_graph_node(rw->graph, found.items[i]), "in this %s %s", quirk->place,
                           quirk->remedy))
                quirk->mend(rw->edit, found.items[i]);
    }
    return MT_OK;
}

const mt_pass mt_pass_work_around = {
    .name = "work-around",
    .summary = "Respell what ONNX Runtime's optimiser would break",
    .help = "ONNX Runtime 1.24 fuses some valid patterns into nodes that it then refuses, such as a layer "
            "normalisation that mixes f16 and f32. This writes one node of each in another way that computes "
            "the same, mostly an Add as a Sum, so that the fusion does not happen.\n\n"
            "Every pass does this around what it changes, with a note. This one is for a model that another "
            "tool converted. It takes all that may be refused, which is more than `check` is sure of.",
    .run = work_around,
};
