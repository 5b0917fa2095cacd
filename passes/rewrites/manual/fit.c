/* Inference follows an edit's shapes downstream, and says "unknown" where they clash. An edit by hand must
 * not leave such a clash behind, so the common ones are looked for here. */
#include "core/base/text.h"
#include "core/graph/changes.h"
#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"

typedef struct {
    const mt_graph *graph;
    const mt_node *node;
} subject;

static int32_t rank_of(subject s, size_t slot)
{
    const mt_value *input = mt_node_input(s.graph, s.node, slot);
    return input ? mt_type_rank(input->type) : MT_RANK_UNKNOWN;
}

/* Negative if it is unknown or there is no such axis. The axis may count from the end. */
static int64_t size_of(subject s, size_t slot, int64_t axis)
{
    int32_t rank = rank_of(s, slot);
    if (rank < 0 || axis < -rank || axis >= rank)
        return MT_DIM_UNKNOWN;
    return mt_node_input(s.graph, s.node, slot)->type->dims[axis < 0 ? axis + rank : axis].size;
}

static bool differ(int64_t a, int64_t b)
{
    return a >= 0 && b >= 0 && a != b;
}

/* Whether the first `count` inputs broadcast, on the axes from `last` (negative) outwards. */
static bool broadcast_from(subject s, size_t count, int64_t last)
{
    int32_t rank = 0;
    for (size_t slot = 0; slot < count; slot++)
        rank = rank_of(s, slot) > rank ? rank_of(s, slot) : rank;
    for (int64_t axis = last; axis >= -rank; axis--) {
        int64_t seen = MT_DIM_UNKNOWN;
        for (size_t slot = 0; slot < count; slot++) {
            int64_t size = size_of(s, slot, axis);
            if (size != 1 && differ(seen, size))
                return false;
            seen = size >= 0 && size != 1 ? size : seen;
        }
    }
    return true;
}

static bool operands_broadcast(subject s)
{
    return mt_node_opset(s.graph, s.node) < 7 || broadcast_from(s, s.node->input_count, -1);
}

static bool matmul_fits(subject s)
{
    return rank_of(s, 0) != 0 && rank_of(s, 1) != 0 && broadcast_from(s, 2, -3) &&
           !differ(size_of(s, 0, -1), size_of(s, 1, rank_of(s, 1) == 1 ? -1 : -2));
}

static bool gemm_fits(subject s)
{
    int flip_a = mt_node_int(s.node, "transA", 0) != 0, flip_b = mt_node_int(s.node, "transB", 0) != 0;
    int64_t bias = size_of(s, 2, -1);
    return !differ(rank_of(s, 0), 2) && !differ(rank_of(s, 1), 2) &&
           !differ(size_of(s, 0, !flip_a), size_of(s, 1, flip_b)) &&
           (bias == 1 || !differ(bias, size_of(s, 1, !flip_b)));
}

static bool axis_exists(subject s)
{
    int64_t axis = mt_node_int(s.node, "axis", 0), rank = rank_of(s, 0);
    bool may_be_end = mt_node_is(s.node, "Flatten");
    return rank < 0 || !mt_node_attr(s.node, "axis") || (axis >= -rank && axis < rank + may_be_end);
}

static bool axes_exist(subject s)
{
    const mt_attr *axes = mt_node_attr(s.node, "axes");
    int32_t rank = rank_of(s, 0);
    for (size_t i = 0; rank >= 0 && axes && axes->kind == MT_ATTR_INTS && i < axes->count; i++)
        if (axes->ints[i] < -rank || axes->ints[i] >= rank)
            return false;
    return true;
}

static bool parts_line_up(subject s)
{
    int64_t joined = mt_node_int(s.node, "axis", 0), rank = rank_of(s, 0);
    for (size_t slot = 1; slot < s.node->input_count; slot++) {
        if (differ(rank, rank_of(s, slot)))
            return false;
        for (int64_t axis = 0; axis < rank; axis++)
            if (axis != joined && axis - rank != joined &&
                differ(size_of(s, 0, axis), size_of(s, slot, axis)))
                return false;
    }
    return true;
}

/* The length of a list attribute; negative if there is none. */
static int64_t length_of(subject s, const char *name)
{
    const mt_attr *attr = mt_node_attr(s.node, name);
    return attr && attr->kind == MT_ATTR_INTS && !attr->ref ? (int64_t)attr->count : -1;
}

static bool perm_permutes(subject s)
{
    int64_t length = length_of(s, "perm");
    uint64_t seen = 0;
    for (int64_t i = 0; length < 64 && i < length; i++) {
        int64_t axis = mt_node_attr(s.node, "perm")->ints[i];
        if (axis < 0 || axis >= length || (seen >> axis & 1))
            return false;
        seen |= UINT64_C(1) << axis;
    }
    return !differ(length, rank_of(s, 0));
}

static bool window_fits(subject s)
{
    int64_t axes = rank_of(s, 0) - 2;
    return rank_of(s, 0) < 0 ||
           (axes > 0 && !differ(rank_of(s, 0), rank_of(s, 1)) &&
            !differ(length_of(s, "kernel_shape"), axes) && !differ(length_of(s, "strides"), axes) &&
            !differ(length_of(s, "dilations"), axes) && !differ(length_of(s, "pads"), 2 * axes));
}

static bool channels_fit(subject s)
{
    int64_t groups = mt_node_int(s.node, "group", 1), channels = size_of(s, 0, 1);
    return groups > 0 && !differ(size_of(s, 1, 0), size_of(s, 2, 0)) &&
           (channels < 0 || (channels % groups == 0 && !differ(channels / groups, size_of(s, 1, 1))));
}

/* Negative if it is not known. */
static int64_t element_count(const mt_value *value)
{
    int32_t rank = value ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
    int64_t count = rank < 0 ? -1 : 1;
    for (int32_t i = 0; i < rank; i++)
        if (value->type->dims[i].size < 0 || __builtin_mul_overflow(count, value->type->dims[i].size, &count))
            return -1;
    return count;
}

static bool count_is_kept(subject s)
{
    return !differ(element_count(mt_node_input(s.graph, s.node, 0)),
                   element_count(mt_node_output(s.graph, s.node, 0)));
}

static const struct {
    const char *ops;
    bool (*holds)(subject s);
    const char *otherwise;
} conditions[] = {
    {"Add Sub Mul Div Mod Pow Min Max Sum Mean Where PRelu And Or Xor Equal Less LessOrEqual Greater "
     "GreaterOrEqual",
     operands_broadcast, "shapes that do not broadcast"},
    {"MatMul MatMulInteger", matmul_fits, "shapes that cannot be multiplied"},
    {"Gemm", gemm_fits, "shapes that cannot be multiplied"},
    {"Softmax LogSoftmax Hardmax Concat Split Gather GatherElements ScatterElements ArgMax ArgMin TopK "
     "Flatten LayerNormalization RMSNormalization LpNormalization",
     axis_exists, "an axis that its input lacks"},
    {"ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum "
     "ReduceLogSumExp Squeeze",
     axes_exist, "an axis that its input lacks"},
    {"Concat", parts_line_up, "shapes that do not line up"},
    {"Transpose", perm_permutes, "a perm that does not list each axis once"},
    {"Conv ConvTranspose MaxPool AveragePool LpPool", window_fits, "a window of another rank than its input"},
    {"Conv", channels_fit, "channels that do not match its weights"},
    {"Reshape", count_is_kept, "a shape with another number of elements"},
};

static const char *misfit_of(const mt_graph *graph, mt_node_id id)
{
    subject s = {graph, mt_graph_node(graph, id)};
    for (size_t i = 0; s.node && i < MT_COUNT(conditions); i++)
        if (mt_node_is_any(s.node, conditions[i].ops) && !conditions[i].holds(s))
            return conditions[i].otherwise;
    return NULL;
}

static mt_id_list touched_nodes(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    mt_changes changes = mt_graph_changes(arena, before, after);
    for (size_t i = 0; i < changes.values.count; i++) {
        const mt_value *was = mt_graph_value(before, changes.values.items[i]);
        const mt_value *value = mt_graph_value(after, changes.values.items[i]);
        if (!was || !value || (was->tensor == value->tensor && mt_type_equal(was->type, value->type)))
            continue;
        for (size_t k = 0; k < value->use_count; k++)
            MT_PUSH(arena, changes.nodes, value->uses[k].node);
    }
    mt_ids_sort_unique(&changes.nodes);
    return changes.nodes;
}

static const char *describe(mt_arena *arena, const mt_graph *graph, const mt_node *node, const char *misfit)
{
    enum { SHOWN_INPUTS = 3 };
    mt_text text = {.arena = arena};
    mt_text_printf(&text, "%s gets %s", mt_node_label(arena, graph, node), misfit);
    for (size_t slot = 0; slot < node->input_count && slot < SHOWN_INPUTS; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (input && mt_type_rank(input->type) > 0)
            mt_text_printf(&text, ", '%s' being %s", input->name, mt_shape_text(arena, input->type));
    }
    return mt_text_string(&text);
}

mt_status mt_check_shapes_fit(mt_rewrite *rw, mt_error *err)
{
    const mt_graph *before = rw->graph;
    mt_rewrite_stage(rw);
    mt_id_list nodes = touched_nodes(rw->scratch, before, rw->graph);
    for (size_t i = 0; i < nodes.count; i++) {
        const char *misfit = misfit_of(rw->graph, nodes.items[i]);
        if (!misfit || misfit_of(before, nodes.items[i]))
            continue;
        const char *text = describe(rw->scratch, rw->graph, mt_graph_node(rw->graph, nodes.items[i]), misfit);
        if (!mt_args_has(rw->args, "--allow-misfit"))
            return mt_fail(
                err, MT_ERR_MODEL,
                "nothing was changed, because %s; give --allow-misfit if a later edit will mend that", text);
        mt_rewrite_note(rw, "the model is invalid until another edit mends it: %s", text);
    }
    return MT_OK;
}
