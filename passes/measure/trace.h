/* One job of a shadow, and what it left. Outputs are kept whole. Of every other value, a reference leaves a
 * sample, and a later job compares the same elements as they pass, so no value outlives its readers. */
#ifndef MT_MEASURE_TRACE_H
#define MT_MEASURE_TRACE_H

#include "core/numeric/scan.h"
#include "passes/measure/measure.h"
#include "passes/measure/metrics.h"
#include "passes/measure/shadow/shadow.h"
#include "passes/measure/steps.h"

/* A value of up to this many elements is compared whole, unless the model or the samples are very many. */
enum { MT_MOST_EXACT_ELEMENTS = 16384 };

/* Histograms are kept for models of up to this many values. */
enum { MT_MOST_HISTOGRAMS = 50000 };

/* The shape of a value of higher rank is not remembered. */
enum { MT_MOST_REMEMBERED_RANK = 8 };

/* Whole tensors, in the order in which they were made. In shared memory. */
typedef struct mt_kept {
    const struct mt_kept *next;
    size_t run;
    mt_tensor tensor;
} mt_kept;

typedef struct {
    mt_kept *first, *last;
    bool wanted;
    bool ends_only; /* at the first and the last of a sequence's steps: a cache holds all that came before */
} mt_keeper;

/* All that one probe saw. In shared memory. */
typedef struct mt_tap {
    mt_dtype round_to;
    mt_overflow overflow;
    bool flushes;                   /* subnormals */
    const struct mt_tap *reference; /* or NULL */
    const struct mt_gauge *gauges;  /* the quantisers that it passes through (quantised/gauge.h) */
    int shift;                      /* the value is the reference's times 2 to this power */
    mt_stats *stats;                /* before rounding, or NULL */

    bool ran, compared, sampled, reshaped;
    uint64_t count, nan, inf; /* after rounding, as are `min` and `max` */
    double min, max;
    mt_loss loss;
    uint64_t length, wanted_length; /* at the first turn that was `reshaped` */
    mt_error_sums error, rounding_error;

    bool has_scores;    /* its node's were seen (scores.h) */
    double scores_peak; /* their largest finite magnitude, before rounding */

    uint32_t rank; /* with `dims`, the shape at its first turn */
    int64_t dims[MT_MOST_REMEMBERED_RANK];
    bool shape_varies;
    int64_t longest_spatial_axis; /* after the first two, at any turn */
    mt_keeper kept;               /* after rounding; in a loop, of the first trips */

    uint64_t turn; /* which run this is, and how often the probe has run in it */
    struct mt_record *first_record, *last_record;
    const struct mt_record *next_wanted;
} mt_tap;

typedef struct {
    mt_tap *values;        /* by value id */
    mt_keeper *outputs;    /* by position */
    const mt_steps *steps; /* if this trace chooses a decoder's tokens, from the output `logits` */
    size_t logits;
    size_t first_run,
        end_run; /* in which the taps count, unless `end_run` is 0; in the others they only round */
    size_t exact_limit;
    bool records;
    struct mt_record_pool *pool;
    mt_keeper *handed_on; /* by the job's value, or NULL: what the stages give, in a pool of its own */
    struct mt_record_pool *handed_on_pool;
    mt_job job;
} mt_trace;

/* A reference's trace leaves records. For any other, the caller points its taps at the reference's. */
mt_trace mt_trace_new(mt_arena *arena, const mt_graph *graph, const mt_shadow *shadow, bool is_reference);

/* Makes the job run in steps. A reference's also chooses the tokens. */
void mt_trace_set_steps(mt_trace *trace, const mt_steps *steps, const mt_stepping *stepping);

void mt_trace_set_part(mt_trace *trace, mt_part part, size_t step_count);

/* Makes `handed_on`, in `arena`. The tensors that it wants are in `lasting`; those beyond `bytes` are lost.
 */
void mt_trace_keep_handed_on(mt_trace *trace, mt_arena *arena, mt_arena *lasting, size_t bytes);
size_t mt_trace_handed_on_bytes(const mt_trace *trace);

/* What the records and the outputs of one trace may take. */
size_t mt_trace_most_bytes(void);

/* What a job calls. Calling them instead fills the trace without a run. */
mt_run_hooks mt_trace_hooks(mt_trace *trace);

/* Fails if the memory did not hold all that was to be kept. */
mt_status mt_trace_check(const mt_trace *trace, mt_error *err);

mt_status mt_trace_run(mt_trace *trace, const char *activity, mt_job_outcome *outcome, mt_error *err);

/* The first of the tensors from `kept` on that is of this run or a later one, or NULL. */
const mt_kept *mt_kept_from(const mt_kept *kept, size_t run);

/* The largest finite magnitude, or 0. */
double mt_tap_peak(const mt_tap *tap);

/* The root mean square of the finite elements that a reference recorded, or 0. */
double mt_tap_rms(const mt_tap *tap);

#endif
