/* float-constants: before opset 9 a Constant node holds only f16, f32 or f64. */
#include "core/base/progress.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "passes/rewrites/adapt/adapt.h"

#include <inttypes.h>

enum { BLOCK = 1024 };

/* The range is tested first: converting a double that is out of range to an integer is undefined. */
static bool survives(uint64_t bits, bool is_signed, mt_dtype storage)
{
    double stored = is_signed ? (double)(int64_t)bits : (double)bits;
    if (storage == MT_F32)
        stored = (float)stored;
    if (is_signed)
        return stored < 0x1p63 && (int64_t)stored == (int64_t)bits;
    return stored < 0x1p64 && (uint64_t)stored == bits;
}

static bool is_signed(const mt_tensor *tensor)
{
    return mt_dtype_row(tensor->dtype)->class == MT_CLASS_SIGNED;
}

/* Whether `storage` holds every element of an integer tensor. If not, *culprit gets the first that it loses.
 */
static bool holds(const mt_tensor *tensor, mt_dtype storage, uint64_t *culprit)
{
    if (tensor->storage == MT_STORED_SPARSE)
        tensor = tensor->source;
    uint64_t block[BLOCK];
    for (uint64_t first = 0; first < tensor->count; first += BLOCK) {
        size_t count = tensor->count - first < BLOCK ? (size_t)(tensor->count - first) : BLOCK;
        if (first)
            mt_progress("Reading a constant", first, tensor->count);
        mt_tensor_read(tensor, first, count, is_signed(tensor) ? MT_I64 : MT_U64, block);
        for (size_t i = 0; i < count; i++)
            if (!survives(block[i], is_signed(tensor), storage)) {
                *culprit = block[i];
                return false;
            }
    }
    return true;
}

/* The float type that holds the tensor exactly; else MT_UNKNOWN, with an element that none holds. */
static mt_dtype storage_for(const mt_tensor *tensor, uint64_t *culprit)
{
    unsigned bits = mt_dtype_row(tensor->dtype)->bits;
    if (bits <= 16)
        return MT_F32;
    if (bits == 32)
        return holds(tensor, MT_F32, culprit) ? MT_F32 : MT_F64;
    return holds(tensor, MT_F64, culprit) ? MT_F64 : MT_UNKNOWN;
}

static const char *data_refusal(mt_arena *arena, const mt_tensor *tensor)
{
    mt_dtype_class class = mt_dtype_row(tensor->dtype)->class;
    if (class == MT_CLASS_STRING || class == MT_CLASS_COMPLEX)
        return mt_arena_printf(arena, "no float holds %s data",
                               class == MT_CLASS_STRING ? "string" : "complex");
    if (!mt_tensor_readable(tensor))
        return mt_arena_printf(arena, "its data cannot be read: %s",
                               tensor->problem ? tensor->problem : "its type is unknown");
    uint64_t culprit = 0;
    if (storage_for(tensor, &culprit) != MT_UNKNOWN)
        return NULL;
    if (is_signed(tensor))
        return mt_arena_printf(arena, "it holds %" PRId64 ", which f64 would change", (int64_t)culprit);
    return mt_arena_printf(arena, "it holds %" PRIu64 ", which f64 would change", culprit);
}

mt_candidate mt_constant_candidate(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    const mt_value *value = mt_node_is(node, "Constant") ? mt_node_output(graph, node, 0) : NULL;
    mt_dtype dtype = value && value->tensor ? value->tensor->dtype : mt_value_dtype(value);
    if (!value || dtype == MT_UNKNOWN || dtype == MT_F16 || dtype == MT_F32 || dtype == MT_F64)
        return (mt_candidate){0};

    mt_candidate candidate = {.subject = mt_dtype_name(dtype)};
    candidate.refusal = value->tensor ? data_refusal(arena, value->tensor)
                                      : "its value comes from each call; apply inline-functions first";
    int64_t opset = mt_standard_opset(graph, node->scope);
    int64_t needed = mt_first_opset_taking("Cast", opset, dtype);
    if (!candidate.refusal && needed != opset) {
        candidate.refusal =
            mt_arena_printf(arena, "Cast cannot give %s in opset %lld", candidate.subject, (long long)opset);
        candidate.needed_opset = needed;
    }
    return candidate;
}

static void store_as(mt_edit *edit, const mt_node *node, const mt_value *value, mt_dtype storage)
{
    mt_dtype dtype = value->tensor->dtype;
    mt_value_id stored = mt_build_detach_output(edit, node->id, 0, storage);
    mt_edit_set_tensor(edit, stored, mt_tensor_derive(mt_edit_arena(edit), value->tensor, storage, NULL));
    mt_node_id cast = mt_build_cast_into(edit, mt_edit_after(edit, node->id), stored, value->id, dtype);
    if (dtype == MT_E5M2) /* saturation would turn its infinities into 57344 */
        mt_edit_set_attr(edit, cast, mt_attr_int("saturate", 0));
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    MT_EACH_NODE (node, rw->graph) {
        mt_candidate candidate = mt_constant_candidate(rw->scratch, rw->graph, node);
        if (candidate.refusal)
            mt_skip(rw, node, "%s", candidate.refusal);
        if (!candidate.subject || candidate.refusal)
            continue;
        const mt_value *value = mt_node_output(rw->graph, node, 0);
        uint64_t culprit;
        mt_dtype storage = storage_for(value->tensor, &culprit);
        if (mt_site_at(rw, node, "'%s' is stored as %s and cast back to %s", value->name,
                       mt_dtype_name(storage), candidate.subject))
            store_as(rw->edit, node, value, storage);
    }
    return MT_OK;
}

const mt_pass mt_pass_float_constants = {
    .name = "float-constants",
    .summary = "Store Constant nodes as floats and cast them back, where that is exact",
    .help = "Before opset 9 a Constant node may hold only f16, f32 or f64. This pass stores every other "
            "Constant as a float, followed by a Cast to its old type under its old name. Types of up to 16 "
            "bits become f32. 32-bit integers become f32 if that holds every element, and f64 if not. 64-bit "
            "integers become f64. Initializers are not touched.\n\n"
            "It skips strings, complex numbers and integers that f64 would change, such as the "
            "9223372036854775807 that means \"to the end\" in a Slice. For those, raise the opset to 9.\n\n"
            "  mantissa apply cnn-opset8.onnx float-constants -o valid.onnx",
    .run = run,
};
