/* fp8-repair: the fix for each float8 error that has one clear meaning. */
#include "passes/rewrites/float8/repair.h"
#include "core/analysis/constant.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "core/ops/traits.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/scaling.h"

#include <math.h>

enum { MAX_COMPARED = 4096, MAX_CONV_RANK = 8 };

typedef enum { REFUSE, SET_SCALE, CONVERT_SCALE, MOVE_BIAS, WIDEN_OPERAND, DROP_SCALE, LOWER } action;

typedef struct {
    action action;
    const char *text; /* what will happen, or why nothing can */
    int exponent;     /* for SET_SCALE */
} repair;

/* A node with a float8 fault. */
typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    const mt_node *node;
    size_t slot;           /* of its scale; the operands come before it */
    const mt_value *scale; /* or NULL */
} patient;

static patient patient_of(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    size_t slot = (size_t)mt_scaled_slot(node);
    return (patient){arena, graph, node, slot, mt_node_input(graph, node, slot)};
}

static mt_dtype operand_type(const patient *p, size_t slot)
{
    return mt_value_dtype(mt_node_input(p->graph, p->node, slot));
}

static bool is_convolution(const mt_node *node)
{
    return mt_node_has(node, MT_CONVOLVES);
}

/* ---- Deciding */

static bool is_uniform(const mt_tensor *tensor)
{
    if (!tensor->count || tensor->count > MAX_COMPARED)
        return false;
    for (uint64_t i = 1; i < tensor->count; i++)
        if (mt_tensor_at(tensor, i) != mt_tensor_at(tensor, 0))
            return false;
    return true;
}

/* A whole number is taken as the exponent that the slot calls for. 0.25 can only be a multiplier. */
static repair plan_constant_scale(const patient *p, const mt_tensor *tensor)
{
    if (!is_uniform(tensor))
        return (repair){REFUSE, "its elements differ, and the operator takes one scale"};
    double number = mt_tensor_at(tensor, 0);
    int power;
    bool is_multiplier = number != floor(number) && frexp(number, &power) == 0.5;
    double exponent = is_multiplier ? power - 1 : number;
    mt_short_text text = mt_number_text(number);
    if (exponent != floor(exponent) || !mt_log2_scale_fits(exponent))
        return (repair){REFUSE, mt_arena_printf(p->arena, "%s is no exponent from -32 to 31", text.chars)};
    return (repair){SET_SCALE,
                    mt_arena_printf(p->arena, "'%s' (%s, read as %s) becomes the i32 scalar %d: times 2^%d",
                                    p->scale->name, text.chars,
                                    is_multiplier ? "a multiplier" : "an exponent", (int)exponent,
                                    (int)exponent),
                    (int)exponent};
}

static bool has_one_element(const mt_type *type)
{
    for (int32_t i = 0; i < mt_type_rank(type); i++)
        if (type->dims[i].size != 1)
            return false;
    return true;
}

static repair plan_bias(const patient *p)
{
    int32_t rank = mt_type_rank(mt_node_input(p->graph, p->node, 1)->type);
    if (rank < 3 || rank > MAX_CONV_RANK)
        return (repair){REFUSE, "the rank of its weight is unknown, or not that of a convolution"};
    return (repair){
        MOVE_BIAS,
        mt_arena_printf(p->arena, "the bias '%s' moves to an Add, and the log2 scale is 0", p->scale->name)};
}

static repair plan_scale(const patient *p)
{
    mt_dtype dtype = mt_value_dtype(p->scale);
    if (is_convolution(p->node) && mt_dtype_is_float(dtype) && mt_type_rank(p->scale->type) == 1)
        return plan_bias(p);
    const mt_tensor *constant = mt_value_constant(p->graph, p->scale);
    if (constant)
        return plan_constant_scale(p, constant);
    if (!mt_dtype_is_integer(dtype))
        return (repair){REFUSE, "it is known only at run time, and may not be a whole number"};
    if (!has_one_element(p->scale->type))
        return (repair){REFUSE, "it may have several elements, and the operator takes one scale"};
    return (repair){CONVERT_SCALE,
                    mt_arena_printf(p->arena, "'%s' is converted to an i32 scalar", p->scale->name)};
}

/* Some operand is not float8. Widening the others is exact, whereas quantising that one would not be. */
static repair plan_operands(const patient *p, bool mixed)
{
    for (size_t slot = 0; slot < p->slot; slot++) {
        mt_dtype dtype = operand_type(p, slot);
        const char *name = mt_node_input(p->graph, p->node, slot)->name;
        if (dtype == MT_U8)
            return (repair){REFUSE, mt_arena_printf(p->arena,
                                                    "if '%s' holds float8 bits, fp8-reinterpret "
                                                    "retypes it, given their format",
                                                    name)};
        if (!mt_dtype_is_float8(dtype) && !mt_dtype_is_half(dtype) && dtype != MT_F32)
            return (repair){REFUSE, mt_arena_printf(p->arena, "'%s' is not f16, bf16 or f32", name)};
    }
    if (mixed && (!p->scale || (is_convolution(p->node) && mt_dtype_is_float(mt_value_dtype(p->scale)))))
        return (repair){WIDEN_OPERAND, "the float8 operand is cast, exactly, to the other's type"};

    double exponent = 1;
    bool is_constant = mt_constant_number(p->graph, p->scale, 0, &exponent);
    if (!mt_dtype_is_integer(mt_value_dtype(p->scale)) || mt_type_rank(p->scale->type) > 0 ||
        (is_constant && !mt_log2_scale_fits(exponent)))
        return (repair){REFUSE, mt_arena_printf(p->arena, "'%s' is no log2 scale either", p->scale->name)};
    if (!mixed && exponent == 0 && !*p->node->domain)
        return (repair){DROP_SCALE, "the log2 scale is 0, and is dropped"};
    return (repair){LOWER,
                    mt_arena_printf(p->arena, "it computes in f32, and a Mul applies 2^%s", p->scale->name)};
}

static repair plan_repair(const patient *p)
{
    if (p->node->output_count != 1 || !p->node->outputs[0] || p->node->input_count > p->slot + 1)
        return (repair){REFUSE, "the number of its inputs or outputs is wrong too"};
    for (size_t slot = 0; slot < p->slot; slot++)
        if (!mt_node_input(p->graph, p->node, slot))
            return (repair){REFUSE, "an operand is missing too"};

    mt_scaled_verdict verdict = mt_scaled_verdict_of(p->graph, p->node);
    if (verdict == MT_SCALED_MISSING)
        return (repair){SET_SCALE, "it gets the log2 scale 0, which multiplies by 1"};
    if (verdict == MT_SCALED_TYPE || verdict == MT_SCALED_RANK)
        return plan_scale(p);
    return plan_operands(p, verdict == MT_SCALED_MIXED_OPERANDS);
}

const char *mt_fp8_repair_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    patient p = patient_of(arena, graph, node);
    repair r = plan_repair(&p);
    return r.action == REFUSE ? r.text : NULL;
}

/* ---- Repairing. Each function gives the type that the node's output then has, or MT_UNKNOWN where that is
 * settled already. */

static mt_dtype scaled_result(const patient *p)
{
    return mt_node_is_in(p->node, MT_GRAPHCORE, "Pow2ScaleThenCast") ? MT_UNKNOWN : MT_F16;
}

static mt_dtype declared_result(const patient *p, mt_dtype fallback)
{
    mt_dtype dtype = mt_value_dtype(mt_node_output(p->graph, p->node, 0));
    return dtype == MT_UNKNOWN ? fallback : dtype;
}

static mt_dtype set_scale(mt_lowering *low, const patient *p, int exponent)
{
    mt_edit *edit = low->edit;
    mt_value_id scale = mt_build_constant(edit, mt_edit_before(edit, p->node->id),
                                          mt_lowering_name(low, p->node->outputs[0], "log2_scale"),
                                          mt_tensor_scalar(mt_edit_arena(edit), MT_I32, exponent));
    mt_edit_set_input(edit, p->node->id, p->slot, scale);
    return scaled_result(p);
}

static mt_value_id build_reshape(mt_lowering *low, mt_place place, mt_value_id value, size_t rank,
                                 const int64_t *dims)
{
    mt_value_id shape = mt_build_constant(low->edit, place, mt_lowering_name(low, value, "shape"),
                                          mt_tensor_ints(mt_edit_arena(low->edit), rank, dims));
    return mt_build_op(low->edit, place, "Reshape", MT_IDS(value, shape), MT_NO_ATTRS,
                       mt_lowering_name(low, value, "reshaped"));
}

static mt_dtype convert_scale(mt_lowering *low, const patient *p)
{
    mt_place place = mt_edit_before(low->edit, p->node->id);
    mt_value_id scale = p->scale->id;
    if (mt_value_dtype(p->scale) != MT_I32)
        scale = mt_build_cast(low->edit, place, scale, MT_I32);
    if (mt_type_rank(p->scale->type) > 0)
        scale = build_reshape(low, place, scale, 0, (const int64_t[]){0});
    mt_edit_set_input(low->edit, p->node->id, p->slot, scale);
    return scaled_result(p);
}

static mt_dtype move_bias(mt_lowering *low, const patient *p)
{
    static const int64_t per_channel[MAX_CONV_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
    mt_edit *edit = low->edit;
    mt_dtype result = declared_result(p, MT_F16);
    set_scale(low, p, 0);
    mt_value_id product = mt_build_detach_output(edit, p->node->id, 0, MT_F16);
    mt_place place = mt_edit_after(edit, p->node->id);
    if (result != MT_F16)
        product = mt_build_cast(edit, place, product, result);
    mt_value_id bias = p->scale->id;
    if (mt_value_dtype(p->scale) != result)
        bias = mt_build_cast(edit, place, bias, result);
    size_t rank = (size_t)mt_type_rank(mt_node_input(p->graph, p->node, 1)->type);
    bias = build_reshape(low, place, bias, rank - 1, per_channel);
    mt_edit_add_node(
        edit, place,
        &(mt_node_spec){"Add", .inputs = MT_IDS(product, bias), .outputs = MT_IDS(p->node->outputs[0])});
    return MT_UNKNOWN;
}

static mt_dtype widen_operand(mt_lowering *low, const patient *p)
{
    size_t narrow = mt_dtype_is_float8(operand_type(p, 0)) ? 0 : 1;
    mt_dtype wide = operand_type(p, 1 - narrow);
    mt_place place = mt_edit_before(low->edit, p->node->id);
    mt_edit_set_input(low->edit, p->node->id, narrow,
                      mt_build_cast(low->edit, place, p->node->inputs[narrow], wide));
    return wide;
}

static mt_dtype carry_out(mt_lowering *low, const patient *p, const repair *r)
{
    switch (r->action) {
    case SET_SCALE:
        return set_scale(low, p, r->exponent);
    case CONVERT_SCALE:
        return convert_scale(low, p);
    case MOVE_BIAS:
        return move_bias(low, p);
    case WIDEN_OPERAND:
        return widen_operand(low, p);
    case DROP_SCALE:
        mt_edit_set_inputs(low->edit, p->node->id, (mt_ids){p->node->inputs, p->slot});
        return operand_type(p, 0);
    default: {
        bool is_plain = !*p->node->domain && operand_type(p, 0) == operand_type(p, 1);
        mt_lower_scaled(low, p->node, declared_result(p, is_plain ? operand_type(p, 0) : MT_F16));
        return MT_UNKNOWN;
    }
    }
}

static void repair_node(mt_rewrite *rw, mt_lowering *low, const mt_node *node)
{
    patient p = patient_of(rw->scratch, rw->graph, node);
    repair r = plan_repair(&p);
    if (r.action == REFUSE) {
        mt_skip(rw, node, "%s", r.text);
        return;
    }
    if (!mt_site_at(rw, node, "%s", r.text))
        return;
    mt_standard_import(rw->edit, node->scope);
    mt_dtype made = carry_out(low, &p, &r);
    if (made != MT_UNKNOWN)
        mt_cast_output(rw->edit, node->id, made, declared_result(&p, made));
    if (p.scale)
        mt_build_drop_unused_weight(rw->edit, p.scale->id);
}

static void repair_zero_point(mt_rewrite *rw, const mt_flow *flow, const mt_value *value)
{
    mt_bad_zero_point bad = mt_find_bad_zero_point(rw->graph, flow, value);
    if (!bad.reader)
        return;
    const mt_tensor *old = value->tensor;
    if (!bad.only_negative_zero || old->storage == MT_STORED_SPARSE)
        mt_skip_value(rw, value, "%s",
                      bad.only_negative_zero ? "it is stored sparse"
                                             : "it is not -0, so 0 may not be what was meant");
    else if (mt_site_at_value(rw, value, "the zero point '%s' becomes 0 instead of -0", value->name))
        mt_edit_set_tensor(rw->edit, value->id,
                           mt_float8_zeros(mt_edit_arena(rw->edit), old->dtype, old->rank, old->dims));
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    const mt_value *early = mt_first_early_float8(rw->graph);
    if (early && mt_site_at_value(rw, early, "'%s' is float8, so the opset rises to 19", early->name))
        MT_TRY(mt_admit_float8(rw, (mt_id_list){0}, err));

    mt_lowering low = mt_lowering_begin(rw->scratch, rw->edit);
    const mt_flow *flow = mt_flow_of(rw->scratch, rw->graph);
    MT_EACH_VALUE (value, rw->graph)
        repair_zero_point(rw, flow, value);
    MT_EACH_NODE (node, rw->graph)
        if (mt_scaled_slot(node) >= 0 && mt_scaled_verdict_of(rw->graph, node) > MT_SCALED_OK)
            repair_node(rw, &low, node);
    return MT_OK;
}

const mt_pass mt_pass_fp8_repair = {
    .name = "fp8-repair",
    .summary = "Fix the float8 errors that have one clear fix",
    .help =
        "A missing log2 scale becomes 0. A scale of the wrong type or rank becomes an i32 scalar: a whole "
        "number is read as the exponent, and a fraction such as 0.25 as a multiplier. A bias on a float8 "
        "convolution moves to an Add. Where only one operand is float8, it is widened, which is exact. A "
        "scale on operands that are not float8 becomes a Mul. A zero point of -0 becomes 0, and the opset "
        "rises to 19. Declared output types are kept.\n\n"
        "It does not guess: a scale out of range, several different scales, a zero point that is not zero "
        "and NaN codes are left for you.\n\n"
        "  mantissa preview ported-block.onnx fp8-repair",
    .run = run,
};
