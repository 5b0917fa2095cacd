/* Where what is inferred meets what the file declares. In a model just read, a declaration fills gaps, and
 * one that contradicts an element type is a fault. After an edit, one that the edit made untrue is rewritten.
 */
#include "core/infer/walk.h"

#include <string.h>

static const mt_type *type_before(const mt_walk *walk, mt_value_id id)
{
    const mt_value *old = mt_graph_value(walk->base, id);
    return old ? old->type : NULL;
}

static bool is_model_output(const mt_walk *walk, const mt_value *value)
{
    const mt_scope *top = mt_graph_scope(walk->graph, MT_MAIN);
    for (size_t i = 0; value->output_count && value->scope == MT_MAIN && i < top->output_count; i++)
        if (top->outputs[i].value == value->id)
            return true;
    return false;
}

static const mt_type *declare(mt_walk *walk, const mt_value *value, const mt_type *type)
{
    type = mt_pool_without_elements(&walk->pool, type);
    mt_edit_declare(walk->edit, value->id, type);
    return type;
}

/* Whether a rank or a size that `before` had is now another, or a symbol. One that is merely no longer known
 * (a constant has moved behind a Cast, say) has not changed. */
static bool shape_changed(const mt_type *before, const mt_type *now)
{
    int32_t rank = mt_type_rank(before);
    if (rank == MT_RANK_UNKNOWN || mt_type_rank(now) == MT_RANK_UNKNOWN)
        return false;
    bool changed = rank != now->rank;
    for (int32_t i = 0; !changed && i < rank; i++) {
        mt_dim old = before->dims[i], dim = now->dims[i];
        changed = mt_dim_is_number(old) && old.size != dim.size && (mt_dim_is_number(dim) || dim.name);
    }
    return changed;
}

/* Whether `inferred` bears out the rank and every size that is declared. */
static bool confirms(const mt_type *inferred, const mt_type *declared)
{
    int32_t rank = mt_type_rank(declared);
    bool confirmed = rank == MT_RANK_UNKNOWN || (inferred && rank == mt_type_rank(inferred));
    for (int32_t i = 0; confirmed && i < rank; i++)
        confirmed = declared->dims[i].size <= 0 || declared->dims[i].size == inferred->dims[i].size;
    return confirmed;
}

/* Among the operands from `first` up to `end`. Then what is declared of the shapes that follow from them may
 * be untrue even where nothing contradicts it. */
static bool operand_shapes_changed(const mt_walk *walk, const mt_inference *it, size_t first, size_t end)
{
    const mt_node *old = mt_graph_node(walk->base, it->node->id);
    if (!old || old->input_count != it->node->input_count || strcmp(old->op, it->node->op) != 0)
        return false;
    for (size_t slot = first; slot < end && slot < old->input_count; slot++)
        if (shape_changed(type_before(walk, old->inputs[slot]), it->inputs[slot]))
            return true;
    return false;
}

/* What a value's shape follows from: the operands of a node from `first` up to `end`. */
typedef struct {
    mt_inference *it; /* NULL for a source */
    size_t first, end;
} origin;

static bool shape_is_outdated(const mt_walk *walk, origin from, const mt_value *value,
                              const mt_type *inferred)
{
    if (!mt_shape_fits(inferred, value->declared)) { /* a conflict that the file came with is left alone */
        const mt_type *before = type_before(walk, value->id);
        return mt_shape_fits(before, value->declared) || !mt_shape_fits(inferred, before);
    }
    if (!from.it || confirms(inferred, value->declared) ||
        !operand_shapes_changed(walk, from.it, from.first, from.end))
        return false;
    /* A model's output must declare a rank, and the old one is the best guess. */
    return mt_type_rank(inferred) != MT_RANK_UNKNOWN || !is_model_output(walk, value);
}

static bool element_type_is_outdated(const mt_walk *walk, const mt_value *value, const mt_type *inferred)
{
    if (mt_types_agree(inferred, value->declared))
        return false;
    const mt_type *before = type_before(walk, value->id);
    bool changed = mt_type_leaf(before) == MT_UNKNOWN || !mt_types_agree(inferred, before);
    return changed && (walk->outputs_follow || !is_model_output(walk, value));
}

/* Brings the declaration up to date with an edit, and returns it. */
static const mt_type *follow(mt_walk *walk, origin from, const mt_value *value, const mt_type *inferred)
{
    const mt_type *declared = value->declared;
    if (walk->calls.frame) /* other calls may bring other types, and no declaration fits them all */
        return element_type_is_outdated(walk, value, inferred) ? declare(walk, value, NULL) : declared;

    if (!declared) {
        const mt_value *old = value->output_count ? mt_graph_value(walk->base, value->id) : NULL;
        bool is_news = !old || old->output_count < value->output_count || !mt_type_equal(old->type, inferred);
        bool wanted = value->output_count && is_news && mt_type_leaf(inferred) != MT_UNKNOWN;
        return wanted ? declare(walk, value, inferred) : NULL;
    }

    if (element_type_is_outdated(walk, value, inferred)) {
        declared = mt_pool_with_leaf(&walk->pool, declared, mt_type_leaf(inferred));
        if (!mt_types_agree(inferred, declared))
            return declare(walk, value, inferred);
    }
    if (shape_is_outdated(walk, from, value, inferred) && inferred && inferred->kind == declared->kind)
        declared = mt_pool_with_leaf(&walk->pool, inferred, mt_type_leaf(declared));
    return declared == value->declared ? declared : declare(walk, value, declared);
}

static void settle(mt_walk *walk, origin from, mt_value_id id, const mt_type *inferred)
{
    mt_inference *it = from.it;
    const mt_value *value = mt_graph_value(walk->graph, id);
    if (!value)
        return;

    const mt_type *declared = value->declared;
    if (it->tentative && !mt_types_agree(inferred, declared))
        inferred = NULL;
    if (walk->base)
        declared = follow(walk, from, value, inferred);
    if (!mt_types_agree(inferred, declared))
        mt_inference_fault(it, MT_FAULT_MISMATCH, id, "%s '%s' the type %s, but it is declared as %s",
                           value->is_input ? "passes its body's input" : "gives", value->name,
                           mt_inference_type_text(it, inferred), mt_inference_type_text(it, declared));
    mt_walk_set_type(walk, mt_graph_value(walk->graph, id),
                     mt_pool_complete(&walk->pool, inferred, declared));
}

void mt_settle(mt_walk *walk, mt_inference *it, mt_value_id id, const mt_type *inferred)
{
    settle(walk, (origin){it, 0, it->node->input_count}, id, inferred);
}

void mt_settle_passed(mt_walk *walk, mt_inference *it, mt_value_id id, const mt_type *inferred, size_t slot)
{
    settle(walk, (origin){it, slot, slot + 1}, id, inferred);
}

/* The sizes that the new start does not bear out become symbols, and not its own sizes, since a later
 * iteration may bring others. Unlike an unknown size, a symbol tells the nodes in the body that there was a
 * change. */
static void loosen_carried(mt_walk *walk, const mt_value *value, const mt_type *start)
{
    mt_type loose = *value->declared;
    if (loose.rank != start->rank) {
        declare(walk, value, mt_pool_without_shape(&walk->pool, value->declared));
        return;
    }
    mt_dim *dims = MT_NEW_ARRAY(walk->scratch, mt_dim, (size_t)loose.rank + 1);
    for (int32_t i = 0; i < loose.rank; i++) {
        dims[i] = loose.dims[i];
        if (dims[i].size > 0 && dims[i].size != start->dims[i].size)
            dims[i] = (mt_dim){MT_DIM_UNKNOWN, mt_arena_printf(walk->pool.arena, "%s_%d", value->name, i)};
    }
    loose.dims = dims;
    declare(walk, value, mt_pool_add(&walk->pool, &loose));
}

void mt_settle_carried(mt_walk *walk, mt_inference *it, mt_value_id id, const mt_type *inferred, size_t slot)
{
    const mt_value *value = mt_graph_value(walk->graph, id);
    if (walk->base && !walk->calls.frame && mt_type_rank(value->declared) != MT_RANK_UNKNOWN &&
        operand_shapes_changed(walk, it, slot, slot + 1))
        loosen_carried(walk, value, it->inputs[slot]);
    settle(walk, (origin){it}, id, inferred);
}

void mt_settle_source(mt_walk *walk, const mt_value *value)
{
    const mt_type *declared = value->declared, *type = NULL;
    if (value->tensor && value->is_input && mt_graph_ir_version(walk->graph) >= 4) {
        /* Only a default: a caller may feed another shape. */
        type =
            mt_type_leaf(declared) == MT_UNKNOWN ? mt_pool_tensor(&walk->pool, value->tensor->dtype) : NULL;
    } else if (value->tensor) {
        type = mt_pool_of_weight(&walk->pool, value->tensor);
    }
    if (walk->base)
        declared =
            follow(walk, (origin){0}, value, type ? type : mt_pool_complete(&walk->pool, NULL, declared));
    mt_walk_set_type(walk, mt_graph_value(walk->graph, value->id),
                     mt_pool_complete(&walk->pool, type, declared));
}
