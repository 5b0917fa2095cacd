/* One run of a shadow, and what its probes saw. A reference's run leaves records: its outputs whole, and a
 * sample of every other value. A later run compares the same elements as they pass, so no value outlives its
 * readers. */
#ifndef MT_MEASURE_TRACE_H
#define MT_MEASURE_TRACE_H

#include "core/numeric/scan.h"
#include "passes/measure/shadow/shadow.h"

/* A value of up to this many elements is compared whole, unless the model or the samples are very many. */
enum { MT_MOST_EXACT_ELEMENTS = 16384 };

/* Histograms are kept for models of up to this many values. */
enum { MT_MOST_HISTOGRAMS = 50000 };

/* The two sums of a relative L2 error. */
typedef struct {
    double miss, norm;
    double count; /* of the elements that they stand for */
    bool broken;  /* an element is not finite where the reference's is */
} mt_error_sums;

/* Leaves out the elements where the reference is not finite, and those where both hold a mask's huge fill. */
void mt_error_add(mt_error_sums *sums, const float *got, const float *want, size_t count, double weight);
double mt_error_of(mt_error_sums sums);
double mt_reference_rms(mt_error_sums sums);

/* All that one probe, or one output, saw. In shared memory. */
typedef struct mt_tap {
    mt_dtype round_to;
    mt_overflow overflow;
    const struct mt_tap *reference; /* or NULL */
    mt_stats *stats;                /* before rounding, or NULL */

    bool ran, compared, sampled, reshaped;
    uint64_t count, nan, inf; /* after rounding, as are `min` and `max` */
    double min, max;
    mt_loss loss;
    mt_error_sums error, rounding_error;

    uint64_t turn; /* which sample this is, and how often the probe has run in it */
    struct mt_record *first_record, *last_record;
    const struct mt_record *next_wanted;
} mt_tap;

typedef struct {
    mt_tap *values;  /* by value id */
    mt_tap *outputs; /* by position */
    size_t exact_limit;
    bool records;
    struct mt_record_pool *pool;
    mt_job job;
} mt_trace;

/* A trace that leaves records if `reference` is NULL. Otherwise the caller points its taps at the
 * reference's. */
mt_trace mt_trace_new(mt_arena *arena, const mt_graph *graph, const mt_shadow *shadow,
                      const mt_trace *reference);

mt_status mt_trace_run(mt_trace *trace, const char *activity, mt_job_outcome *outcome, mt_error *err);

/* The largest finite magnitude, or 0. */
double mt_tap_peak(const mt_tap *tap);

#endif
