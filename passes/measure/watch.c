/* Calibrating chosen values. Only running totals are kept, and a folder of .npz files is read a batch at a
 * time. */
#include "passes/measure/calibrate.h"

#include "core/base/parallel.h"
#include "core/base/path.h"
#include "core/numeric/lanes.h"
#include "core/runtime/array_files.h"
#include "passes/measure/inputs/feeds.h"
#include "passes/measure/runnable.h"
#include "passes/measure/shadow/scores.h"
#include "passes/measure/shadow/shadow.h"
#include "passes/select.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_BYTES = 1 << 25 };
enum { PANEL = 128 }; /* vectors that are added at once */

/* In shared memory. */
typedef struct {
    mt_observed seen;
    mt_watch watch;
} tap;

typedef struct {
    mt_runnable model;
    tap *taps;       /* by value of the runnable graph */
    mt_words chosen; /* the names of the samples to run; none for all */
    bool *found;     /* beside those */
    mt_lanes *panel; /* for each strip of MT_LANES channels, PANEL vectors */
} calibration;

/* ---- In the child */

typedef struct {
    const tap *tap;
    const mt_lanes *panel;
    size_t vectors, strips;
} addition;

static void add_strip(void *context, size_t job, unsigned worker)
{
    (void)worker;
    const addition *a = context;
    size_t strip = a->strips - 1 - job, length = a->tap->watch.length, first = strip * MT_LANES;
    size_t lanes = length - first < MT_LANES ? length - first : MT_LANES;
    for (size_t j = 0; j < first + lanes; j++) {
        mt_lanes sums = mt_lanes_dot(&a->panel[j / MT_LANES * PANEL].at[j % MT_LANES], MT_LANES,
                                     a->panel[strip * PANEL].at, MT_LANES, a->vectors);
        float *row = a->tap->seen.products + j * length + first;
        mt_lanes total = {0};
        memcpy(&total, row, lanes * sizeof *row);
        for (size_t l = 0; l < MT_LANES; l++)
            total.at[l] += sums.at[l];
        memcpy(row, &total, lanes * sizeof *row);
    }
}

static int rising(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

/* A language model's first token can be a thousand times the rest, and the sums would then speak for it
 * alone.
 */
static void shorten_outliers(mt_lanes *panel, size_t vectors, size_t strips, const float *squares)
{
    enum { MOST_TIMES_MEDIAN = 16 };
    float sorted[PANEL];
    memcpy(sorted, squares, vectors * sizeof *sorted);
    qsort(sorted, vectors, sizeof *sorted, rising);
    float most = MOST_TIMES_MEDIAN * sorted[vectors / 2];
    for (size_t v = 0; v < vectors && most > 0; v++) {
        float factor = squares[v] > most ? sqrtf(most / squares[v]) : 1;
        for (size_t strip = 0; strip < strips && factor < 1; strip++)
            for (size_t l = 0; l < MT_LANES; l++)
                panel[strip * PANEL + v].at[l] *= factor;
    }
}

static void add_vectors(const calibration *c, tap *t, const mt_tensor *tensor)
{
    int64_t axis = t->watch.axis < 0 ? t->watch.axis + (int64_t)tensor->rank : t->watch.axis;
    size_t length = t->watch.length;
    if (axis < 0 || axis >= tensor->rank || tensor->dims[axis] != (int64_t)length || tensor->dtype != MT_F32)
        return;
    uint64_t inner = mt_slicing_along(tensor->rank, tensor->dims, (uint32_t)axis, 0).inner;
    uint64_t total = tensor->count / length;
    const float *elements = (const void *)tensor->bytes;
    for (uint64_t done = 0; done < total; done += PANEL) {
        addition a = {t, c->panel, total - done < PANEL ? (size_t)(total - done) : PANEL,
                      (length + MT_LANES - 1) / MT_LANES};
        float squares[PANEL] = {0};
        for (size_t v = 0; v < a.vectors; v++) {
            const float *x = elements + (done + v) / inner * inner * length + (done + v) % inner;
            for (size_t k = 0; k < length; k++) {
                c->panel[k / MT_LANES * PANEL + v].at[k % MT_LANES] = x[k * inner];
                squares[v] += x[k * inner] * x[k * inner];
            }
        }
        shorten_outliers(c->panel, a.vectors, a.strips, squares);
        for (size_t strip = 0; strip < a.strips; strip++) {
            mt_lanes sums = {0};
            for (const mt_lanes *x = c->panel + strip * PANEL; x < c->panel + strip * PANEL + a.vectors; x++)
                for (size_t l = 0; l < MT_LANES; l++)
                    sums.at[l] += x->at[l] * x->at[l];
            for (size_t k = strip * MT_LANES; k < length && k < (strip + 1) * MT_LANES; k++)
                t->seen.squares[k] += sums.at[k % MT_LANES];
        }
        if (t->seen.products)
            mt_parallel(NULL, a.strips, add_strip, &a);
    }
    t->seen.vectors += total;
}

static void widen(mt_observed *seen, double min, double max, uint64_t not_finite)
{
    seen->min = seen->ran ? fmin(seen->min, min) : min;
    seen->max = seen->ran ? fmax(seen->max, max) : max;
    seen->peak = seen->min <= seen->max ? fmax(-seen->min, seen->max) : 0;
    seen->not_finite += not_finite;
    seen->ran = true;
}

static void on_probe(void *context, uint32_t id, const mt_tensor *tensor, float *out)
{
    const calibration *c = context;
    if (out && tensor->size)
        memmove(out, tensor->bytes, tensor->size);
    if (id >= MT_SCORES_PROBE || !c->taps[id].watch.wanted)
        return;
    mt_stats stats;
    mt_stats_init(&stats);
    mt_stats_add(&stats, tensor->dtype, tensor->bytes, (size_t)tensor->count);
    widen(&c->taps[id].seen, stats.min, stats.max, stats.nan + stats.inf);
    if (c->taps[id].watch.length && !stats.nan && !stats.inf)
        add_vectors(c, &c->taps[id], tensor);
}

static void on_run(void *context, size_t run)
{
    (void)context, (void)run;
}

static void on_output(void *context, size_t index, const mt_tensor *tensor)
{
    (void)context, (void)index, (void)tensor;
}

/* ---- In the parent */

/* Gives each watched value its sums, from one mapping, and returns the greatest length. */
static size_t make_room(mt_arena *arena, const mt_watch *watches, uint32_t limit, mt_observed *seen)
{
    size_t total = 1, longest = 0;
    for (uint32_t id = 0; id < limit; id++)
        total += watches[id].length * (1 + watches[id].products * watches[id].length);
    float *next = mt_shared_alloc(arena, total, sizeof *next);
    for (uint32_t id = 0; id < limit; id++) {
        size_t length = watches[id].length;
        seen[id].squares = length ? next : NULL;
        seen[id].products = length && watches[id].products ? next + length : NULL;
        next += length * (1 + watches[id].products * length);
        longest = length > longest ? length : longest;
    }
    return longest;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* The files of a folder that holds only .npz files; otherwise the path itself. */
static mt_words parts_of(mt_arena *arena, const char *path)
{
    mt_words parts = {0};
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, alphasort);
    bool are_archives = count > 0;
    for (int i = 0; i < count; i++)
        are_archives &= mt_has_extension(entries[i]->d_name, ".npz");
    for (int i = 0; i < count; i++)
        mt_arena_own(arena, free, entries[i]);
    if (count >= 0)
        mt_arena_own(arena, free, (void *)entries);
    for (int i = 0; are_archives && i < count; i++)
        MT_PUSH(arena, parts, mt_arena_printf(arena, "%s/%s", path, entries[i]->d_name));
    if (!are_archives)
        MT_PUSH(arena, parts, path);
    return parts;
}

static bool is_chosen(const calibration *c, const char *source)
{
    for (size_t i = 0; i < c->chosen.count; i++)
        if (strcmp(c->chosen.items[i], mt_path_name(source)) == 0)
            return c->found[i] = true;
    return !c->chosen.count;
}

static mt_status run_batch(mt_arena *arena, calibration *c, mt_words parts, size_t *next, mt_error *err)
{
    const mt_graph *graph = c->model.source;
    mt_samples samples = {0}, part;
    while (*next < parts.count && arena->bytes < BATCH_BYTES) {
        MT_TRY(mt_feeds_open(arena, graph, graph, &(mt_input_options){parts.items[(*next)++]}, &part,
                             &(mt_words){0}, err));
        for (size_t i = 0; i < part.count; i++)
            if (is_chosen(c, part.items[i].source))
                MT_PUSH(arena, samples, part.items[i]);
    }
    if (!samples.count)
        return MT_OK;
    MT_TRY(mt_feeds_bind(arena, graph, samples, &samples, err));
    mt_shadow shadow;
    MT_TRY(mt_shadow_build(arena, c->model.graph, (mt_rounding){0}, samples, &shadow, err));
    shadow.job.activity = "Calibrating";
    shadow.job.hooks =
        (mt_run_hooks){.begin_run = on_run, .probe = on_probe, .output = on_output, .context = c};
    mt_status status = mt_job_run(&shadow.job, &(mt_job_outcome){0}, err);
    MT_TRY(mt_files_intact(mt_graph_source(graph)->files, err));
    return status;
}

static mt_status calibrate(mt_arena *scratch, const mt_graph *graph, const mt_calibration *asked,
                           size_t longest, mt_observed *seen, mt_error *err)
{
    calibration c = {.panel = mt_arena_alloc(scratch, longest / MT_LANES + 1, PANEL * sizeof *c.panel)};
    MT_TRY(mt_make_runnable(scratch, graph, &c.model, err));
    c.taps = mt_shared_alloc(scratch, mt_graph_value_limit(c.model.graph), sizeof *c.taps);
    const mt_value_copy *copies = c.model.copies.items, *end = copies + c.model.copies.count;
    for (const mt_value_copy *pair = copies; pair < end;
         pair++) /* a function's value has one for each call */
        if (asked->watches[pair->original].wanted)
            c.taps[pair->copy] = (tap){seen[pair->original], asked->watches[pair->original]};

    c.chosen = asked->samples ? mt_terms_split(scratch, asked->samples) : (mt_words){0};
    c.found = MT_NEW_ARRAY(scratch, bool, c.chosen.count);
    for (size_t i = 0; i < c.chosen.count; i++)
        c.chosen.items[i] = mt_term_unescape(scratch, c.chosen.items[i]);
    mt_words parts = parts_of(scratch, asked->inputs);
    for (size_t next = 0; next < parts.count;) {
        mt_scratch batch;
        mt_status status = run_batch(mt_scratch_open(&batch), &c, parts, &next, err);
        mt_scratch_close(&batch);
        MT_TRY(status);
    }
    for (size_t i = 0; i < c.chosen.count; i++)
        if (!c.found[i])
            return mt_fail(err, MT_ERR_USAGE, "%s has no sample '%s'", asked->inputs, c.chosen.items[i]);
    for (const mt_value_copy *pair = copies; pair < end; pair++) {
        const mt_observed *copy = &c.taps[pair->copy].seen;
        if (copy->ran)
            widen(&seen[pair->original], copy->min, copy->max, copy->not_finite);
        if (copy->squares == seen[pair->original].squares)
            seen[pair->original].vectors += copy->vectors;
    }
    return MT_OK;
}

mt_status mt_calibrate_watches(mt_arena *arena, const mt_graph *graph, const mt_calibration *asked,
                               const mt_observed **out, mt_error *err)
{
    mt_observed *seen = MT_NEW_ARRAY(arena, mt_observed, mt_graph_value_limit(graph));
    size_t longest = make_room(arena, asked->watches, mt_graph_value_limit(graph), seen);
    mt_scratch scratch;
    mt_status status = calibrate(mt_scratch_open(&scratch), graph, asked, longest, seen, err);
    mt_scratch_close(&scratch);
    *out = seen;
    return status;
}
