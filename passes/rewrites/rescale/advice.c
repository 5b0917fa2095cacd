#include "passes/rewrites/rescale/advice.h"

#include "passes/rewrites/rescale/words.h"

typedef struct {
    mt_arena *arena;
    mt_words moves;
    bool *is_clean; /* by region */
} adviser;

static bool takes(void *context, const mt_move *move)
{
    adviser *a = context;
    if (move->refusal)
        return false;
    MT_PUSH(a->arena, a->moves,
            mt_arena_printf(a->arena, "'%s': %s", move->value->name, mt_move_text(a->arena, move)));
    for (size_t i = 0; i < move->regions.count; i++)
        a->is_clean[move->regions.items[i]] = !move->exit;
    return true;
}

static bool fits(const mt_shift_request *request, const mt_value *value, int shift)
{
    mt_window window = mt_extent_window(&request->extents[value->id], request->sources, (mt_standard){0});
    return window.low <= shift && shift <= window.high;
}

mt_rescale_advice mt_rescale_advise(mt_arena *arena, const mt_graph *graph, mt_extent_sources sources,
                                    bool all_squares)
{
    const mt_regions *regions = mt_regions_find(arena, graph, all_squares);
    adviser a = {arena, .is_clean = MT_NEW_ARRAY(arena, bool, regions->list.count)};
    mt_shift_request request = {regions,     &sources,       mt_extents_find(arena, regions->flow, &sources),
                                all_squares, .takes = takes, &a};
    const int *numbers = mt_shifts_choose(arena, &request);

    bool *mends = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(graph));
    MT_EACH_VALUE (value, graph)
        mends[value->id] = a.is_clean[regions->by_value[value->id].region] &&
                           fits(&request, value, mt_shift_of(regions, numbers, value));
    for (size_t i = 0; i < regions->joints.count; i++) {
        const mt_joint *joint = &regions->joints.items[i];
        int gap = mt_gap_at(joint, numbers);
        for (size_t k = 0; joint->kind == MT_JOINT_CONSTANT && gap && k < joint->term_count; k++)
            mends[joint->operand->id] |=
                a.is_clean[joint->terms[k].region] && fits(&request, joint->operand, gap);
    }
    const char *arguments = mt_shift_arguments(arena, &request, numbers);
    return (mt_rescale_advice){arguments ? mt_arena_printf(arena, "apply rescale %s", arguments) : NULL,
                               a.moves, mends};
}
