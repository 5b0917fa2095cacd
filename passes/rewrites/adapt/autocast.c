/* autocast: operators whose results leave a half type's range or precision easily compute in f32. */
#include "core/analysis/constant.h"
#include "core/analysis/match.h"
#include "core/base/suggestion.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/infer/call_types.h"
#include "core/ops/domains.h"
#include "core/ops/schema.h"
#include "passes/rewrites/adapt/adapt.h"
#include "passes/select.h"

#include <string.h>

#define HALF_TYPES (MT_DTYPE_BIT(MT_F16) | MT_DTYPE_BIT(MT_BF16))
enum { NO_GROUP = -1, MAX_GROUPS = 32 };

static const char standard_ops[] = "Sin Cos Sinh Cosh Asin Acos Atan Asinh Acosh Atanh Exp Log Sqrt Erf Tanh "
                                   "Sigmoid Softmax Pow Mod ReduceSum ReduceProd Sum Gelu BatchNormalization";

/* ONNX Runtime's own operators, with a digit for each operand: those with the same digit share a type. */
typedef struct {
    const char *op, *inputs, *outputs;
} vendor_op;

static const vendor_op vendor_ops[] = {
    {"Gelu", "0", "0"},
    {"FastGelu", "00", "0"},
    {"BiasGelu", "00", "0"},
    {"QuickGelu", "0", "0"},
    {"BatchNormInternal", "01122", "02222"},
    {"BatchNormalizationGrad", "00122", "011"},
};

static const vendor_op *vendor_op_of(const mt_node *node)
{
    for (size_t i = 0; i < MT_COUNT(vendor_ops); i++)
        if (mt_node_is_in(node, MT_MICROSOFT, vendor_ops[i].op))
            return &vendor_ops[i];
    return NULL;
}

bool mt_is_sensitive_op(const mt_node *node)
{
    return !node->callee && (mt_node_is_any(node, standard_ops) || vendor_op_of(node));
}

/* ---- Which operands of one node change */

/* Operands that must share a type form a group, which widens as one. */
typedef struct {
    const mt_graph *graph;
    const mt_dtype_set *calls;
    const mt_node *node;
    const vendor_op *vendor;
    const mt_op *op;
    const mt_value *first;            /* its first half input, or NULL */
    const mt_value *lead[MAX_GROUPS]; /* the same in each group */
} widening;

static int group_of(const widening *w, size_t slot, bool is_output)
{
    if (w->vendor) {
        const char *digits = is_output ? w->vendor->outputs : w->vendor->inputs;
        return slot < strlen(digits) ? digits[slot] - '0' : NO_GROUP;
    }
    const mt_formal *formal = !w->op      ? NULL
                              : is_output ? mt_op_output(w->op, slot)
                                          : mt_op_input(w->op, slot);
    return formal && formal->arity != MT_VARIADIC_MIXED && formal->var < MAX_GROUPS ? formal->var : NO_GROUP;
}

static bool may_be_half(const widening *w, const mt_value *value)
{
    return mt_possible_types(w->calls, value) & HALF_TYPES;
}

static widening widening_of(const mt_graph *graph, const mt_dtype_set *calls, const mt_node *node)
{
    widening w = {graph, calls, node, vendor_op_of(node), mt_op_of(graph, node)};
    for (size_t slot = node->input_count; slot-- > 0;) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (!may_be_half(&w, input))
            continue;
        int group = group_of(&w, slot, false);
        w.first = input;
        if (group != NO_GROUP)
            w.lead[group] = input;
    }
    return w;
}

static bool input_widens(const widening *w, size_t slot)
{
    const mt_value *input = mt_node_input(w->graph, w->node, slot);
    int group = group_of(w, slot, false);
    return may_be_half(w, input) ||
           (input && mt_value_dtype(input) == MT_UNKNOWN && group != NO_GROUP && w->lead[group]);
}

/* An output with a type variable of its own, such as DequantizeLinear's, has the type of the input unless an
 * attribute chooses one. */
static bool takes_after_input(const widening *w, size_t slot)
{
    const char *attr = w->op ? mt_op_type_attr(w->op, slot) : NULL;
    mt_dtype dtype = mt_value_dtype(mt_node_output(w->graph, w->node, slot));
    return mt_dtype_is_half(dtype) && dtype == mt_value_dtype(w->first) &&
           !(attr && mt_node_int(w->node, attr, 0));
}

/* For an output that turns f32: a value with the type that it had. Otherwise NULL. */
static const mt_value *former_type_of(const widening *w, size_t slot)
{
    const mt_value *output = mt_node_output(w->graph, w->node, slot);
    int group = group_of(w, slot, true);
    if (!output || (group != NO_GROUP && !w->lead[group] && !takes_after_input(w, slot)))
        return NULL;
    if (mt_value_dtype(output) != MT_UNKNOWN)
        return may_be_half(w, output) ? output : NULL;
    return group == NO_GROUP ? NULL : w->lead[group];
}

static bool is_not_dense(const mt_value *value)
{
    return value && value->type && value->type->kind != MT_TENSOR;
}

static const char *input_refusal(mt_arena *arena, const widening *w, size_t slot, int64_t *needed_opset)
{
    const mt_value *input = mt_node_input(w->graph, w->node, slot);
    if (is_not_dense(input))
        return mt_arena_printf(arena, "'%s' is not a dense tensor, which Cast needs", input->name);
    if (!may_be_half(w, input))
        return NULL;

    const mt_formal *formal = w->op ? mt_op_input(w->op, slot) : NULL;
    if (formal && !mt_op_accepts(w->op, formal, NULL, MT_F32))
        return mt_arena_printf(arena, "the operator does not take f32 for '%s'", input->name);

    mt_dtype_set types = mt_possible_types(w->calls, input);
    mt_dtype dtype = mt_only_type(types);
    if (types & ~(HALF_TYPES | MT_DTYPE_BIT(MT_F32)))
        return mt_arena_printf(arena, "f32 does not suit '%s' in every call; apply inline-functions first",
                               input->name);

    int64_t opset = mt_standard_opset(w->graph, w->node->scope);
    int64_t needed = dtype == MT_UNKNOWN ? MT_CAST_LIKE_OPSET : mt_first_opset_taking("Cast", opset, dtype);
    if (needed <= opset)
        return NULL;
    *needed_opset = needed;
    return mt_arena_printf(arena, "casting '%s' there and back needs opset %lld", input->name,
                           (long long)needed);
}

static const char *output_refusal(mt_arena *arena, const widening *w, size_t slot)
{
    const mt_value *output = mt_node_output(w->graph, w->node, slot);
    if (is_not_dense(output))
        return mt_arena_printf(arena, "'%s' is not a dense tensor, which Cast needs", output->name);
    if (output && mt_value_dtype(output) == MT_UNKNOWN && group_of(w, slot, true) == NO_GROUP)
        return mt_arena_printf(arena, "the type of its output '%s' is unknown", output->name);
    return NULL;
}

mt_candidate mt_autocast_candidate(mt_arena *arena, const mt_graph *graph, const mt_dtype_set *calls,
                                   const mt_node *node)
{
    widening w = widening_of(graph, calls, node);
    if (!w.first)
        return (mt_candidate){0};

    mt_dtype dtype = mt_value_dtype(w.first);
    mt_candidate candidate = {
        .subject =
            mt_arena_printf(arena, "'%s' in %s", w.first->name,
                            dtype == MT_UNKNOWN ? "half precision in some calls" : mt_dtype_name(dtype)),
    };
    if (node->body_count || node->callee)
        candidate.refusal = "the work is done by the nodes inside it; name their operators instead";
    else if (mt_node_casts(node) || mt_node_is(node, "BitCast"))
        candidate.refusal = "it converts, and computes nothing";
    for (size_t slot = 0; slot < node->input_count && !candidate.refusal; slot++)
        candidate.refusal = input_refusal(arena, &w, slot, &candidate.needed_opset);
    for (size_t slot = 0; slot < node->output_count && !candidate.refusal; slot++)
        candidate.refusal = output_refusal(arena, &w, slot);
    return candidate;
}

/* ---- The pass */

typedef struct {
    mt_rewrite *rw;
    const mt_dtype_set *calls;
    mt_words extra_ops;
    bool each;
    mt_id_list taken;
    /* By value: */
    uint32_t *wide_reads;
    mt_value_id *wide;     /* its f32 twin, straight from a widened producer */
    mt_value_id *widened;  /* the latest Cast of it to f32 */
    mt_value_id *narrower; /* for one that is now f32 itself: a value that has its former type */
} caster;

static bool names_op(const char *term, const mt_node *node)
{
    size_t length = strlen(node->domain);
    bool qualified = length && strncmp(term, node->domain, length) == 0 && term[length] == '.';
    return strcmp(qualified ? term + length + 1 : term, node->op) == 0;
}

/* An operator that this model lacks is fine, so that one recipe serves many models. A misspelt one is not. */
static mt_status check_op_name(const mt_graph *graph, const char *term, mt_error *err)
{
    if (mt_op_find("", term, mt_op_newest_opset("")) ||
        mt_op_find(MT_MICROSOFT, term, mt_op_newest_opset(MT_MICROSOFT)))
        return MT_OK;
    mt_suggestion suggestion = {.typed = term};
    MT_EACH_NODE (node, graph) {
        if (names_op(term, node))
            return MT_OK;
        mt_suggestion_offer(&suggestion, node->op);
    }
    return mt_fail(err, MT_ERR_USAGE, "--ops: there is no operator '%s'%s", term,
                   mt_suggestion_text(&suggestion));
}

/* ONNX has no rsqrt: exporters write Reciprocal(Sqrt(x)) or Div(1, Sqrt(x)). */
static bool completes_rsqrt(const mt_graph *graph, const mt_node *node)
{
    double numerator = 0;
    bool divides_one = mt_node_is(node, "Div") &&
                       mt_constant_number(graph, mt_node_input(graph, node, 0), MT_ANY_WAY, &numerator) &&
                       numerator == 1;
    return (divides_one || mt_node_is(node, "Reciprocal")) &&
           mt_node_is(mt_input_producer(graph, node, divides_one), "Sqrt");
}

static bool is_listed(const caster *c, const mt_node *node)
{
    for (size_t i = 0; i < c->extra_ops.count; i++)
        if (names_op(c->extra_ops.items[i], node))
            return true;
    return mt_is_sensitive_op(node) || completes_rsqrt(c->rw->graph, node);
}

/* Types do not reach a function that is called, with several types, from another such function. */
static bool type_is_hidden(const caster *c, const mt_node *node)
{
    const mt_value *input = mt_node_input(c->rw->graph, node, 0);
    return input && (c->calls[input->id] & MT_DTYPE_BIT(MT_UNKNOWN));
}

static void choose(caster *c, const mt_node *node)
{
    mt_rewrite *rw = c->rw;
    mt_candidate candidate = mt_autocast_candidate(rw->scratch, rw->graph, c->calls, node);
    if (candidate.refusal)
        mt_skip(rw, node, "%s", candidate.refusal);
    else if (!candidate.subject && type_is_hidden(c, node))
        mt_skip(rw, node, "its type depends on the call; apply inline-functions first");
    if (!candidate.subject || candidate.refusal ||
        !mt_site_at(rw, node, "%s reads %s, and will compute in f32", node->op, candidate.subject))
        return;

    MT_PUSH(rw->scratch, c->taken, node->id);
    widening w = widening_of(rw->graph, c->calls, node);
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (input_widens(&w, slot))
            c->wide_reads[node->inputs[slot]]++;
}

/* Nothing can infer what an operator outside the standard gives, so the file has to say it. */
static void declare_f32(mt_edit *edit, mt_value_id value, const mt_type *former)
{
    mt_arena *arena = mt_edit_arena(edit);
    mt_edit_declare(edit, value,
                    former ? mt_type_with_leaf(arena, former, MT_F32)
                           : mt_type_tensor(arena, MT_F32, MT_RANK_UNKNOWN, NULL));
}

static void narrow_output(caster *c, const mt_node *node, size_t slot, const mt_value *former)
{
    mt_edit *edit = c->rw->edit;
    const mt_value *output = mt_node_output(c->rw->graph, node, slot);
    mt_dtype dtype = mt_value_dtype(former);
    mt_value_id like = c->narrower[former->id] ? c->narrower[former->id] : former->id;
    mt_value_id wide = output->id;
    if (output->output_count || output->use_count > (c->each ? 0 : c->wide_reads[output->id])) {
        wide = mt_build_detach_output(edit, node->id, slot, MT_F32);
        mt_place place = mt_edit_after(edit, node->id);
        if (dtype != MT_UNKNOWN)
            mt_build_cast_into(edit, place, wide, output->id, dtype);
        else
            mt_edit_add_node(
                edit, place,
                &(mt_node_spec){"CastLike", .inputs = MT_IDS(wide, like), .outputs = MT_IDS(output->id)});
    } else {
        c->narrower[output->id] = like;
        if (output->type)
            mt_edit_retype(edit, output->id, MT_F32);
    }
    if (*node->domain)
        declare_f32(edit, wide, output->type);
    if (!c->each)
        c->wide[output->id] = wide;
}

static void narrow_outputs(caster *c, const mt_node *node)
{
    widening w = widening_of(c->rw->graph, c->calls, node);
    mt_standard_import(c->rw->edit, node->scope);
    for (size_t slot = node->output_count; slot-- > 0;) {
        const mt_value *former = former_type_of(&w, slot);
        if (former)
            narrow_output(c, node, slot, former);
    }
}

static void widen_inputs(caster *c, const mt_node *node)
{
    mt_edit *edit = c->rw->edit;
    widening w = widening_of(c->rw->graph, c->calls, node);
    for (size_t slot = 0; slot < node->input_count; slot++) {
        mt_value_id input = node->inputs[slot];
        if (!input_widens(&w, slot))
            continue;
        if (!c->wide[input] && !mt_can_reuse(edit, c->widened[input], node))
            c->widened[input] = mt_build_cast(edit, mt_edit_before(edit, node->id), input, MT_F32);
        mt_edit_set_input(edit, node->id, slot, c->wide[input] ? c->wide[input] : c->widened[input]);
    }
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    uint32_t limit = mt_graph_value_limit(rw->graph);
    caster c = {
        .rw = rw,
        .calls = mt_call_types(rw->scratch, rw->graph),
        .each = mt_args_has(rw->args, "--each"),
        .wide_reads = MT_NEW_ARRAY(rw->scratch, uint32_t, limit),
        .wide = MT_NEW_ARRAY(rw->scratch, mt_value_id, limit),
        .widened = MT_NEW_ARRAY(rw->scratch, mt_value_id, limit),
        .narrower = MT_NEW_ARRAY(rw->scratch, mt_value_id, limit),
    };
    if (mt_args_has(rw->args, "--ops"))
        c.extra_ops = mt_terms_split(rw->scratch, mt_args_text(rw->args, "--ops"));
    for (size_t i = 0; i < c.extra_ops.count; i++)
        MT_TRY(check_op_name(rw->graph, c.extra_ops.items[i], err));

    /* Whether a result must be narrowed depends on its readers, so all sites are settled first. */
    MT_EACH_NODE (node, rw->graph)
        if (is_listed(&c, node))
            choose(&c, node);
    for (size_t i = 0; i < c.taken.count; i++)
        narrow_outputs(&c, mt_graph_node(rw->graph, c.taken.items[i]));
    for (size_t i = 0; i < c.taken.count; i++)
        widen_inputs(&c, mt_graph_node(rw->graph, c.taken.items[i]));
    return MT_OK;
}

static const mt_param params[] = {
    {"--each", MT_ARG_FLAG, .help = "narrow after every operator, even where the next one widens again"},
    {"--ops", MT_ARG_TEXT, "A,B", "more operators to widen, such as LayerNormalization,ReduceMean"},
    {0},
};

const mt_pass mt_pass_autocast = {
    .name = "autocast",
    .summary = "Compute range-sensitive operators in f32",
    .help =
        "The f16 and bf16 inputs of a sensitive operator are cast to f32, and each result that was half is "
        "cast back. Integer and f64 operands stay as they are. Between two such operators a value stays "
        "f32, so that Exp followed by ReduceSum no longer overflows; --each narrows it all the same.\n\n"
        "The operators: Sin, Cos, Sinh, Cosh, Asin, Acos, Atan, Asinh, Acosh, Atanh, Exp, Log, Sqrt, Erf, "
        "Tanh, Sigmoid, Softmax, Pow, Mod, ReduceSum, ReduceProd, Sum, Gelu and BatchNormalization (for "
        "inference or training), and com.microsoft's Gelu, FastGelu, BiasGelu, QuickGelu, "
        "BatchNormInternal and BatchNormalizationGrad. A Reciprocal of a Sqrt, or 1 divided by one, is an "
        "rsqrt, and is widened whole.\n\n"
        "In a function that is called with several types, results return through CastLike. If one call "
        "uses f64, the node is skipped: apply inline-functions first.\n\n"
        "  mantissa apply block-bf16.onnx autocast --ops LayerNormalization -o safe.onnx",
    .params = params,
    .run = run,
};
