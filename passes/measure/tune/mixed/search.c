/* Mixing formats by layer. A unit is a weight that `quantize` takes, with the activations that meet it. Its
 * rungs are the format that was asked for, for 4 bits one of 8, and wide. */
#include "core/analysis/product.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/tune/ladder/ladder.h"
#include "passes/select.h"
#include "passes/sequence.h"

#include <math.h>
#include <string.h>

enum { RECORD_BYTES = 24, LONGEST_CHAIN = 8 };

/* The format with twice the bits that the same hardware reads, and the part of the squared error that it
 * leaves in normally distributed weights. */
static const struct {
    mt_dtype element;
    const char *finer;
    double left;
} finer_formats[] = {{MT_I4, "i8", 0.01}, {MT_F4E2M1, "mxfp8", 0.06}};

/* It lasts from the first search to the second, so that samples which judge are never fitted to. */
typedef struct {
    const mt_tune_options *options;
    const mt_graph *graph;
    mt_words fitting; /* quantize's options for that */
    const char *note; /* on how it is fitted, or NULL */
    size_t fitted;    /* of the samples that are searched */
    const mt_plan *first;
    mt_id_list weights, kept; /* by unit; and those that --keep leaves */
    const char *finer;        /* or NULL */
    double finer_leaves;
} mixer;

/* ---- Plans */

static void add_option(mt_arena *arena, mt_words *words, const char *name, const char *value)
{
    if (!value)
        return;
    MT_PUSH(arena, *words, name);
    MT_PUSH(arena, *words, value);
}

static mt_words quantize_words(mt_arena *arena, const mixer *m, bool is_finer, bool fits)
{
    mt_words words = {0};
    MT_PUSH(arena, words, "quantize");
    add_option(arena, &words, "--to", is_finer ? m->finer : m->options->format->name);
    add_option(arena, &words, "--block", is_finer ? NULL : m->options->block);
    if (m->options->embeddings)
        MT_PUSH(arena, words, "--embeddings");
    if (m->options->activations)
        MT_PUSH(arena, words, "--activations");
    else if (m->options->format->kind == MT_FORMAT_INTEGER)
        MT_PUSH(arena, words, m->options->symmetric ? "--symmetric" : "--zero-points");
    for (size_t i = 0; fits && i < m->fitting.count; i++)
        MT_PUSH(arena, words, m->fitting.items[i]);
    return words;
}

static const char *weights_word(mt_arena *arena, const mt_graph *graph, mt_id_list weights)
{
    mt_text terms = {.arena = arena};
    for (size_t i = 0; i < weights.count; i++)
        mt_text_printf(&terms, ",%s", mt_value_term(arena, graph, mt_graph_value(graph, weights.items[i])));
    return terms.length ? terms.chars + 1 : NULL;
}

static mt_status add_part(const mixer *m, mt_arena *arena, bool is_finer, mt_id_list named, mt_plan *sequence,
                          mt_error *err)
{
    mt_words words = quantize_words(arena, m, is_finer, true);
    add_option(arena, &words, is_finer ? "--only" : "--leave", weights_word(arena, sequence->result, named));
    mt_plan *part;
    MT_TRY(mt_plan_from_words_reusing(m->first, sequence->result, words.items, words.count, &part, err));
    mt_sequence_add(sequence, part);
    return MT_OK;
}

static mt_status make(const mt_ladder *ladder, mt_arena *arena, const uint8_t *rungs, mt_plan *sequence,
                      mt_error *err)
{
    const mixer *m = ladder->context;
    mt_id_list finer = {0}, wide = {0};
    for (size_t i = 0; i < m->kept.count; i++)
        MT_PUSH(arena, wide, m->kept.items[i]);
    for (size_t i = 0; i < ladder->units.count; i++) {
        if (rungs[i] && ladder->units.items[i].rungs[rungs[i]].left > 0)
            MT_PUSH(arena, finer, m->weights.items[i]);
        else if (rungs[i])
            MT_PUSH(arena, wide, m->weights.items[i]);
    }
    if (m->note)
        MT_PUSH(&sequence->arena, sequence->notes, mt_arena_strdup(&sequence->arena, m->note));
    if (finer.count)
        MT_TRY(add_part(m, arena, true, finer, sequence, err));
    return add_part(m, arena, false, wide, sequence, err);
}

/* A fitted model flatters the samples that it was fitted to, so others must judge it. */
static void choose_fitting(mixer *m, const mt_trials *trials)
{
    mt_arena *arena = trials->arena;
    const char *inputs = m->options->measure.inputs.path;
    add_option(arena, &m->fitting, "--inputs", m->options->calibration ? m->options->calibration : inputs);
    if (m->options->calibration || !inputs)
        return;
    mt_text names = {.arena = arena};
    for (size_t i = 0; i < trials->samples.count; i += 2, m->fitted++) {
        const char *source = trials->baseline.feeds.items[trials->samples.items[i]].source;
        mt_text_printf(&names, ",%s", mt_term_escape(arena, mt_path_name(source)));
    }
    if (trials->baseline.feeds.count > 1) {
        add_option(arena, &m->fitting, "--samples", names.chars + 1);
        m->note = mt_arena_printf(arena, "the weights were fitted to %zu of the %zu samples", m->fitted,
                                  trials->baseline.feeds.count);
    } else if (m->options->size) { /* no tolerance is promised */
        m->note = "the weights were fitted to the one sample, so other inputs will be further off";
    } else if (m->options->activations) {
        add_option(arena, &m->fitting, "--gptq-memory", "0");
        m->note = "the one sample set the scales, so other inputs may be clipped and further off: give more";
    } else {
        m->fitting.count = m->fitted = 0;
        m->note = "the weights were not fitted: with a second sample or --calibration, the result is smaller";
    }
}

static mt_status open_mixer(mixer *m, const mt_trials *trials, mt_error *err)
{
    mt_arena *arena = trials->arena;
    *m = (mixer){trials->options, trials->graph};
    for (size_t i = 0; i < MT_COUNT(finer_formats); i++)
        if (finer_formats[i].element == m->options->format->element) {
            m->finer = finer_formats[i].finer;
            m->finer_leaves = finer_formats[i].left;
        }
    choose_fitting(m, trials);
    mt_text keep = {.arena = arena};
    for (size_t i = 0; i < m->options->keep.count; i++)
        mt_text_printf(&keep, ",%s", m->options->keep.items[i]);
    mt_words words = quantize_words(arena, m, false, true);
    add_option(arena, &words, "--leave", keep.length ? keep.chars + 1 : NULL);
    mt_plan *first;
    MT_TRY(mt_plan_from_words(m->graph, words.items, words.count, &first, err));
    m->first = mt_plan_owned_by(arena, first);
    for (size_t i = 0; i < first->sites.count; i++) {
        mt_id_list *list = first->sites.items[i].left ? &m->kept : &m->weights;
        MT_PUSH(arena, *list, first->sites.items[i].value);
    }
    return m->weights.count
               ? MT_OK
               : mt_fail(err, MT_ERR_MODEL, "no weight is left to make %s; `preview quantize` says why",
                         m->options->format->name);
}

/* ---- Units */

/* What a plan has put in the place of one weight. */
typedef struct {
    mt_arena *arena;
    const mt_graph *base, *result;
    mt_id_list nodes, weights;
} spelling;

static void collect(spelling *s, const mt_node *reader, int depth)
{
    MT_PUSH(s->arena, s->nodes, reader->id);
    for (size_t slot = 0; slot < reader->input_count && depth; slot++) {
        const mt_value *input = mt_node_input(s->result, reader, slot);
        const mt_node *source = mt_value_producer(s->result, input);
        if (input && input->tensor && !mt_graph_value(s->base, input->id))
            MT_PUSH(s->arena, s->weights, input->id);
        else if (source && (!mt_graph_node(s->base, source->id) || mt_node_has(source, MT_KEEPS_ALL)))
            collect(s, source, depth - 1);
    }
}

static mt_id_list readers_of(mt_arena *arena, const mt_graph *graph, const mt_value *weight)
{
    mt_id_list readers = mt_products_of(arena, graph, weight);
    for (size_t i = 0; i < weight->use_count; i++)
        if (mt_node_has(mt_graph_node(graph, weight->uses[i].node), MT_LOOKS_UP))
            MT_PUSH(arena, readers, weight->uses[i].node);
    return readers;
}

static spelling spelling_of(mt_arena *arena, const mt_plan *plan, mt_value_id weight)
{
    spelling s = {arena, plan->base, plan->result};
    mt_id_list readers = readers_of(arena, s.base, mt_graph_value(s.base, weight));
    for (size_t i = 0; i < readers.count; i++)
        collect(&s, mt_graph_node(s.result, readers.items[i]), LONGEST_CHAIN);
    mt_ids_sort_unique(&s.nodes);
    mt_ids_sort_unique(&s.weights);
    return s;
}

/* Roughly, in the file. */
static double bytes_of(const spelling *s)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < s->weights.count; i++) {
        const mt_value *weight = mt_graph_value(s->result, s->weights.items[i]);
        bytes += mt_tensor_bytes(weight->tensor) + 2 * strlen(weight->name) + RECORD_BYTES;
    }
    for (size_t i = 0; i < s->nodes.count; i++)
        if (!mt_graph_node(s->base, s->nodes.items[i]))
            bytes += 2 * (strlen(mt_graph_node(s->result, s->nodes.items[i])->name) + RECORD_BYTES);
    return (double)bytes;
}

static mt_status add_rungs(const mixer *m, mt_ladder *ladder, mt_arena *arena, mt_error *err)
{
    mt_plan *finer = NULL;
    if (m->finer) {
        mt_words words = quantize_words(arena, m, true, false);
        if (mt_rethrow(mt_plan_from_words(m->graph, words.items, words.count, &finer, err)) == MT_OK)
            mt_plan_owned_by(arena, finer); /* else its opset is out of reach, and the rung is left out */
    }
    for (size_t i = 0; i < ladder->units.count; i++) {
        mt_unit *unit = &ladder->units.items[i];
        mt_value_id weight = m->weights.items[i];
        spelling narrow = spelling_of(arena, m->first, weight);
        if (finer && !mt_graph_value(finer->result, weight)) {
            spelling middle = spelling_of(arena, finer, weight);
            unit->rungs[unit->rung_count++] =
                (mt_rung){m->finer, bytes_of(&middle) - bytes_of(&narrow), m->finer_leaves};
        }
        const mt_tensor *wide = mt_graph_value(m->graph, weight)->tensor;
        unit->rungs[unit->rung_count++] =
            (mt_rung){mt_dtype_name(wide->dtype), (double)mt_tensor_bytes(wide) - bytes_of(&narrow), 0};
    }
    return MT_OK;
}

/* Layers that share a quantiser share its harm. One that could not be ranked is taken for the average. */
static void add_harms(const mixer *m, mt_ladder *ladder, mt_arena *arena, const mt_ranking *ranking)
{
    size_t limit = mt_graph_node_limit(m->first->result), count = ladder->units.count;
    const mt_ranked **entries = MT_NEW_ARRAY(arena, const mt_ranked *, limit);
    uint32_t *sharers = MT_NEW_ARRAY(arena, uint32_t, limit);
    mt_id_list *nodes = MT_NEW_ARRAY(arena, mt_id_list, count);
    double total = 0;
    for (size_t i = 0; i < ranking->list.count; i++) {
        entries[ranking->list.items[i].node] = &ranking->list.items[i];
        total += mt_ladder_harm(ladder, ranking->list.items[i]);
    }
    for (size_t i = 0; i < count; i++) {
        nodes[i] = spelling_of(arena, m->first, m->weights.items[i]).nodes;
        for (size_t k = 0; k < nodes[i].count; k++)
            sharers[nodes[i].items[k]]++;
    }
    for (size_t i = 0; i < count; i++) {
        double harm = NAN;
        for (size_t k = 0; k < nodes[i].count; k++) {
            mt_node_id node = nodes[i].items[k];
            if (entries[node])
                harm = fmax(harm, 0) + mt_ladder_harm(ladder, *entries[node]) / sharers[node];
        }
        ladder->units.items[i].harm = isnan(harm) ? (total > 0 ? total : 1) / (double)count : harm;
    }
}

static mt_status weigh_units(const mixer *m, mt_ladder *ladder, mt_arena *arena, mt_error *err)
{
    mt_ranking ranking;
    MT_TRY(mt_ladder_rank(ladder, m->graph, &ranking, err));
    add_harms(m, ladder, arena, &ranking);
    return add_rungs(m, ladder, arena, err);
}

mt_status mt_search_mixed(mt_trials *trials, mt_error *err)
{
    mixer *m = trials->state;
    if (!m) {
        m = trials->state = MT_NEW(trials->arena, mixer);
        MT_TRY(open_mixer(m, trials, err));
    }
    double judges = fmax((double)(trials->samples.count - m->fitted), 1);
    trials->aim = trials->options->measure.goal.tolerance * judges / (judges + 1);
    mt_ladder ladder = {trials, .make = make, .context = m};
    for (size_t i = 0; i < m->weights.count; i++) {
        const mt_value *weight = mt_graph_value(m->graph, m->weights.items[i]);
        mt_id_list readers = readers_of(trials->arena, m->graph, weight);
        MT_PUSH(trials->arena, ladder.units,
                (mt_unit){readers.count ? readers.items[0] : weight->uses[0].node, .rung_count = 1,
                          .rungs[0].left = 1});
    }
    bool climbs;
    MT_TRY(mt_ladder_start(&ladder, &climbs, err));
    if (!climbs)
        return MT_OK;
    mt_scratch scratch;
    mt_status status = weigh_units(m, &ladder, mt_scratch_open(&scratch), err);
    mt_scratch_close(&scratch);
    MT_TRY(status);
    return mt_ladder_climb(&ladder, err);
}
