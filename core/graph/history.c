#include "core/graph/history.h"

void mt_history_push(mt_history *history, const mt_graph *graph, const char *command, const char *effect)
{
    mt_arena *arena = &history->arena;
    mt_history_step step = {.parent = history->current};
    step.command = mt_arena_strdup(arena, command);
    step.effect = mt_arena_strdup(arena, effect);
    step.graph = mt_graph_owned_by(arena, mt_graph_retain(graph));
    MT_PUSH(arena, history->steps, step);
    history->current = history->steps.items[step.parent].redo = history->steps.count - 1;
}

void mt_history_free(mt_history *history)
{
    mt_arena_free(&history->arena);
    *history = (mt_history){0};
}

const mt_graph *mt_history_graph(const mt_history *history)
{
    return history->steps.count ? history->steps.items[history->current].graph : NULL;
}

bool mt_history_undo(mt_history *history)
{
    if (history->current == 0)
        return false;
    history->current = history->steps.items[history->current].parent;
    return true;
}

bool mt_history_redo(mt_history *history)
{
    if (!history->steps.count || !history->steps.items[history->current].redo)
        return false;
    history->current = history->steps.items[history->current].redo;
    return true;
}

bool mt_history_jump(mt_history *history, size_t step)
{
    if (step >= history->steps.count)
        return false;
    mt_history_step *steps = history->steps.items;
    for (history->current = step; step; step = steps[step].parent)
        steps[steps[step].parent].redo = step;
    return true;
}

mt_id_list mt_history_path(mt_arena *arena, const mt_history *history, size_t step)
{
    mt_id_list path = {0};
    for (; step; step = history->steps.items[step].parent)
        MT_PUSH(arena, path, (uint32_t)step);
    mt_ids_sort_unique(&path); /* a step comes after its parent */
    return path;
}
