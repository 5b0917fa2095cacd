/* Giving weights that were widened the digits, and the range, that they had in the original. */
#include "core/diff/match.h"
#include "core/graph/query.h"
#include "core/onnx/onnx.h"
#include "passes/rewrites/convert/passes.h"

#include <math.h>

enum { SAMPLED = 256 };

/* Converters round, and ONNX Runtime's also clamps magnitudes to between 1e-7 and 1e4. */
static bool narrows_to(double original, double narrow)
{
    if (original == narrow || (isnan(original) && isnan(narrow)))
        return true;
    if (fabs(narrow) >= 9984)
        return original / narrow > 0.99 || (isinf(narrow) && original * narrow > 0 && fabs(original) > 65504);
    return fabs(original - narrow) <= fabs(original) / 128 + 2e-7;
}

static bool is_origin(const mt_value *candidate, const mt_tensor *weight)
{
    const mt_tensor *tensor = candidate ? candidate->tensor : NULL;
    bool fits = tensor && mt_is_compute_type(tensor->dtype) && mt_tensor_readable(tensor) &&
                tensor->storage != MT_STORED_SPARSE && mt_tensor_same_shape(tensor, weight);
    for (uint64_t i = 0; fits && i < weight->count; i += 1 + weight->count / SAMPLED)
        fits = narrows_to(mt_tensor_at(tensor, i), mt_tensor_at(weight, i));
    return fits;
}

static const mt_tensor *origin_of(const mt_graph *original, const mt_match *match, const mt_value *weight)
{
    const mt_value *twin = mt_graph_value(original, match->values.back[weight->id]);
    for (size_t i = 0; !is_origin(twin, weight->tensor); i++) {
        if (i == weight->use_count)
            return NULL;
        const mt_node *reader = mt_graph_node(original, match->nodes.back[weight->uses[i].node]);
        twin = reader ? mt_node_input(original, reader, weight->uses[i].slot) : NULL;
    }
    return twin->tensor;
}

mt_status mt_take_original_weights(mt_rewrite *rw, const mt_graph *before, const char *path, mt_error *err)
{
    const mt_graph *original;
    MT_TRY(mt_onnx_open(path, &original, err));
    mt_graph_owned_by(rw->scratch, original);
    mt_rewrite_stage(rw);
    mt_match match = mt_match_graphs(rw->scratch, original, rw->graph);
    size_t widened = 0, found = 0;
    MT_EACH_VALUE (weight, rw->graph) {
        const mt_tensor *tensor = weight->tensor;
        const mt_value *was = mt_graph_value(before, weight->id);
        if (!tensor || !mt_is_compute_type(tensor->dtype) || mt_dtype_is_half(tensor->dtype) ||
            (was && !mt_dtype_is_half(mt_value_dtype(was))) || !mt_tensor_readable(tensor) ||
            tensor->storage == MT_STORED_SPARSE)
            continue;
        widened++;
        const mt_tensor *origin = origin_of(original, &match, weight);
        if (!origin)
            continue;
        found++;
        mt_edit_set_tensor(rw->edit, weight->id,
                           mt_tensor_copy(mt_edit_arena(rw->edit),
                                          mt_tensor_derive(rw->scratch, origin, tensor->dtype, NULL)));
    }
    if (found < widened)
        mt_rewrite_note(rw,
                        "%s has no match for %zu of the %zu weights that are widened; those stay as rounded",
                        path, widened - found, widened);
    return mt_files_intact(mt_graph_source(original)->files, err);
}
