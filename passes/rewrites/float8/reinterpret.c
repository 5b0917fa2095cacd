/* reinterpret and fp8-reinterpret: storage is retyped as what its bits really are. Operators that take the
 * new type with a scale keep reading the bits; all others get numbers. */
#include "core/analysis/constant.h"
#include "core/analysis/quant.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "core/numeric/format.h"
#include "core/ops/schema.h"
#include "core/ops/traits.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/scaling.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/tidy/tidy.h"
#include "passes/select.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    mt_rewrite *rw;
    mt_dtype format;
    bool any_storage; /* of the format's width, and not only u8 */
    int exponent;
    mt_value_id runtime_scale; /* stands for `exponent`, if it is set */
    mt_id_list values, readers;
    mt_lowering low;
    bool *chosen;         /* by value */
    mt_value_id *numbers; /* by value: the latest f32 form of it, scaled */
    mt_value_id factor;   /* the latest 2^scale */
} retyper;

/* ---- Arguments */

static mt_status set_exponent(retyper *r, const char *text, double number, mt_error *err)
{
    if (number != floor(number) || !mt_log2_scale_fits(number))
        return mt_fail(err, MT_ERR_USAGE,
                       "the log2 scale %s is out of range: it must be a whole number from %d to %d", text,
                       MT_LOG2_SCALE_MIN, MT_LOG2_SCALE_MAX);
    r->exponent = (int)number;
    return MT_OK;
}

static mt_status read_scale(retyper *r, const char *text, mt_error *err)
{
    const mt_rewrite *rw = r->rw;
    char *end;
    double number = strtod(text, &end);
    if (end != text && !*end)
        return set_exponent(r, text, number, err);

    const mt_value *scale;
    MT_TRY(mt_select_value(rw->scratch, rw->graph, text, &scale, err));
    if (mt_value_dtype(scale) != MT_I32 || mt_type_rank(scale->type) > 0)
        return mt_fail(err, MT_ERR_MODEL, "the log2 scale '%s' is %s%s, and must be an i32 scalar",
                       scale->name, mt_dtype_name(mt_value_dtype(scale)),
                       mt_shape_text(rw->scratch, scale->type));
    if (mt_constant_number(rw->graph, scale, 0, &number))
        return set_exponent(r, mt_arena_printf(rw->scratch, "'%s' (%.0f)", scale->name, number), number, err);
    r->runtime_scale = scale->id;
    return MT_OK;
}

static bool holds_numbers(mt_dtype dtype)
{
    return mt_dtype_is_float(dtype) || mt_dtype_is_integer(dtype);
}

static mt_status check_storage(const retyper *r, const mt_value *value, mt_error *err)
{
    mt_dtype dtype = mt_value_dtype(value);
    const char *is =
        value->type && value->type->kind != MT_TENSOR ? "not a dense tensor" : mt_dtype_name(dtype);
    unsigned bits = mt_dtype_row(r->format)->bits;
    if (!r->any_storage && dtype != MT_U8)
        return mt_fail(err, MT_ERR_MODEL, "'%s' is %s, and only u8 can be reinterpreted as float8",
                       value->name, is);
    if (!holds_numbers(dtype) || mt_dtype_row(dtype)->bits != bits)
        return mt_fail(err, MT_ERR_MODEL,
                       "'%s' is %s, and only numbers of %u bits can be reinterpreted as %s", value->name, is,
                       bits, mt_dtype_name(r->format));
    if (!value->tensor && !(value->is_input && value->scope == MT_MAIN))
        return mt_fail(err, MT_ERR_MODEL, "'%s' is neither a weight nor an input of the model", value->name);
    if (value->tensor && value->tensor->problem)
        return mt_fail(err, MT_ERR_MODEL, "the data of '%s' cannot be read: %s", value->name,
                       value->tensor->problem);
    return MT_OK;
}

static mt_status choose(retyper *r, const char *name, mt_error *err)
{
    mt_rewrite *rw = r->rw;
    const mt_value *value;
    MT_TRY(mt_select_value(rw->scratch, rw->graph, name, &value, err));
    if (mt_value_dtype(value) == r->format) {
        mt_skip_value(rw, value, "it is %s already", mt_dtype_name(r->format));
        return MT_OK;
    }
    MT_TRY(check_storage(r, value, err));

    const char *power = r->runtime_scale ? mt_graph_value(rw->graph, r->runtime_scale)->name
                                         : mt_arena_printf(rw->scratch, "%d", r->exponent);
    const char *scaled =
        r->any_storage ? "" : mt_arena_printf(rw->scratch, "; its readers see it times 2^%s", power);
    if (r->chosen[value->id] || !mt_site_at_value(rw, value, "'%s' becomes %s, bit for bit%s", value->name,
                                                  mt_dtype_name(r->format), scaled))
        return MT_OK;
    r->chosen[value->id] = true;
    MT_PUSH(rw->scratch, r->values, value->id);
    for (size_t i = 0; i < value->use_count; i++)
        MT_PUSH(rw->scratch, r->readers, value->uses[i].node);
    if (value->output_count)
        mt_rewrite_note(rw, "'%s' is an output too, and there it is %s with no scale applied", value->name,
                        mt_dtype_name(r->format));
    return MT_OK;
}

/* ---- Readers */

static bool is_scaled(const retyper *r)
{
    return r->runtime_scale || r->exponent;
}

static mt_value_id factor_for(retyper *r, const mt_node *node, mt_value_id owner)
{
    mt_place place = mt_edit_before(r->low.edit, node->id);
    if (!mt_can_reuse(r->low.edit, r->factor, node))
        r->factor = r->runtime_scale ? mt_build_pow2_of(&r->low, place, owner,
                                                        mt_build_guard(&r->low, place, r->runtime_scale))
                                     : mt_build_pow2(&r->low, place, owner, r->exponent);
    return r->factor;
}

/* The float type of an operand that must have the same type as this one; f32 if there is none. */
static mt_dtype wanted_type(const retyper *r, const mt_node *node, size_t slot)
{
    const mt_graph *graph = r->low.graph;
    const mt_op *op = mt_op_of(graph, node);
    const mt_formal *formal = op ? mt_op_input(op, slot) : NULL;
    for (size_t i = 0; formal && i < node->input_count; i++) {
        const mt_formal *other = mt_op_input(op, i);
        mt_dtype dtype = mt_value_dtype(mt_node_input(graph, node, i));
        if (other && other->var == formal->var && !r->chosen[node->inputs[i]] && mt_dtype_is_float(dtype) &&
            !mt_dtype_is_float8(dtype))
            return dtype;
    }
    return MT_F32;
}

static void give_numbers(retyper *r, const mt_node *node, size_t slot)
{
    mt_edit *edit = r->low.edit;
    mt_value_id bits = node->inputs[slot];
    if (mt_node_has(node, MT_INSPECTS) || (mt_node_is(node, "Cast") && !is_scaled(r)))
        return;

    mt_place place = mt_edit_before(edit, node->id);
    mt_dtype dtype = wanted_type(r, node, slot);
    if (!is_scaled(r) && dtype == r->format)
        return;
    mt_value_id wide = mt_input_as_f32(&r->low, node, slot);
    mt_value_id factor = factor_for(r, node, bits);
    if (mt_node_is(node, "Cast") &&
        mt_node_int(node, "to", 0) == MT_F32) { /* it would be left with no work */
        mt_build_become(edit, node, "Mul", MT_IDS(wide, factor));
        return;
    }
    if (!mt_can_reuse(edit, r->numbers[bits], node))
        r->numbers[bits] = mt_build_scaled(&r->low, place, wide, factor);
    mt_edit_set_input(edit, node->id, slot,
                      dtype == MT_F32 ? r->numbers[bits]
                                      : mt_build_cast(edit, place, r->numbers[bits], dtype));
}

static bool is_all_zero(const mt_tensor *tensor)
{
    for (uint64_t i = 0; tensor && i < tensor->count; i++)
        if (mt_tensor_at(tensor, i) != 0)
            return false;
    return tensor != NULL;
}

static mt_status adapt_dequantize(retyper *r, const mt_node *node, mt_error *err)
{
    mt_edit *edit = r->low.edit;
    const mt_graph *graph = r->low.graph;
    const mt_value *zero = mt_node_input(graph, node, MT_ZERO_POINT_SLOT),
                   *output = mt_node_output(graph, node, 0);
    if (zero && !is_all_zero(mt_value_constant(graph, zero)))
        return mt_fail(err, MT_ERR_MODEL,
                       "%s subtracts the zero point '%s', so it reads integers, not %s bits",
                       mt_node_label(r->low.scratch, graph, node), zero->name,
                       mt_dtype_is_float8(r->format) ? "float8" : mt_dtype_name(r->format));
    if (zero) {
        mt_edit_set_inputs(edit, node->id, (mt_ids){node->inputs, MT_ZERO_POINT_SLOT});
        mt_build_drop_unused_weight(edit, zero->id);
    }
    if (!is_scaled(r) && !*node->domain)
        mt_shield_dequantize(&r->low, node, r->format);
    if (!is_scaled(r) || !output)
        return MT_OK;

    mt_value_id factor = factor_for(r, node, node->inputs[0]);
    mt_dtype dtype = mt_dtype_is_half(mt_value_dtype(output)) ? mt_value_dtype(output) : MT_F32;
    mt_value_id plain = mt_build_detach_output(edit, node->id, 0, dtype);
    mt_place place = mt_edit_after(edit, node->id);
    if (dtype != MT_F32)
        plain = mt_build_cast(edit, place, plain, MT_F32);
    mt_node_id product = mt_edit_add_node(
        edit, place, &(mt_node_spec){"Mul", .inputs = MT_IDS(plain, factor), .outputs = MT_IDS(output->id)});
    mt_cast_output(edit, product, MT_F32, dtype);
    return MT_OK;
}

/* Adds the scale, `times` over, to the one that the node has. */
static mt_status extend_log2_scale(retyper *r, const mt_node *node, size_t slot, int times, mt_error *err)
{
    mt_edit *edit = r->low.edit;
    mt_place place = mt_edit_before(edit, node->id);
    const mt_value *old = mt_node_input(r->low.graph, node, slot);
    const char *hint = mt_lowering_name(&r->low, node->inputs[0], "log2_scale");
    double known = 0;
    mt_value_id sum = old && !mt_constant_number(r->low.graph, old, 0, &known) ? old->id : MT_NONE;
    known += times * r->exponent;
    if (!sum && !r->runtime_scale && !mt_log2_scale_fits(known))
        return mt_fail(err, MT_ERR_MODEL, "the log2 scale of %s would be %.0f, out of the range %d to %d",
                       mt_node_label(r->low.scratch, r->low.graph, node), known, MT_LOG2_SCALE_MIN,
                       MT_LOG2_SCALE_MAX);

    for (int i = 0; r->runtime_scale && i < times; i++)
        sum = sum ? mt_build_op(edit, place, "Add", MT_IDS(sum, r->runtime_scale), MT_NO_ATTRS, hint)
                  : r->runtime_scale;
    if (known != 0 || !sum) {
        mt_value_id term =
            mt_build_constant(edit, place, hint, mt_tensor_scalar(mt_edit_arena(edit), MT_I32, known));
        sum = sum ? mt_build_op(edit, place, "Add", MT_IDS(sum, term), MT_NO_ATTRS, hint) : term;
    }
    mt_edit_set_input(edit, node->id, slot, sum);
    if (old)
        mt_build_drop_unused_weight(edit, old->id);
    return MT_OK;
}

/* Sets *done if the node is a scaled operator whose operands will all be float8. */
static mt_status adapt_scaled(retyper *r, const mt_node *node, bool *done, mt_error *err)
{
    const mt_graph *graph = r->low.graph;
    int slot = mt_node_is_in(node, MT_GRAPHCORE, "Pow2ScaleThenCast") ? -1 : mt_scaled_slot(node);
    const mt_value *scale = slot < 0 ? NULL : mt_node_input(graph, node, (size_t)slot), *forgotten = NULL;
    int chosen = 0, float8 = 0;
    for (int i = 0; i < slot; i++) {
        const mt_value *operand = mt_node_input(graph, node, (size_t)i);
        if (operand && r->chosen[operand->id])
            chosen++;
        else if (mt_dtype_is_float8(mt_value_dtype(operand)))
            float8++;
        else if (mt_value_dtype(operand) == MT_U8)
            forgotten = operand;
    }
    if (forgotten && chosen)
        return mt_fail(err, MT_ERR_MODEL, "%s also reads the u8 value '%s'; name both, with a comma between",
                       mt_node_label(r->low.scratch, graph, node), forgotten->name);
    bool takes_bits = scale ? mt_value_dtype(scale) == MT_I32 : float8 || *node->domain;
    *done = chosen && chosen + float8 == slot && takes_bits;
    if (!*done || (scale && !is_scaled(r)))
        return MT_OK;
    return extend_log2_scale(r, node, (size_t)slot, chosen, err);
}

static mt_status adapt_reader(retyper *r, const mt_node *node, mt_error *err)
{
    const mt_graph *graph = r->low.graph;
    const mt_value *scale = mt_graph_value(graph, r->runtime_scale);
    if (scale && !mt_scope_contains(graph, scale->scope, node->scope))
        return mt_fail(err, MT_ERR_MODEL, "%s cannot see the log2 scale '%s', which is in another graph",
                       mt_node_label(r->low.scratch, graph, node), scale->name);
    if (mt_dtype_is_integer(r->format)) /* its readers take it as it is, or the pass fails */
        return MT_OK;
    mt_standard_import(r->low.edit, node->scope);
    if (mt_is_dequantize(node) && r->chosen[node->inputs[0]])
        return adapt_dequantize(r, node, err);

    bool done = false;
    if (mt_dtype_is_float8(r->format))
        MT_TRY(adapt_scaled(r, node, &done, err));
    for (size_t slot = 0; slot < node->input_count && !done; slot++)
        if (r->chosen[node->inputs[slot]])
            give_numbers(r, node, slot);
    return MT_OK;
}

static bool reads_chosen(const retyper *r, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (r->chosen[node->inputs[slot]])
            return true;
    return false;
}

static mt_status retype_all(retyper *r, mt_error *err)
{
    mt_rewrite *rw = r->rw;
    uint32_t limit = mt_graph_value_limit(rw->graph);
    r->low = mt_lowering_begin(rw->scratch, rw->edit);
    r->chosen = MT_NEW_ARRAY(rw->scratch, bool, limit); /* raising the opset may have added values */
    r->numbers = MT_NEW_ARRAY(rw->scratch, mt_value_id, limit);
    for (size_t i = 0; i < r->values.count; i++) {
        const mt_value *value = mt_graph_value(rw->graph, r->values.items[i]);
        if (!value)
            continue;
        r->chosen[value->id] = true;
        mt_edit_retype(rw->edit, value->id, r->format);
        if (value->tensor)
            mt_edit_set_tensor(rw->edit, value->id,
                               mt_tensor_derive(mt_edit_arena(rw->edit), value->tensor, r->format,
                                                &(mt_recipe){.same_bits = true}));
    }
    MT_EACH_NODE (node, rw->graph)
        if (reads_chosen(r, node))
            MT_TRY(adapt_reader(r, node, err));
    return MT_OK;
}

static mt_status reinterpret(mt_rewrite *rw, bool any_storage, mt_error *err)
{
    retyper r = {
        .rw = rw,
        .format = mt_args_dtype(rw->args, "--format", MT_UNKNOWN),
        .any_storage = any_storage,
        .chosen = MT_NEW_ARRAY(rw->scratch, bool, mt_graph_value_limit(rw->graph)),
    };
    if (!holds_numbers(r.format))
        return mt_fail(err, MT_ERR_USAGE, "--format must be a float or an integer type, and %s is neither",
                       mt_dtype_name(r.format));
    if (mt_args_has(rw->args, "--log2-scale"))
        MT_TRY(read_scale(&r, mt_args_text(rw->args, "--log2-scale"), err));
    mt_words names = mt_terms_split(rw->scratch, mt_args_text(rw->args, "VALUE"));
    for (size_t i = 0; i < names.count; i++)
        MT_TRY(choose(&r, mt_term_unescape(rw->scratch, names.items[i]), err));
    if (!r.values.count)
        return MT_OK;

    if (mt_dtype_is_float8(r.format))
        MT_TRY(mt_admit_float8(rw, r.readers, err));
    else
        MT_TRY(mt_prepare_cast(rw, r.format, err));
    rw->outputs_follow = true;
    MT_TRY(retype_all(&r, err));
    if (r.runtime_scale && mt_graph_value(rw->graph, r.runtime_scale)->producer)
        mt_sort_nodes(rw); /* it may be computed after a reader */
    return MT_OK;
}

static mt_status run_any(mt_rewrite *rw, mt_error *err)
{
    return reinterpret(rw, true, err);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    return reinterpret(rw, false, err);
}

static const mt_param any_params[] = {
    {"VALUE", MT_ARG_VALUE, .help = "a weight or an input, or several with commas", .required = true},
    {"--format", MT_ARG_DTYPE, "T", "the type of the bits, as wide as the present one", .required = true},
    {0},
};

const mt_pass mt_pass_reinterpret = {
    .name = "reinterpret",
    .summary = "Retype a weight or an input as another type of its width, bit for bit",
    .help =
        "Tools that lack a type keep its bits in another: bf16 in u16, float8 in u8. This pass gives such a "
        "weight or input its true type and changes no byte. It also mends a wrong label, such as e4m3fn on "
        "e4m3fnuz bits.\n\n"
        "A Cast or a DequantizeLinear goes on reading the value itself. Other readers get a float as f32, or "
        "in the float type of their other operands. They get an integer as it is, and the pass fails if one "
        "cannot take it: name a zero point together with its codes. The opset rises if the type needs "
        "that.\n\n"
        "  mantissa apply popart-u8.onnx reinterpret w --format e4m3fnuz -o typed.onnx",
    .params = any_params,
    .run = run_any,
};

static const mt_param params[] = {
    {"VALUE", MT_ARG_VALUE, .help = "a u8 weight or input, or several with commas", .required = true},
    {"--format", MT_ARG_DTYPE, "T", "the float8 format of the bits", MT_FLOAT8_CHOICES, .required = true},
    {"--log2-scale", MT_ARG_TEXT, "N", "readers see the value times 2^N: -32 to 31, or an i32 scalar's name"},
    {0},
};

const mt_pass mt_pass_fp8_reinterpret = {
    .name = "fp8-reinterpret",
    .summary = "Retype u8 storage as the float8 that it holds, bit for bit",
    .help = "Tools without float8 types keep the bits in u8. This pass gives such a weight or input its true "
            "type and changes no byte. PopART's 143 is e4m3fnuz, and its 152 is e5m2fnuz.\n\n"
            "Every reader sees the value times 2^N. DequantizeLinear and PopART's scaled operators go on "
            "reading the float8 itself, with N added to their scale. Other readers get it as f32, or in the "
            "float type of their other operands. A scale that is a value of the graph is checked at run time "
            "where it is turned into a factor. The opset rises to 19 if it is lower.\n\n"
            "It refuses anything but u8, a scale outside -32 to 31, and a DequantizeLinear whose zero point "
            "is not 0.\n\n"
            "  mantissa apply popart-u8.onnx fp8-reinterpret w --format 143 -o typed.onnx",
    .params = params,
    .run = run,
};
