/* Repairing a quantised model from its original. A unit is a site (restore.h). A weight's rungs are 8 bits
 * for each channel, and the original's numbers; an activation's are a longer range, 16 bits, and no rounding.
 */
#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/tune/ladder/ladder.h"
#include "passes/rewrites/restore/restore.h"
#include "passes/select.h"
#include "passes/sequence.h"

#include <math.h>

/* In the order of their lines. A rung's name is the `words` of its cure. */
typedef enum { UNSIGNED, REFINED, STRETCHED, LENGTHENED, RESTORED, CURE_COUNT } cure;

static const struct {
    const char *words;
    double change; /* how much of one, where restoring a site is a whole one */
    const char *options[3];
} cures[CURE_COUNT] = {
    [UNSIGNED] = {"u8 weights", 0.1, {"--unsigned"}},
    [REFINED] = {"requantised in 8 bits", 0.3, {"--bits", "8", "--per-channel"}},
    [STRETCHED] = {"a longer range", 0.3},
    [LENGTHENED] = {"16 bits", 0.7, {"--bits", "16"}},
    [RESTORED] = {"restored", 1},
};

static const char with_readers[] = "restored, with its readers";

#define RANGE_MARGIN 1.25 /* over what the samples reached */
#define WORTH_A_RUNG 0.7  /* the most of the harm that a cure may leave */

typedef struct {
    const char *original;
    const mt_graph *graph;
    const char **ranges; /* by site: "LOW,HIGH" that clips nothing, or NULL if it clips nothing as it is */
    double toll;         /* what one change is worth, in bytes */
} repairer;

/* ---- Plans */

static mt_status plan_cure(const repairer *r, mt_arena *arena, const mt_graph *graph, cure kind,
                           mt_id_list sites, mt_plan **out, mt_error *err)
{
    mt_words words = {0};
    MT_PUSH(arena, words, kind == RESTORED ? "restore" : "requantize");
    MT_PUSH(arena, words, mt_nodes_word(arena, graph, sites));
    for (size_t i = 0; i < MT_COUNT(cures[kind].options) && cures[kind].options[i]; i++)
        MT_PUSH(arena, words, cures[kind].options[i]);
    if (kind == REFINED || kind == RESTORED) {
        MT_PUSH(arena, words, "--from");
        MT_PUSH(arena, words, r->original);
    }
    for (size_t i = 0; i < sites.count && (kind == STRETCHED || kind == LENGTHENED); i++) {
        const mt_value *wide = mt_node_input(graph, mt_graph_node(graph, sites.items[i]), 0);
        if (!r->ranges[sites.items[i]])
            continue;
        MT_PUSH(arena, words, "--range");
        MT_PUSH(
            arena, words,
            mt_arena_printf(arena, "%s=%s", mt_value_operand(arena, graph, wide), r->ranges[sites.items[i]]));
    }
    return mt_plan_from_words(graph, words.items, words.count, out, err);
}

static mt_id_list sites_for(const mt_ladder *ladder, mt_arena *arena, const uint8_t *rungs, cure kind,
                            const mt_graph *graph)
{
    mt_id_list sites = {0};
    for (size_t i = 0; i < ladder->units.count; i++) {
        const char *name = ladder->units.items[i].rungs[rungs[i]].name;
        const mt_node *site = mt_graph_node(graph, ladder->units.items[i].node);
        bool takes_readers = kind == RESTORED && name == with_readers;
        if (!site || (name != cures[kind].words && !takes_readers)) /* a bias's goes when its scale changes */
            continue;
        MT_PUSH(arena, sites, site->id);
        mt_id_list readers = takes_readers ? mt_quant_readers(arena, graph, site) : (mt_id_list){0};
        for (size_t k = 0; k < readers.count; k++)
            MT_PUSH(arena, sites, readers.items[k]);
    }
    mt_ids_sort_unique(&sites);
    return sites;
}

static mt_status make(const mt_ladder *ladder, mt_arena *arena, const uint8_t *rungs, mt_plan *sequence,
                      mt_error *err)
{
    for (cure kind = 0; kind < CURE_COUNT; kind++) {
        mt_id_list sites = sites_for(ladder, arena, rungs, kind, sequence->result);
        mt_plan *part;
        if (!sites.count)
            continue;
        MT_TRY(plan_cure(ladder->context, arena, sequence->result, kind, sites, &part, err));
        mt_sequence_add(sequence, part);
    }
    return MT_OK;
}

/* The result of curing all those sites, which lives in `arena`. Sets `taken` by site. A cure that the model
 * does not admit, as for its opset, takes none. */
static const mt_graph *try_cure(const repairer *r, mt_arena *arena, cure kind, mt_id_list sites, bool *taken)
{
    mt_plan *plan;
    mt_error ignored;
    if (!sites.count || mt_rethrow(plan_cure(r, arena, r->graph, kind, sites, &plan, &ignored)) != MT_OK)
        return r->graph;
    mt_plan_owned_by(arena, plan);
    for (size_t i = 0; i < plan->sites.count; i++)
        if (mt_graph_node(r->graph, plan->sites.items[i].node))
            taken[plan->sites.items[i].node] = true;
    return plan->result;
}

/* ---- Rungs */

static void add_rung(const repairer *r, mt_unit *unit, cure kind, double bytes, double left)
{
    if (left <= WORTH_A_RUNG)
        unit->rungs[unit->rung_count++] =
            (mt_rung){cures[kind].words, bytes + r->toll * cures[kind].change, left};
}

/* Of a site's stored operands. */
typedef struct {
    double miss; /* squared, relative */
    double bytes, wide_bytes;
} stored;

static double stored_bytes(const mt_graph *graph, const mt_node *site)
{
    uint64_t bytes = 0;
    for (size_t slot = 0; slot < site->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, site, slot);
        bytes += input && input->tensor ? mt_tensor_bytes(input->tensor) : 0;
    }
    return (double)bytes;
}

static const stored *weigh(mt_arena *arena, const mt_origins *origins, const mt_graph *graph,
                           mt_id_list sites)
{
    stored *found = MT_NEW_ARRAY(arena, stored, mt_graph_node_limit(graph));
    mt_id_list possible = {0};
    for (size_t i = 0; i < sites.count; i++)
        if (!mt_restore_refusal(arena, origins, mt_graph_node(graph, sites.items[i])))
            MT_PUSH(arena, possible, sites.items[i]);
    mt_switches switches = {0};
    const mt_graph *wide = mt_restored(arena, origins, possible, &switches);
    for (const mt_switch *s = switches.items; s && s < switches.items + switches.count; s++) {
        const mt_value *weight = s->narrow ? mt_graph_value(wide, s->value) : NULL;
        if (!weight || !weight->tensor)
            continue;
        found[s->site].miss += pow(mt_tensor_compare(weight->tensor, s->narrow).error, 2);
        found[s->site].bytes = stored_bytes(graph, mt_graph_node(graph, s->site));
        found[s->site].wide_bytes += (double)mt_tensor_bytes(weight->tensor);
    }
    return found;
}

/* A float8 weight stays float8, or is restored: its hardware may have no integers. */
static void add_refined(const repairer *r, mt_arena *arena, const mt_graph *original, const stored *now,
                        mt_unit **units)
{
    mt_id_list sites = {0}, refined = {0};
    MT_EACH_NODE (node, r->graph) {
        mt_quant quant;
        if (units[node->id] && now[node->id].miss > 0 && mt_quant_at(r->graph, node, 0, &quant) &&
            mt_dtype_is_integer(quant.element))
            MT_PUSH(arena, sites, node->id);
    }
    bool *taken = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(r->graph));
    const mt_graph *graph = try_cure(r, arena, REFINED, sites, taken);
    for (size_t i = 0; i < sites.count; i++)
        if (taken[sites.items[i]] && mt_graph_node(graph, sites.items[i]))
            MT_PUSH(arena, refined, sites.items[i]);
    if (!refined.count)
        return;
    const stored *then = weigh(arena, mt_origins_find(arena, graph, original), graph, refined);
    for (size_t i = 0; i < refined.count; i++) {
        mt_node_id site = refined.items[i];
        if (then[site].miss > 0)
            add_rung(r, units[site], REFINED, then[site].bytes - now[site].bytes,
                     then[site].miss / now[site].miss);
    }
}

/* It stays within a Relu or a Clip that the quantiser stands for. */
static mt_span range_for(const mt_quantiser_seen *seen, mt_span clamp)
{
    mt_span range = {seen->low, seen->high};
    if (seen->below > 0 && !seen->rectifies)
        range.low = fmin(range.low, fmax(RANGE_MARGIN * seen->min, clamp.low));
    if (seen->above > 0)
        range.high = fmax(range.high, fmin(RANGE_MARGIN * seen->max, clamp.high));
    return range;
}

static void add_activation_rungs(const repairer *r, mt_arena *arena, const mt_ladder *ladder,
                                 const mt_origins *origins, mt_unit **units)
{
    const mt_quantised *all = ladder->lowest->quantised;
    mt_id_list sites = {0};
    for (size_t i = 0; i < all->quantisers.count; i++) {
        const mt_node *site = mt_graph_node(r->graph, all->quantisers.items[i].node);
        if (site && units[site->id] && !isnan(all->quantisers.items[i].low) &&
            !mt_node_input(r->graph, site, 0)->tensor)
            MT_PUSH(arena, sites, site->id);
    }
    bool *taken = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(r->graph));
    try_cure(r, arena, LENGTHENED, sites, taken);
    for (size_t i = 0; i < all->quantisers.count; i++) {
        const mt_quantiser_seen *seen = &all->quantisers.items[i];
        if (!mt_graph_node(r->graph, seen->node) || !taken[seen->node] || !(seen->error > 0))
            continue;
        taken[seen->node] = false;
        mt_span range = range_for(seen, mt_origin_clamp(origins, mt_graph_node(r->graph, seen->node)));
        double stretch = (range.high - range.low) / (seen->high - seen->low);
        double rounding = fmax(1 - pow(seen->clip_error / seen->error, 2), 1e-4);
        if (stretch > 1.01) {
            r->ranges[seen->node] =
                mt_arena_printf(ladder->trials->arena, "%.4g,%.4g", range.low, range.high);
            add_rung(r, units[seen->node], STRETCHED, 0, rounding * stretch * stretch);
        }
        add_rung(r, units[seen->node], LENGTHENED, 0, ldexp(stretch * stretch, -16));
    }
}

static void add_restored(const repairer *r, mt_arena *arena, const stored *now, mt_unit *unit)
{
    mt_id_list readers = mt_quant_readers(arena, r->graph, mt_graph_node(r->graph, unit->node));
    double bytes = now[unit->node].wide_bytes - now[unit->node].bytes;
    for (size_t i = 0; i < readers.count; i++)
        bytes += r->toll + now[readers.items[i]].wide_bytes - now[readers.items[i]].bytes;
    add_rung(r, unit, RESTORED, bytes, 0);
    if (readers.count)
        unit->rungs[unit->rung_count - 1].name = with_readers;
}

static mt_unit **add_units(const repairer *r, mt_ladder *ladder, mt_arena *arena, const mt_ranking *ranking)
{
    mt_unit **units = MT_NEW_ARRAY(arena, mt_unit *, mt_graph_node_limit(r->graph));
    for (size_t i = 0; i < ranking->list.count; i++)
        MT_PUSH(ladder->trials->arena, ladder->units,
                (mt_unit){ranking->list.items[i].node, mt_ladder_harm(ladder, ranking->list.items[i]), 1,
                          .rungs[0].left = 1});
    size_t ranked = ladder->units.count;
    const mt_quantised *all = ladder->lowest->quantised;
    /* A ranking cannot see saturation, which is in the kernel. */
    for (size_t i = 0; i < all->saturations.count; i++) {
        mt_saturation found = all->saturations.items[i];
        mt_unit unit = {found.node, mt_ladder_harm(ladder, (mt_ranked){.error = found.miss / found.peak, 1}),
                        1, .rungs[0].left = 1};
        add_rung(r, &unit, UNSIGNED, 0, 0);
        if (mt_graph_node(r->graph, found.node))
            MT_PUSH(ladder->trials->arena, ladder->units, unit);
    }
    for (size_t i = 0; i < ranked; i++)
        units[ladder->units.items[i].node] = &ladder->units.items[i];
    return units;
}

static mt_status find_units(repairer *r, mt_ladder *ladder, mt_arena *arena, mt_error *err)
{
    const mt_graph *original = ladder->trials->baseline.model.source;
    mt_ranking ranking;
    MT_TRY(mt_ladder_rank(ladder, original, &ranking, err));
    if (ranking.of_layers || !ranking.list.count)
        return mt_fail(err, MT_ERR_MODEL, "nothing in the model can be restored from %s. %s", r->original,
                       ranking.notes.count ? ranking.notes.items[0] : "It has no quantiser, f16 or bf16.");
    /* Changing every site is as much as doubling the file. Within a size, only bytes count. */
    if (!ladder->trials->options->size)
        r->toll = (double)ladder->trials->result->curve[0].bytes / (double)ranking.list.count;
    mt_unit **units = add_units(r, ladder, arena, &ranking);
    const mt_origins *origins = mt_origins_find(arena, r->graph, original);
    const stored *now = weigh(arena, origins, r->graph, mt_quant_sites(arena, r->graph));
    add_refined(r, arena, original, now, units);
    add_activation_rungs(r, arena, ladder, origins, units);
    MT_EACH_NODE (node, r->graph)
        if (units[node->id])
            add_restored(r, arena, now, units[node->id]);
    return MT_OK;
}

mt_status mt_search_repair(mt_trials *trials, mt_error *err)
{
    repairer r = {trials->options->original, trials->graph,
                  MT_NEW_ARRAY(trials->arena, const char *, mt_graph_node_limit(trials->graph))};
    mt_ladder ladder = {trials, .make = make, .context = &r, .is_repair = true};
    bool climbs;
    MT_TRY(mt_ladder_start(&ladder, &climbs, err));
    if (!climbs)
        return MT_OK;
    mt_scratch scratch;
    mt_status status = find_units(&r, &ladder, mt_scratch_open(&scratch), err);
    mt_scratch_close(&scratch);
    MT_TRY(status);
    return mt_ladder_climb(&ladder, err);
}
