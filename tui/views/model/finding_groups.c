#include "tui/views/model/finding_groups.h"

#include "tui/views/model/filter.h"

#include <string.h>

static mt_finding_group *group_for(mt_finding_groups *grouped, const mt_finding *finding)
{
    for (size_t i = grouped->groups.count; i-- > 0;)
        if (grouped->groups.items[i].rule == finding->rule &&
            grouped->groups.items[i].severity == finding->severity)
            return &grouped->groups.items[i];
    MT_PUSH(&grouped->arena, grouped->groups, (mt_finding_group){finding->rule, finding->severity});
    return &grouped->groups.items[grouped->groups.count - 1];
}

static bool is_same(const mt_finding *a, const mt_finding *b)
{
    return a->rule == b->rule && a->severity == b->severity && a->node == b->node && a->value == b->value;
}

static mt_finding identity(const mt_finding *finding)
{
    return (mt_finding){
        .rule = finding->rule, .severity = finding->severity, .node = finding->node, .value = finding->value};
}

/* The place after the nearest of the findings before the chosen one that is still there. */
static size_t resumption(const mt_finding_groups *grouped)
{
    for (size_t k = 0; k < MT_COUNT(grouped->passed); k++)
        for (size_t g = 0; g < grouped->groups.count; g++) {
            const mt_finding_group *group = &grouped->groups.items[g];
            for (size_t i = group->first;
                 group->rule == grouped->passed[k].rule && i < group->first + group->count; i++)
                if (is_same(grouped->list[i], &grouped->passed[k]))
                    return i + 1 < grouped->count ? i + 1 : 0;
        }
    return 0;
}

/* Half are its neighbours. The others end the groups before, which outlast a fix of its whole rule. */
static void remember_passed(mt_finding_groups *grouped, size_t position)
{
    for (size_t k = 0; k < MT_COUNT(grouped->passed); k++) {
        if (k >= MT_COUNT(grouped->passed) / 2)
            position = grouped->groups.items[mt_finding_groups_group_of(grouped, position)].first;
        grouped->passed[k] = position ? identity(grouped->list[--position]) : (mt_finding){0};
    }
}

void mt_finding_groups_set(mt_finding_groups *grouped, const mt_findings *findings)
{
    mt_arena_free(&grouped->arena);
    mt_finding_groups old = *grouped;
    *grouped =
        (mt_finding_groups){.with_asides = old.with_asides, .edition = old.edition + 1, .chosen = old.chosen};
    memcpy(grouped->passed, old.passed, sizeof old.passed);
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
        if (is_same(finding, &old.chosen)) {
            grouped->current = position;
            grouped->visited = true;
        }
    }
    grouped->count = placed;
    grouped->left_out = count - placed;
    if (old.chosen.rule && !grouped->visited)
        grouped->current = resumption(grouped);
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
    grouped->chosen = identity(finding);
    remember_passed(grouped, position);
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
