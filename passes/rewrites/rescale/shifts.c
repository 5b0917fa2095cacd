#include "passes/rewrites/rescale/shifts.h"

#include "core/analysis/degrees.h"
#include "core/base/progress.h"

#include <math.h>
#include <stdlib.h>

enum { FOLD_COST = 1, REGION_COST = 1, MUL_COST = 1000, IMPOSSIBLE = 1 << 29 };
enum { DEEPEST_SEARCH = 10, MOST_TRIES = 2000 };

/* With its bulk 2^7 above the subnormals, a value loses no more by their flushing than by rounding. With 2^3
 * it loses 2% where they are flushed, and nothing where they are kept. */
enum { AT_EASE = 7, AT_A_PINCH = 3 };

/* A move is tried under each in turn. */
static const mt_standard standards[] = {
    {.squares = true, .headroom = true, AT_EASE},
    {.headroom = true, AT_EASE},
    {.headroom = true, AT_A_PINCH},
    {.above_floor = AT_A_PINCH},
};

typedef struct {
    uint32_t region;
    int number;
} step;

typedef MT_LIST(step) steps;

typedef struct {
    mt_arena *arena;
    const mt_shift_request *request;
    const mt_regions *regions;
    int *numbers, *settled; /* by region: with the move in hand, and without */
    bool *is_held;          /* by that move, or because the user left it */
    steps trail;
    mt_standard standard;
    const mt_joint *mended; /* a constant that the move must bring into range, or NULL */
    size_t tries;
} solver;

/* ---- Windows */

static const mt_joint *joint_at(const solver *s, uint32_t index)
{
    return &s->regions->joints.items[index];
}

static mt_extent operand_extent(const solver *s, const mt_joint *joint)
{
    mt_extent extent = s->request->extents[joint->operand->id];
    if (joint->kind == MT_JOINT_CONSTANT && !joint->is_factor)
        extent.bulk = 0;
    return extent;
}

static mt_window window_of(const solver *s, const mt_extent *extent)
{
    return mt_extent_window(extent, s->request->sources, s->standard);
}

/* The same without the margin above the subnormals: what lies outside needs a move. */
static mt_window limits_of(const solver *s, const mt_extent *extent)
{
    return mt_extent_window(extent, s->request->sources,
                            (mt_standard){s->standard.squares, s->standard.headroom});
}

static int clamp(int shift, mt_window window)
{
    return shift < window.low ? window.low : shift > window.high ? window.high : shift;
}

static bool holds(mt_window window, int shift)
{
    return window.low <= shift && shift <= window.high;
}

/* What was outside already may stay there, or come closer. */
static mt_window widened(mt_window window, int shift)
{
    return (mt_window){shift < window.low ? shift : window.low, shift > window.high ? shift : window.high};
}

/* The numbers that give a shift in the window, at this degree. */
static mt_window per_degree(mt_window window, int degree)
{
    double a = (double)window.low / degree, b = (double)window.high / degree;
    return degree > 0 ? (mt_window){(int)ceil(a), (int)floor(b)} : (mt_window){(int)ceil(b), (int)floor(a)};
}

/* What a region's number alone decides: a member, or a constant that depends on no other region. */
typedef struct {
    const mt_value *value; /* NULL for a joint that is none of these */
    mt_extent extent;
    int degree;
} item;

static size_t item_count(const solver *s, uint32_t region)
{
    return s->regions->list.items[region].members.count + s->regions->list.items[region].joints.count;
}

static item item_at(const solver *s, uint32_t region, size_t index)
{
    const mt_scale_region *r = &s->regions->list.items[region];
    if (index < r->members.count) {
        mt_value_id id = r->members.items[index];
        return (item){mt_graph_value(s->regions->flow->graph, id), s->request->extents[id],
                      s->regions->by_value[id].degree};
    }
    const mt_joint *joint = joint_at(s, r->joints.items[index - r->members.count]);
    if (joint->kind != MT_JOINT_CONSTANT || joint->term_count > 1)
        return (item){0};
    return (item){joint->operand, operand_extent(s, joint), joint->terms[0].weight};
}

/* The numbers at which no item fits worse than now. */
static mt_window leeway(const solver *s, uint32_t region)
{
    mt_window all = MT_ANY_SHIFT;
    for (size_t i = 0; i < item_count(s, region); i++) {
        item it = item_at(s, region, i);
        if (!it.value)
            continue;
        mt_window own =
            per_degree(widened(window_of(s, &it.extent), it.degree * s->settled[region]), it.degree);
        all = (mt_window){own.low > all.low ? own.low : all.low, own.high < all.high ? own.high : all.high};
    }
    return all;
}

/* The gaps that a constant can take. */
static mt_window foldable_gaps(const solver *s, const mt_joint *joint)
{
    mt_extent extent = operand_extent(s, joint);
    return joint == s->mended ? window_of(s, &extent)
                              : widened(window_of(s, &extent), mt_gap_at(joint, s->settled));
}

/* ---- Costs */

static bool can_multiply(const solver *s, const mt_joint *joint, int gap)
{
    const mt_dtype_info *type = mt_dtype_row(s->request->sources->target);
    int needed = mt_shift_of(s->regions, s->numbers, joint->operand) + gap;
    int was = mt_shift_of(s->regions, s->settled, joint->operand) + mt_gap_at(joint, s->settled);
    const mt_graph *graph = s->regions->flow->graph;
    return mt_joint_takes_mul(graph, joint) && !mt_value_constant(graph, joint->operand) &&
           ldexp(1, -abs(gap)) >= type->min_normal &&
           holds(widened(window_of(s, &s->request->extents[joint->operand->id]), was), needed);
}

/* Mending a weight must not leave what derives from it out of range, where no hazard would show that. Gives
 * the step that brings the joint's result into range; its region is 0 if none is needed. */
static step step_for_result(const solver *s, const mt_joint *joint)
{
    const mt_value *result =
        joint->is_factor ? mt_node_output(s->regions->flow->graph, joint->node, 0) : NULL;
    const mt_extent *extent = result ? &s->request->extents[result->id] : NULL;
    if (!extent || !extent->follows_weight ||
        holds(limits_of(s, extent), mt_shift_of(s->regions, s->numbers, result)))
        return (step){0};
    mt_membership member = s->regions->by_value[result->id];
    return member.region ? (step){member.region, clamp(s->numbers[member.region],
                                                       per_degree(window_of(s, extent), member.degree))}
                         : (step){0};
}

static int cost_at(const solver *s, const mt_joint *joint)
{
    int gap = mt_gap_at(joint, s->numbers);
    if (step_for_result(s, joint).region)
        return IMPOSSIBLE;
    if (joint->kind == MT_JOINT_CONSTANT)
        return !holds(foldable_gaps(s, joint), gap) ? IMPOSSIBLE : gap ? FOLD_COST : 0;
    if (joint->kind == MT_JOINT_EPSILON)
        return isnormal((float)ldexp(mt_absorbing_epsilon(joint->node), gap)) ? 0 : IMPOSSIBLE;
    if (!gap || (gap == mt_gap_at(joint, s->settled) && can_multiply(s, joint, gap)))
        return 0;
    return can_multiply(s, joint, gap) ? MUL_COST : IMPOSSIBLE;
}

static int plus(int a, int b)
{
    return a + b < IMPOSSIBLE ? a + b : IMPOSSIBLE;
}

/* ---- The search */

static void take_step(solver *s, step next)
{
    s->numbers[next.region] = next.number;
    s->is_held[next.region] = true;
    MT_PUSH(s->arena, s->trail, next);
}

static void back_to(solver *s, size_t mark)
{
    while (s->trail.count > mark) {
        uint32_t region = s->trail.items[--s->trail.count].region;
        s->numbers[region] = s->settled[region];
        s->is_held[region] = false;
    }
}

static int mend(solver *s, const mt_joint *joint, int depth);

/* Gives the region its number, and mends its joints. Returns the cost, or gives up at `limit`. */
static int move(solver *s, step next, int depth, int limit)
{
    if (s->is_held[next.region] || !holds(leeway(s, next.region), next.number))
        return IMPOSSIBLE;
    if (++s->tries % 256 == 0)
        mt_progress("Choosing shifts", 0, 0);
    take_step(s, next);
    mt_id_list joints = s->regions->list.items[next.region].joints;
    int cost = REGION_COST;
    for (size_t i = 0; i < joints.count && cost < limit; i++)
        cost = plus(cost, mend(s, joint_at(s, joints.items[i]), depth));
    return cost < limit ? cost : IMPOSSIBLE;
}

/* The cheapest of closing the gap here and of moving one of the joint's regions as little as will do. */
static int mend(solver *s, const mt_joint *joint, int depth)
{
    int best = cost_at(s, joint), gap = mt_gap_at(joint, s->numbers);
    if (best < MUL_COST || depth == DEEPEST_SEARCH)
        return best;
    if (step_for_result(s, joint).region)
        return move(s, step_for_result(s, joint), depth + 1, IMPOSSIBLE);
    int missing = (joint->kind == MT_JOINT_CONSTANT ? clamp(gap, foldable_gaps(s, joint)) : 0) - gap;
    steps chosen = {0};
    size_t mark = s->trail.count;
    for (size_t i = 0; i < joint->term_count && s->tries < MOST_TRIES; i++) {
        uint32_t region = joint->terms[i].region;
        double change = (double)missing / joint->terms[i].weight;
        step next = {region, s->numbers[region] + (int)copysign(ceil(fabs(change)), change)};
        int cost = move(s, next, depth + 1, best);
        if (cost < best && cost_at(s, joint) < MUL_COST) {
            best = cost;
            chosen.count = 0;
            for (size_t k = mark; k < s->trail.count; k++)
                MT_PUSH(s->arena, chosen, s->trail.items[k]);
        }
        back_to(s, mark);
    }
    for (size_t i = 0; i < chosen.count; i++)
        take_step(s, chosen.items[i]);
    return best;
}

/* ---- Moves */

static bool is_first_moved_term(const solver *s, const mt_joint *joint, uint32_t region)
{
    size_t at = 0;
    while (at + 1 < joint->term_count &&
           s->numbers[joint->terms[at].region] == s->settled[joint->terms[at].region])
        at++;
    return joint->terms[at].region == region;
}

/* Counts what the move in hand changes. False if a later step of it spoilt an earlier joint. */
static bool tally(const solver *s, mt_move *found)
{
    found->regions.count = found->values = found->constants = found->epsilons = found->muls = 0;
    found->exit = NULL;
    for (size_t i = 0; i < s->trail.count; i++) {
        uint32_t region = s->trail.items[i].region;
        MT_PUSH(s->arena, found->regions, region);
        found->values += s->regions->list.items[region].members.count;
        mt_id_list joints = s->regions->list.items[region].joints;
        for (size_t k = 0; k < joints.count; k++) {
            const mt_joint *joint = joint_at(s, joints.items[k]);
            int gap = mt_gap_at(joint, s->numbers);
            if (cost_at(s, joint) == IMPOSSIBLE)
                return false;
            if (!gap || gap == mt_gap_at(joint, s->settled) || !is_first_moved_term(s, joint, region))
                continue;
            found->constants += joint->kind == MT_JOINT_CONSTANT;
            found->epsilons += joint->kind == MT_JOINT_EPSILON;
            if (joint->kind != MT_JOINT_MUL)
                continue;
            found->muls++;
            mt_extent restored = s->request->extents[joint->operand->id];
            restored.source = restored.source < MT_EXTENT_LIKELY ? MT_EXTENT_LIKELY : restored.source;
            if (!holds(limits_of(s, &restored), mt_shift_of(s->regions, s->numbers, joint->operand) + gap))
                found->exit = joint->operand;
        }
    }
    return s->trail.count > 0;
}

typedef struct {
    item worst;
    int wanted;                   /* the number that brings all into range; the present one if all are */
    bool was_seen;                /* not only a bound is out of range */
    bool has_product, has_weight; /* that is */
} trouble;

static trouble trouble_in(const solver *s, uint32_t region)
{
    int now = s->settled[region];
    trouble found = {.wanted = now};
    for (size_t i = 0; i < item_count(s, region); i++) {
        item it = item_at(s, region, i);
        if (!it.value || holds(limits_of(s, &it.extent), it.degree * now))
            continue;
        mt_window own = window_of(s, &it.extent);
        bool is_large = it.degree * now > own.high;
        own = per_degree(is_large ? (mt_window){MT_ANY_SHIFT.low, own.high}
                                  : (mt_window){own.low, MT_ANY_SHIFT.high},
                         it.degree);
        int wanted = clamp(now, own), further = abs(wanted - now) - abs(found.wanted - now);
        if (further > 0 ||
            (further == 0 && wanted != now && it.extent.peak > found.worst.extent.peak && is_large)) {
            found.wanted = wanted;
            found.worst = it;
        }
        found.was_seen |= it.extent.source >= MT_EXTENT_LIKELY;
        found.has_weight |= it.extent.is_stored || it.extent.follows_weight;
        found.has_product |= it.extent.source == MT_EXTENT_SEEN &&
                             (it.extent.is_of_sums ||
                              mt_node_has(mt_value_producer(s->regions->flow->graph, it.value), MT_PRODUCT));
    }
    return found;
}

static mt_move describe(const solver *s, const mt_value *value, const mt_extent *extent, int shift)
{
    return (mt_move){value, &s->request->extents[value->id], shift <= limits_of(s, extent).high,
                     "the shift would push other values or weights out of range", shift};
}

/* A Mul that restores a value out of range has to be wide, which pays only if a product then need not be. And
 * only a weight out of range tells `convert` to keep it so. */
static bool try_number(solver *s, uint32_t region, int number, const trouble *t, mt_move *found)
{
    s->tries = 0;
    bool works = move(s, (step){region, number}, 0, IMPOSSIBLE) < IMPOSSIBLE && tally(s, found);
    if (works && found->muls && !t->was_seen) {
        found->refusal = "that would need a Mul, for which a bound is too little reason";
        back_to(s, 0);
        return false;
    }
    if (works && (!found->exit || (t->has_product && !t->has_weight))) {
        found->refusal = NULL;
        found->after = t->worst.degree * number;
        return true;
    }
    if (works)
        found->refusal = "a reader or an output needs it as it is";
    back_to(s, 0);
    return false;
}

/* A bound is loose, so it is no reason for a pinch; but it is one to go as far as is at ease. */
static bool try_region(solver *s, uint32_t region, mt_move *found)
{
    trouble t = trouble_in(s, region);
    int now = s->settled[region];
    if (!t.worst.value || (!t.was_seen && s->standard.above_floor < AT_EASE))
        return false;
    *found = describe(s, t.worst.value, &t.worst.extent, t.worst.degree * now);
    if (try_number(s, region, t.wanted, &t, found))
        return true;
    if (t.worst.extent.source >= MT_EXTENT_LIKELY || t.has_weight || t.worst.extent.fate == MT_AMONG_SQUARES)
        return false;
    found->falls_short = true;
    for (int number = clamp(t.wanted, leeway(s, region)); number != now; number += number < now ? 1 : -1)
        if (try_number(s, region, number, &t, found))
            return true;
    return false;
}

/* A constant between several regions, any of which may take the difference. */
static bool try_constant(solver *s, uint32_t index, mt_move *found)
{
    const mt_joint *joint = joint_at(s, index);
    if (joint->kind != MT_JOINT_CONSTANT || joint->term_count == 1)
        return false;
    mt_extent extent = operand_extent(s, joint);
    if (holds(limits_of(s, &extent), mt_gap_at(joint, s->settled)))
        return false;
    *found = describe(s, joint->operand, &extent, mt_gap_at(joint, s->settled));
    s->mended = joint;
    s->tries = 0;
    bool works = mend(s, joint, 0) < IMPOSSIBLE && tally(s, found) && !found->exit;
    s->mended = NULL;
    if (!works) {
        back_to(s, 0);
        return false;
    }
    found->refusal = NULL;
    found->after = mt_gap_at(joint, s->numbers);
    return true;
}

static void offer(solver *s, bool (*attempt)(solver *, uint32_t, mt_move *), uint32_t index)
{
    mt_move found = {0};
    bool works = false;
    for (size_t i = 0; i < MT_COUNT(standards) && !works; i++) {
        s->standard = standards[i];
        s->standard.squares |= s->request->all_squares;
        works = attempt(s, index, &found);
    }
    bool is_taken = found.value && s->request->takes(s->request->context, &found) && works;
    for (size_t i = 0; is_taken && i < s->trail.count; i++)
        s->settled[s->trail.items[i].region] = s->trail.items[i].number;
    back_to(s, 0);
    if (works && !is_taken && s->request->pins_left)
        s->is_held[found.regions.items[0]] = true;
}

const int *mt_shifts_choose(mt_arena *arena, const mt_shift_request *request)
{
    size_t count = request->regions->list.count;
    solver s = {arena,
                request,
                request->regions,
                MT_NEW_ARRAY(arena, int, count),
                MT_NEW_ARRAY(arena, int, count),
                MT_NEW_ARRAY(arena, bool, count)};
    for (uint32_t region = 1; region < count; region++)
        offer(&s, try_region, region);
    for (uint32_t joint = 0; joint < request->regions->joints.count; joint++)
        offer(&s, try_constant, joint);
    return s.settled;
}
