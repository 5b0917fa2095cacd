#include "passes/rewrites/rescale/fold.h"

#include "core/analysis/degrees.h"
#include "core/graph/build.h"
#include "core/graph/tensor_stats.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/rescale/shifted.h"

#include <math.h>

/* A value of the base at one shift. */
typedef struct version {
    struct version *next;
    int shift;
    mt_value_id value;
} version;

typedef struct {
    mt_rewrite *rw;
    const mt_regions *regions;
    const int *numbers;
    version **versions; /* by value */
} folder;

static mt_value_id version_of(const folder *f, const mt_value *value, int shift)
{
    for (const version *v = f->versions[value->id]; v; v = v->next)
        if (v->shift == shift)
            return v->value;
    return MT_NONE;
}

static void remember(folder *f, const mt_value *value, int shift, mt_value_id made)
{
    version *v = MT_NEW(f->rw->scratch, version);
    *v = (version){f->versions[value->id], shift, made};
    f->versions[value->id] = v;
}

static mt_value_id add_version(folder *f, const mt_value *value, int shift)
{
    mt_value_id made = mt_edit_add_value(f->rw->edit, value->scope,
                                         mt_shifted_name(f->rw->scratch, value->name, shift), value->type);
    mt_edit_declare(f->rw->edit, made, value->declared);
    remember(f, value, shift, made);
    return made;
}

static mt_status check_number(const char *name, double number, int shift, mt_dtype dtype, mt_error *err)
{
    double scaled = ldexp(fabs(number), shift);
    bool vanishes = number != 0 && shift < 0 && scaled < mt_dtype_row(MT_F32)->min_normal;
    if (!vanishes && scaled <= mt_dtype_row(dtype)->max && isnormal(ldexpf(1, shift)))
        return MT_OK;
    return mt_fail(err, MT_ERR_USAGE, "'%s' times 2^%d would leave the range of %s", name, shift,
                   mt_dtype_name(dtype));
}

static mt_status scale_constant(folder *f, const mt_value *constant, int shift, mt_error *err)
{
    if (version_of(f, constant, shift))
        return MT_OK;
    mt_edit *edit = f->rw->edit;
    const mt_tensor *tensor = constant->tensor;
    mt_range range = mt_tensor_range(tensor);
    MT_TRY(check_number(constant->name, mt_range_peak(&range), shift, tensor->dtype, err));
    remember(f, constant, shift,
             mt_build_constant(edit, mt_edit_after_value(edit, constant->id),
                               mt_shifted_name(f->rw->scratch, constant->name, shift),
                               mt_tensor_shifted(mt_edit_arena(edit), tensor, tensor->dtype, shift)));
    return MT_OK;
}

static void replace_input(folder *f, const mt_value *value, mt_value_id made)
{
    const mt_scope *scope = mt_graph_scope(mt_edit_draft(f->rw->edit), value->scope);
    mt_value_id *inputs = MT_NEW_ARRAY(f->rw->scratch, mt_value_id, scope->input_count);
    for (size_t i = 0; i < scope->input_count; i++)
        inputs[i] = scope->inputs[i].value == value->id ? made : scope->inputs[i].value;
    mt_edit_set_scope_inputs(f->rw->edit, scope->id, (mt_ids){inputs, scope->input_count});
}

/* The old value stays, undefined, for a Mul that restores it. */
static mt_status replace_member(folder *f, const mt_value *value, int shift, mt_error *err)
{
    if (value->tensor)
        MT_TRY(scale_constant(f, value, shift, err));
    else if (value->producer)
        mt_edit_set_output(f->rw->edit, value->producer, value->slot, add_version(f, value, shift));
    else
        replace_input(f, value, add_version(f, value, shift));
    mt_edit_replace_uses(f->rw->edit, value->id, version_of(f, value, shift));
    return MT_OK;
}

static void replace_outputs(folder *f, const mt_scope *scope)
{
    for (size_t i = 0; i < scope->output_count; i++) {
        const mt_value *value = mt_graph_value(f->rw->graph, scope->outputs[i].value);
        int shift = value ? mt_shift_of(f->regions, f->numbers, value) : 0;
        if (shift && scope->id != MT_MAIN)
            mt_edit_set_scope_output(f->rw->edit, scope->id, i, version_of(f, value, shift));
    }
}

static mt_status multiply(folder *f, const mt_value *value, int has, int needs, mt_error *err)
{
    if (version_of(f, value, needs))
        return MT_OK;
    mt_edit *edit = f->rw->edit;
    mt_dtype dtype = mt_value_dtype(value);
    double factor = ldexp(1, needs - has);
    if (factor < mt_dtype_row(dtype)->min_positive || factor > mt_dtype_row(dtype)->max)
        return mt_fail(err, MT_ERR_USAGE, "'%s' would need the factor 2^%d, which %s does not hold",
                       value->name, needs - has, mt_dtype_name(dtype));
    if (!needs)
        remember(f, value, 0, value->id);
    if (!needs && value->tensor)
        return MT_OK; /* the old weight is still there */

    mt_value_id from = has ? version_of(f, value, has) : value->id;
    mt_value_id result = needs ? add_version(f, value, needs) : value->id;
    mt_place place = mt_edit_after_value(edit, from);
    mt_value_id scale =
        mt_build_constant(edit, place, mt_arena_printf(f->rw->scratch, "%s_factor", value->name),
                          mt_tensor_scalar(mt_edit_arena(edit), dtype, factor));
    mt_edit_add_node(edit, place,
                     &(mt_node_spec){.op = "Mul", .inputs = MT_IDS(from, scale), .outputs = MT_IDS(result)});
    return MT_OK;
}

static mt_status close_gap(folder *f, const mt_joint *joint, int gap, mt_error *err)
{
    mt_edit *edit = f->rw->edit;
    if (joint->kind == MT_JOINT_EPSILON) {
        double epsilon = mt_absorbing_epsilon(joint->node);
        MT_TRY(check_number("epsilon", epsilon, gap, MT_F32, err));
        mt_edit_set_attr(edit, joint->node->id, mt_attr_float("epsilon", (float)ldexp(epsilon, gap)));
        return MT_OK;
    }
    if (joint->kind == MT_JOINT_MUL && !mt_joint_takes_mul(f->rw->graph, joint))
        return mt_fail(err, MT_ERR_USAGE,
                       "'%s' would need a Mul, which needs opset 7 or later; apply raise-opset first",
                       joint->operand->name);
    int has = mt_shift_of(f->regions, f->numbers, joint->operand);
    MT_TRY(joint->kind == MT_JOINT_CONSTANT ? scale_constant(f, joint->operand, gap, err)
                                            : multiply(f, joint->operand, has, has + gap, err));
    mt_value_id made = version_of(f, joint->operand, has + gap);
    if (joint->node)
        mt_edit_set_input(edit, joint->node->id, joint->slot, made);
    else
        mt_edit_set_scope_output(edit, joint->scope, joint->slot, made);
    return MT_OK;
}

static void drop_replaced(folder *f)
{
    mt_edit *edit = f->rw->edit;
    MT_EACH_VALUE (value, f->rw->graph) {
        if (!mt_shift_of(f->regions, f->numbers, value))
            continue;
        if (value->tensor)
            mt_build_drop_unused_weight(edit, value->id);
        else if (!version_of(f, value, 0))
            mt_edit_remove_value(edit, value->id);
    }
    for (size_t i = 0; i < f->regions->joints.count; i++) {
        const mt_joint *joint = &f->regions->joints.items[i];
        if (joint->kind == MT_JOINT_CONSTANT && mt_gap_at(joint, f->numbers))
            mt_drop_unused_copies(edit, joint->node->inputs[joint->slot]);
    }
}

mt_status mt_fold_shifts(mt_rewrite *rw, const mt_regions *regions, const int *numbers, mt_error *err)
{
    folder f = {rw, regions, numbers, MT_NEW_ARRAY(rw->scratch, version *, mt_graph_value_limit(rw->graph))};
    MT_EACH_VALUE (value, rw->graph)
        if (mt_shift_of(regions, numbers, value))
            MT_TRY(replace_member(&f, value, mt_shift_of(regions, numbers, value), err));
    MT_EACH_SCOPE (scope, rw->graph)
        replace_outputs(&f, scope);
    for (size_t i = 0; i < regions->joints.count; i++) {
        int gap = mt_gap_at(&regions->joints.items[i], numbers);
        if (gap)
            MT_TRY(close_gap(&f, &regions->joints.items[i], gap, err));
    }
    drop_replaced(&f);
    return MT_OK;
}
