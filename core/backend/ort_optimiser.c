/* The patterns that ONNX Runtime 1.24 breaks at its default level of optimisation. The operators named here
 * are those that its fusions match by name. It optimises twice: once as the model stands, and again after it
 * has put Casts around each f16 node that it has no kernel for. */
#include "core/backend/ort_optimiser.h"

#include "core/analysis/constant.h"
#include "core/analysis/match.h"
#include "core/graph/build.h"
#include "core/graph/query.h"

#include <string.h>

enum { FIRST_WITH_LAYER_NORM = 17, LAST_WITH_FUSED_CASTS = 20, LAST_WITH_FUSED_ATTENTION = 13 };
enum { FIRST_WITH_BROADCAST_SUM = 8, FIRST_WITH_SHAPE_INPUT = 5 };

bool mt_ort_inlines(const mt_graph *graph, const mt_value *value)
{
    const mt_scope *scope = value ? mt_graph_scope(graph, value->scope) : NULL;
    const mt_node *owner = scope ? mt_graph_node(graph, scope->owner) : NULL;
    if (mt_node_is(owner, "If"))
        return mt_constant_of(graph, mt_node_input(graph, owner, 0), MT_COPIES).tensor != NULL;
    return scope && scope->kind == MT_SCOPE_FUNCTION;
}

/* ---- Paths, as its optimiser sees them */

enum { FIRST = 1, SECOND = 2, EITHER = 3, MOST_HOPS = 8 };

/* To the producer of an operand, or to a reader of the result. An empty step ends a path. */
typedef struct {
    mt_direction direction;
    unsigned slots; /* the operand that is followed back, or that the reader takes the result as */
    const char *op;
    unsigned other_uses; /* of the value between them */
    bool absorbs_cast;
} step;

#define PATH(...) ((const step[]){__VA_ARGS__, {0}})
#define BACK(...)                \
    {                            \
        MT_BACKWARD, __VA_ARGS__ \
    }
#define AHEAD(...)              \
    {                           \
        MT_FORWARD, __VA_ARGS__ \
    }

typedef struct {
    const mt_quirk_search *search;
    const mt_graph *graph;
    mt_id_list ends;
} walk;

static void take_step(walk *w, const mt_node *node, const step *next);
static void cross(walk *w, const mt_value *value, const step *at, int hops);

/* All that may be refused is looked for past any copy or Cast, since it removes some and adds others. */
static void meet(walk *w, const mt_node *node, size_t slot, const step *at, int hops)
{
    bool forward = at->direction == MT_FORWARD;
    bool passes = w->search->certain ? at->absorbs_cast && mt_node_is(node, "Cast") && hops == MOST_HOPS &&
                                           mt_node_opset(w->graph, node) <= LAST_WITH_FUSED_CASTS
                                     : mt_node_has(node, MT_COPIES | MT_CASTS);
    if (mt_node_is(node, at->op) && (!forward || (slot < 2 && at->slots & 1u << slot)))
        take_step(w, node, at + 1);
    else if (passes && slot == 0)
        cross(w, (forward ? mt_node_output : mt_node_input)(w->graph, node, 0), at, hops - 1);
}

/* Whether nothing but the pattern needs the value, so that a fusion can remove it. */
static bool is_private(const mt_graph *graph, const mt_value *value, unsigned uses)
{
    if (value->use_count + value->output_count != uses)
        return false;
    for (size_t i = 0; i < value->use_count; i++)
        if (mt_graph_node(graph, value->uses[i].node)->scope != value->scope)
            return false;
    return !value->output_count || mt_graph_scope(graph, value->scope)->kind == MT_SCOPE_FUNCTION;
}

static bool is_in_function(const mt_graph *graph, const mt_value *value)
{
    return mt_graph_scope(graph, value->scope)->kind == MT_SCOPE_FUNCTION;
}

static void cross(walk *w, const mt_value *value, const step *at, int hops)
{
    bool certain = w->search->certain;
    if (!value || !hops || (certain && !is_private(w->graph, value, 1 + at->other_uses)))
        return;
    mt_id_list edges = mt_flow_edges(w->search->flow, value->id, at->direction);
    for (size_t i = 0; i < edges.count; i++) {
        const mt_value *beyond = mt_graph_value(w->graph, edges.items[i]);
        const mt_value *inner = mt_ort_inlines(w->graph, value) ? value : beyond;
        if (certain ? edges.count == 1 && is_in_function(w->graph, inner) &&
                          mt_graph_scope(w->graph, beyond->scope)->kind != MT_SCOPE_BODY
                    : mt_ort_inlines(w->graph, inner))
            cross(w, beyond, at, hops - 1);
    }
    if (at->direction == MT_BACKWARD)
        meet(w, mt_value_producer(w->graph, value), value->slot, at, hops);
    for (size_t i = 0; at->direction == MT_FORWARD && i < value->use_count; i++)
        meet(w, mt_graph_node(w->graph, value->uses[i].node), value->uses[i].slot, at, hops);
}

static void take_step(walk *w, const mt_node *node, const step *next)
{
    if (!next->op)
        MT_PUSH(w->search->arena, w->ends, node->id);
    else if (next->direction == MT_FORWARD)
        cross(w, mt_node_output(w->graph, node, 0), next, MOST_HOPS);
    else
        for (size_t slot = 0; slot < 2; slot++)
            if (next->slots & 1u << slot)
                cross(w, mt_node_input(w->graph, node, slot), next, MOST_HOPS);
}

/* The nodes where the path ends. `from` may be NULL. */
static mt_id_list ends_of(const mt_quirk_search *search, const mt_node *from, const step *path)
{
    walk w = {search, search->flow->graph};
    if (from)
        take_step(&w, from, path);
    return w.ends;
}

static const mt_node *end_of(const mt_quirk_search *search, const mt_node *from, const step *path)
{
    mt_id_list ends = ends_of(search, from, path);
    return ends.count ? mt_graph_node(search->flow->graph, ends.items[0]) : NULL;
}

static mt_dtype result_type(const mt_graph *graph, const mt_node *node)
{
    return mt_value_dtype(mt_node_output(graph, node, 0));
}

/* No fusion knows Sum. */
static void write_as_sum(mt_edit *edit, mt_node_id add)
{
    mt_edit_set_op(edit, add, "", "Sum");
}

/* ---- A spelt-out layer normalisation is fused, with the Casts at its start and before its gain, into one
 * node, whose data and gain may then differ in type. */

static bool may_be_layer_norm(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "Sqrt") && mt_node_opset(graph, node) >= FIRST_WITH_LAYER_NORM;
}

/* The types that the value has, and had before a Cast that makes it. */
static mt_dtype_set entry_types(const mt_flow *flow, const mt_value *value, int hops)
{
    const mt_graph *graph = flow->graph;
    value = mt_skip_back(graph, value, MT_COPIES);
    if (!value)
        return 0;
    const mt_node *entry = mt_value_producer(graph, value);
    mt_dtype_set types = MT_DTYPE_BIT(mt_value_dtype(value));
    if (mt_node_casts(entry))
        types |= MT_DTYPE_BIT(mt_value_dtype(mt_node_input(graph, entry, 0)));
    mt_id_list edges = mt_flow_edges(flow, value->id, MT_BACKWARD);
    for (size_t i = 0; hops && i < edges.count; i++) {
        const mt_value *source = mt_graph_value(graph, edges.items[i]);
        if (mt_ort_inlines(graph, value) || mt_ort_inlines(graph, source))
            types |= entry_types(flow, source, hops - 1);
    }
    return types;
}

/* The type of the data that the fused node is sure to read, or MT_UNKNOWN. */
static mt_dtype fused_data_type(const mt_flow *flow, const mt_value *data)
{
    const mt_graph *graph = flow->graph;
    for (unsigned uses = 2, hops = 0; hops < MOST_HOPS; uses = 1, hops++) {
        const mt_node *entry = mt_value_producer(graph, data);
        mt_id_list edges = mt_flow_edges(flow, data->id, MT_BACKWARD);
        if (!is_private(graph, data, uses) || (!edges.count && !mt_node_has(entry, MT_COPIES | MT_CASTS)))
            return mt_value_dtype(data);
        if (mt_node_is(entry, "Cast"))
            return mt_value_dtype(
                mt_node_opset(graph, entry) <= LAST_WITH_FUSED_CASTS ? mt_node_input(graph, entry, 0) : data);
        if (edges.count != 1 || !(entry ? entry->callee : is_in_function(graph, data)))
            break;
        data = mt_graph_value(graph, edges.items[0]);
    }
    return MT_UNKNOWN;
}

static bool means_last_axis(const mt_graph *graph, const mt_node *mean)
{
    const mt_attr *axes = mean ? mt_node_attr(mean, "axes") : NULL;
    double axis = 0;
    if (axes && axes->kind == MT_ATTR_INTS && axes->count == 1)
        axis = (double)axes->ints[0];
    else if (mean)
        mt_constant_number(graph, mt_node_input(graph, mean, 1), 0, &axis);
    return axis == -1;
}

/* The length of the node's one operand that is a vector; 0 unless that is a weight. */
static uint64_t vector_length(const mt_graph *graph, const mt_node *node)
{
    for (size_t slot = 0; node && slot < 2; slot++) {
        const mt_tensor *weight = mt_constant_of(graph, mt_node_input(graph, node, slot), 0).tensor;
        if (weight && weight->rank == 1 && mt_type_rank(mt_node_output(graph, node, 0)->type) > 1)
            return weight->count;
    }
    return 0;
}

static bool is_fused_ill_typed(const mt_quirk_search *search, const mt_node *sqrt, const mt_node *div,
                               const mt_node *sub, const mt_node *add)
{
    const mt_graph *graph = search->flow->graph;
    const mt_node *mean = end_of(search, sub, PATH(BACK(SECOND, "ReduceMean")));
    const mt_node *variance = end_of(search, sqrt, PATH(BACK(FIRST, "Add"), BACK(FIRST, "ReduceMean")));
    const mt_node *gain = end_of(search, div, PATH(AHEAD(EITHER, "Mul", .absorbs_cast = true)));
    const mt_value *data = mt_node_input(graph, sub, 0);
    if (!data || !means_last_axis(graph, mean) || !means_last_axis(graph, variance) ||
        mt_node_input(graph, mean, 0) != data ||
        end_of(search, variance, PATH(BACK(FIRST, "Pow"), BACK(FIRST, "Sub", .other_uses = 1))) != sub ||
        vector_length(graph, gain) < 2 || vector_length(graph, gain) != vector_length(graph, add))
        return false;
    mt_dtype fused = fused_data_type(search->flow, data);
    return fused && fused != result_type(graph, add);
}

static void find_mixed_norm(mt_quirk_search *search, const mt_node *sqrt)
{
    const mt_graph *graph = search->flow->graph;
    const mt_node *div = end_of(search, sqrt, PATH(AHEAD(SECOND, "Div")));
    const mt_node *sub = end_of(search, div, PATH(BACK(FIRST, "Sub", .other_uses = 1)));
    if (!end_of(search, sub, PATH(BACK(SECOND, "ReduceMean"))))
        return;
    mt_dtype_set entering = entry_types(search->flow, mt_node_input(graph, sub, 0), MOST_HOPS);
    mt_id_list adds =
        ends_of(search, div, PATH(AHEAD(EITHER, "Mul", .absorbs_cast = true), AHEAD(EITHER, "Add")));
    for (size_t i = 0; i < adds.count; i++) {
        const mt_node *add = mt_graph_node(graph, adds.items[i]);
        mt_dtype_set types = entering | MT_DTYPE_BIT(result_type(graph, add));
        bool is_mixed =
            types & (types - 1) && !(types & MT_DTYPE_BIT(MT_BF16)); /* bf16 loads in no spelling */
        if (is_mixed && (!search->certain || is_fused_ill_typed(search, sqrt, div, sub, add)))
            MT_PUSH(search->arena, search->found, add->id);
    }
}

/* ---- It casts the f16 exponent of a spelt-out normalisation to f32. If anything else reads that number, or
 * a caller may feed it, it fuses the pattern with the Cast still attached. */

static bool is_f16_power(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "Pow") && mt_value_dtype(mt_node_input(graph, node, 0)) == MT_F16 &&
           mt_value_dtype(mt_node_input(graph, node, 1)) == MT_F16;
}

/* A 2 that adds no dimension. */
static bool squares_plainly(const mt_graph *graph, const mt_node *pow)
{
    const mt_value *exponent = mt_node_input(graph, pow, 1);
    int32_t rank = mt_type_rank(exponent->type);
    double power;
    return mt_constant_number(graph, exponent, 0, &power) && power == 2 &&
           (rank <= 1 || rank <= mt_type_rank(mt_node_input(graph, pow, 0)->type));
}

/* The Add of the epsilon, if the rest of a normalisation follows the Pow. */
static const mt_node *epsilon_after(const mt_quirk_search *search, const mt_node *pow)
{
    if (search->certain || !mt_node_output(search->flow->graph, pow, 0))
        return NULL;
    const mt_node *add = end_of(search, pow, PATH(AHEAD(FIRST, "ReduceMean"), AHEAD(EITHER, "Add")));
    return end_of(search, add, PATH(AHEAD(FIRST, "Sqrt"), AHEAD(EITHER, "Div"), AHEAD(EITHER, "Mul"))) ? add
                                                                                                       : NULL;
}

static void find_square(mt_quirk_search *search, const mt_node *pow)
{
    if (squares_plainly(search->flow->graph, pow) && epsilon_after(search, pow))
        MT_PUSH(search->arena, search->found, pow->id);
}

static void square_by_product(mt_edit *edit, mt_node_id id)
{
    const mt_node *pow = mt_graph_node(mt_edit_draft(edit), id);
    mt_value_id base = pow->inputs[0], exponent = pow->inputs[1];
    mt_edit_set_op(edit, id, "", "Mul");
    mt_edit_set_input(edit, id, 1, base);
    mt_build_drop_unused_weight(edit, exponent);
}

static void find_other_power(mt_quirk_search *search, const mt_node *pow)
{
    const mt_graph *graph = search->flow->graph;
    const mt_node *add = squares_plainly(graph, pow) ? NULL : epsilon_after(search, pow);
    if (add && mt_node_opset(graph, add) >= FIRST_WITH_BROADCAST_SUM)
        MT_PUSH(search->arena, search->found, add->id);
}

/* ---- BERT's and GPT-2's attention, as old opsets spell it, is fused after an f16 LayerNormalization into a
 * node that has only an f32 kernel. */

static bool is_old_f16_layer_norm(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "LayerNormalization") && result_type(graph, node) == MT_F16 &&
           mt_node_opset(graph, node) <= LAST_WITH_FUSED_ATTENTION &&
           mt_node_opset(graph, node) >= FIRST_WITH_BROADCAST_SUM;
}

static bool is_whole_bert_layer(const mt_quirk_search *search, const mt_node *softmax)
{
    const mt_node *masked = end_of(search, softmax, PATH(BACK(FIRST, "Add")));
    const mt_node *scores = end_of(search, masked, PATH(BACK(FIRST, "Div"), BACK(FIRST, "MatMul")));
    for (unsigned slot = FIRST; slot <= SECOND; slot++)
        if (!end_of(search, scores,
                    PATH(BACK(slot, "Transpose"), BACK(FIRST, "Reshape"), BACK(FIRST, "Add"),
                         BACK(FIRST, "MatMul"), BACK(FIRST, "LayerNormalization", .other_uses = 3))))
            return false;
    mt_quirk_search shared = {search->arena, search->flow}; /* all layers read the mask */
    const mt_node *fill = mt_input_producer(search->flow->graph, masked, 1);
    double number;
    return mt_node_opset(search->flow->graph, softmax) < LAST_WITH_FUSED_ATTENTION &&
           mt_node_is(fill, "Mul") &&
           mt_constant_number(search->flow->graph, mt_node_input(search->flow->graph, fill, 1), 0, &number) &&
           end_of(&shared, fill,
                  PATH(BACK(FIRST, "Sub"), BACK(SECOND, "Unsqueeze"), BACK(FIRST, "Unsqueeze")));
}

static void find_attention(mt_quirk_search *search, const mt_node *norm)
{
    const mt_graph *graph = search->flow->graph;
    mt_id_list residuals = ends_of(search, norm, PATH(AHEAD(EITHER, "Add", .other_uses = 3)));
    for (size_t i = 0; i < residuals.count; i++) {
        const mt_node *softmax =
            end_of(search, mt_graph_node(graph, residuals.items[i]),
                   PATH(BACK(FIRST, "Add"), BACK(FIRST, "MatMul"), BACK(FIRST, "Reshape"),
                        BACK(FIRST, "Transpose"), BACK(FIRST, "MatMul"), BACK(FIRST, "Softmax")));
        if (softmax && (!search->certain || is_whole_bert_layer(search, softmax)))
            MT_PUSH(search->arena, search->found, residuals.items[i]);
    }
    if (search->certain)
        return;
    /* GPT-2 normalises after the residual branches off. */
    residuals = ends_of(search, norm, PATH(BACK(FIRST, "Add"), AHEAD(EITHER, "Add")));
    for (size_t i = 0; i < residuals.count; i++)
        if (end_of(search, mt_graph_node(graph, residuals.items[i]),
                   PATH(BACK(EITHER, "Reshape"), BACK(FIRST, "Gemm"), BACK(FIRST, "Reshape"),
                        BACK(FIRST, "Reshape"), BACK(FIRST, "Transpose"), BACK(FIRST, "MatMul"))))
            MT_PUSH(search->arena, search->found, residuals.items[i]);
}

/* ---- It gives the values of a function the same names wherever it inlines it. When it removes the Cast that
 * ends one, a subgraph that reads the result, and calls the function too, reads its own value instead. */

static bool ends_function_widening(const mt_graph *graph, const mt_node *node)
{
    const mt_value *output = mt_node_casts(node) ? mt_node_output(graph, node, 0) : NULL;
    return output && output->output_count && is_in_function(graph, output) &&
           mt_value_dtype(mt_node_input(graph, node, 0)) == MT_F16 && mt_value_dtype(output) == MT_F32;
}

static void find_captured_result(mt_quirk_search *search, const mt_node *cast)
{
    const mt_graph *graph = search->flow->graph;
    MT_EACH_SCOPE (scope, graph) {
        if (search->certain || scope->kind != MT_SCOPE_BODY)
            continue;
        MT_EACH_NODE_IN (node, graph, scope->id) {
            if (node->callee) {
                MT_PUSH(search->arena, search->found, cast->id);
                return;
            }
        }
    }
}

/* Before it removes an Identity, it does look for such a clash of names. */
static void end_with_identity(mt_edit *edit, mt_node_id cast)
{
    mt_value_id result = mt_graph_node(mt_edit_draft(edit), cast)->outputs[0];
    mt_value_id widened = mt_build_detach_output(edit, cast, 0, MT_F32);
    mt_edit_add_node(edit, mt_edit_after(edit, cast),
                     &(mt_node_spec){"Identity", .inputs = MT_IDS(widened), .outputs = MT_IDS(result)});
}

/* ---- It folds a Cast of an f16 weight to f32, its own Casts too, and crashes if the weight is no constant.
 */

static bool is_f16_default(const mt_graph *graph, const mt_value *value)
{
    return mt_value_is_default(graph, value) && mt_value_dtype(value) == MT_F16;
}

static bool reads_f16_default(const mt_graph *graph, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (is_f16_default(graph, mt_node_input(graph, node, slot)))
            return !mt_node_is(node, "Flatten") && !mt_node_has(node, MT_INSPECTS) &&
                   mt_scope_opset(graph, MT_MAIN, "") >= FIRST_WITH_SHAPE_INPUT;
    return false;
}

static void find_default(mt_quirk_search *search, const mt_node *reader)
{
    const mt_graph *graph = search->flow->graph;
    const mt_value *weight = mt_node_input(graph, reader, 1);
    if (!search->certain || ((mt_node_is(reader, "MatMul") || mt_node_is(reader, "Gemm")) &&
                             is_f16_default(graph, weight) && is_private(graph, weight, 1)))
        MT_PUSH(search->arena, search->found, reader->id);
}

/* Makes `copy` of `source` in a way that it neither removes nor moves anything through. It runs two
 * neighbours that both have f16 kernels in f16. */
static void add_opaque_copy(mt_edit *edit, mt_place place, mt_value_id source, mt_value_id copy)
{
    const char *name = mt_graph_value(mt_edit_draft(edit), source)->name;
    mt_value_id shape = mt_build_op(edit, place, "Shape", MT_IDS(source), MT_NO_ATTRS, name);
    mt_value_id flat =
        mt_build_op(edit, place, "Flatten", MT_IDS(source), MT_ATTRS(mt_attr_int("axis", 0)), name);
    mt_edit_add_node(edit, place,
                     &(mt_node_spec){"Reshape", .inputs = MT_IDS(flat, shape), .outputs = MT_IDS(copy)});
}

static void hide_defaults(mt_edit *edit, mt_node_id reader)
{
    const mt_graph *draft = mt_edit_draft(edit);
    for (size_t slot = 0; slot < mt_graph_node(draft, reader)->input_count; slot++) {
        const mt_value *weight = mt_node_input(draft, mt_graph_node(draft, reader), slot);
        if (!is_f16_default(draft, weight))
            continue;
        mt_value_id id = weight->id, copy = mt_edit_add_value(edit, MT_MAIN, weight->name, weight->type);
        mt_edit_replace_uses(edit, id, copy);
        add_opaque_copy(edit, mt_edit_top(edit, MT_MAIN), id, copy);
    }
}

/* ---- It moves an f16 Transpose past a cubic Resize, as in DINOv2's position embedding, and then has no
 * kernel for that layout. */

static bool is_cubic_resize(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "Resize") && strcmp(mt_node_string(node, "mode", ""), "cubic") == 0 &&
           !mt_node_int(node, "antialias", 0) && mt_node_input(graph, node, 0);
}

static void find_transposed_resize(mt_quirk_search *search, const mt_node *resize)
{
    const mt_graph *graph = search->flow->graph;
    const mt_node *transpose =
        search->certain ? NULL : end_of(search, resize, PATH(BACK(FIRST, "Transpose")));
    const mt_node *after = transpose ? end_of(search, resize, PATH(AHEAD(FIRST, "Transpose"))) : NULL;
    if (transpose && (result_type(graph, transpose) == MT_F16 || result_type(graph, resize) == MT_F16 ||
                      (after && result_type(graph, after) == MT_F16)))
        MT_PUSH(search->arena, search->found, resize->id);
}

static void hide_input(mt_edit *edit, mt_node_id id)
{
    const mt_node *node = mt_graph_node(mt_edit_draft(edit), id);
    const mt_value *input = mt_node_input(mt_edit_draft(edit), node, 0);
    mt_value_id source = input->id, copy = mt_edit_add_value(edit, node->scope, input->name, input->type);
    add_opaque_copy(edit, mt_edit_before(edit, id), source, copy);
    mt_edit_set_input(edit, id, 0, copy);
}

/* For a model that loads all the same, so that nothing is certain to be refused. */
static void find_anchor(mt_quirk_search *search, const mt_node *anchor)
{
    if (!search->certain)
        MT_PUSH(search->arena, search->found, anchor->id);
}

#define MISFUSED ", because ONNX Runtime would fuse it wrongly and refuse the model"

const mt_quirk mt_ort_quirks[] = {
    {MT_AS_RUN, may_be_layer_norm, find_mixed_norm, write_as_sum, "normalisation",
     "ends a layer normalisation that mixes types, and its optimiser fuses that into an ill-typed node",
     "that may mix types the last Add is written as Sum" MISFUSED},
    {MT_AS_RUN, is_f16_power, find_square, square_by_product, "normalisation",
     "is the f16 square of a normalisation, which its optimiser fuses wrongly",
     "the f16 Pow by 2 is written as Mul" MISFUSED},
    {MT_AS_RUN, is_f16_power, find_other_power, write_as_sum, "normalisation",
     "is in a normalisation with an f16 exponent, which its optimiser fuses wrongly",
     "with an f16 exponent the Add of the epsilon is written as Sum" MISFUSED},
    {MT_AS_RUN, is_old_f16_layer_norm, find_attention, write_as_sum, "attention layer",
     "ends an f16 attention layer, which its optimiser fuses into a node that takes only f32",
     "the residual Add is written as Sum" MISFUSED},
    {MT_AS_RUN, ends_function_widening, find_captured_result, end_with_identity, "function",
     "ends a function that a subgraph calls, and its optimiser mixes up the calls' values",
     "an Identity follows the last Cast, because ONNX Runtime would mix up the values of two calls"},
    {MT_AS_RUN, reads_f16_default, find_default, hide_defaults, "node",
     "reads an f16 weight that callers may override, on which its optimiser crashes",
     "an f16 weight that callers may override is read through a Flatten and a Reshape, because ONNX Runtime "
     "would crash on it"},
    {MT_AS_RUN, is_cubic_resize, find_transposed_resize, hide_input, "cubic Resize",
     "follows a Transpose, which its optimiser moves past it",
     "the input is read through a Flatten and a Reshape, because ONNX Runtime would move a Transpose past it "
     "and fail to run"},
    {MT_AS_RUN, mt_ort_miscounts_padding, find_anchor, mt_ort_pad_before_pool, "AveragePool",
     "has uneven padding, which it miscounts",
     "the uneven padding is a Pad of its own, because from opset 19 on ONNX Runtime would miscount it"},
    {0},
};
