#include "core/graph/query.h"
#include "passes/measure/quantised/quantised.h"

#include <math.h>

const mt_graph *mt_original_of(const mt_reference *baseline, const mt_graph *graph)
{
    return baseline->model.source == graph || baseline->options.saved ? NULL : baseline->model.source;
}

mt_tensor mt_gauge_pass(const mt_gauge *first, const mt_tensor *in, float *out)
{
    mt_tensor result = *in;
    for (const mt_gauge *gauge = first; gauge && out; gauge = gauge->next)
        if (mt_rounder_apply(&gauge->rounder, &result, gauge->applies ? out : NULL, gauge->tally) &&
            gauge->applies)
            result.bytes = (const uint8_t *)out;
    return result;
}

static void add_gauge(mt_arena *arena, mt_tap *tap, mt_gauge gauge, bool tallies)
{
    const mt_gauge **last = &tap->gauges;
    while (*last)
        last = (const mt_gauge **)&(*last)->next;
    gauge.tally = tallies ? mt_shared_alloc(arena, 1, sizeof *gauge.tally) : NULL;
    *last = mt_arena_copy(arena, &gauge, 1, sizeof gauge);
}

void mt_gauge_quantisers(mt_arena *arena, const mt_runnable *runnable, mt_trace *trace, bool tallies)
{
    const mt_graph *graph = runnable->graph;
    for (size_t i = 0; i < runnable->emulated.count; i++) {
        const mt_switch *s = &runnable->emulated.items[i];
        const mt_node *copy = mt_value_producer(graph, mt_graph_value(graph, s->value));
        if (copy)
            add_gauge(arena, &trace->values[s->value], (mt_gauge){NULL, s->site, s->rounder, true},
                      tallies && !mt_node_input(graph, copy, 0)->tensor);
    }
    if (!tallies)
        return;
    for (size_t i = 0; i < runnable->results.count; i++) {
        const mt_switch *s = &runnable->results.items[i];
        add_gauge(arena, &trace->values[s->value], (mt_gauge){NULL, s->site, s->rounder}, true);
    }
    MT_EACH_NODE (node, graph) {
        mt_quant quant;
        mt_gauge gauge = {.node = node->id};
        if (mt_quant_at(graph, node, 0, &quant) && quant.role == MT_QUANT_ENCODES && quant.wide &&
            !quant.wide->tensor && mt_dtype_row(quant.element)->bits <= MT_MOST_LEVEL_BITS &&
            mt_rounder_of(arena, graph, &quant, &gauge.rounder))
            add_gauge(arena, &trace->values[quant.wide->id], gauge, true);
    }
}

/* Of the two axes, the one with the larger share of them. */
static mt_off_channels find_starved(mt_arena *arena, const mt_tap *tap, const mt_quant_tally *tally,
                                    double step)
{
    mt_off_channels worst = {.size = 1};
    for (size_t i = 0; i < MT_COUNT(tally->channels); i++) {
        const mt_channel_tally *channels = &tally->channels[i];
        mt_off_channels found = {i ? (int32_t)tap->rank - 1 : 1, channels->count};
        for (uint32_t c = 0; c < channels->count && channels->count <= MT_MOST_TALLIED_CHANNELS; c++)
            if (channels->signal[c] > 0 && (!channels->alive[c] || channels->signal[c] < step))
                MT_PUSH(arena, found.indices, c);
        if (found.indices.count * worst.size > worst.indices.count * found.size)
            worst = found;
    }
    return worst;
}

static mt_quantiser_seen read_gauge(mt_arena *arena, const mt_graph *graph, const mt_quant *quant,
                                    const mt_tap *tap, const mt_gauge *gauge)
{
    const mt_quant_tally *tally = gauge->tally;
    mt_quantiser_seen seen = {
        .node = gauge->node,
        .format = mt_quant_text(arena, quant),
        .count = tally->count,
        .below = (double)tally->below / (double)tally->count,
        .above = (double)tally->above / (double)tally->count,
        .levels = {mt_tally_levels(tally), 1U << mt_dtype_row(gauge->rounder.element)->bits},
        .min = tally->min,
        .max = tally->max,
    };
    if (!mt_quant_bounds(arena, graph, quant, &seen.low, &seen.high))
        seen.low = seen.high = NAN;
    seen.rectifies = seen.low == 0;
    if (gauge->rounder.comes_after) {
        seen.is_result = true;
        seen.error = NAN;
        return seen;
    }
    bool caps = seen.rectifies && fabs(seen.high - 6) < 0.01;
    double meant = (seen.rectifies ? tally->miss_below : 0) + (caps ? tally->miss_above : 0);
    double signal = tally->signal - meant;
    if (signal > 0) {
        seen.clip_error = sqrt(fmax(tally->miss_below + tally->miss_above - meant, 0) / signal);
        seen.error = sqrt(fmax(tally->miss - meant, 0) / signal);
    }
    seen.starved = find_starved(arena, tap, tally, (seen.high - seen.low) / (seen.levels.possible - 1));
    return seen;
}

mt_quantised *mt_read_quantisers(mt_arena *lasting, const mt_reference *baseline, const mt_runnable *runnable,
                                 const mt_trace *trace)
{
    const mt_graph *graph = runnable->source;
    mt_quantised *all = MT_NEW(lasting, mt_quantised);
    all->fused_error = NAN;
    all->has_original = baseline->model.source != graph || baseline->options.saved;
    if (mt_original_of(baseline, graph) && baseline->options.original)
        all->original = mt_arena_strdup(lasting, baseline->options.original);
    MT_EACH_VALUE (value, runnable->graph) {
        const mt_tap *tap = &trace->values[value->id];
        mt_quant quant;
        for (const mt_gauge *gauge = tap->gauges; gauge; gauge = gauge->next) {
            const mt_node *node = mt_graph_node(graph, gauge->node);
            if (gauge->tally && gauge->tally->count &&
                (mt_quant_result(graph, node, &quant) || mt_quant_at(graph, node, 0, &quant)))
                MT_PUSH(lasting, all->quantisers, read_gauge(lasting, graph, &quant, tap, gauge));
        }
    }
    for (size_t i = 0; i < runnable->doubled.count; i++) {
        mt_doubled doubled = runnable->doubled.items[i];
        mt_saturation found = {doubled.node, mt_tap_peak(&trace->values[doubled.miss]),
                               mt_tap_peak(&trace->values[doubled.right])};
        if (trace->values[doubled.miss].ran && found.miss > 1e-4 * found.peak &&
            mt_graph_node(graph, found.node))
            MT_PUSH(lasting, all->saturations, found);
    }
    return all;
}
