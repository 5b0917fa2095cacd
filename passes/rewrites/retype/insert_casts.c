/* The last step of retyping: the edits. Producers change first, then outputs, whose names are fixed, then
 * readers. */
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/rewrites/retype/casting.h"
#include "passes/rewrites/retype/operands.h"
#include "passes/rewrites/retype/stored_types.h"
#include "passes/rewrites/retype/typing.h"

#include <string.h>

/* The values that hold one root. */
typedef struct {
    mt_value_id home;      /* what its producer writes, if that is no longer the root itself */
    mt_value_id copies[4]; /* by type_index */
    bool is_disturbed;     /* one of the values that held it has another type now */
} holding;

typedef enum { UNASKED, TAKEN, KEPT } verdict;

typedef struct {
    mt_typing *typing;
    mt_edit *edit;
    const mt_graph *graph, *draft;
    mt_id_table holdings; /* by root */
    mt_id_table verdicts; /* by node: on skipping a detour */
    mt_losses losses;
    size_t restored;
} rewiring;

static size_t type_index(mt_dtype dtype)
{
    return dtype == MT_F16 ? 0 : dtype == MT_BF16 ? 1 : dtype == MT_F32 ? 2 : 3;
}

static holding *holding_of(const rewiring *r, mt_value_id root)
{
    return mt_id_table_at(&r->holdings, root);
}

static mt_value_id home_of(const rewiring *r, mt_value_id root)
{
    return holding_of(r, root)->home ? holding_of(r, root)->home : root;
}

/* ---- Producers */

/* Naming a node is asking for the full precision of its constants, so an earlier step's rounding is undone.
 */
static const mt_tensor *converted(rewiring *r, const char *name, const mt_tensor *tensor, mt_dtype dtype)
{
    if (!r->typing->request->whole_model && mt_tensor_unrounded(tensor) != tensor) {
        r->restored += !mt_dtype_holds_all(tensor->dtype, dtype);
        tensor = mt_tensor_unrounded(tensor);
    }
    mt_losses_add(&r->losses, name, tensor, dtype);
    return tensor->dtype == dtype ? tensor : mt_tensor_derive(mt_edit_arena(r->edit), tensor, dtype, NULL);
}

static void set_type_attr(rewiring *r, const mt_node *node, const char *name, const mt_value *output,
                          mt_dtype dtype)
{
    mt_arena *arena = mt_edit_arena(r->edit);
    const mt_attr *attr = mt_node_attr(node, name);
    if (strcmp(name, "value") == 0) {
        const mt_tensor *fill = attr && attr->kind == MT_ATTR_TENSOR && mt_tensor_readable(attr->tensor)
                                    ? converted(r, output->name, attr->tensor, dtype)
                                    : mt_tensor_from(arena, dtype, 1, (int64_t[]){1}, MT_F32, (float[]){0});
        mt_edit_set_attr(r->edit, node->id, mt_attr_tensor(name, fill));
    } else if (strcmp(name, "type") == 0) {
        if (attr && attr->kind == MT_ATTR_TYPE) {
            mt_attr changed = *attr;
            changed.type = mt_type_with_leaf(arena, attr->type, dtype);
            mt_edit_set_attr(r->edit, node->id, changed);
        }
    } else if (strcmp(name, "stash_type") != 0) {
        mt_edit_set_attr(r->edit, node->id, mt_attr_int(name, dtype));
    }
}

static bool is_given_up(const rewiring *r, mt_dtype dtype)
{
    const mt_retype_request *request = r->typing->request;
    if (request->target == MT_F16)
        return request->whole_model && dtype == MT_BF16;
    return request->target == MT_F32 && mt_dtype_is_half(dtype);
}

/* Attributes that name the type in which an operator works inside. Narrowing leaves them, since sums are what
 * needs width most. But a narrow type that is given up must go from them too. */
static void widen_inner_types(rewiring *r, const mt_node *node)
{
    for (const mt_attr *attr = node->attrs; attr && attr < node->attrs + node->attr_count; attr++)
        if (mt_attr_type_naming(attr->name) == MT_NAMES_INNER_TYPE &&
            is_given_up(r, mt_dtype_from_onnx(mt_node_int(node, attr->name, 0))))
            mt_edit_set_attr(r->edit, node->id, mt_attr_int(attr->name, MT_F32));
}

/* Without its attribute, DequantizeLinear takes after its scale, and that is the form which runtimes know. */
static bool follows_scale(const rewiring *r, const mt_node *node, mt_dtype dtype)
{
    return mt_node_is(node, "DequantizeLinear") && !mt_node_int(node, "output_dtype", 0) &&
           node->input_count > 1 &&
           mt_typing_find(r->typing, mt_typing_slots(r->typing, node->id)[1])->after == dtype;
}

static void retype_node(rewiring *r, const mt_node *node)
{
    const mt_op *op = node->callee ? NULL : mt_op_of(r->graph, node);
    if (op)
        widen_inner_types(r, node);
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(r->graph, node, slot);
        const mt_group *group =
            mt_typing_find(r->typing, mt_typing_slots(r->typing, node->id)[node->input_count + slot]);
        /* Tools that do not know the operator need to be told what it gives. */
        if (op && op->domain[0] && output && !output->declared)
            mt_edit_declare(r->edit, output->id, output->type);
        if (group->after == MT_UNKNOWN)
            continue;
        const char *attr = op ? mt_op_type_attr(op, slot) : NULL;
        if (mt_node_casts(node))
            mt_cast_retarget(r->edit, node->id, group->after);
        else if (attr && !follows_scale(r, node, group->after))
            set_type_attr(r, node, attr, output, group->after);
    }
}

static bool any_operand_changed(const mt_typing *typing, const mt_node *node)
{
    for (size_t i = 0; mt_typing_slots(typing, node->id) && i < mt_operand_count(node); i++)
        if (mt_group_changed(mt_typing_find(typing, mt_typing_slots(typing, node->id)[i])))
            return true;
    return false;
}

/* A CastLike would follow its second input to another type, or keep a Cast alive for no more than its type.
 */
static void unbind_cast_like(rewiring *r, const mt_node *node)
{
    const mt_value *like = mt_node_input(r->graph, node, 1), *output = mt_node_output(r->graph, node, 0);
    if (!like || !mt_is_compute_type(mt_value_dtype(output)) || node->fault)
        return;
    if (like->output_count || mt_typing_origin(r->typing, like->id)->root != like->id ||
        mt_group_changed(mt_typing_source(r->typing, like->id)))
        mt_cast_retarget(r->edit, node->id, mt_value_dtype(output));
}

static bool is_model_output(const mt_value *value)
{
    return value->scope == MT_MAIN && value->output_count;
}

static void retype_producers(rewiring *r)
{
    MT_EACH_TYPED_NODE (node, r->typing) {
        if (any_operand_changed(r->typing, node))
            retype_node(r, node);
        else if (mt_node_is(node, "CastLike"))
            unbind_cast_like(r, node);
    }
    uint32_t limit = mt_graph_value_limit(r->graph);
    MT_EACH_TYPED_VALUE (value, r->typing) {
        const mt_group *producer =
            mt_typing_find(r->typing, mt_typing_origin(r->typing, value->id)->producer);
        if (!mt_group_changed(producer) || !mt_graph_value(r->draft, value->id))
            continue;
        if (value->id % 1024 == 0 || (value->tensor && value->tensor->memo))
            mt_progress("Converting weights", value->id, limit);
        if (value->tensor)
            mt_edit_set_tensor(r->edit, value->id, converted(r, value->name, value->tensor, producer->after));
        mt_edit_retype(r->edit, value->id, producer->after);
        holding_of(r, value->id)->is_disturbed = true;
    }
}

/* ---- Copies in other types */

/* A model of ai.onnx.ml operators alone may not import the domain that has Cast. */
static void need_casts(rewiring *r, mt_scope_id scope)
{
    enum { FIRST_WITH_BF16 = 13 };
    int64_t main_opset = mt_scope_opset(r->draft, MT_MAIN, "");
    if (!mt_scope_opset(r->draft, scope, ""))
        mt_edit_set_opset(r->edit, mt_graph_scope(r->draft, scope)->root, "",
                          main_opset ? main_opset : FIRST_WITH_BF16);
}

/* A Cast that the model has already, moved to where every reader sees it. */
static mt_value_id adopt_cast(rewiring *r, mt_value_id home, mt_dtype dtype)
{
    const mt_value *value = mt_graph_value(r->draft, home);
    for (size_t i = 0; i < value->use_count; i++) {
        const mt_node *cast = mt_graph_node(r->draft, value->uses[i].node);
        if (!mt_node_is(cast, "Cast") || mt_cast_types_of(r->draft, cast).to != dtype ||
            cast->scope != value->scope ||
            mt_graph_value_namesakes(r->draft, mt_node_output(r->draft, cast, 0)->name) > 1)
            continue;
        mt_value_id copy = cast->outputs[0];
        mt_place place = mt_edit_after_value(r->edit, home);
        if (place.before != cast->id)
            mt_edit_move_node(r->edit, cast->id, place);
        return copy;
    }
    return MT_NONE;
}

static mt_value_id make_copy(rewiring *r, const mt_value *root, mt_dtype dtype)
{
    mt_value_id home = home_of(r, root->id);
    mt_place place = mt_edit_after_value(r->edit, home);
    const mt_tensor *constant = mt_value_constant(r->graph, root);
    need_casts(r, root->scope);
    if (constant && constant->count <= MT_SMALL_WEIGHT && constant->storage != MT_STORED_SPARSE) {
        const char *name = mt_arena_printf(r->typing->arena, "%s_%s", root->name, mt_dtype_name(dtype));
        return mt_build_constant(r->edit, place, name, converted(r, root->name, constant, dtype));
    }
    if (root->tensor)
        mt_losses_add(&r->losses, root->name, root->tensor, dtype);
    mt_value_id adopted = adopt_cast(r, home, dtype);
    return adopted ? adopted : mt_build_cast(r->edit, place, home, dtype);
}

static mt_value_id provide(rewiring *r, mt_value_id root, mt_dtype dtype)
{
    if (mt_typing_source(r->typing, root)->after == dtype)
        return home_of(r, root);
    mt_value_id *copy = &holding_of(r, root)->copies[type_index(dtype)];
    if (!*copy)
        *copy = make_copy(r, mt_graph_value(r->graph, root), dtype);
    return *copy;
}

/* ---- Readers */

/* Whether a reading that changes in no other way is to skip a Cast that rounds it to a type now given up. */
static bool skips_detour(rewiring *r, mt_typed_use reading, mt_dtype dtype)
{
    const mt_typing *typing = r->typing;
    const mt_node *cast = mt_graph_node(r->graph, mt_typing_origin(typing, reading.value)->detour);
    if (!cast || mt_region_names(&typing->region, cast->id) == typing->request->whole_model)
        return false;
    mt_dtype narrow = mt_value_dtype(mt_node_output(r->graph, cast, 0));
    if (narrow == dtype || narrow == typing->request->target)
        return false;
    verdict *answer = mt_id_table_at(&r->verdicts, cast->id);
    if (*answer == UNASKED)
        *answer = mt_site_at(typing->rw, cast, "no longer rounds to %s on the way", mt_dtype_name(narrow))
                      ? TAKEN
                      : KEPT;
    return *answer == TAKEN;
}

static bool needs_rerouting(rewiring *r, mt_typed_use reading)
{
    const mt_group *reader = mt_typing_find(r->typing, reading.group);
    return mt_group_changed(reader) ||
           holding_of(r, mt_typing_origin(r->typing, reading.value)->root)->is_disturbed ||
           skips_detour(r, reading, reader->after);
}

/* The output keeps its name and its type, and its node makes a new value for a Cast to read. */
static void detach_output(rewiring *r, const mt_value *output, mt_dtype dtype)
{
    holding *held = holding_of(r, output->id);
    need_casts(r, output->scope);
    held->home = mt_build_detach_output(r->edit, output->producer, output->slot,
                                        mt_typing_source(r->typing, output->id)->after);
    mt_edit_replace_uses(r->edit, output->id, held->home);
    mt_edit_retype(r->edit, output->id, dtype);
    mt_build_cast_into(r->edit, mt_edit_after(r->edit, output->producer), held->home, output->id, dtype);
    held->copies[type_index(dtype)] = output->id;
    held->is_disturbed = true;
    if (mt_graph_node(r->graph, output->producer)->domain[0])
        mt_edit_declare(r->edit, held->home, mt_graph_value(r->draft, held->home)->type);
}

static void redirect_output_cast(rewiring *r, const mt_value *output, mt_dtype dtype)
{
    mt_value_id root = mt_typing_origin(r->typing, output->id)->root;
    const mt_value *now = mt_graph_value(r->draft, output->id);
    if (now->producer != output->producer || !mt_node_casts(mt_value_producer(r->draft, now)))
        return; /* it is listed twice */
    mt_edit_retype(r->edit, output->id, dtype);
    holding_of(r, root)->is_disturbed |= dtype != mt_value_dtype(output);
    if (dtype == mt_typing_source(r->typing, root)->after) {
        holding_of(r, root)->home = mt_cast_dissolve_output(r->edit, output->producer, home_of(r, root));
        return;
    }
    mt_cast_retarget(r->edit, output->producer, dtype);
    mt_edit_set_input(r->edit, output->producer, 0, home_of(r, root));
    const mt_value *source = mt_graph_value(r->graph, root);
    if (source->tensor)
        mt_losses_add(&r->losses, source->name, source->tensor, dtype);
}

static void replace_output(rewiring *r, mt_typed_use reading, mt_dtype dtype)
{
    const mt_value *output = mt_graph_value(r->graph, reading.value);
    mt_value_id copy = provide(r, mt_typing_origin(r->typing, output->id)->root, dtype);
    if (output->declared)
        mt_edit_declare(r->edit, copy, mt_type_with_leaf(mt_edit_arena(r->edit), output->declared, dtype));
    mt_edit_set_scope_output(r->edit, reading.scope, reading.slot, copy);
}

typedef enum { OWN_OUTPUTS, CAST_OUTPUTS, OTHER_OUTPUTS, NODE_INPUTS, PHASE_COUNT } phase;

static phase phase_of(const rewiring *r, mt_typed_use reading)
{
    if (reading.node)
        return NODE_INPUTS;
    const mt_value *value = mt_graph_value(r->graph, reading.value);
    if (mt_typing_origin(r->typing, value->id)->root != value->id)
        return CAST_OUTPUTS;
    return is_model_output(value) && value->producer && !value->tensor ? OWN_OUTPUTS : OTHER_OUTPUTS;
}

static void reroute(rewiring *r, mt_typed_use reading, phase now)
{
    const mt_value *value = mt_graph_value(r->graph, reading.value);
    mt_dtype dtype = mt_typing_find(r->typing, reading.group)->after;
    bool is_made_so = mt_typing_source(r->typing, value->id)->after == dtype;
    if (now == OWN_OUTPUTS && !is_made_so && !holding_of(r, value->id)->home)
        detach_output(r, value, dtype);
    else if (now == CAST_OUTPUTS)
        redirect_output_cast(r, value, dtype);
    else if (now == OTHER_OUTPUTS && !is_made_so)
        replace_output(r, reading, dtype);
    if (now != NODE_INPUTS)
        return;

    const mt_node *reader = mt_graph_node(r->draft, reading.node);
    if (reading.slot >= reader->input_count)
        return; /* the second input of what was a CastLike */
    mt_value_id read = reader->inputs[reading.slot],
                copy = provide(r, mt_typing_origin(r->typing, value->id)->root, dtype);
    if (copy != read)
        mt_edit_set_input(r->edit, reading.node, reading.slot, copy);
}

static void drop_leftovers(rewiring *r)
{
    MT_EACH_TYPED_VALUE (value, r->typing) {
        const mt_value *now = mt_graph_value(r->draft, value->id);
        if (!now || !mt_value_is_used(value) || mt_value_is_used(now))
            continue;
        if (value->tensor)
            mt_build_drop_unused_weight(r->edit, value->id);
        else
            mt_cast_drop_unused(r->edit, now->producer);
    }
}

void mt_typing_insert_casts(mt_typing *typing)
{
    rewiring r = {
        .typing = typing,
        .edit = typing->rw->edit,
        .graph = typing->graph,
        .draft = mt_edit_draft(typing->rw->edit),
        .holdings = mt_id_table_new(typing->arena, mt_graph_value_limit(typing->graph), sizeof(holding)),
        .verdicts = mt_id_table_new(typing->arena, mt_graph_node_limit(typing->graph), sizeof(verdict)),
    };
    if (mt_typing_changes_any(typing))
        retype_producers(&r);
    for (phase now = OWN_OUTPUTS; now < PHASE_COUNT; now++) {
        for (size_t i = 0; i < typing->readings.count; i++) {
            mt_typed_use reading = typing->readings.items[i];
            if (phase_of(&r, reading) == now && needs_rerouting(&r, reading))
                reroute(&r, reading, now);
        }
    }
    drop_leftovers(&r);

    mt_losses_note(&r.losses, typing->rw);
    if (r.restored)
        mt_rewrite_note(typing->rw, "%zu weight%s regained the precision that an earlier step took",
                        r.restored, mt_plural(r.restored));
}
