#include "core/graph/draft.h"
#include "core/graph/query.h"

#include <assert.h>

mt_value_id mt_edit_add_value(mt_edit *edit, mt_scope_id scope, const char *hint, const mt_type *type)
{
    mt_value *value = mt_draft_new_value(edit, scope, mt_edit_fresh_name(edit, hint));
    value->type = type;
    return value->id;
}

void mt_edit_remove_value(mt_edit *edit, mt_value_id value_id)
{
    const mt_value *value = mt_graph_value(edit->draft, value_id);
    assert(!mt_value_is_used(value) && !value->producer);
    mt_trie_set(&edit->draft->values, mt_edit_arena(edit), value_id, NULL);
    if (value->is_input)
        mt_draft_drop_input(edit, value->scope, value_id);
}

void mt_edit_rename_value(mt_edit *edit, mt_value_id value_id, const char *name)
{
    mt_value *value = mt_draft_value(edit, value_id);
    value->name = mt_arena_strdup(mt_edit_arena(edit), name);
    value->is_duplicate = false;
    mt_draft_index_value(edit, value);
}

void mt_edit_set_type(mt_edit *edit, mt_value_id value_id, const mt_type *type)
{
    if (!mt_type_equal(mt_graph_value(edit->draft, value_id)->type, type))
        mt_draft_value(edit, value_id)->type = type;
}

void mt_edit_declare(mt_edit *edit, mt_value_id value_id, const mt_type *type)
{
    if (!mt_type_equal(mt_graph_value(edit->draft, value_id)->declared, type))
        mt_draft_value(edit, value_id)->declared = type;
}

void mt_edit_retype(mt_edit *edit, mt_value_id value_id, mt_dtype dtype)
{
    const mt_type *type = mt_graph_value(edit->draft, value_id)->type;
    const mt_type *declared = mt_graph_value(edit->draft, value_id)->declared;
    mt_edit_set_type(edit, value_id, mt_type_with_leaf(mt_edit_arena(edit), type, dtype));
    if (declared)
        mt_edit_declare(edit, value_id, mt_type_with_leaf(mt_edit_arena(edit), declared, dtype));
}

static const mt_type *type_of_data(mt_arena *arena, const mt_tensor *tensor)
{
    const mt_type *type = mt_type_tensor(arena, tensor->dtype, (int32_t)tensor->rank, NULL);
    for (uint32_t i = 0; i < tensor->rank; i++)
        ((mt_dim *)type->dims)[i].size = tensor->dims[i] < 0 ? MT_DIM_UNKNOWN : tensor->dims[i];
    return type;
}

static bool shape_admits(const mt_type *type, const mt_tensor *tensor)
{
    int32_t rank = mt_type_rank(type);
    if (rank != MT_RANK_UNKNOWN && (uint32_t)rank != tensor->rank)
        return false;
    for (int32_t i = 0; i < rank; i++)
        if (type->dims[i].size != MT_DIM_UNKNOWN && type->dims[i].size != tensor->dims[i])
            return false;
    return true;
}

/* A tensor that replaces another takes over its doc string and unknown fields. */
static const mt_tensor *as_successor(mt_arena *arena, const mt_tensor *tensor, const mt_tensor *old)
{
    if (tensor->origin || !old || !old->origin || old->storage == MT_STORED_SPARSE ||
        tensor->storage == MT_STORED_SPARSE)
        return tensor;
    mt_tensor *copy = mt_arena_copy(arena, tensor, 1, sizeof *tensor);
    copy->origin = old->origin;
    return copy;
}

static void set_constant(mt_edit *edit, const mt_node *node, const mt_tensor *tensor)
{
    assert(mt_node_is(node, "Constant"));
    mt_attr *attr = MT_NEW(mt_edit_arena(edit), mt_attr);
    *attr = mt_attr_tensor(tensor->storage == MT_STORED_SPARSE ? "sparse_value" : "value", tensor);
    attr->origin = node->attr_count ? node->attrs[0].origin : NULL;
    mt_draft_set_attrs(edit, mt_draft_node(edit, node->id), attr, 1);
}

void mt_edit_set_tensor(mt_edit *edit, mt_value_id value_id, const mt_tensor *tensor)
{
    mt_arena *arena = mt_edit_arena(edit);
    if (mt_graph_value(edit->draft, value_id)->tensor == tensor)
        return;
    mt_value *value = mt_draft_value(edit, value_id);
    tensor = as_successor(arena, tensor, value->tensor);
    if (value->producer) {
        set_constant(edit, mt_graph_node(edit->draft, value->producer), tensor);
    } else {
        value->tensor = tensor;
        value->is_initializer = true;
    }
    if (value->type && shape_admits(value->type, tensor) && !value->type->elements)
        value->type = mt_type_with_leaf(arena, value->type, tensor->dtype);
    else
        value->type = type_of_data(arena, tensor);
    if (value->declared && shape_admits(value->declared, tensor))
        value->declared = mt_type_with_leaf(arena, value->declared, tensor->dtype);
    else if (value->declared)
        value->declared = type_of_data(arena, tensor);
}
