/* fp8-guard: PopART checks a log2 scale's range as it runs. ONNX has no assertion, so this uses a Gather from
 * one element, at an index that is 1 when the scale is bad. The scale itself passes through that Gather, so
 * no optimiser can drop it. */
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/scaling.h"

#include <string.h>

/* What the user reads in the runtime's error, and how a guard is known again. */
#define GUARD_NAME "log2_scale_out_of_range"
enum { INTEGER_COMPARISON_OPSET = 9 };

const mt_value *mt_unguarded_scale(const mt_graph *graph, const mt_node *node)
{
    const mt_value *scale = mt_log2_scale_of(graph, node);
    const mt_node *source = mt_value_producer(graph, scale);
    if (!scale || mt_value_constant(graph, scale) ||
        (mt_node_is(source, "Gather") && strstr(source->name, GUARD_NAME)))
        return NULL;
    return scale;
}

static mt_value_id build_test(mt_lowering *low, mt_place place, mt_value_id scale, const char *op, int bound,
                              const char *bound_name, const char *result_name)
{
    mt_value_id limit = mt_build_constant(low->edit, place, mt_lowering_name(low, scale, bound_name),
                                          mt_tensor_scalar(mt_edit_arena(low->edit), MT_I32, bound));
    return mt_build_op(low->edit, place, op, MT_IDS(scale, limit), MT_NO_ATTRS,
                       mt_lowering_name(low, scale, result_name));
}

mt_value_id mt_build_guard(mt_lowering *low, mt_place place, mt_value_id scale)
{
    mt_edit *edit = low->edit;
    mt_standard_import(edit, place.scope);
    mt_value_id under = build_test(low, place, scale, "Less", MT_LOG2_SCALE_MIN, "min", "too_low");
    mt_value_id over = build_test(low, place, scale, "Greater", MT_LOG2_SCALE_MAX, "max", "too_high");
    mt_value_id bad =
        mt_build_op(edit, place, "Or", MT_IDS(under, over), MT_NO_ATTRS, mt_lowering_name(low, scale, "bad"));
    mt_value_id index = mt_build_cast(edit, place, bad, MT_I64);
    mt_value_id shape = mt_build_constant(edit, place, mt_lowering_name(low, scale, "shape"),
                                          mt_tensor_ints(mt_edit_arena(edit), 1, (const int64_t[]){1}));
    mt_value_id list = mt_build_op(edit, place, "Reshape", MT_IDS(scale, shape), MT_NO_ATTRS,
                                   mt_lowering_name(low, scale, "list"));
    mt_value_id checked = mt_edit_add_value(edit, place.scope, mt_lowering_name(low, scale, "checked"), NULL);
    mt_edit_add_node(edit, place,
                     &(mt_node_spec){"Gather", .name = mt_lowering_name(low, scale, GUARD_NAME),
                                     .inputs = MT_IDS(list, index), .outputs = MT_IDS(checked)});
    return checked;
}

/* With no `rw`, every site is taken. A guard stands by its reader, so a branch that is not taken cannot fail.
 */
static void guard_all(mt_arena *scratch, mt_edit *edit, mt_rewrite *rw)
{
    mt_lowering low = mt_lowering_begin(scratch, edit);
    mt_value_id *checked = MT_NEW_ARRAY(scratch, mt_value_id, mt_graph_value_limit(low.graph));
    MT_EACH_NODE (node, low.graph) {
        const mt_value *scale = mt_unguarded_scale(low.graph, node);
        if (!scale)
            continue;
        if (mt_standard_opset(low.graph, node->scope) < INTEGER_COMPARISON_OPSET) {
            if (rw)
                mt_skip(rw, node, "comparing integers needs opset 9; apply raise-opset --to 19 first");
            continue;
        }
        if (rw && !mt_site_at(rw, node, "the run will fail if '%s' is outside [-32, 32)", scale->name))
            continue;
        if (!mt_can_reuse(edit, checked[scale->id], node))
            checked[scale->id] = mt_build_guard(&low, mt_edit_before(edit, node->id), scale->id);
        mt_edit_set_input(edit, node->id, (size_t)mt_scaled_slot(node), checked[scale->id]);
    }
}

void mt_fp8_guard_all(mt_edit *edit)
{
    mt_scratch scratch;
    guard_all(mt_scratch_open(&scratch), edit, NULL);
    mt_scratch_close(&scratch);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    guard_all(rw->scratch, rw->edit, rw);
    return MT_OK;
}

const mt_pass mt_pass_fp8_guard = {
    .name = "fp8-guard",
    .summary = "Make a run fail when a run-time log2 scale is outside [-32, 32)",
    .help = "PopART stops when a log2 scale leaves [-32, 32). This pass writes that check in standard "
            "operators, for each scale that is not a constant. A bad scale makes a Gather named "
            "SCALE_" GUARD_NAME " fail, and ONNX Runtime's error quotes the name. The scale passes through "
            "that node, so an optimiser cannot drop it.\n\n"
            "Apply it before fp8-lower. It relies on Gather checking its index, as ONNX requires and ONNX "
            "Runtime's CPU provider does; a GPU kernel may not.\n\n"
            "  mantissa apply popart-u8.onnx fp8-guard -o guarded.onnx",
    .run = run,
};
