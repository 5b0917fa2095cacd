/* What stays wide whatever the error on these samples, because they cannot show what other inputs will do. */
#include "core/graph/query.h"
#include "passes/measure/blame/sums.h"
#include "passes/measure/headroom.h"
#include "passes/measure/tune/half/search.h"
#include "passes/select.h"

#include <math.h>

/* Makes the latest pins part of what is kept. Says whether any of them was narrow. */
static bool keep_pins(mt_tuner *s)
{
    bool any = false;
    for (; s->pinned < s->pins.nodes.count; s->pinned++) {
        mt_node_id id = s->pins.nodes.items[s->pinned];
        any |= !s->keep.reasons[id] || s->narrowed[id];
        mt_keep_node(&s->keep, mt_graph_node(s->graph, id), s->pins.reasons[id]);
    }
    return any;
}

static void pin_chains(mt_tuner *s, const mt_chains *chains, const bool *scope_ran, const char *preface)
{
    mt_id_list nodes = mt_chains_nodes(chains);
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(s->graph, nodes.items[i]);
        if (!scope_ran || !scope_ran[node->scope])
            mt_keep_node(&s->pins, node,
                         mt_arena_printf(s->arena, "%s%s", preface, mt_chains_node_reason(chains, node->id)));
    }
}

/* A branch that these inputs do not take cannot be measured. There, what the file shows must decide. */
static void pin_unmeasured(mt_tuner *s)
{
    const mt_reference *baseline = &s->trials->baseline;
    bool *ran = MT_NEW_ARRAY(s->arena, bool, mt_graph_scope_limit(s->graph));
    ran[MT_MAIN] = true;
    for (size_t i = 0; i < baseline->model.copies.count; i++) {
        mt_value_copy pair = baseline->model.copies.items[i];
        const mt_value *value = mt_graph_value(s->graph, pair.original);
        if (value && value->producer)
            ran[value->scope] |= baseline->trace.values[pair.copy].ran;
    }
    pin_chains(s, s->hazard_chains, ran, "not run on these inputs; ");
}

mt_status mt_tuner_start_pins(mt_tuner *s, mt_error *err)
{
    for (size_t i = 0; i < s->options->keep.count; i++) {
        mt_selection asked;
        MT_TRY(mt_select(s->arena, s->graph, s->options->keep.items[i], &asked, err));
        for (size_t k = 0; k < asked.nodes.count; k++)
            mt_keep_node(&s->pins, mt_graph_node(s->graph, asked.nodes.items[k]), MT_ASKED_FOR);
    }
    s->hazards = mt_hazards_find(s->arena, s->graph, s->options->to);
    s->hazard_chains = mt_chains_of(s->arena, s->keep.flow, s->hazards);
    s->squares = mt_chains_new(s->arena, s->keep.flow);
    for (size_t i = 0; i < s->hazards.count; i++)
        if (s->hazards.items[i].kind == MT_HAZARD_SQUARE)
            mt_chains_add(s->squares, &s->hazards.items[i]);
    pin_unmeasured(s);
    keep_pins(s);
    return MT_OK;
}

/* ---- After a trial */

static void pin_lasting_hazards(mt_tuner *s)
{
    mt_chains *chains = mt_chains_new(s->arena, s->keep.flow);
    for (size_t i = 0; i < s->hazards.count; i++)
        if (!mt_samples_can_clear(s->hazards.items[i].kind) && !mt_tuner_can_clamp(s, &s->hazards.items[i]))
            mt_chains_add(chains, &s->hazards.items[i]);
    pin_chains(s, chains, NULL, "");
}

/* Keeping a node does not widen it, nor an input or an output that the user wants narrow. */
bool mt_tuner_can_stay_wide(const mt_tuner *s, const mt_value *value)
{
    const mt_value *converted = mt_graph_value(s->seen->graph, value->id);
    if (!converted || mt_compute_type_of(value) == s->options->to)
        return false;
    bool is_interface = converted->scope == MT_MAIN && (converted->is_input || converted->output_count);
    return !is_interface || converted->tensor || mt_compute_type_of(converted) != s->options->to;
}

void mt_tuner_pin_around(mt_tuner *s, const mt_value *value, const char *reason)
{
    size_t before = s->pins.nodes.count;
    mt_keep_range(&s->pins, s->seen, value->id, s->options->to);
    for (size_t i = before; i < s->pins.nodes.count; i++)
        s->pins.reasons[s->pins.nodes.items[i]] = reason;
}

/* What grows 4 times has a square that grows 16 times. */
static double headroom_for(const mt_tuner *s, const mt_value *value)
{
    double headroom = s->options->measure.goal.headroom;
    return mt_chains_value_reason(s->squares, value->id) ? headroom * headroom : headroom;
}

/* The reference's peak is over all samples. The trial's own means something only if the trial went well. */
static void pin_if_too_large(mt_tuner *s, const mt_value *value)
{
    const mt_measured *measured = mt_tuner_can_stay_wide(s, value) ? s->seen->values[value->id] : NULL;
    if (!measured || s->pins.followed[value->id] || mt_chains_value_reason(s->masks, value->id))
        return;
    double peak =
        fmax(measured->reference_peak, s->seen->score <= s->tolerance ? mt_measured_peak(measured) : 0);
    double headroom = headroom_for(s, value);
    if (!isfinite(peak) || !mt_lacks_headroom(s->graph, value, peak, s->options->to, headroom))
        return;
    mt_tuner_pin_around(s, value,
                        mt_arena_printf(s->arena, "'%s' %s", value->name,
                                        mt_headroom_text(s->arena, peak, s->options->to, headroom)));
}

static void pin_large_scores(mt_tuner *s)
{
    const mt_reference *baseline = &s->trials->baseline;
    double headroom = s->options->measure.goal.headroom;
    for (size_t i = 0; i < baseline->model.copies.count; i++) {
        mt_value_copy pair = baseline->model.copies.items[i];
        const mt_tap *tap = &baseline->trace.values[pair.copy];
        const mt_node *node = mt_value_producer(s->graph, mt_graph_value(s->graph, pair.original));
        if (node && tap->has_scores &&
            mt_sums_lack_headroom(s->graph, node, tap->scores_peak, s->options->to, headroom))
            mt_keep_node(
                &s->pins, node,
                mt_arena_printf(s->arena, "a score inside it %s",
                                mt_headroom_text(s->arena, tap->scores_peak, s->options->to, headroom)));
    }
}

/* With no back end named, the result should run on them all. */
static void pin_failing_kernels(mt_tuner *s)
{
    if (s->options->measure.backend || s->options->measure.provider)
        return;
    for (const mt_backend *const *backend = mt_backends; *backend; backend++) {
        if (*backend == &mt_backend_ort_cpu) /* every conversion heeds that one */
            continue;
        MT_EACH_NODE (node, s->graph)
            if (mt_backend_fails(*backend, s->graph, node, s->options->to))
                mt_keep_node(&s->pins, node,
                             mt_arena_printf(s->arena, "it fails on %s in %s", (*backend)->name,
                                             mt_dtype_name(s->options->to)));
    }
}

/* With no back end named, the result may be for one that sums in f16. */
static void pin_large_sum(mt_tuner *s, const mt_value *value)
{
    const mt_node *node = mt_value_producer(s->graph, value);
    const mt_node *converted = node ? mt_graph_node(s->seen->graph, node->id) : NULL;
    const mt_value *result = converted ? mt_node_output(s->seen->graph, converted, value->slot) : NULL;
    double headroom = s->options->measure.goal.headroom;
    if (result && mt_compute_type_of(value) != s->options->to && mt_sum_overflows(s->seen, result, headroom))
        mt_keep_node(&s->pins, node,
                     mt_arena_printf(s->arena, "sum-overflow: %s",
                                     mt_sum_text(s->arena, s->seen->values[result->id], headroom)));
}

bool mt_tuner_pin_unsafe(mt_tuner *s)
{
    if (s->seen->graph == s->graph)
        return false;
    bool has_masks = false;
    if (!s->masks) {
        pin_lasting_hazards(s);
        pin_large_scores(s);
        pin_failing_kernels(s);
        has_masks = mt_tuner_keep_masks(s);
    }
    MT_EACH_VALUE (value, s->graph) {
        pin_if_too_large(s, value);
        pin_large_sum(s, value);
    }
    mt_tuner_pin_twins(s);
    return keep_pins(s) || has_masks;
}

bool mt_tuner_is_pinned(const mt_tuner *s, mt_node_id node)
{
    return s->pins.reasons[node] || mt_chains_node_reason(s->masks, node);
}
