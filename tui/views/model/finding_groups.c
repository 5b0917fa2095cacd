#include "tui/views/model/finding_groups.h"

#include "tui/views/model/filter.h"

static mt_finding_group *group_for(mt_finding_groups *digest, const mt_finding *finding)
{
    for (size_t i = digest->groups.count; i-- > 0;)
        if (digest->groups.items[i].rule == finding->rule &&
            digest->groups.items[i].severity == finding->severity)
            return &digest->groups.items[i];
    MT_PUSH(&digest->arena, digest->groups, (mt_finding_group){finding->rule, finding->severity});
    return &digest->groups.items[digest->groups.count - 1];
}

void mt_finding_groups_set(mt_finding_groups *digest, const mt_findings *findings)
{
    mt_finding chosen = digest->chosen;
    mt_arena_free(&digest->arena);
    *digest = (mt_finding_groups){.chosen = chosen};
    if (!findings)
        return;
    size_t count = findings->list.count, placed = 0;
    digest->list = MT_NEW_ARRAY(&digest->arena, const mt_finding *, count + 1);
    digest->nodes = MT_NEW_ARRAY(&digest->arena, mt_node_id, count + 1);
    for (size_t i = 0; i < count; i++)
        group_for(digest, &findings->list.items[i])->count++;
    for (size_t i = 0; i < digest->groups.count; i++) {
        mt_finding_group *group = &digest->groups.items[i];
        group->first = placed;
        placed += group->count;
        group->count = 0;
    }
    for (size_t i = 0; i < count; i++) {
        const mt_finding *finding = &findings->list.items[i];
        mt_finding_group *group = group_for(digest, finding);
        size_t position = group->first + group->count++;
        digest->list[position] = finding;
        digest->nodes[position] = mt_finding_node(findings->graph, finding);
        if (finding->rule == chosen.rule && finding->severity == chosen.severity &&
            finding->node == chosen.node && finding->value == chosen.value) {
            digest->current = position;
            digest->visited = true;
        }
    }
    digest->count = count;
}

const mt_finding *mt_finding_groups_current(const mt_finding_groups *digest)
{
    return digest->current < digest->count ? digest->list[digest->current] : NULL;
}

void mt_finding_groups_visit(mt_finding_groups *digest, size_t position)
{
    const mt_finding *finding = digest->list[position];
    digest->current = position;
    digest->visited = true;
    digest->chosen = (mt_finding){
        .rule = finding->rule, .severity = finding->severity, .node = finding->node, .value = finding->value};
}

void mt_finding_groups_step(mt_finding_groups *digest, bool backward)
{
    size_t step = backward ? digest->count - 1 : digest->visited;
    if (digest->count)
        mt_finding_groups_visit(digest, (digest->current + step) % digest->count);
}

void mt_finding_groups_follow(mt_finding_groups *digest, bool (*wanted)(const void *context, mt_node_id node),
                              const void *context)
{
    if (digest->visited && wanted(context, digest->nodes[digest->current]))
        return;
    for (size_t i = 0; i < digest->count; i++)
        if (wanted(context, digest->nodes[i])) {
            mt_finding_groups_visit(digest, i);
            return;
        }
}

size_t mt_finding_groups_group_of(const mt_finding_groups *digest, size_t position)
{
    size_t group = 0;
    while (group + 1 < digest->groups.count && digest->groups.items[group + 1].first <= position)
        group++;
    return group;
}
