#include "passes/rewrites/retype/typing.h"

#include "core/graph/query.h"

mt_group *mt_typing_find(const mt_typing *typing, mt_group_id id)
{
    return &typing->groups.items[mt_partition_find(&typing->joined, id)];
}

mt_group *mt_typing_source(const mt_typing *typing, mt_value_id value)
{
    return mt_typing_find(typing, mt_typing_origin(typing, mt_typing_origin(typing, value)->root)->producer);
}

bool mt_typing_covers(const mt_typing *typing, const mt_node *node)
{
    return typing->request->whole_model || mt_region_names(&typing->region, node->id);
}

mt_constraint mt_typing_wide_constraint(const mt_typing *typing, const mt_group *group)
{
    const mt_retype_request *request = typing->request;
    return request->whole_model && request->target == MT_F16 && group->before == MT_BF16 ? MT_WIDENS
                                                                                         : MT_STAYS;
}

mt_group_id mt_typing_add(mt_typing *typing, mt_dtype dtype, mt_constraint constraint)
{
    if (dtype == MT_UNKNOWN)
        return MT_NONE;
    mt_group_id id = (mt_group_id)typing->groups.count;
    MT_PUSH(typing->arena, typing->groups,
            (mt_group){.id = id, .constraint = constraint, .before = dtype, .after = dtype});
    return id;
}

static void insist(mt_group *group, mt_constraint constraint, const char *reason)
{
    group->constraint = constraint > group->constraint ? constraint : group->constraint;
    if (!group->reason && group->before)
        group->reason = reason;
}

void mt_typing_pin(mt_typing *typing, mt_group_id id, const char *reason)
{
    insist(mt_typing_find(typing, id), MT_STAYS, reason);
}

void mt_typing_hold(mt_typing *typing, mt_group_id id, const char *reason)
{
    if (reason)
        mt_typing_find(typing, id)->reason = NULL;
    mt_typing_pin(typing, id, reason);
}

void mt_typing_keep_wide(mt_typing *typing, mt_group_id id, const char *reason)
{
    mt_group *group = mt_typing_find(typing, id);
    insist(group, mt_typing_wide_constraint(typing, group), reason);
}

void mt_typing_join(mt_typing *typing, mt_group_id a, mt_group_id b)
{
    mt_group *first = mt_typing_find(typing, a), *second = mt_typing_find(typing, b);
    if (first->before != second->before) {
        mt_typing_pin(typing, a, "it must agree with a value of an unknown or different type");
        mt_typing_pin(typing, b, "it must agree with a value of an unknown or different type");
    } else if (first != second) {
        mt_partition_join(typing->arena, &typing->joined, first->id, second->id);
        first->constraint = first->constraint > second->constraint ? first->constraint : second->constraint;
        first->opset = first->opset > second->opset ? first->opset : second->opset;
        first->reason = first->reason ? first->reason : second->reason;
    }
}

bool mt_typing_changes_any(const mt_typing *typing)
{
    for (mt_group_id id = 1; id < typing->groups.count; id++)
        if (mt_group_changed(mt_typing_find(typing, id)))
            return true;
    return false;
}
