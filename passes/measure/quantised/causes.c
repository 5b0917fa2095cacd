/* The causes of error in a quantised model, and the fixes to try for each: the cheapest first. */
#include "passes/measure/blame/causes.h"

#include "core/analysis/match.h"
#include "core/base/text.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/quantised/ranking.h"
#include "passes/select.h"

#include <inttypes.h>
#include <math.h>

enum { FEWEST_IN_CHANNEL = 16, MOST_RANKED_CAUSES = 3, MOST_COPIES = 8 };

/* Of the effects, to take away: what halves the error, with a margin; and what leaves a fifth of it. */
static const double most_effects = 0.85, nearly_all_effects = 0.96;

static const mt_value *result_of(const mt_measurement *measurement, mt_node_id node)
{
    return mt_node_output(measurement->graph, mt_graph_node(measurement->graph, node), 0);
}

/* Without the original, a value's own error is all that is known. */
static double harm_of(const mt_finder *f, double own_error)
{
    return f->measurement->quantised->has_original ? fmin(own_error, f->measurement->output_error)
                                                   : own_error;
}

/* What the first reader decodes, or NULL. */
static const mt_value *decoded(const mt_graph *graph, const mt_value *codes)
{
    mt_quant quant;
    return codes->use_count && mt_quant_read_by(graph, mt_graph_node(graph, codes->uses[0].node), 0, &quant)
               ? quant.wide
               : NULL;
}

static void add_cause(mt_finder *f, const mt_value *codes, double harm, const char *message)
{
    mt_cause_add(f, codes, harm, message);
    const mt_value *wide = decoded(f->measurement->graph, codes);
    for (size_t i = 0; wide && i < wide->use_count; i++)
        f->explained[wide->uses[i].node] = true;
}

/* ---- Fixes */

static mt_id_list sites_of(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    mt_id_list sites = {0};
    for (size_t i = 0; i < causes.count; i++)
        MT_PUSH(arena, sites, causes.items[i].value->producer);
    mt_ids_sort_unique(&sites);
    return mt_quant_sites_of(arena, measurement->graph, sites);
}

static const char *restoring(mt_arena *arena, const mt_measurement *measurement, mt_id_list sites)
{
    const char *original = measurement->quantised->original;
    return original && sites.count ? mt_restore_command(arena, measurement->graph, sites, original) : NULL;
}

static const char *requantising(mt_arena *arena, const mt_measurement *measurement, mt_id_list sites,
                                const char *options)
{
    return sites.count
               ? mt_arena_printf(arena, "apply requantize %s%s",
                                 mt_quote(arena, mt_nodes_word(arena, measurement->graph, sites)), options)
               : NULL;
}

static const char *restore_them(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    return restoring(arena, measurement, sites_of(arena, measurement, causes));
}

/* ---- Clipping */

static void find_clipped_biases(mt_finder *f)
{
    const mt_graph *graph = f->measurement->graph;
    MT_EACH_VALUE (codes, graph) {
        uint64_t first, clipped = codes->tensor ? mt_count_at_i32_limit(codes->tensor, &first) : 0;
        mt_quant quant;
        if (!clipped || !mt_quant_of_codes(graph, codes, &quant) || !mt_node_output(graph, quant.node, 0))
            continue;
        mt_cause_add(f, mt_node_output(graph, quant.node, 0), harm_of(f, 1),
                     mt_arena_printf(f->arena,
                                     "%s a bias with %" PRIu64 " of %" PRIu64 " elements at i32's limit",
                                     quant.wide ? "is" : "has", clipped, codes->tensor->count));
    }
}

/* The original tells a Clip that was folded from a range that is too short. */
static double clip_error(const mt_measurement *measurement, const mt_quantiser_seen *seen)
{
    const mt_value *wide = decoded(measurement->graph, result_of(measurement, seen->node));
    const mt_measured *after =
        wide && measurement->quantised->has_original ? measurement->values[wide->id] : NULL;
    return after ? fmin(seen->clip_error, after->error) : seen->clip_error;
}

static void find_clipped(mt_finder *f)
{
    const mt_quantised *all = f->measurement->quantised;
    for (size_t i = 0; all && i < all->quantisers.count; i++) {
        const mt_quantiser_seen *seen = &all->quantisers.items[i];
        double error = clip_error(f->measurement, seen),
               share = seen->above + (seen->rectifies ? 0 : seen->below);
        if (seen->is_result || error <= f->bound)
            continue;
        const char *range = isnan(seen->low)
                                ? "its scale allows"
                                : mt_arena_printf(f->arena, "[%.3g, %.3g]", seen->low, seen->high);
        add_cause(f, result_of(f->measurement, seen->node), harm_of(f, error),
                  mt_arena_printf(
                      f->arena,
                      "clips %.2g%% of its elements, which reach [%.3g, %.3g], to %s: an error of %.2g%s",
                      100 * share, seen->min, seen->max, range, error,
                      all->has_original ? "" : ", unless it stands for a Clip"));
    }
    if (all)
        find_clipped_biases(f);
}

static const char *widen_ranges(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    const mt_graph *graph = measurement->graph;
    mt_id_list sites = {0}, blamed = {0};
    for (size_t i = 0; i < causes.count; i++)
        MT_PUSH(arena, blamed, causes.items[i].value->producer);
    mt_ids_sort_unique(&blamed);
    mt_text ranges = {.arena = arena};
    for (size_t i = 0; i < measurement->quantised->quantisers.count; i++) {
        const mt_quantiser_seen *seen = &measurement->quantised->quantisers.items[i];
        if (!mt_ids_contain(&blamed, seen->node))
            continue;
        MT_PUSH(arena, sites, seen->node);
        const mt_value *wide = mt_node_input(graph, mt_graph_node(graph, seen->node), 0);
        mt_text_printf(
            &ranges, " --range %s",
            mt_quote(arena, mt_arena_printf(arena, "%s=%.4g,%.4g", mt_value_operand(arena, graph, wide),
                                            seen->rectifies ? 0 : seen->min, seen->max)));
    }
    return requantising(arena, measurement, sites, mt_text_string(&ranges));
}

const mt_cause_kind mt_cause_clipped = {"quant-clipped", find_clipped, {widen_ranges, restore_them}};

/* ---- Too few levels */

static const mt_value *output_after(const mt_graph *graph, const mt_value *value)
{
    for (int i = 0; value && !value->output_count && i < MOST_COPIES; i++) {
        const mt_node *reader = value->use_count ? mt_graph_node(graph, value->uses[0].node) : NULL;
        value = mt_node_has(reader, MT_KEEPS_ALL | MT_CASTS) ? mt_node_output(graph, reader, 0) : NULL;
    }
    return value && value->output_count && value->scope == MT_MAIN ? value : NULL;
}

/* Small channels are common, and mostly idle. Those of an output are not, if they were joined to large ones
 * or the original shows them off. */
static bool loses_part_of_output(const mt_measurement *measurement, const mt_value *codes)
{
    const mt_graph *graph = measurement->graph;
    const mt_value *output = output_after(graph, decoded(graph, codes));
    const mt_value *wide = mt_node_input(graph, mt_value_producer(graph, codes), 0);
    for (size_t i = 0; output && i < measurement->outputs.count; i++)
        if (measurement->outputs.items[i] == output->id && measurement->output_results[i].judged)
            return measurement->output_results[i].channels.indices.count ||
                   mt_node_has(mt_value_producer(graph, mt_skip_back(graph, wide, MT_KEEPS_ALL)), MT_JOINS);
    return false;
}

static void find_coarse(mt_finder *f)
{
    const mt_quantised *all = f->measurement->quantised;
    for (size_t i = 0; all && i < all->quantisers.count; i++) {
        const mt_quantiser_seen *seen = &all->quantisers.items[i];
        const mt_value *codes = result_of(f->measurement, seen->node);
        mt_off_channels starved = seen->starved;
        if (!starved.indices.count || f->explained[seen->node])
            continue;
        bool is_output = loses_part_of_output(f->measurement, codes);
        if (!is_output && (2 * starved.indices.count < starved.size || seen->error <= f->bound ||
                           seen->count < FEWEST_IN_CHANNEL * starved.size))
            continue;
        add_cause(f, codes, is_output ? 1 : harm_of(f, seen->error),
                  mt_arena_printf(f->arena,
                                  "has no level for %zu of its %zu channels on axis %" PRId32
                                  " (the first is %" PRIu32
                                  "), which share a scale with numbers up to %.3g%s",
                                  starved.indices.count, starved.size, starved.axis, starved.indices.items[0],
                                  fmax(-seen->min, seen->max),
                                  is_output ? "; `restore` it, or `requantize` it to 16 bits" : ""));
    }
}

static const char *add_bits(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    return requantising(arena, measurement, sites_of(arena, measurement, causes), " --bits 16");
}

const mt_cause_kind mt_cause_coarse = {"quant-coarse", find_coarse, {add_bits, restore_them}};

/* ---- Saturation */

static void find_saturated(mt_finder *f)
{
    const mt_quantised *all = f->measurement->quantised;
    for (size_t i = 0; all && i < all->saturations.count; i++) {
        mt_saturation found = all->saturations.items[i];
        if (found.when_fused) /* no value shows that, so a note tells it */
            continue;
        const mt_value *result = result_of(f->measurement, found.node);
        mt_cause_add(
            f, result, harm_of(f, found.miss / found.peak),
            mt_arena_printf(f->arena,
                            "saturates: this CPU adds pairs of u8 by i8 products in 16 bits, which puts "
                            "results of up to %.3g off by up to %.3g",
                            found.peak, found.miss));
        const mt_node *cast =
            result->use_count ? mt_graph_node(f->measurement->graph, result->uses[0].node) : NULL;
        const mt_value *sums = mt_node_casts(cast) ? mt_node_output(f->measurement->graph, cast, 0) : NULL;
        for (size_t k = 0; sums && k < sums->use_count; k++)
            f->explained[sums->uses[k].node] = true;
    }
}

/* Several may add up to an error that none has alone. */
static const char *make_unsigned(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    (void)causes;
    mt_id_list sites = {0};
    for (size_t i = 0; i < measurement->quantised->saturations.count; i++)
        MT_PUSH(arena, sites, measurement->quantised->saturations.items[i].node);
    return requantising(arena, measurement, sites, " --unsigned");
}

const mt_cause_kind mt_cause_saturated = {"quant-saturated", find_saturated, {make_unsigned}};

/* ---- What a ranking showed */

static void find_ranked(mt_finder *f)
{
    const mt_measurement *measurement = f->measurement;
    const mt_ranking *ranking = measurement->quantised ? measurement->quantised->ranking : NULL;
    if (!ranking || ranking->falls_short || !f->fails)
        return;
    mt_id_list head = mt_ranking_head(f->arena, ranking, measurement->goal.metric, most_effects);
    for (size_t i = 0; i < head.count && i < MOST_RANKED_CAUSES; i++) {
        mt_ranked entry = ranking->list.items[i];
        const mt_value *result = result_of(measurement, entry.node);
        double harm = measurement->goal.metric == MT_METRIC_L2 ? entry.error : 0;
        if (result && !(i && f->explained[entry.node]))
            mt_cause_add(f, result, fmax(harm, nextafter(f->bound, INFINITY)),
                         mt_arena_printf(f->arena,
                                         "puts the outputs off by %.2g (%s) when it alone is narrow",
                                         entry.error, mt_metric_name(measurement->goal.metric)));
    }
    MT_EACH_NODE (node, measurement->graph) /* where errors grow is only a guess at this */
        f->explained[node->id] |= head.count > 0 && !ranking->of_layers;
}

static const char *widen_head(mt_arena *arena, const mt_measurement *measurement, double share)
{
    const mt_ranking *ranking = measurement->quantised->ranking;
    mt_id_list head = mt_ranking_head(arena, ranking, measurement->goal.metric, share);
    if (!ranking->of_layers)
        return restoring(arena, measurement, head);
    mt_keep keep = mt_keep_new(arena, measurement->graph);
    for (size_t i = 0; i < head.count; i++)
        mt_keep_node(&keep, mt_graph_node(measurement->graph, head.items[i]),
                     "its effect is among the largest");
    return mt_keep_fix(&keep, measurement);
}

/* Twice the bits are smaller than the original's, and nearly as good. */
static const char *refine_head(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    (void)causes;
    const mt_quantised *all = measurement->quantised;
    if (all->ranking->of_layers || !all->original)
        return NULL;
    mt_id_list head = mt_ranking_head(arena, all->ranking, measurement->goal.metric, most_effects);
    for (size_t i = 0; i < head.count; i++) {
        mt_quant quant;
        if (!mt_quant_at(measurement->graph, mt_graph_node(measurement->graph, head.items[i]), 0, &quant) ||
            !quant.codes || !quant.codes->tensor)
            return NULL;
    }
    return requantising(
        arena, measurement, head,
        mt_arena_printf(arena, " --bits 8 --per-channel --from %s", mt_quote(arena, all->original)));
}

static const char *widen_most(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    (void)causes;
    return widen_head(arena, measurement, most_effects);
}

static const char *widen_nearly_all(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    (void)causes;
    return widen_head(arena, measurement, nearly_all_effects);
}

const mt_cause_kind mt_cause_ranked = {"drift", find_ranked, {refine_head, widen_most, widen_nearly_all}};
