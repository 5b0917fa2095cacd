#include "core/graph/changes.h"

#include "core/graph/draft.h"
#include "core/graph/query.h"

#include <string.h>

mt_changes mt_graph_changes(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    mt_changes changes = {0};
    mt_trie_differences(arena, &before->nodes, &after->nodes, &changes.nodes);
    mt_trie_differences(arena, &before->values, &after->values, &changes.values);
    mt_trie_differences(arena, &before->scopes, &after->scopes, &changes.scopes);
    return changes;
}

static mt_change operand_change(const mt_value *before, const mt_value *after)
{
    if (before == after)
        return MT_UNCHANGED;
    if (!before || !after)
        return MT_MODIFIED;
    if (mt_type_leaf(before->type) != mt_type_leaf(after->type))
        return MT_RETYPED;
    bool same =
        before->id == after->id && before->tensor == after->tensor && strcmp(before->name, after->name) == 0;
    return same ? MT_UNCHANGED : MT_MODIFIED;
}

mt_change mt_node_change(const mt_graph *before, const mt_graph *after, mt_node_id node)
{
    const mt_node *old = mt_graph_node(before, node), *new = mt_graph_node(after, node);
    if (!old || !new)
        return old ? MT_REMOVED : new ? MT_ADDED : MT_UNCHANGED;
    if (strcmp(old->op, new->op) != 0 || strcmp(old->domain, new->domain) != 0 ||
        old->input_count != new->input_count || old->output_count != new->output_count)
        return MT_MODIFIED;
    bool modified = strcmp(old->name, new->name) != 0 || old->attr_count != new->attr_count ||
                    (old->attr_count && old->attrs != new->attrs);
    for (uint32_t i = 0; i < old->input_count + old->output_count; i++) {
        uint32_t output = i - old->input_count;
        mt_change change =
            i < old->input_count
                ? operand_change(mt_node_input(before, old, i), mt_node_input(after, new, i))
                : operand_change(mt_node_output(before, old, output), mt_node_output(after, new, output));
        if (change == MT_RETYPED)
            return MT_RETYPED;
        modified |= change == MT_MODIFIED;
    }
    return modified ? MT_MODIFIED : MT_UNCHANGED;
}
