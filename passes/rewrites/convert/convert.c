#include "core/analysis/constant.h"
#include "core/analysis/match.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/ops/traits.h"
#include "core/sums/length.h"
#include "passes/hazards/unproved.h"
#include "passes/rewrites/convert/passes.h"
#include "passes/rewrites/repair/repair.h"
#include "passes/rewrites/retype/retype.h"
#include "passes/rewrites/tidy/tidy.h"
#include "passes/select.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

static bool is_lost(double number, mt_dtype target)
{
    double rounded = mt_round(target, number, MT_OVERFLOW);
    return isfinite(number) && (!isfinite(rounded) || (rounded == 0 && number != 0));
}

static bool any_is_lost(const mt_attr *attrs, size_t count, mt_dtype target)
{
    bool lost = false;
    for (const mt_attr *attr = attrs; attr && attr < attrs + count && !lost; attr++) {
        if (attr->ref)
            continue;
        lost = attr->kind == MT_ATTR_FLOAT && is_lost(attr->f, target);
        for (size_t i = 0; attr->kind == MT_ATTR_FLOATS && i < attr->count; i++)
            lost |= is_lost(attr->floats[i], target);
        if (attr->kind == MT_ATTR_TENSOR && mt_tensor_has_stats(attr->tensor)) {
            mt_loss loss = mt_tensor_loss(attr->tensor, target);
            lost = loss.overflow || loss.underflow;
        }
    }
    return lost;
}

/* Inside the function nothing shows that the Pow is a square, which may overflow or be fused wrongly. */
static bool gives_exponent_two(const mt_graph *graph, const mt_node *call, const mt_scope *function)
{
    for (size_t slot = 0; slot < function->input_count; slot++) {
        const mt_value *formal = mt_graph_value(graph, function->inputs[slot].value);
        double number;
        if (!formal || !mt_constant_number(graph, mt_node_input(graph, call, slot), MT_ANY_WAY, &number) ||
            number != 2)
            continue;
        for (size_t i = 0; i < formal->use_count; i++)
            if (formal->uses[i].slot == 1 && mt_node_is(mt_graph_node(graph, formal->uses[i].node), "Pow"))
                return true;
    }
    return false;
}

/* Why the functions cannot be converted where they stand, or NULL. */
static const char *reason_to_inline(const mt_graph *graph, mt_dtype target)
{
    bool has_given_constant = false, gives_lost_number = false;
    MT_EACH_NODE (node, graph) {
        const mt_scope *function = mt_graph_scope(graph, node->callee);
        if (function && !mt_call_agrees(graph, node))
            return "one is called with several types";
        if (function && target == MT_F16 && gives_exponent_two(graph, node, function))
            return "a call gives one the exponent of a square";
        if (function)
            gives_lost_number |= any_is_lost(node->attrs, node->attr_count, target) ||
                                 any_is_lost(function->defaults, function->default_count, target);
        has_given_constant |= node->attr_count && node->attrs[0].ref &&
                              (mt_node_is(node, "Constant") || mt_node_has(node, MT_FILLS));
    }
    return has_given_constant && gives_lost_number ? "a call gives one a constant that does not fit" : NULL;
}

/* Inlining makes new nodes, so it would lose a choice that the user made among those in or of functions. */
static bool has_choice_in_functions(const mt_rewrite *rw, const mt_id_list *kept)
{
    MT_EACH_NODE (node, rw->graph) {
        bool is_replaced = node->callee || mt_graph_scope(rw->graph, node->scope)->root != MT_MAIN;
        if (is_replaced && (mt_ids_contain(kept, node->id) || !mt_site_wanted(rw, node)))
            return true;
    }
    return false;
}

/* Rounding what a quantiser reads tips some elements into the next step, which is a far larger change. */
static void note_quantisers(mt_rewrite *rw)
{
    size_t count = 0;
    MT_EACH_NODE (node, rw->graph)
        count += mt_node_is(node, "DynamicQuantizeLinear");
    if (count)
        mt_rewrite_note(
            rw,
            "the model is quantised: integer weights stay as they are, and %zu DynamicQuantizeLinear "
            "node%s will magnify any rounding, so judge it against the model that it was quantised from",
            count, mt_plural(count));
}

static void add_matching_ports(mt_rewrite *rw, const mt_port *ports, size_t count, const char *glob,
                               mt_id_list *out)
{
    const char *name = mt_term_unescape(rw->scratch, glob);
    for (size_t i = 0; i < count; i++) {
        const mt_value *value = mt_graph_value(rw->graph, ports[i].value);
        if (value && (strcmp(value->name, name) == 0 || fnmatch(glob, value->name, 0) == 0))
            MT_PUSH(rw->scratch, *out, value->id);
    }
}

static mt_status choose_io(mt_rewrite *rw, mt_retype_request *request, mt_error *err)
{
    const char *names = mt_args_text(rw->args, "--convert-io-of");
    if (!names)
        return MT_OK;
    if (request->convert_io)
        return mt_fail(err, MT_ERR_USAGE,
                       "give --convert-io for all inputs and outputs, or --convert-io-of for some");
    const mt_scope *model = mt_graph_scope(rw->graph, MT_MAIN);
    mt_words globs = mt_terms_split(rw->scratch, names);
    for (size_t i = 0; i < globs.count; i++) {
        size_t before = request->only_io.count;
        add_matching_ports(rw, model->inputs, model->input_count, globs.items[i], &request->only_io);
        add_matching_ports(rw, model->outputs, model->output_count, globs.items[i], &request->only_io);
        if (request->only_io.count == before)
            return mt_fail(err, MT_ERR_USAGE, "--convert-io-of: no input or output matches '%s'",
                           globs.items[i]);
    }
    mt_ids_sort_unique(&request->only_io);
    request->convert_io = request->only_io.count > 0;
    return MT_OK;
}

static mt_status select_all(mt_rewrite *rw, const char *option, mt_selection *out, mt_error *err)
{
    mt_words lists = mt_args_all(rw->scratch, rw->args, option);
    mt_text terms = {.arena = rw->scratch};
    for (size_t i = 0; i < lists.count; i++)
        mt_text_printf(&terms, "%s%s", i ? "," : "", lists.items[i]);
    return lists.count ? mt_select(rw->scratch, rw->graph, mt_text_string(&terms), out, err) : MT_OK;
}

static void add_large_weights(mt_rewrite *rw, const mt_node *node, mt_id_list *out)
{
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *weight =
            mt_skip_back(rw->graph, mt_node_input(rw->graph, node, slot), MT_KEEPS_ALL | MT_CASTS);
        if (weight && weight->tensor && weight->tensor->count > MT_SMALL_WEIGHT && mt_compute_type_of(weight))
            MT_PUSH(rw->scratch, *out, weight->id);
    }
}

/* The weights of the nodes that stay wide only for how they compute, if they fit and no kept node reads them.
 */
static mt_id_list weights_to_narrow(mt_rewrite *rw, const mt_retype_request *request, mt_id_list kept,
                                    mt_id_list computed_wide)
{
    mt_id_list wanted = {0}, held = {0}, chosen = {0};
    if (!computed_wide.count && !request->backend)
        return chosen;
    MT_EACH_NODE (node, rw->graph) {
        if (mt_ids_contain(&kept, node->id) || !mt_site_wanted(rw, node))
            add_large_weights(rw, node, &held);
        else if (mt_ids_contain(&computed_wide, node->id) ||
                 (request->avoid_hazards &&
                  mt_sum_is_long(request->backend, rw->graph, node, request->target)))
            add_large_weights(rw, node, &wanted);
    }
    mt_ids_sort_unique(&held);
    mt_ids_sort_unique(&wanted);
    for (size_t i = 0; i < wanted.count; i++) {
        const mt_tensor *tensor = mt_graph_value(rw->graph, wanted.items[i])->tensor;
        if (!mt_ids_contain(&held, wanted.items[i]) && mt_tensor_has_stats(tensor) &&
            !mt_tensor_loss(tensor, request->target).overflow)
            MT_PUSH(rw->scratch, chosen, wanted.items[i]);
    }
    return chosen;
}

static mt_status convert(mt_rewrite *rw, mt_error *err)
{
    mt_selection kept = {0}, computed_wide = {0};
    MT_TRY(select_all(rw, "--keep", &kept, err));
    MT_TRY(select_all(rw, "--compute-wide", &computed_wide, err));
    mt_retype_request request = {
        .target = mt_args_dtype(rw->args, "--to", MT_F16),
        .whole_model = true,
        .backend = mt_backend_named(mt_args_text(rw->args, "--for")),
        .avoid_hazards = !mt_args_has(rw->args, "--all"),
        .convert_io = mt_args_has(rw->args, "--convert-io"),
    };
    if (request.backend && request.backend != &mt_backend_ort_cpu &&
        !(request.backend->computes_in & MT_DTYPE_BIT(request.target)))
        return mt_fail(err, MT_ERR_USAGE, "%s does not compute in %s", request.backend->title,
                       mt_dtype_name(request.target));
    for (size_t i = 0; i < kept.nodes.count; i++)
        MT_PUSH(rw->scratch, request.nodes, kept.nodes.items[i]);
    for (size_t i = 0; i < computed_wide.nodes.count; i++)
        MT_PUSH(rw->scratch, request.nodes, computed_wide.nodes.items[i]);
    mt_ids_sort_unique(&request.nodes);
    mt_repair_types(rw);
    const char *reason = mt_has_functions(rw->graph) ? reason_to_inline(rw->graph, request.target) : NULL;
    if (reason && !has_choice_in_functions(rw, &request.nodes)) {
        MT_TRY(mt_inline_functions(rw, err));
        mt_rewrite_note(rw, "the model's functions are inlined, because %s", reason);
    }
    MT_TRY(choose_io(rw, &request, err));
    request.narrow_weights = weights_to_narrow(rw, &request, kept.nodes, computed_wide.nodes);
    const mt_graph *before = rw->graph;
    MT_TRY(mt_retype(rw, &request, err));
    if (rw->graph != before && mt_dtype_is_half(request.target))
        note_quantisers(rw);
    if (rw->graph != before && request.target == MT_F16 && request.avoid_hazards)
        mt_rewrite_note(rw, "%s", mt_unproved_text(rw->scratch, before, rw->graph));
    return MT_OK;
}

const mt_pass mt_pass_convert = {
    .name = "convert",
    .summary = "Change the type that the model computes in",
    .help =
        "Every f64, f32, f16 and bf16 node changes to T, with its weights, in subgraphs and functions too. "
        "An operand that its operator does not take in T stays as it is, and so does one that ONNX Runtime "
        "could not load in f16. Casts stand only where types meet, one for each value and type. For bf16 "
        "the opset rises as far as the operators need, up to 22. Types that contradict each other, as in a "
        "half-converted model, are first settled as by `repair`.\n\n"
        "Unless --all is given, what the file shows to be unsafe stays wide, with what derives from it "
        "until an operator restores the range: weights out of range, mask fills, vanishing epsilons, sums "
        "of squares, and floats used as positions. Nodes that only move data follow their neighbours. "
        "Nothing is clamped, and a note counts the weights' elements that overflow or flush to zero. "
        "What only running the model shows is for measure and tune to find.\n\n"
        "With --for, a node whose kernel fails on that back end stays wide. Unless --all is given, so does "
        "one "
        "that `check --for` reports as a long sum; its weight is stored in T and cast, as with "
        "--compute-wide, "
        "so the file is as small as before.\n\n"
        "Each node that changes is a site; leaving it keeps it as it is. Each node that stays is listed "
        "with its reason.\n\n"
        "  mantissa apply encoder.onnx convert --to f16 --keep 'op:Softmax,/classifier/*' -o half.onnx",
    .params =
        (const mt_param[]){
            {"--to", MT_ARG_DTYPE, "T", "the type to compute in", "f16|bf16|f32", .required = true},
            {"--convert-io", MT_ARG_FLAG, NULL, "change the model's inputs and outputs too"},
            {"--convert-io-of", MT_ARG_TEXT, "NAMES",
             "change only these inputs and outputs: globs, with commas"},
            {"--keep", MT_ARG_NODES, "NODES", "these nodes, and all inside them, stay wide", .repeats = true},
            {"--compute-wide", MT_ARG_NODES, "NODES",
             "these stay wide, but their large weights are stored in T", .repeats = true},
            {"--for", MT_ARG_CHOICE, "BACKEND", "keep wide what fails there, and its long sums",
             MT_BACKEND_NAMES},
            {"--all", MT_ARG_FLAG, NULL, "convert even what the file shows to be unsafe"},
            {0},
        },
    .run = convert,
};
