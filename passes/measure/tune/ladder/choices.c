/* A greedy answer to the knapsack problem of which rungs to take. */
#include "passes/measure/tune/ladder/ladder.h"

#include <math.h>
#include <stdlib.h>

static int best_first(const void *left, const void *right)
{
    const mt_climb *a = left, *b = right;
    double a_worth = a->gain / a->cost, b_worth = b->gain / b->cost;
    if (a_worth != b_worth)
        return a_worth > b_worth ? -1 : 1;
    return a->unit != b->unit ? (a->unit < b->unit ? -1 : 1) : a->from - b->from;
}

/* To whichever higher rung gains most for its cost, so a unit's later climbs are worth less than its earlier
 * ones. Costs are whole numbers, whose sums are exact. */
static mt_climb next_climb(const mt_unit *unit, uint32_t index, uint8_t from)
{
    mt_climb best = {0};
    for (uint8_t to = from + 1; to < unit->rung_count; to++) {
        mt_climb climb = {index, from, to, fmax(ceil(unit->rungs[to].cost - unit->rungs[from].cost), 1),
                          unit->harm * (unit->rungs[from].left - unit->rungs[to].left)};
        if (!best.to || best_first(&climb, &best) < 0)
            best = climb;
    }
    return best;
}

mt_chooser mt_chooser_new(mt_arena *arena, const mt_ladder *ladder)
{
    mt_chooser chooser = {ladder, .rungs = MT_NEW_ARRAY(arena, uint8_t, ladder->units.count)};
    for (uint32_t i = 0; i < ladder->units.count; i++)
        for (mt_climb climb = {0}; (climb = next_climb(&ladder->units.items[i], i, climb.to)).to;)
            MT_PUSH(arena, chooser.climbs, climb);
    if (chooser.climbs.count)
        qsort(chooser.climbs.items, chooser.climbs.count, sizeof(mt_climb), best_first);
    return chooser;
}

mt_choice mt_choose_within(mt_chooser *chooser, double budget)
{
    const mt_unit *units = chooser->ladder->units.items;
    size_t count = chooser->ladder->units.count;
    mt_choice choice = {0};
    for (size_t i = 0; i < count; i++)
        chooser->rungs[i] = 0;
    for (size_t i = 0; i < chooser->climbs.count; i++) {
        const mt_climb *climb = &chooser->climbs.items[i];
        if (chooser->rungs[climb->unit] == climb->from && choice.cost + climb->cost <= budget) {
            chooser->rungs[climb->unit] = climb->to;
            choice.cost += climb->cost;
        }
    }
    for (size_t i = 0; i < count; i++)
        choice.harm += units[i].harm * units[i].rungs[chooser->rungs[i]].left;
    return choice;
}

double mt_budget_for(mt_chooser *chooser, double harm)
{
    double too_little = -1, enough = mt_choose_within(chooser, INFINITY).cost;
    while (enough - too_little > 1) {
        double middle = floor((too_little + enough) / 2);
        mt_choice choice = mt_choose_within(chooser, middle);
        if (choice.harm <= harm)
            enough = choice.cost;
        else
            too_little = middle;
    }
    return enough;
}
