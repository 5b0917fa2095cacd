#include "passes/rules/hazard_fixes.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/check.h"
#include "passes/hazards/chains.h"
#include "passes/rewrites/quantize/eligible.h"
#include "passes/rewrites/rescale/advice.h"
#include "passes/select.h"

#include <string.h>

enum { LONGEST_SHARED_FIX = 64 }; /* nodes */

bool mt_is_overflowing_weight(const mt_graph *graph, const mt_hazard *hazard)
{
    return (hazard->kind == MT_HAZARD_WEIGHT_OVERFLOW || hazard->kind == MT_HAZARD_MASK) &&
           mt_graph_value(graph, hazard->value)->tensor;
}

static const char *clamping_fix(const mt_lint *lint, const mt_hazard *hazard)
{
    const char *term = mt_value_term(lint->arena, lint->graph, mt_graph_value(lint->graph, hazard->value));
    return mt_arena_printf(lint->arena, "apply clamp-constants --to %s --only %s",
                           mt_dtype_name(hazard->dtype), mt_quote(lint->arena, term));
}

/* Float8 holds weights only with a scale, and nothing computes in it: the rest of a model has no way there.
 */
static const char *quantizing_fix(const mt_lint *lint, const mt_hazard *hazard)
{
    const mt_value *weight = mt_graph_value(lint->graph, hazard->value);
    if (!weight || !mt_fp8_can_quantize(lint->arena, lint->graph, weight))
        return NULL;
    return mt_arena_printf(lint->arena, "apply fp8-quantize --format %s --per-channel",
                           mt_dtype_name(hazard->dtype));
}

static const void *find_rescaled_weights(mt_lint *lint)
{
    return mt_rescale_advise(lint->arena, lint->graph, (mt_extent_sources){MT_F16}, false).mends;
}

static const char *rescaling_fix(mt_lint *lint, const mt_hazard *hazard)
{
    if (hazard->dtype != MT_F16 || mt_graph_node_count(lint->graph) > MT_MOST_NODES_REREAD ||
        (hazard->kind != MT_HAZARD_WEIGHT_OVERFLOW && hazard->kind != MT_HAZARD_WEIGHT_UNDERFLOW))
        return NULL;
    const bool *mends = mt_lint_shared(lint, find_rescaled_weights);
    return mends[hazard->value] ? "apply rescale --to f16" : NULL;
}

const char *mt_foreseen_fix(mt_lint *lint, mt_islands *islands, const mt_hazard *hazard)
{
    if (mt_dtype_is_float8(hazard->dtype))
        return quantizing_fix(lint, hazard);
    if (hazard->kind == MT_HAZARD_MASK && mt_dtype_is_half(hazard->dtype))
        return clamping_fix(lint, hazard);
    if (hazard->value && !hazard->nodes.count &&
        !mt_value_is_used(mt_graph_value(lint->graph, hazard->value)))
        return "apply prune";
    if (rescaling_fix(lint, hazard))
        return rescaling_fix(lint, hazard);
    if (!islands || !mt_convert_has_work(islands, hazard)) {
        bool can_raise =
            hazard->kind == MT_HAZARD_EPSILON && hazard->value && mt_dtype_is_half(hazard->dtype);
        return can_raise ? clamping_fix(lint, hazard) : NULL;
    }
    if (mt_is_overflowing_weight(lint->graph, hazard) && mt_hazard_island(islands, hazard) != MT_ISLAND_OPEN)
        return NULL;
    return hazard->dtype == MT_F16 ? "apply convert --to f16" : "apply convert --to bf16";
}

/* Nodes that must be widened together. Hazards whose chains meet, like two squares in one sum, share one. */
typedef struct {
    mt_id_list nodes;
    const char *fix;
} widening;

typedef struct {
    mt_arena *arena;
    mt_chains *chains;
    mt_id_table by_node;
} widenings;

static widening **group_of(const widenings *all, mt_node_id node)
{
    return mt_id_table_at(&all->by_node, node);
}

static void take_into(widenings *all, widening *group, mt_node_id node)
{
    if (*group_of(all, node) != group)
        MT_PUSH(all->arena, group->nodes, node);
    *group_of(all, node) = group;
}

static widening *plan_widening(widenings *all, const mt_hazard *hazard)
{
    widening *group = NULL;
    for (size_t i = 0; i < hazard->nodes.count && !group; i++)
        group = *group_of(all, hazard->nodes.items[i]);
    if (!group || group->nodes.count > LONGEST_SHARED_FIX)
        group = MT_NEW(all->arena, widening);

    size_t before = mt_chains_nodes(all->chains).count;
    mt_chains_add(all->chains, hazard);
    mt_id_list reached = mt_chains_nodes(all->chains);
    for (size_t i = before; i < reached.count; i++)
        take_into(all, group, reached.items[i]);
    for (size_t i = 0; i < hazard->nodes.count; i++)
        take_into(all, group, hazard->nodes.items[i]);
    return group;
}

static const char *widening_fix(const mt_lint *lint, mt_arena *scratch, widening *group)
{
    if (!group->fix && group->nodes.count) {
        group->fix = mt_arena_printf(lint->arena, "apply set-precision %s --to f32",
                                     mt_quote(scratch, mt_nodes_word(scratch, lint->graph, group->nodes)));
    }
    return group->fix;
}

/* A mask needs no widening, and widening cannot bring back an epsilon that is zero already. */
static bool needs_clamping(const mt_graph *graph, const mt_hazard *hazard)
{
    const mt_value *value = mt_graph_value(graph, hazard->value);
    return hazard->kind == MT_HAZARD_MASK ||
           (hazard->kind == MT_HAZARD_EPSILON && mt_value_dtype(value) == hazard->dtype);
}

static const char *stash_fix(const mt_lint *lint, const mt_hazard *hazard)
{
    const char *term = mt_node_term(lint->arena, lint->graph, mt_graph_node(lint->graph, hazard->culprit));
    return mt_arena_printf(lint->arena, "apply set-attr %s stash_type %d", mt_quote(lint->arena, term),
                           MT_F32);
}

const char **mt_present_fixes(mt_lint *lint, const char *rule, const mt_flow *flow, mt_hazards hazards)
{
    mt_scratch scratch;
    widenings all = {mt_scratch_open(&scratch)};
    all.chains = mt_chains_new(all.arena, flow);
    all.by_node = mt_id_table_new(all.arena, mt_graph_node_limit(lint->graph), sizeof(widening *));
    widening **groups = MT_NEW_ARRAY(all.arena, widening *, hazards.count);
    for (size_t i = 0; i < hazards.count; i++)
        if (strcmp(mt_hazard_rule(hazards.items[i].kind), rule) == 0)
            groups[i] = plan_widening(&all, &hazards.items[i]);

    const char **fixes = MT_NEW_ARRAY(lint->arena, const char *, hazards.count);
    for (size_t i = 0; i < hazards.count; i++) {
        const mt_hazard *hazard = &hazards.items[i];
        fixes[i] = groups[i] ? rescaling_fix(lint, hazard) : NULL;
        if (groups[i] && !fixes[i])
            fixes[i] = hazard->kind == MT_HAZARD_STASH       ? stash_fix(lint, hazard)
                       : needs_clamping(lint->graph, hazard) ? clamping_fix(lint, hazard)
                                                             : widening_fix(lint, all.arena, groups[i]);
    }
    mt_scratch_close(&scratch);
    return fixes;
}
