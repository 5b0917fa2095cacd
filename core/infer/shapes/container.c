/* Sequences and optionals. The type inside a sequence is what holds for all its tensors. */
#include "core/infer/shapes/table.h"

static const mt_type *item_type(const mt_inference *it, size_t slot)
{
    const mt_type *type = mt_input_type(it, slot);
    return type && type->kind == MT_SEQUENCE ? type->inner : NULL;
}

static void give_sequence(mt_inference *it, const mt_type *item)
{
    mt_give_type(it, 0, mt_pool_wrap(it->pool, MT_SEQUENCE, mt_pool_without_elements(it->pool, item)));
}

static void same_as_input(mt_inference *it)
{
    mt_give_type(it, 0, mt_input_type(it, 0));
}

static void sequence_empty(mt_inference *it)
{
    give_sequence(it, mt_pool_tensor(it->pool, mt_inference_chosen_type(it, 0, MT_UNKNOWN)));
}

static void sequence_construct(mt_inference *it)
{
    const mt_type *item = mt_input_type(it, 0);
    for (size_t slot = 1; slot < it->node->input_count; slot++)
        item = mt_pool_either(it->pool, item, it->inputs[slot]);
    give_sequence(it, item);
}

static void sequence_insert(mt_inference *it)
{
    const mt_type *item = item_type(it, 0), *added = mt_input_type(it, 1);
    const mt_type *either = mt_pool_either(it->pool, item, added);
    if (mt_types_agree(item, added))
        either = mt_pool_with_leaf(it->pool, either, mt_type_leaf(mt_type_leaf(item) ? item : added));
    else
        mt_inference_fault(it, MT_FAULT_MISMATCH, it->node->inputs[1], "puts %s into a sequence of %s",
                           mt_inference_type_text(it, added), mt_inference_type_text(it, item));
    give_sequence(it, either);
}

static void sequence_at(mt_inference *it)
{
    mt_give_type(it, 0, item_type(it, 0));
}

static void split_to_sequence(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    int64_t axis = mt_node_int(it->node, "axis", 0);
    if (mt_has_input(it, 1)) {
        int64_t whole = mt_shape_dim(&shape, axis).size, part = mt_input_scalar(it, 1).size;
        mt_shape_set(&shape, axis,
                     part == 1 || (whole > 0 && part > 0 && whole % part == 0) ? mt_dim_of(part)
                                                                               : MT_ANY_DIM);
    } else if (mt_node_int(it->node, "keepdims", 1)) {
        mt_shape_set(&shape, axis, mt_dim_of(1));
    } else {
        mt_shape_remove(&shape, axis);
    }
    give_sequence(it, mt_shape_type(it, mt_type_dtype(mt_input_type(it, 0)), &shape));
}

static void concat_from_sequence(mt_inference *it)
{
    mt_shape shape = mt_shape_of(item_type(it, 0));
    if (mt_node_int(it->node, "new_axis", 0))
        mt_shape_insert(&shape, mt_attr_dim(it, "axis").size, MT_ANY_DIM);
    else
        mt_shape_set(&shape, mt_attr_dim(it, "axis").size, MT_ANY_DIM);
    mt_give_type(it, 0, mt_shape_type(it, mt_type_dtype(item_type(it, 0)), &shape));
}

static void optional(mt_inference *it)
{
    const mt_attr *attr = mt_node_attr(it->node, "type");
    const mt_type *inner = mt_pool_without_elements(it->pool, mt_input_type(it, 0));
    if (!mt_has_input(it, 0) && attr && !attr->ref && attr->kind == MT_ATTR_TYPE)
        inner = mt_pool_complete(it->pool, NULL, attr->type);
    mt_give_type(it, 0, mt_pool_wrap(it->pool, MT_OPTIONAL, inner));
}

static void optional_get_element(mt_inference *it)
{
    const mt_type *type = mt_input_type(it, 0);
    mt_give_type(it, 0, type && type->kind == MT_OPTIONAL ? type->inner : type);
}

static void scalar(mt_inference *it)
{
    mt_give_shape(it, 0, MT_SCALAR);
}

const mt_shape_row mt_shapes_container[] = {
    {"", "Identity SequenceErase MemcpyFromHost MemcpyToHost", same_as_input},
    {"", "SequenceEmpty", sequence_empty},
    {"", "SequenceConstruct", sequence_construct},
    {"", "SequenceInsert", sequence_insert},
    {"", "SequenceAt", sequence_at},
    {"", "SplitToSequence", split_to_sequence},
    {"", "ConcatFromSequence", concat_from_sequence},
    {"", "Optional", optional},
    {"", "OptionalGetElement", optional_get_element},
    {"", "SequenceLength OptionalHasElement", scalar},
    {0},
};
