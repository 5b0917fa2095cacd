#include "core/graph/draft.h"
#include "core/graph/query.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

mt_scope_id mt_edit_add_body(mt_edit *edit, mt_scope_id parent, const void *origin)
{
    mt_scope *body = mt_draft_new_scope(edit, MT_SCOPE_BODY, parent);
    body->origin = origin;
    return body->id;
}

void mt_draft_remove_scope(mt_edit *edit, mt_scope_id id)
{
    const mt_scope *scope = mt_draft_scope(edit, id);
    mt_edit_set_scope_outputs(edit, id, (mt_ids){0});
    while (scope->last)
        mt_edit_remove_node(edit, scope->last);
    for (const struct mt_member *member = scope->members; member; member = member->next) {
        const mt_value *value = mt_graph_value(edit->draft, member->value);
        if (value && value->scope == id)
            mt_trie_set(&edit->draft->values, mt_edit_arena(edit), value->id, NULL);
    }
    mt_trie_set(&edit->draft->scopes, mt_edit_arena(edit), id, NULL);
}

void mt_edit_remove_function(mt_edit *edit, mt_scope_id function)
{
    assert(mt_graph_scope(edit->draft, function)->kind == MT_SCOPE_FUNCTION);
    mt_draft_remove_scope(edit, function);
}

void mt_edit_set_unsorted(mt_edit *edit, mt_scope_id scope, bool unsorted)
{
    if (mt_graph_scope(edit->draft, scope)->unsorted != unsorted)
        mt_draft_scope(edit, scope)->unsorted = unsorted;
}

/* ---- Ports */

static int compare_ports(const void *a, const void *b)
{
    mt_value_id x = ((const mt_port *)a)->value, y = ((const mt_port *)b)->value;
    return (x > y) - (x < y);
}

static mt_port *sorted_ports(mt_arena *arena, const mt_port *ports, size_t count)
{
    mt_port *sorted = mt_arena_copy(arena, ports, count, sizeof *ports);
    qsort(sorted, count, sizeof *sorted, compare_ports);
    return sorted;
}

static mt_port *ports_for(mt_edit *edit, const mt_port *old, size_t old_count, mt_ids values)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_port *ports = MT_NEW_ARRAY(mt_edit_arena(edit), mt_port, values.count);
    for (size_t i = 0; i < values.count; i++)
        ports[i].value = values.items[i];
    const mt_port *before = sorted_ports(arena, old, old_count),
                  *after = sorted_ports(arena, ports, values.count);
    for (size_t i = 0; i < values.count; i++) {
        const mt_port *same = bsearch(&ports[i], before, old_count, sizeof *old, compare_ports);
        if (i < old_count && (old[i].value == ports[i].value ||
                              (!same && !bsearch(&old[i], after, values.count, sizeof *old, compare_ports))))
            same = &old[i];
        ports[i].origin = same ? same->origin : NULL;
    }
    mt_scratch_close(&scratch);
    return ports;
}

static void mark_input(mt_edit *edit, mt_value_id id, bool is_input)
{
    const mt_value *value = mt_graph_value(edit->draft, id);
    if (value && value->is_input != is_input)
        mt_draft_value(edit, id)->is_input = is_input;
}

void mt_edit_set_scope_inputs(mt_edit *edit, mt_scope_id scope_id, mt_ids values)
{
    mt_scope *scope = mt_draft_scope(edit, scope_id);
    const mt_port *ports = ports_for(edit, scope->inputs, scope->input_count, values);
    for (uint32_t i = 0; i < scope->input_count; i++)
        mark_input(edit, scope->inputs[i].value, false);
    for (size_t i = 0; i < values.count; i++)
        mark_input(edit, values.items[i], true);
    scope->inputs = ports;
    scope->input_count = (uint32_t)values.count;
    scope->input_capacity = scope->input_count;
}

void mt_draft_drop_input(mt_edit *edit, mt_scope_id scope_id, mt_value_id input)
{
    mt_scope *scope = mt_draft_scope(edit, scope_id);
    if (!scope->input_capacity) {
        scope->inputs =
            mt_arena_copy(mt_edit_arena(edit), scope->inputs, scope->input_count, sizeof(mt_port));
        scope->input_capacity = scope->input_count;
    }
    mt_port *ports = (mt_port *)scope->inputs;
    uint32_t at = 0;
    while (ports[at].value != input)
        at++;
    scope->input_count--;
    if (at < scope->input_count / 2) { /* close the gap from the nearer end: the list may hold every weight */
        memmove(ports + 1, ports, at * sizeof *ports);
        scope->inputs++;
    } else {
        memmove(ports + at, ports + at + 1, (scope->input_count - at) * sizeof *ports);
    }
}

static void count_as_output(mt_edit *edit, mt_value_id id, int change)
{
    if (id)
        mt_draft_value(edit, id)->output_count += (uint32_t)change;
}

void mt_edit_set_scope_outputs(mt_edit *edit, mt_scope_id scope_id, mt_ids values)
{
    mt_scope *scope = mt_draft_scope(edit, scope_id);
    const mt_port *ports = ports_for(edit, scope->outputs, scope->output_count, values);
    for (uint32_t i = 0; i < scope->output_count; i++)
        count_as_output(edit, scope->outputs[i].value, -1);
    for (size_t i = 0; i < values.count; i++)
        count_as_output(edit, values.items[i], +1);
    scope->outputs = ports;
    scope->output_count = scope->output_capacity = (uint32_t)values.count;
}

void mt_edit_set_scope_output(mt_edit *edit, mt_scope_id scope_id, size_t index, mt_value_id value)
{
    mt_scope *scope = mt_draft_scope(edit, scope_id);
    assert(index <= scope->output_count);
    if (index >= scope->output_capacity) {
        size_t capacity = scope->output_count;
        scope->outputs = mt_arena_grow(mt_edit_arena(edit), scope->outputs, &capacity, sizeof(mt_port));
        scope->output_capacity = (uint32_t)capacity;
    }
    mt_port *port = (mt_port *)&scope->outputs[index];
    count_as_output(edit, port->value, -1);
    count_as_output(edit, value, +1);
    port->value = value;
    scope->output_count += index == scope->output_count;
}

/* ---- Versions */

static int64_t ir_released_with(int64_t opset)
{
    static const struct {
        int64_t opset, ir;
    } firsts[] = {{28, 14}, {25, 13}, {24, 12}, {23, 11}, {21, 10}, {19, 9},
                  {15, 8},  {12, 7},  {11, 6},  {10, 5},  {9, 4}};
    for (size_t i = 0; i < MT_COUNT(firsts); i++)
        if (opset >= firsts[i].opset)
            return firsts[i].ir;
    return 3;
}

void mt_edit_set_opset(mt_edit *edit, mt_scope_id root, const char *domain, int64_t version)
{
    int64_t before = mt_scope_opset(edit->draft, root, domain);
    if (before == version)
        return;
    mt_scope *scope = mt_draft_scope(edit, root);
    assert(scope->kind != MT_SCOPE_BODY);
    mt_opset *opsets = MT_NEW_ARRAY(mt_edit_arena(edit), mt_opset, scope->opset_count + 1);
    mt_opset wanted = {mt_arena_strdup(mt_edit_arena(edit), domain), version};
    uint32_t count = 0;
    bool pending = version != 0;
    for (uint32_t i = 0; i < scope->opset_count; i++) {
        bool same = strcmp(scope->opsets[i].domain, domain) == 0;
        if (!same || pending)
            opsets[count++] = same ? wanted : scope->opsets[i];
        pending &= !same;
    }
    if (pending)
        opsets[count++] = wanted;
    scope->opsets = opsets;
    scope->opset_count = count;
    if (root == MT_MAIN && !*domain && version > before)
        mt_edit_need_ir(edit, ir_released_with(version));
}

static void unlist_initializers(mt_edit *edit, const mt_scope *scope)
{
    mt_id_list inputs = {0};
    for (uint32_t i = 0; i < scope->input_count; i++)
        if (!mt_graph_value(edit->draft, scope->inputs[i].value)->is_initializer)
            MT_PUSH(edit->owner, inputs, scope->inputs[i].value);
    if (inputs.count < scope->input_count)
        mt_edit_set_scope_inputs(edit, scope->id, (mt_ids){inputs.items, inputs.count});
}

void mt_edit_need_ir(mt_edit *edit, int64_t version)
{
    if (version <= edit->draft->ir_version)
        return;
    if (edit->draft->ir_version < 4 && version >= 4)
        MT_EACH_SCOPE (scope, edit->draft)
            unlist_initializers(edit, scope);
    edit->draft->ir_version = version;
}
