/* Calibration: what a pass may learn of a model's values by running it on sample inputs. Running lies above
 * the passes, so the program hands them a function for it. */
#ifndef MT_PASSES_CALIBRATION_H
#define MT_PASSES_CALIBRATION_H

#include "core/graph/graph.h"

/* How many times over a value seen in samples should fit its type. */
#define MT_USUAL_HEADROOM 4

/* What is wanted of one value. With a `length`, it is taken as vectors of that many elements along `axis`. */
typedef struct {
    bool wanted;
    bool products; /* they take length * length floats */
    int axis;      /* from the end, if below zero */
    size_t length;
} mt_watch;

/* A further statistic is a field here that asks for it, and one in mt_observed that holds it. */
typedef struct {
    const char *inputs;      /* the samples: a file or a folder */
    const mt_watch *watches; /* by value id; then only ranges and sums are filled in. Or NULL */
    const char *samples;     /* with watches: only these of the folder, as terms with commas; or NULL */
    bool sums;               /* `sum_peak` and `sum_terms` */
} mt_calibration;

/* One float value over all samples, computed in f32. All zero: it did not run. */
typedef struct {
    bool ran;
    double min, max, peak; /* over its finite elements; the peak is the largest magnitude, or 0 */
    double rms;            /* of a sample of them, or 0; in a function, the least of any call */
    uint64_t not_finite;
    uint64_t vectors; /* how many the sums are over; none counts for over 4 times its neighbours' length */
    float *squares;   /* of each x[k] */
    float *products;  /* of x[j] * x[k], for j <= k, at j * length + k */
    double sum_peak;  /* inside its node, as core/sums/sum.h has them */
    uint64_t sum_terms;
} mt_observed;

/* *out is by value id of `graph`, and lives in `arena`. */
typedef mt_status mt_calibrator(mt_arena *arena, const mt_graph *graph, const mt_calibration *asked,
                                const mt_observed **out, mt_error *err);

/* Call it before any pass runs, from one thread. Until then, mt_calibrate fails. */
void mt_use_calibrator(mt_calibrator *calibrator);

mt_calibrator mt_calibrate;

#endif
