#include "tui/views/model/finding_groups.h"

#include "tui/views/model/filter.h"

static mt_finding_group *group_for(mt_finding_groups *grouped, const mt_finding *finding)
{
    for (size_t i = grouped->groups.count; i-- > 0;)
        if (grouped->groups.items[i].rule == finding->rule &&
            grouped->groups.items[i].severity == finding->severity)
            return &grouped->groups.items[i];
    MT_PUSH(&grouped->arena, grouped->groups, (mt_finding_group){finding->rule, finding->severity});
    return &grouped->groups.items[grouped->groups.count - 1];
}

void mt_finding_groups_set(mt_finding_groups *grouped, const mt_findings *findings)
{
    mt_finding chosen = grouped->chosen;
    mt_arena_free(&grouped->arena);
    *grouped = (mt_finding_groups){.with_asides = grouped->with_asides, .chosen = chosen};
    if (!findings)
        return;
    size_t count = findings->list.count, placed = 0;
    grouped->list = MT_NEW_ARRAY(&grouped->arena, const mt_finding *, count + 1);
    grouped->nodes = MT_NEW_ARRAY(&grouped->arena, mt_node_id, count + 1);
    for (size_t i = 0; i < count; i++)
        if (grouped->with_asides || !findings->list.items[i].is_aside)
            group_for(grouped, &findings->list.items[i])->count++;
    for (size_t i = 0; i < grouped->groups.count; i++) {
        mt_finding_group *group = &grouped->groups.items[i];
        group->first = placed;
        placed += group->count;
        group->count = 0;
    }
    for (size_t i = 0; i < count; i++) {
        const mt_finding *finding = &findings->list.items[i];
        if (finding->is_aside && !grouped->with_asides)
            continue;
        mt_finding_group *group = group_for(grouped, finding);
        size_t position = group->first + group->count++;
        grouped->list[position] = finding;
        grouped->nodes[position] = mt_finding_node(findings->graph, finding);
        if (finding->rule == chosen.rule && finding->severity == chosen.severity &&
            finding->node == chosen.node && finding->value == chosen.value) {
            grouped->current = position;
            grouped->visited = true;
        }
    }
    grouped->count = placed;
    grouped->left_out = count - placed;
}

const mt_finding *mt_finding_groups_current(const mt_finding_groups *grouped)
{
    return grouped->current < grouped->count ? grouped->list[grouped->current] : NULL;
}

void mt_finding_groups_visit(mt_finding_groups *grouped, size_t position)
{
    const mt_finding *finding = grouped->list[position];
    grouped->current = position;
    grouped->visited = true;
    grouped->chosen = (mt_finding){
        .rule = finding->rule, .severity = finding->severity, .node = finding->node, .value = finding->value};
}

void mt_finding_groups_step(mt_finding_groups *grouped, bool backward)
{
    size_t step = backward ? grouped->count - 1 : grouped->visited;
    if (grouped->count)
        mt_finding_groups_visit(grouped, (grouped->current + step) % grouped->count);
}

void mt_finding_groups_follow(mt_finding_groups *grouped,
                              bool (*wanted)(const void *context, mt_node_id node), const void *context)
{
    if (grouped->visited && wanted(context, grouped->nodes[grouped->current]))
        return;
    for (size_t i = 0; i < grouped->count; i++)
        if (wanted(context, grouped->nodes[i])) {
            mt_finding_groups_visit(grouped, i);
            return;
        }
}

size_t mt_finding_groups_group_of(const mt_finding_groups *grouped, size_t position)
{
    size_t group = 0;
    while (group + 1 < grouped->groups.count && grouped->groups.items[group + 1].first <= position)
        group++;
    return group;
}
