#include "core/ops/traits.h"

#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

bool mt_is_compute_type(mt_dtype dtype)
{
    return dtype == MT_F32 || dtype == MT_F16 || dtype == MT_BF16 || dtype == MT_F64;
}

mt_dtype mt_compute_type_of(const mt_value *value)
{
    const mt_type *type = value ? value->type : NULL;
    while (type && (type->kind == MT_SEQUENCE || type->kind == MT_OPTIONAL))
        type = type->inner;
    if (!type || (type->kind != MT_TENSOR && type->kind != MT_SPARSE))
        return MT_UNKNOWN;
    return mt_is_compute_type(type->dtype) ? type->dtype : MT_UNKNOWN;
}

bool mt_node_casts(const mt_node *node)
{
    return mt_node_is(node, "Cast") || mt_node_is(node, "CastLike");
}

/* Sorted, for bsearch. */
static const char *const movers[] = {
    "CenterCropPad",
    "Compress",
    "Concat",
    "ConcatFromSequence",
    "ConstantOfShape",
    "DepthToSpace",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "Identity",
    "Optional",
    "OptionalGetElement",
    "Pad",
    "Reshape",
    "ReverseSequence",
    "Scatter",
    "ScatterElements",
    "ScatterND",
    "SequenceAt",
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "Slice",
    "SpaceToDepth",
    "Split",
    "SplitToSequence",
    "Squeeze",
    "TensorScatter",
    "Tile",
    "Transpose",
    "Trilu",
    "Unsqueeze",
    "Where",
};

static int compare_names(const void *name, const void *entry)
{
    return strcmp(name, *(const char *const *)entry);
}

bool mt_node_moves_data(const mt_node *node)
{
    return !node->domain[0] &&
           bsearch(node->op, (const void *)movers, MT_COUNT(movers), sizeof *movers, compare_names) &&
           strcmp(mt_node_string(node, "reduction", "none"), "none") == 0;
}

bool mt_value_is_size(const mt_graph *graph, const mt_value *value)
{
    enum { LOOK_BACK = 8 };
    const mt_node *producer = mt_value_producer(graph, value);
    for (int steps = 0;
         steps < LOOK_BACK &&
         mt_node_is_any(producer, "Cast Gather Slice Squeeze Unsqueeze Reshape ReduceProd Add Sub Mul Max");
         steps++)
        producer = mt_value_producer(graph, mt_node_input(graph, producer, 0));
    return mt_node_is_any(producer, "Shape Size");
}

bool mt_node_ignores_elements(const mt_node *node, size_t slot)
{
    if (slot == 1)
        return mt_node_is(node, "CastLike");
    return slot == 0 && mt_node_is_any(node, "Shape Size EyeLike RandomNormalLike RandomUniformLike "
                                             "SequenceLength OptionalHasElement");
}

/* How a node's operands line up with a scope's: the first `carried` come back as outputs, the other inputs
 * only go in, and the other outputs only come out. Each `skip` counts leading operands that are not data. */
typedef struct {
    uint32_t skip_inputs, skip_inner_inputs, skip_inner_outputs, carried;
} layout;

static bool layout_of(const mt_graph *graph, const mt_node *node, layout *out)
{
    *out = (layout){0};
    if (node->callee || mt_node_is_any(node, "If SequenceMap")) {
        out->skip_inputs = mt_node_is(node, "If");
        return true;
    }
    if (mt_node_is(node, "Loop")) {
        *out = (layout){2, 2, 1, node->input_count > 2 ? node->input_count - 2 : 0};
        return true;
    }
    if (!mt_node_is(node, "Scan"))
        return false;
    out->skip_inputs = mt_node_opset(graph, node) < 9; /* sequence_lens */
    int64_t operands = (int64_t)node->input_count - out->skip_inputs;
    int64_t scanned = mt_node_int(node, "num_scan_inputs", -1);
    if (scanned < 0 || scanned > operands)
        return false;
    out->carried = (uint32_t)(operands - scanned);
    return true;
}

static uint32_t beyond(uint32_t count, uint32_t skipped)
{
    return count > skipped ? count - skipped : 0;
}

static uint32_t port(uint32_t index, uint32_t count)
{
    return index < count ? index : MT_NO_PORT;
}

bool mt_node_channels(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_channels *out)
{
    layout lay;
    if ((node->callee != MT_NONE) == (node->body_count > 0) || !layout_of(graph, node, &lay))
        return false;
    *out = (mt_channels){.scopes = node->callee ? &node->callee : node->bodies,
                         .scope_count = node->callee ? 1 : node->body_count};

    const mt_scope *first = mt_graph_scope(graph, out->scopes[0]);
    for (size_t i = 0; i < out->scope_count; i++) {
        const mt_scope *scope = mt_graph_scope(graph, out->scopes[i]);
        if (!scope || scope->input_count != first->input_count || scope->output_count != first->output_count)
            return false;
    }
    uint32_t inputs = beyond(first->input_count, lay.skip_inner_inputs);
    uint32_t outputs = beyond(first->output_count, lay.skip_inner_outputs);
    if (beyond(node->input_count, lay.skip_inputs) > inputs || node->output_count > outputs ||
        lay.carried > outputs)
        return false;

    for (uint32_t i = 0; i < inputs; i++) {
        mt_channel channel = {port(i + lay.skip_inputs, node->input_count), i + lay.skip_inner_inputs,
                              MT_NO_PORT, MT_NO_PORT};
        if (i < lay.carried) {
            channel.inner_output = i + lay.skip_inner_outputs;
            channel.output = port(i, node->output_count);
        }
        MT_PUSH(arena, out->list, channel);
    }
    for (uint32_t i = lay.carried; i < outputs; i++)
        MT_PUSH(
            arena, out->list,
            (mt_channel){MT_NO_PORT, MT_NO_PORT, i + lay.skip_inner_outputs, port(i, node->output_count)});
    return true;
}

bool mt_has_functions(const mt_graph *graph)
{
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind == MT_SCOPE_FUNCTION)
            return true;
    return false;
}

static bool ports_agree(const mt_graph *graph, const mt_value_id *operands, size_t operand_count,
                        const mt_port *ports, size_t port_count)
{
    for (size_t i = 0; i < operand_count && i < port_count; i++) {
        mt_dtype outside = mt_compute_type_of(mt_graph_value(graph, operands[i]));
        if (outside && outside != mt_compute_type_of(mt_graph_value(graph, ports[i].value)))
            return false;
    }
    return true;
}

bool mt_call_agrees(const mt_graph *graph, const mt_node *call)
{
    const mt_scope *function = mt_graph_scope(graph, call->callee);
    return ports_agree(graph, call->inputs, call->input_count, function->inputs, function->input_count) &&
           ports_agree(graph, call->outputs, call->output_count, function->outputs, function->output_count);
}
