/* Fitting the sites to sample inputs, or taking what an earlier run fitted. */
#include "core/analysis/product.h"
#include "core/analysis/quant.h"
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/calibration.h"
#include "passes/rewrites/quantize/job.h"
#include "passes/select.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct remembered {
    mt_fit fit;
    struct remembered *next;
} remembered;

/* What is known of a product from this run and those that share its study. */
typedef struct {
    const mt_observed *input; /* its other operand; NULL until that is asked for */
    bool has_sums;            /* along the axis that this product sums over */
    remembered *fits;         /* of the weight that it is the first product of */
} knowledge;

typedef MT_LIST(knowledge) by_node;

typedef struct {
    mt_quantize_job *job;
    const char *path; /* of --fitted, or NULL */
    mt_fits saved;
    mt_arena *lasting; /* the study's */
    by_node *known;
    size_t weighted, passed_on;
} fitting;

static const mt_value *other_operand(const mt_graph *graph, const mt_node *product)
{
    return mt_node_input(graph, product, 1 - mt_weight_slot(graph, product));
}

/* ---- Running */

typedef struct {
    size_t length;
    mt_value_id value;
} request;

static int shortest_first(const void *a, const void *b)
{
    const request *x = a, *y = b;
    if (x->length != y->length)
        return x->length < y->length ? -1 : 1;
    return x->value < y->value ? -1 : 1;
}

/* The short ones serve most weights for their size. */
static void grant_products(const mt_rewrite *rw, mt_watch *watches, request *requests, size_t count)
{
    double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double room = 1e6 * mt_args_number(rw->args, "--gptq-memory", physical / 4 / 1e6);
    qsort(requests, count, sizeof *requests, shortest_first);
    for (size_t i = 0; i < count; i++) {
        double bytes = (double)requests[i].length * (double)requests[i].length * sizeof(float);
        room -= bytes;
        watches[requests[i].value].products = room >= bytes; /* its factor needs as much for a while */
    }
}

static mt_watch watch_for(const mt_graph *graph, const mt_weight_site *site, const mt_node *product)
{
    const mt_tensor *weight = site->scheme.weight;
    size_t slot = mt_weight_slot(graph, product);
    bool is_plain = mt_node_int(product, "group", 1) == 1 && weight->rank &&
                    mt_summed_axis(graph, product, slot, weight->rank) == site->scheme.summed;
    return (mt_watch){true, .axis = mt_summed_axis_of_other(product, slot),
                      .length = is_plain ? (size_t)weight->dims[site->scheme.summed] : 0};
}

static mt_status observe(fitting *f, mt_error *err)
{
    const mt_quantize_job *job = f->job;
    const mt_rewrite *rw = job->rw;
    while (f->known->count < mt_graph_node_limit(rw->graph))
        MT_PUSH(f->lasting, *f->known, (knowledge){0});
    mt_watch *watches = MT_NEW_ARRAY(rw->scratch, mt_watch, mt_graph_value_limit(rw->graph));
    MT_LIST(request) requests = {0};
    mt_id_list unseen = {0};
    for (const mt_weight_site *site = job->weights.items; site < job->weights.items + job->weights.count;
         site++)
        for (size_t i = 0; i < site->products.count; i++) {
            const mt_node *product = mt_graph_node(rw->graph, site->products.items[i]);
            if (f->known->items[product->id].input)
                continue;
            mt_value_id input = other_operand(rw->graph, product)->id;
            mt_watch own = watch_for(rw->graph, site, product);
            if (!watches[input].length) {
                watches[input] = own;
                if (own.length)
                    MT_PUSH(rw->scratch, requests, (request){own.length, input});
            }
            f->known->items[product->id].has_sums =
                own.length && own.length == watches[input].length && own.axis == watches[input].axis;
            MT_PUSH(rw->scratch, unseen, product->id);
        }
    if (!unseen.count)
        return MT_OK;
    if (requests.count)
        grant_products(rw, watches, requests.items, requests.count);
    const mt_observed *seen;
    MT_TRY(mt_calibrate(f->lasting, rw->graph,
                        &(mt_calibration){.inputs = mt_args_text(rw->args, "--inputs"),
                                          .watches = watches,
                                          .samples = mt_args_text(rw->args, "--samples")},
                        &seen, err));
    for (size_t i = 0; i < unseen.count; i++)
        f->known->items[unseen.items[i]].input =
            &seen[other_operand(rw->graph, mt_graph_node(rw->graph, unseen.items[i]))->id];
    return MT_OK;
}

/* ---- Weights */

static const float *sum_of(mt_arena *arena, const float *a, const float *b, size_t count)
{
    float *sum = a && b ? MT_NEW_ARRAY(arena, float, count) : NULL;
    for (size_t i = 0; sum && i < count; i++)
        sum[i] = a[i] + b[i];
    return sum;
}

/* Over all its products. False unless the samples speak for each use of the weight. */
static bool gather_sums(mt_arena *arena, const fitting *f, const mt_weight_site *site, mt_inputs_seen *out)
{
    *out = (mt_inputs_seen){0};
    size_t length = site->scheme.weight->rank ? (size_t)site->scheme.weight->dims[site->scheme.summed] : 0;
    for (size_t i = 0; i < site->products.count; i++) {
        const knowledge *known = &f->known->items[site->products.items[i]];
        const mt_observed *seen = known->input;
        if (!known->has_sums || !seen->vectors)
            return false;
        out->squares = i ? sum_of(arena, out->squares, seen->squares, length) : seen->squares;
        out->products = i ? sum_of(arena, out->products, seen->products, length * length) : seen->products;
        out->count += seen->vectors;
    }
    for (size_t k = 0; out->count && k < length; k++)
        if (!isfinite(out->squares[k]))
            return false;
    return out->count && !site->is_looked_up;
}

/* A byte that says how it was fitted, and then any codes and scales. */
enum { NOT_FITTED, WEIGHTED, PASSED_ON };

static const mt_fit *fit_weight(const fitting *f, const mt_weight_site *site, const char *key)
{
    knowledge *known = &f->known->items[site->products.items[0]];
    for (const remembered *earlier = known->fits; earlier; earlier = earlier->next)
        if (strcmp(earlier->fit.key, key) == 0)
            return &earlier->fit;
    mt_scratch scratch;
    mt_inputs_seen seen;
    bool fits = gather_sums(mt_scratch_open(&scratch), f, site, &seen);
    size_t size = 1 + (fits ? (size_t)mt_scheme_bytes(&site->scheme) : 0);
    uint8_t *bytes = mt_arena_alloc(f->lasting, size, 1);
    if (fits)
        bytes[0] = mt_code_fit(&site->scheme, &seen, bytes + 1) ? PASSED_ON : WEIGHTED;
    mt_scratch_close(&scratch);
    remembered made = {{mt_arena_strdup(f->lasting, key), bytes, size}, known->fits};
    known->fits = mt_arena_copy(f->lasting, &made, 1, sizeof made);
    return &known->fits->fit;
}

static mt_status no_fit(const fitting *f, const mt_value *value, mt_error *err)
{
    return mt_fail(
        err, MT_ERR_MODEL,
        "%s has nothing for '%s' as it is here: it was made from other weights or with other options; "
        "give --inputs instead",
        f->path, value->name);
}

static mt_status settle_weight(fitting *f, mt_weight_site *site, mt_error *err)
{
    mt_rewrite *rw = f->job->rw;
    const mt_scheme *s = &site->scheme;
    const mt_value *weight = mt_graph_value(rw->graph, site->value);
    const char *key = mt_arena_printf(rw->scratch, "%016" PRIx64 " %s %u %u %u %d%d%d%d%d %s",
                                      mt_tensor_checksum(s->weight), s->format->name, s->summed, s->channel,
                                      s->block, s->per_channel, s->pow2, s->seven_bits, s->in_rows,
                                      s->zero_points, mt_value_operand(rw->scratch, rw->graph, weight));
    const mt_fit *fit = f->path ? mt_fits_find(f->saved, key) : fit_weight(f, site, key);
    if (!fit || !fit->size || fit->size != 1 + (fit->bytes[0] ? mt_scheme_bytes(s) : 0))
        return no_fit(f, weight, err);
    const uint8_t *bytes = mt_rewrite_keep_fit(rw, fit);
    site->bytes = bytes[0] == NOT_FITTED ? NULL : bytes + 1;
    f->weighted += bytes[0] != NOT_FITTED;
    f->passed_on += bytes[0] == PASSED_ON;
    return MT_OK;
}

/* ---- Activations */

static mt_status settle_activation(const fitting *f, const mt_weight_site *site, const mt_node *product,
                                   mt_error *err)
{
    mt_quantize_job *job = f->job;
    mt_rewrite *rw = job->rw;
    const mt_value *input = other_operand(rw->graph, product);
    size_t slot = 1 - mt_weight_slot(rw->graph, product);
    if (mt_product_operand(rw->graph, product, slot)->tensor ||
        mt_is_dequantize(mt_value_producer(rw->graph, input)))
        return MT_OK;

    double range[] = {NAN, NAN};
    const char *key =
        mt_arena_printf(rw->scratch, "range %s", mt_value_operand(rw->scratch, rw->graph, input));
    const mt_observed *seen = f->path ? NULL : f->known->items[product->id].input;
    if (seen && seen->ran && seen->min <= seen->max) {
        range[0] = seen->min;
        range[1] = seen->max;
    }
    const mt_fit *fit =
        f->path ? mt_fits_find(f->saved, key) : &(mt_fit){key, (uint8_t *)range, sizeof range};
    if (!fit || fit->size != sizeof range)
        return no_fit(f, input, err);
    memcpy(range, mt_rewrite_keep_fit(rw, fit), sizeof range);

    mt_activation_site made = {
        product->id, (uint32_t)slot, site->scheme.weight->dtype,
        .may_fuse = site->scheme.seven_bits &&
                    mt_fuses_as_integers(job, product, mt_graph_value(rw->graph, site->value))};
    const char *refusal =
        mt_scale_activation(rw->scratch, job->format->element, range[0], range[1], site->scheme.pow2, &made);
    if (refusal)
        mt_skip(rw, product, "'%s' %s", input->name, refusal);
    else
        MT_PUSH(rw->scratch, job->activations, made);
    return MT_OK;
}

static void note_methods(const fitting *f)
{
    mt_rewrite *rw = f->job->rw;
    size_t rest = f->job->weights.count - f->weighted;
    if (f->weighted)
        mt_rewrite_note(rw, "the inputs chose the scales of %zu weight%s, and the rounding (GPTQ) of %zu%s",
                        f->weighted, mt_plural(f->weighted), f->passed_on,
                        f->passed_on < f->weighted ? "; the rest need more --gptq-memory" : "");
    if (rest)
        mt_rewrite_note(
            rw,
            "%zu weight%s to the nearest level: embeddings, grouped convolutions, and those that met "
            "no finite inputs",
            rest, rest == 1 ? " goes" : "s go");
    if (f->job->activations.count)
        mt_rewrite_note(
            rw, "activations are quantised at %zu product%s, and clipped beyond what the inputs reached",
            f->job->activations.count, mt_plural(f->job->activations.count));
}

mt_status mt_fit_sites(mt_quantize_job *job, mt_error *err)
{
    mt_rewrite *rw = job->rw;
    fitting f = {job, mt_args_text(rw->args, "--fitted")};
    if (f.path) {
        MT_TRY(mt_fits_read(rw->scratch, f.path, &f.saved, err));
    } else {
        mt_study *study = mt_rewrite_study(rw);
        f.lasting = &study->arena;
        f.known = study->state = study->state ? study->state : MT_NEW(f.lasting, by_node);
        MT_TRY(observe(&f, err));
    }
    for (size_t i = 0; i < job->weights.count; i++) {
        mt_weight_site *site = &job->weights.items[i];
        mt_progress("Fitting weights", i, job->weights.count);
        if (site->products.count)
            MT_TRY(settle_weight(&f, site, err));
        for (size_t k = 0; k < site->products.count && mt_args_has(rw->args, "--activations"); k++)
            MT_TRY(settle_activation(&f, site, mt_graph_node(rw->graph, site->products.items[k]), err));
    }
    note_methods(&f);
    return MT_OK;
}
