/* decompose-scalar: operators that keep a number in an attribute become constants and standard operators. */
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/infer/call_types.h"
#include "core/infer/popart.h"
#include "passes/rewrites/adapt/adapt.h"

#include <math.h>
#include <string.h>

enum { BROADCAST_OPSET = 7, VALUE_FLOAT_OPSET = 12 };

/* One standard operator between the running result and a constant. */
typedef struct {
    const char *op;
    bool constant_first;
    mt_attr number; /* a FLOAT, a reference to one, or FLOATS with one for each channel */
} step;

typedef struct {
    mt_candidate candidate;
    step steps[2];
    size_t step_count;
    mt_dtype dtype;   /* of the input; MT_UNKNOWN where it differs between calls */
    const char *loss; /* what rounding does to a number beyond the type's range, or NULL */
} decomposition;

static const struct {
    const char *op, *sign;
} binary_ops[] = {{"Add", "+"}, {"Sub", "-"}, {"Mul", "*"}, {"Div", "/"}, {"Pow", "^"}};

static const char *sign_of(const char *op)
{
    for (size_t i = 0; i < MT_COUNT(binary_ops); i++)
        if (strcmp(binary_ops[i].op, op) == 0)
            return binary_ops[i].sign;
    return NULL;
}

bool mt_is_scalar_op(const mt_node *node)
{
    return !node->callee &&
           (mt_node_is_in(node, MT_GRAPHCORE, "BinaryConstScalar") ||
            mt_node_is_in(node, MT_GRAPHCORE, "Scale") || mt_node_is_any(node, "Scale Affine ImageScaler"));
}

/* ---- Reading the attributes. Each function gives a refusal, or NULL. */

static const char *attr_refusal(mt_arena *arena, const mt_node *node, const char *name, mt_attr_kind kind,
                                bool may_refer)
{
    static const char *const kinds[] = {[MT_ATTR_FLOAT] = "a float",
                                        [MT_ATTR_INT] = "an integer",
                                        [MT_ATTR_STRING] = "a string",
                                        [MT_ATTR_FLOATS] = "a list of floats"};
    const mt_attr *attr = mt_node_attr(node, name);
    if (!attr)
        return mt_arena_printf(arena, "the attribute '%s' is missing", name);
    if (attr->ref && !may_refer)
        return mt_arena_printf(arena, "'%s' comes from each call; apply inline-functions first", name);
    if (attr->kind != kind)
        return mt_arena_printf(arena, "the attribute '%s' must be %s", name, kinds[kind]);
    return NULL;
}

static const char *read_binary(mt_arena *arena, const mt_node *node, decomposition *d)
{
    const char *refusal = attr_refusal(arena, node, "op", MT_ATTR_STRING, false);
    if (!refusal)
        refusal = attr_refusal(arena, node, "value", MT_ATTR_FLOAT, true);
    if (!refusal)
        refusal = attr_refusal(arena, node, "scalar_in_index", MT_ATTR_INT, false);
    if (refusal)
        return refusal;

    const char *op = mt_node_string(node, "op", "");
    int64_t index = mt_node_int(node, "scalar_in_index", 0);
    if (!sign_of(op))
        return mt_arena_printf(arena, "its op is '%s', not Add, Sub, Mul, Div or Pow", op);
    if (index != 0 && index != 1)
        return mt_arena_printf(arena, "its scalar_in_index is %lld, not 0 or 1", (long long)index);
    d->steps[d->step_count++] = (step){op, index == 0, *mt_node_attr(node, "value")};
    return NULL;
}

/* An optional attribute: a factor that is left out is 1, and a term that is left out is no step. */
static const char *read_step(mt_arena *arena, const mt_node *node, const char *op, const char *name,
                             mt_attr_kind kind, decomposition *d)
{
    const mt_attr *attr = mt_node_attr(node, name);
    if (!attr) {
        if (!d->step_count)
            d->steps[d->step_count++] = (step){op, false, mt_attr_float(name, 1)};
        return NULL;
    }
    const char *refusal = attr_refusal(arena, node, name, kind, false);
    if (!refusal && (kind == MT_ATTR_FLOAT || attr->count))
        d->steps[d->step_count++] = (step){op, false, *attr};
    return refusal;
}

static const char *read_steps(mt_arena *arena, const mt_node *node, decomposition *d)
{
    if (node->input_count != 1 || node->output_count != 1 || !node->inputs[0] || !node->outputs[0])
        return "it must have one input and one output";
    if (strcmp(node->op, "BinaryConstScalar") == 0)
        return read_binary(arena, node, d);

    bool affine = mt_node_is(node, "Affine");
    const char *refusal = read_step(arena, node, "Mul", affine ? "alpha" : "scale", MT_ATTR_FLOAT, d);
    if (!refusal && affine)
        return read_step(arena, node, "Add", "beta", MT_ATTR_FLOAT, d);
    if (!refusal && mt_node_is(node, "ImageScaler"))
        return read_step(arena, node, "Add", "bias", MT_ATTR_FLOATS, d);
    return refusal;
}

/* ---- Fitting the steps to a type and an opset */

static const char *fit_number(mt_arena *arena, const step *s, double number, mt_dtype dtype, decomposition *d)
{
    const mt_dtype_info *row = mt_dtype_row(dtype);
    mt_short_text text = mt_number_text(number);
    if (mt_dtype_is_float(dtype)) {
        double rounded = mt_round(dtype, number, MT_OVERFLOW);
        if (isfinite(number) && !isfinite(rounded))
            d->loss = mt_arena_printf(arena, "%s overflows %s and becomes inf", text.chars, row->name);
        else if (number != 0 && rounded == 0)
            d->loss = mt_arena_printf(arena, "%s underflows %s and becomes 0", text.chars, row->name);
        return NULL;
    }
    double end = ldexp(1, row->bits - (row->class == MT_CLASS_SIGNED));
    if (number != floor(number) || number < row->lowest || number >= end)
        return mt_arena_printf(arena, "%s is not a value of %s", text.chars, row->name);
    if (number == 0 && !s->constant_first && strcmp(s->op, "Div") == 0)
        return "it divides integers by zero";
    return NULL;
}

static const char *fit_step(mt_arena *arena, const step *s, mt_dtype dtype, int64_t opset, decomposition *d)
{
    int64_t least = d->dtype == MT_UNKNOWN ? MT_CAST_LIKE_OPSET
                    : s->number.ref        ? VALUE_FLOAT_OPSET
                                           : BROADCAST_OPSET;
    int64_t needed = mt_first_opset_taking(s->op, opset > least ? opset : least, dtype);
    if (!needed)
        return mt_arena_printf(arena, "%s does not take %s in any opset", s->op, mt_dtype_name(dtype));
    if (s->number.ref && !mt_dtype_is_float(dtype))
        return "its value comes from each call, and may not be whole; apply inline-functions first";

    bool is_list = s->number.kind == MT_ATTR_FLOATS;
    size_t count = s->number.ref ? 0 : is_list ? s->number.count : 1;
    for (size_t i = 0; i < count; i++) {
        const char *refusal = fit_number(arena, s, is_list ? s->number.floats[i] : s->number.f, dtype, d);
        if (refusal)
            return refusal;
    }
    if (needed == opset)
        return NULL;
    d->candidate.needed_opset = needed;
    return mt_arena_printf(arena, "%s of %s and a scalar needs opset %lld; apply raise-opset --to %lld first",
                           s->op, mt_dtype_name(dtype), (long long)needed, (long long)needed);
}

static const char *fit_steps(mt_arena *arena, const mt_graph *graph, const mt_dtype_set *calls,
                             const mt_node *node, decomposition *d)
{
    mt_dtype_set types = mt_possible_types(calls, mt_node_input(graph, node, 0));
    if (types & MT_DTYPE_BIT(MT_UNKNOWN))
        types = mt_possible_types(calls, mt_node_output(graph, node, 0));
    if (types & MT_DTYPE_BIT(MT_UNKNOWN))
        return "the type of its input is unknown";

    d->dtype = mt_only_type(types);
    const char *refusal = NULL;
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++)
        for (size_t i = 0; i < d->step_count && !refusal && (types & MT_DTYPE_BIT(dtype)); i++)
            refusal = fit_step(arena, &d->steps[i], dtype, mt_standard_opset(graph, node->scope), d);
    return refusal;
}

/* "x * 0.5 + 1" */
static const char *formula_of(mt_arena *arena, const char *input, const decomposition *d)
{
    const char *formula = input;
    for (size_t i = 0; i < d->step_count; i++) {
        const step *s = &d->steps[i];
        mt_short_text text = mt_number_text(s->number.kind == MT_ATTR_FLOAT ? s->number.f : 0);
        const char *number = s->number.ref                      ? s->number.ref
                             : s->number.kind == MT_ATTR_FLOATS ? s->number.name
                                                                : text.chars;
        formula = mt_arena_printf(arena, "%s %s %s", s->constant_first ? number : formula, sign_of(s->op),
                                  s->constant_first ? formula : number);
    }
    return formula;
}

static decomposition decomposition_of(mt_arena *arena, const mt_graph *graph, const mt_dtype_set *calls,
                                      const mt_node *node)
{
    decomposition d = {.candidate.subject = "its result"};
    d.candidate.refusal = read_steps(arena, node, &d);
    if (d.candidate.refusal)
        return d;
    d.candidate.refusal = fit_steps(arena, graph, calls, node, &d);
    d.candidate.subject = formula_of(arena, mt_node_input(graph, node, 0)->name, &d);
    if (d.loss)
        d.candidate.subject = mt_arena_printf(arena, "%s (%s)", d.candidate.subject, d.loss);
    return d;
}

mt_candidate mt_scalar_candidate(mt_arena *arena, const mt_graph *graph, const mt_dtype_set *calls,
                                 const mt_node *node)
{
    return mt_is_scalar_op(node) ? decomposition_of(arena, graph, calls, node).candidate : (mt_candidate){0};
}

/* ---- The rewrite */

static mt_value_id build_number(mt_edit *edit, mt_place place, const char *hint, const mt_attr *number,
                                mt_dtype dtype)
{
    mt_arena *arena = mt_edit_arena(edit);
    if (number->ref) {
        mt_attr value = {.name = "value_float", .kind = MT_ATTR_FLOAT, .ref = number->ref};
        mt_value_id given = mt_build_op(edit, place, "Constant", (mt_ids){0}, MT_ATTRS(value), hint);
        return dtype == MT_F32 ? given : mt_build_cast(edit, place, given, dtype);
    }
    if (number->kind == MT_ATTR_FLOAT)
        return mt_build_constant(edit, place, hint, mt_tensor_scalar(arena, dtype, number->f));
    const int64_t channels[] = {number->count, 1, 1};
    return mt_build_constant(edit, place, hint,
                             mt_tensor_from(arena, dtype, 3, channels, MT_F32, number->floats));
}

/* The node itself becomes the last step, so its name and its output stay. */
static void decompose(mt_arena *scratch, mt_edit *edit, const mt_node *node, const decomposition *d)
{
    const char *output = mt_graph_value(mt_edit_draft(edit), node->outputs[0])->name;
    mt_place place = mt_edit_before(edit, node->id);
    mt_standard_import(edit, node->scope);
    mt_value_id result = node->inputs[0];
    for (size_t i = 0; i < d->step_count; i++) {
        const step *s = &d->steps[i];
        const char *hint = mt_arena_printf(scratch, "%s_%s", output, s->number.name);
        mt_value_id number = build_number(edit, place, hint, &s->number, d->dtype ? d->dtype : MT_F32);
        if (d->dtype == MT_UNKNOWN)
            number = mt_build_op(edit, place, "CastLike", MT_IDS(number, result), MT_NO_ATTRS, hint);
        const mt_value_id operands[] = {s->constant_first ? number : result,
                                        s->constant_first ? result : number};
        if (i + 1 < d->step_count) {
            result = mt_build_op(edit, place, s->op, (mt_ids){operands, 2}, MT_NO_ATTRS,
                                 mt_arena_printf(scratch, "%s_scaled", output));
        } else {
            mt_edit_set_op(edit, node->id, "", s->op);
            mt_edit_set_inputs(edit, node->id, (mt_ids){operands, 2});
        }
    }
    for (size_t i = 0; i < node->attr_count; i++)
        mt_edit_remove_attr(edit, node->id, node->attrs[i].name);
}

static bool is_taken(mt_rewrite *rw, const mt_node *node, const decomposition *d)
{
    if (d->candidate.refusal) {
        mt_skip(rw, node, "%s", d->candidate.refusal);
        return false;
    }
    if (!mt_site_at(rw, node, "%s becomes %s%s: %s", node->op, d->steps[0].op,
                    d->step_count > 1 ? " and Add" : "", d->candidate.subject))
        return false;
    if (d->loss)
        mt_rewrite_note(rw, "%s: %s", mt_node_label(rw->scratch, rw->graph, node), d->loss);
    return true;
}

/* With no `rw`, every site is taken. */
static void decompose_all(mt_arena *scratch, mt_edit *edit, mt_rewrite *rw)
{
    const mt_graph *graph = mt_edit_base(edit);
    const mt_dtype_set *calls = NULL;
    bool changed = false;
    MT_EACH_NODE (node, graph) {
        if (!mt_is_scalar_op(node))
            continue;
        if (!calls)
            calls = mt_call_types(scratch, graph);
        decomposition d = decomposition_of(scratch, graph, calls, node);
        if (rw ? is_taken(rw, node, &d) : !d.candidate.refusal) {
            decompose(scratch, edit, node, &d);
            changed = true;
        }
    }
    if (changed)
        mt_drop_unused_import(edit, MT_GRAPHCORE);
}

void mt_decompose_scalars(mt_edit *edit)
{
    mt_scratch scratch;
    decompose_all(mt_scratch_open(&scratch), edit, NULL);
    mt_scratch_close(&scratch);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    decompose_all(rw->scratch, rw->edit, rw);
    return MT_OK;
}

const mt_pass mt_pass_decompose_scalar = {
    .name = "decompose-scalar",
    .summary = "Turn operators with a scalar attribute into a constant and a standard operator",
    .help =
        "PopART's BinaryConstScalar and Scale keep their number in an attribute, and no other runtime loads "
        "them. Each becomes a constant of its input's type and an Add, Sub, Mul, Div or Pow with the same "
        "name and output. ONNX's withdrawn Scale, Affine and ImageScaler are rewritten the same way.\n\n"
        "A float is rounded to nearest, and the preview says where it overflows or becomes 0. The pass "
        "skips a number that an integer type cannot hold, an unknown op or scalar_in_index, and a type "
        "that the standard operator does not take in the model's opset.\n\n"
        "  mantissa apply ported-block.onnx decompose-scalar -o standard.onnx",
    .run = run,
};
