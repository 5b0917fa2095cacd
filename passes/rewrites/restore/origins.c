/* Finding in the original what a quantiser took away. A weight is found by its numbers, so that one which was
 * changed before it was quantised is never put back; an activation by its place. */
#include "core/analysis/constant.h"
#include "core/analysis/quant_data.h"
#include "core/base/progress.h"
#include "core/diff/match.h"
#include "passes/rewrites/restore/parts.h"

#include <math.h>

enum { SAMPLES = 96, MOST_FOLDED = 4 };

/* Passing errors on, as GPTQ does, leaves a weight further from its original than rounding would. */
static const double most_roundings = 3, least_distance = 0.005;

typedef struct {
    mt_arena *arena;
    mt_origins *origins;
    const mt_value_id *hints; /* by value: its counterpart in the original */
    mt_id_list weights;       /* the original's floats */
} finder;

/* ---- Weights */

static bool has_turned_shape(const mt_tensor *a, const mt_tensor *b)
{
    if (a->rank != b->rank || a->rank < 2)
        return false;
    for (uint32_t i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i + 2 >= a->rank ? 2 * a->rank - 3 - i : i])
            return false;
    return true;
}

/* Where the element at `index` of `tensor` lies in its transpose. */
static uint64_t turned_index(const mt_tensor *tensor, uint64_t index)
{
    uint64_t rows = (uint64_t)tensor->dims[tensor->rank - 2],
             columns = (uint64_t)tensor->dims[tensor->rank - 1];
    uint64_t within = index % (rows * columns);
    return index - within + within % columns * rows + within / columns;
}

/* Some of a weight's numbers, each with the range that its scale can hold. */
typedef struct {
    const mt_tensor *tensor;
    size_t count;
    uint64_t at[SAMPLES];
    double numbers[SAMPLES], low[SAMPLES], high[SAMPLES];
    double steps; /* the norm of the error that even steps explain */
} sample;

static void take_sample(const mt_quant_data *data, sample *s)
{
    const mt_recipe *recipe = &data->recipe;
    const mt_dtype_info *type = mt_dtype_row(data->codes->dtype);
    uint64_t total = data->numbers->count;
    *s = (sample){data->numbers, total < SAMPLES ? (size_t)total : SAMPLES};
    for (size_t i = 0; i < s->count; i++) {
        s->at[i] = total <= SAMPLES ? i : (i + 1) * UINT64_C(0x9e3779b97f4a7c15) % total;
        uint64_t slice = mt_slice_run_at(&recipe->slicing, s->at[i], 1).slice;
        const mt_tensor *zeros = recipe->zero_points;
        double scale = mt_tensor_at(recipe->scales, slice);
        double zero = zeros ? mt_tensor_at(zeros, zeros->count > 1 ? slice : 0) : 0;
        s->numbers[i] = mt_tensor_at(data->numbers, s->at[i]);
        s->low[i] = fmin((type->lowest - zero) * scale, (type->max - zero) * scale);
        s->high[i] = fmax((type->lowest - zero) * scale, (type->max - zero) * scale);
        double step = type->class != MT_CLASS_FLOAT ? scale
                                                    : fmax(ldexp(fabs(s->numbers[i]), -type->mantissa_bits),
                                                           type->min_positive * scale);
        s->steps = hypot(s->steps, hypot(step / sqrt(12), least_distance * s->numbers[i]));
    }
}

static double distance(const sample *s, const mt_tensor *candidate, bool turned)
{
    double sum = 0;
    for (size_t i = 0; i < s->count; i++) {
        double number = mt_tensor_at(candidate, turned ? turned_index(s->tensor, s->at[i]) : s->at[i]);
        double miss = fmin(fmax(number, s->low[i]), s->high[i]) - s->numbers[i];
        sum += miss * miss;
    }
    return sqrt(sum);
}

typedef struct {
    const mt_value *value;
    bool turned;
    double distance;
} candidate;

static bool is_wide_weight(const mt_value *value)
{
    const mt_tensor *tensor = value ? value->tensor : NULL;
    return tensor && mt_is_compute_type(tensor->dtype) && tensor->storage != MT_STORED_SPARSE &&
           mt_tensor_readable(tensor) && !mt_tensor_verify(tensor);
}

static void consider(const sample *s, const mt_value *value, candidate *best)
{
    if (!is_wide_weight(value) || value->tensor->count != s->tensor->count)
        return;
    for (int turned = 0; turned <= has_turned_shape(s->tensor, value->tensor); turned++) {
        double far = distance(s, value->tensor, turned);
        if (far <= most_roundings * s->steps && (!best->value || far < best->distance))
            *best = (candidate){value, turned, far};
    }
}

static const mt_tensor *laid_out(mt_arena *arena, candidate found, const mt_tensor *numbers, bool transposed)
{
    const mt_tensor *tensor = found.value->tensor;
    if (!found.turned && !mt_tensor_same_shape(tensor, numbers))
        tensor = mt_tensor_unpack(arena, tensor, tensor->dtype, numbers->rank, numbers->dims,
                                  numbers->rank ? (uint64_t)numbers->dims[numbers->rank - 1] : 1);
    return found.turned == transposed ? tensor : mt_tensor_transpose(arena, tensor);
}

static mt_weight_origin find_weight(const finder *f, const mt_quant *quant)
{
    const mt_graph *original = f->origins->original;
    mt_quant_data data;
    mt_weight_origin found = {.name = mt_arena_printf(f->arena, "%s_wide", quant->codes->name),
                              .problem = mt_quant_read(f->arena, f->origins->graph, quant, &data)};
    if (found.problem)
        return found;
    bool transposed = quant->transposed && data.numbers->rank >= 2;
    found.narrow = transposed ? mt_tensor_transpose(f->arena, data.numbers) : data.numbers;
    if (!original) {
        found.wide = found.narrow;
        return found;
    }
    sample s;
    take_sample(&data, &s);
    candidate best = {0};
    consider(&s, mt_graph_value(original, f->hints[quant->codes->id]), &best);
    /* Clipping aside, any weight is near codes that are all at their limit or all 0: those need the hint. */
    bool is_telling = mt_count_levels(data.codes).used != 1 || s.count == 1;
    for (size_t i = 0, count = best.value || !is_telling ? 0 : f->weights.count; i < count; i++)
        consider(&s, mt_graph_value(original, f->weights.items[i]), &best);
    if (best.value) {
        found.wide = laid_out(f->arena, best, data.numbers, transposed);
        found.name = best.value->name;
    } else {
        found.problem =
            mt_arena_printf(f->arena,
                            "no weight of the original rounds to '%s'; if the model was optimised "
                            "before it was quantised, give that one",
                            quant->codes->name);
    }
    return found;
}

static void find_weights(const finder *f, mt_id_list sites)
{
    const mt_graph *graph = f->origins->graph;
    for (size_t i = 0; i < sites.count; i++) {
        mt_progress("Finding the original weights", i, sites.count);
        mt_quant quant;
        for (size_t k = 0; mt_quant_at(graph, mt_graph_node(graph, sites.items[i]), k, &quant); k++) {
            if (!quant.codes || !(quant.codes = mt_codes_source(graph, &quant))->tensor)
                continue;
            mt_weight_origin *weight = &f->origins->weights[quant.codes->id];
            mt_quant first;
            if (!weight->name)
                *weight = find_weight(f, &quant);
            else if (mt_quant_of_codes(graph, quant.codes, &first) && first.scale != quant.scale &&
                     !f->origins->original)
                *weight = (mt_weight_origin){.name = weight->name,
                                             .problem = "its codes are read under several scales"};
        }
    }
}

const char *mt_origin_weight(const mt_origins *origins, const mt_quant *quant, const mt_tensor **out)
{
    const mt_weight_origin *weight = &origins->weights[mt_codes_source(origins->graph, quant)->id];
    *out = weight->wide;
    return weight->wide ? NULL : weight->problem ? weight->problem : "its codes are not stored";
}

/* ---- Activations */

/* Narrows `clamp` by a Relu, or by a Clip, Min or Max of constants. False for any other node. */
static bool add_bounds(const mt_graph *graph, const mt_node *node, mt_span *clamp)
{
    bool is_relu = mt_node_is(node, "Relu");
    if (!is_relu && !mt_node_has(node, MT_CLAMPS))
        return false;
    mt_span own = {mt_node_float(node, "min", is_relu ? 0 : -INFINITY), mt_node_float(node, "max", INFINITY)};
    for (size_t slot = 1; slot < node->input_count; slot++)
        if (node->inputs[slot] &&
            !mt_constant_number(graph, mt_node_input(graph, node, slot), MT_COPIES | MT_CASTS,
                                mt_node_role(node, slot) == MT_LOWER ? &own.low : &own.high))
            return false;
    *clamp = (mt_span){fmax(clamp->low, own.low), fmin(clamp->high, own.high)};
    return true;
}

/* `value` is what the site quantises, or its result. A tool that folds an activation gives its name to the
 * value before it; failing that, the counterpart of that value leads to it. */
static mt_span find_clamp(const mt_origins *origins, const mt_match *match, const mt_value *value)
{
    const mt_graph *original = origins->original;
    mt_span clamp = {-INFINITY, INFINITY};
    mt_scope_id scope = match->scopes.back[value->scope];
    const mt_value *at = scope ? mt_graph_resolve(original, scope, value->name) : NULL;
    for (int i = 0; i < MOST_FOLDED && at && at->producer && !match->nodes.forward[at->producer]; i++) {
        const mt_node *node = mt_value_producer(original, at);
        at = add_bounds(original, node, &clamp) ? mt_node_input(original, node, 0) : NULL;
    }
    const mt_node *twin =
        value->producer ? mt_graph_node(original, match->nodes.back[value->producer]) : NULL;
    at = twin ? mt_node_output(original, twin, value->slot)
              : mt_graph_value(original, value->is_input ? match->values.back[value->id] : MT_NONE);
    for (int i = 0; i < MOST_FOLDED && at && at->use_count == 1 && !at->output_count; i++) {
        const mt_node *node = mt_graph_node(original, at->uses[0].node);
        bool is_gone = !match->nodes.forward[node->id] && at->uses[0].slot == 0;
        at = is_gone && (mt_node_has(node, MT_COPIES) || add_bounds(original, node, &clamp))
                 ? mt_node_output(original, node, 0)
                 : NULL;
    }
    return clamp;
}

/* With its weights back and its quantisers out, the model is the original but for those activations. */
static void find_clamps(mt_arena *arena, mt_origins *origins, mt_id_list sites)
{
    const mt_graph *graph = origins->graph;
    mt_scratch scratch;
    mt_arena *brief = mt_scratch_open(&scratch);
    mt_id_list possible = {0};
    for (size_t i = 0; i < sites.count; i++)
        if (!mt_restore_refusal(brief, origins, mt_graph_node(graph, sites.items[i])))
            MT_PUSH(brief, possible, sites.items[i]);
    mt_match match = mt_match_graphs(brief, origins->original, mt_restored(brief, origins, possible, NULL));
    mt_span *clamps = MT_NEW_ARRAY(arena, mt_span, mt_graph_node_limit(graph));
    for (size_t i = 0; i < sites.count; i++) {
        const mt_node *site = mt_graph_node(graph, sites.items[i]);
        const mt_value *codes = mt_node_output(graph, site, 0), *value = NULL;
        mt_quant quant;
        if (codes && mt_makes_codes(graph, site, codes, &quant))
            value = quant.role == MT_QUANT_ENCODES ? quant.wide : codes;
        clamps[site->id] =
            value && !value->tensor ? find_clamp(origins, &match, value) : (mt_span){-INFINITY, INFINITY};
    }
    origins->clamps = clamps;
    mt_scratch_close(&scratch);
}

mt_span mt_origin_clamp(const mt_origins *origins, const mt_node *site)
{
    return origins->clamps ? origins->clamps[site->id] : (mt_span){-INFINITY, INFINITY};
}

/* ---- The whole */

mt_origins *mt_origins_find(mt_arena *arena, const mt_graph *graph, const mt_graph *original)
{
    finder f = {arena, MT_NEW(arena, mt_origins)};
    *f.origins =
        (mt_origins){graph, original, MT_NEW_ARRAY(arena, mt_weight_origin, mt_graph_value_limit(graph))};
    mt_id_list sites = mt_quant_sites(arena, graph);
    if (original) {
        f.hints = mt_match_graphs(arena, original, graph).values.back;
        MT_EACH_VALUE (value, original)
            if (value->tensor && mt_is_compute_type(value->tensor->dtype))
                MT_PUSH(arena, f.weights, value->id);
    }
    find_weights(&f, sites);
    if (original)
        find_clamps(arena, f.origins, sites);
    return f.origins;
}

void mt_origins_copy_weights(mt_origins *origins)
{
    origins->copies = true;
}
