#include "core/graph/draft.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"

#include <assert.h>
#include <string.h>

/* ---- Uses. A node knows where it stands in each input's list, so leaving one is a swap with the last. */

static mt_use *writable_uses(mt_edit *edit, mt_value *value, uint32_t room)
{
    if (value->use_capacity < room) {
        uint32_t capacity = value->use_capacity * 2 > room ? value->use_capacity * 2 : room;
        mt_use *uses = MT_NEW_ARRAY(mt_edit_arena(edit), mt_use, capacity);
        if (value->use_count)
            memcpy(uses, value->uses, value->use_count * sizeof *uses);
        value->uses = uses;
        value->use_capacity = capacity;
    }
    return (mt_use *)value->uses;
}

static void rewire(mt_edit *edit, mt_node *node, uint32_t slot, mt_value_id id)
{
    if (node->inputs[slot] == id)
        return;
    if (node->inputs[slot]) {
        mt_value *old = mt_draft_value(edit, node->inputs[slot]);
        mt_use *uses = writable_uses(edit, old, old->use_count);
        uint32_t hole = node->use_index[slot];
        uses[hole] = uses[--old->use_count];
        ((uint32_t *)mt_draft_node(edit, uses[hole].node)->use_index)[uses[hole].slot] = hole;
    }
    ((mt_value_id *)node->inputs)[slot] = id;
    if (id) {
        mt_value *new = mt_draft_value(edit, id);
        writable_uses(edit, new, new->use_count + 1)[new->use_count] = (mt_use){node->id, slot};
        ((uint32_t *)node->use_index)[slot] = new->use_count++;
    }
}

static const uint32_t *lengthened(mt_edit *edit, const uint32_t *items, size_t count, size_t new_count)
{
    uint32_t *copy = MT_NEW_ARRAY(mt_edit_arena(edit), uint32_t, new_count);
    if (count)
        memcpy(copy, items, count * sizeof *items);
    return copy;
}

static void resize_inputs(mt_edit *edit, mt_node *node, size_t count)
{
    for (size_t slot = count; slot < node->input_count; slot++)
        rewire(edit, node, (uint32_t)slot, MT_NONE);
    if (count > node->input_count) {
        node->inputs = lengthened(edit, node->inputs, node->input_count, count);
        node->use_index = lengthened(edit, node->use_index, node->input_count, count);
    }
    node->input_count = (uint32_t)count;
}

void mt_edit_set_input(mt_edit *edit, mt_node_id node_id, size_t slot, mt_value_id value)
{
    const mt_node *present = mt_graph_node(edit->draft, node_id);
    if (slot < present->input_count && present->inputs[slot] == value)
        return;
    mt_node *node = mt_draft_node(edit, node_id);
    if (slot >= node->input_count)
        resize_inputs(edit, node, slot + 1);
    rewire(edit, node, (uint32_t)slot, value);
}

void mt_edit_set_inputs(mt_edit *edit, mt_node_id node_id, mt_ids inputs)
{
    mt_node *node = mt_draft_node(edit, node_id);
    if (node->input_count) /* the list may be a part of the node's own */
        inputs.items = mt_arena_copy(edit->owner, inputs.items, inputs.count, sizeof *inputs.items);
    resize_inputs(edit, node, inputs.count);
    for (size_t slot = 0; slot < inputs.count; slot++)
        rewire(edit, node, (uint32_t)slot, inputs.items[slot]);
}

void mt_edit_replace_uses(mt_edit *edit, mt_value_id from, mt_value_id to)
{
    if (from == to || !mt_graph_value(edit->draft, from)->use_count)
        return;
    const mt_value *value = mt_draft_value(edit, from);
    while (value->use_count) {
        mt_use use = value->uses[value->use_count - 1];
        rewire(edit, mt_draft_node(edit, use.node), use.slot, to);
    }
}

/* ---- Outputs */

static const mt_tensor *constant_data(mt_arena *arena, const mt_attr *attr)
{
    int64_t length = attr->count;
    uint32_t rank =
        attr->kind == MT_ATTR_FLOATS || attr->kind == MT_ATTR_INTS || attr->kind == MT_ATTR_STRINGS;
    switch (attr->ref ? MT_ATTR_NONE : attr->kind) {
    case MT_ATTR_TENSOR:
    case MT_ATTR_SPARSE:
        return attr->tensor;
    case MT_ATTR_FLOAT:
    case MT_ATTR_FLOATS:
        return mt_tensor_from(arena, MT_F32, rank, &length, MT_F32, rank ? attr->floats : &attr->f);
    case MT_ATTR_INT:
    case MT_ATTR_INTS:
        return mt_tensor_from(arena, MT_I64, rank, &length, MT_I64, rank ? attr->ints : &attr->i);
    case MT_ATTR_STRING:
    case MT_ATTR_STRINGS: {
        mt_tensor *strings = mt_tensor_new(arena, MT_STRING, rank, &length);
        strings->storage = MT_STORED_STRINGS;
        strings->strings = rank ? attr->strings : &attr->s;
        return strings;
    }
    default:
        return NULL;
    }
}

/* Keeps the tensor of a Constant's output in step with the node. */
static void update_constant(mt_edit *edit, const mt_node *node)
{
    const mt_value *output = mt_node_output(edit->draft, node, 0);
    const mt_tensor *tensor = NULL;
    if (!output)
        return;
    for (uint32_t i = 0; !tensor && i < node->attr_count && mt_node_is(node, "Constant"); i++)
        if (strncmp(node->attrs[i].name, "value", 5) == 0 || strcmp(node->attrs[i].name, "sparse_value") == 0)
            tensor = constant_data(mt_edit_arena(edit), &node->attrs[i]);
    if (output->tensor != tensor)
        mt_draft_value(edit, output->id)->tensor = tensor;
}

static void put_output(mt_edit *edit, mt_node *node, size_t slot, mt_value_id id)
{
    if (node->outputs[slot]) {
        mt_value *old = mt_draft_value(edit, node->outputs[slot]);
        old->producer = MT_NONE;
        old->tensor = NULL;
    }
    ((mt_value_id *)node->outputs)[slot] = id;
    if (id) {
        mt_value *new = mt_draft_value(edit, id);
        assert(!mt_value_is_defined(new));
        new->producer = node->id;
        new->slot = (uint32_t)slot;
        if (new->scope != node->scope) {
            new->scope = node->scope;
            mt_draft_index_value(edit, new);
        }
    }
}

void mt_edit_set_output(mt_edit *edit, mt_node_id node_id, size_t slot, mt_value_id value)
{
    mt_node *node = mt_draft_node(edit, node_id);
    if (slot >= node->output_count) {
        node->outputs = lengthened(edit, node->outputs, node->output_count, slot + 1);
        node->output_count = (uint32_t)slot + 1;
    }
    put_output(edit, node, slot, value);
    update_constant(edit, node);
}

void mt_edit_set_outputs(mt_edit *edit, mt_node_id node_id, mt_ids outputs)
{
    mt_node *node = mt_draft_node(edit, node_id);
    if (node->output_count)
        outputs.items = mt_arena_copy(edit->owner, outputs.items, outputs.count, sizeof *outputs.items);
    for (uint32_t slot = 0; slot < node->output_count; slot++)
        put_output(edit, node, slot, MT_NONE);
    node->outputs = lengthened(edit, NULL, 0, outputs.count);
    node->output_count = (uint32_t)outputs.count;
    for (size_t slot = 0; slot < outputs.count; slot++)
        put_output(edit, node, slot, outputs.items[slot]);
    update_constant(edit, node);
}

/* ---- Attributes */

static void adopt_bodies(mt_edit *edit, const mt_node *node, const mt_attr *attr, mt_id_list *bodies)
{
    if (attr->ref || (attr->kind != MT_ATTR_GRAPH && attr->kind != MT_ATTR_GRAPHS))
        return;
    for (uint32_t i = 0; i < (attr->kind == MT_ATTR_GRAPH ? 1 : attr->count); i++) {
        mt_scope_id id = attr->kind == MT_ATTR_GRAPH ? attr->body : attr->bodies[i];
        const mt_scope *present = mt_graph_scope(edit->draft, id);
        assert(present->parent == node->scope && (!present->owner || present->owner == node->id));
        if (!present->owner || present->index != bodies->count || strcmp(present->name, attr->name) != 0) {
            mt_scope *body = mt_draft_scope(edit, id);
            body->owner = node->id;
            body->index = (uint32_t)bodies->count;
            body->name = attr->name;
        }
        MT_PUSH(mt_edit_arena(edit), *bodies, id);
    }
}

void mt_draft_set_attrs(mt_edit *edit, mt_node *node, const mt_attr *attrs, size_t count)
{
    mt_id_list bodies = {0};
    for (size_t i = 0; i < count; i++)
        adopt_bodies(edit, node, &attrs[i], &bodies);
    for (uint32_t i = 0; i < node->body_count; i++) {
        uint32_t index = mt_graph_scope(edit->draft, node->bodies[i])->index;
        if (index >= bodies.count || bodies.items[index] != node->bodies[i])
            mt_draft_remove_scope(edit, node->bodies[i]);
    }
    node->attrs = attrs;
    node->attr_count = (uint32_t)count;
    node->bodies = bodies.items;
    node->body_count = (uint32_t)bodies.count;
    update_constant(edit, node);
}

void mt_edit_set_attr(mt_edit *edit, mt_node_id node_id, mt_attr attr)
{
    mt_node *node = mt_draft_node(edit, node_id);
    const mt_attr *old = mt_node_attr(node, attr.name);
    size_t count = node->attr_count + (old ? 0 : 1);
    mt_attr *attrs = MT_NEW_ARRAY(mt_edit_arena(edit), mt_attr, count);
    if (node->attr_count)
        memcpy(attrs, node->attrs, node->attr_count * sizeof *attrs);
    attr.name = old ? old->name : mt_arena_strdup(mt_edit_arena(edit), attr.name);
    if (old && !attr.origin)
        attr.origin = old->origin;
    attrs[old ? (size_t)(old - node->attrs) : count - 1] = attr;
    mt_draft_set_attrs(edit, node, attrs, count);
}

void mt_edit_remove_attr(mt_edit *edit, mt_node_id node_id, const char *name)
{
    if (!mt_node_attr(mt_graph_node(edit->draft, node_id), name))
        return;
    mt_node *node = mt_draft_node(edit, node_id);
    mt_attr *attrs = MT_NEW_ARRAY(mt_edit_arena(edit), mt_attr, node->attr_count);
    size_t count = 0;
    for (uint32_t i = 0; i < node->attr_count; i++)
        if (strcmp(node->attrs[i].name, name) != 0)
            attrs[count++] = node->attrs[i];
    mt_draft_set_attrs(edit, node, attrs, count);
}

/* ---- Whole nodes */

static const char *name_for(mt_edit *edit, const mt_node_spec *spec)
{
    if (spec->name)
        return *spec->name ? mt_draft_fresh_node_name(edit, spec->name) : "";
    const mt_value *output = spec->outputs.count ? mt_graph_value(edit->draft, spec->outputs.items[0]) : NULL;
    if (!output)
        return mt_draft_fresh_node_name(edit, spec->op);
    mt_scratch scratch;
    const char *hint = mt_arena_printf(mt_scratch_open(&scratch), "%s_%s", output->name, spec->op);
    const char *name = mt_draft_fresh_node_name(edit, hint);
    mt_scratch_close(&scratch);
    return name;
}

mt_node_id mt_edit_add_node(mt_edit *edit, mt_place place, const mt_node_spec *spec)
{
    mt_arena *arena = mt_edit_arena(edit);
    mt_node *node = mt_draft_new_node(edit, place, name_for(edit, spec));
    mt_edit_set_op(edit, node->id, spec->domain, spec->op);
    node->callee = spec->callee;
    node->origin = spec->origin;
    mt_edit_set_inputs(edit, node->id, spec->inputs);
    mt_edit_set_outputs(edit, node->id, spec->outputs);
    mt_attr *attrs = mt_arena_copy(arena, spec->attrs.items, spec->attrs.count, sizeof *attrs);
    for (size_t i = 0; i < spec->attrs.count; i++)
        attrs[i].name = mt_arena_strdup(arena, attrs[i].name);
    mt_draft_set_attrs(edit, node, attrs, spec->attrs.count);
    return node->id;
}

void mt_edit_remove_node(mt_edit *edit, mt_node_id node_id)
{
    mt_node *node = mt_draft_node(edit, node_id);
    mt_draft_set_attrs(edit, node, NULL, 0);
    resize_inputs(edit, node, 0);
    for (uint32_t slot = 0; slot < node->output_count; slot++) {
        mt_value_id output = node->outputs[slot];
        put_output(edit, node, slot, MT_NONE);
        if (output && !mt_value_is_used(mt_graph_value(edit->draft, output)))
            mt_edit_remove_value(edit, output);
    }
    mt_draft_unlink(edit, node);
    mt_trie_set(&edit->draft->nodes, mt_edit_arena(edit), node_id, NULL);
    edit->draft->node_count--;
}

void mt_edit_move_node(mt_edit *edit, mt_node_id node_id, mt_place place)
{
    const mt_node *present = mt_graph_node(edit->draft, node_id);
    assert(present->scope == place.scope);
    if (place.before == node_id || place.before == present->next)
        return;
    mt_node *node = mt_draft_node(edit, node_id);
    mt_draft_unlink(edit, node);
    mt_draft_link(edit, node, place);
}

void mt_edit_set_op(mt_edit *edit, mt_node_id node_id, const char *domain, const char *op)
{
    mt_node *node = mt_draft_node(edit, node_id);
    node->domain = domain && *domain ? mt_arena_strdup(mt_edit_arena(edit), domain) : "";
    node->op = mt_arena_strdup(mt_edit_arena(edit), op);
    node->op_number = mt_op_number(node->domain, node->op);
    node->callee = MT_NONE;
    update_constant(edit, node);
}

void mt_edit_rename_node(mt_edit *edit, mt_node_id node_id, const char *name)
{
    mt_node *node = mt_draft_node(edit, node_id);
    node->name = mt_arena_strdup(mt_edit_arena(edit), name);
    mt_draft_index_node(edit, node);
}

void mt_edit_set_fault(mt_edit *edit, mt_node_id node_id, const mt_fault *fault)
{
    const mt_fault *old = mt_graph_node(edit->draft, node_id)->fault;
    if (old == fault || (old && fault && old->kind == fault->kind && old->value == fault->value &&
                         strcmp(old->message, fault->message) == 0))
        return;
    mt_fault *copy = fault ? mt_arena_copy(mt_edit_arena(edit), fault, 1, sizeof *fault) : NULL;
    if (copy)
        copy->message = mt_arena_strdup(mt_edit_arena(edit), fault->message);
    mt_draft_node(edit, node_id)->fault = copy;
}
