/* Running a model with true rounding beside a reference. */
#ifndef MT_MEASURE_MEASURE_H
#define MT_MEASURE_MEASURE_H

#include "core/graph/graph.h"
#include "core/numeric/scan.h"
#include "passes/args.h"

/* Where the inputs come from. */
typedef struct {
    const char *path; /* .npz, .npy or a folder; NULL to make them up */
    mt_words shapes;  /* for made-up inputs: "input=1,3,224,224" or "symbol=8" */
    uint64_t seed;
} mt_input_options;

typedef struct {
    mt_input_options inputs;
    mt_dtype as; /* round every f32 value and weight to this; MT_UNKNOWN for the declared types */
} mt_measure_options;

typedef struct {
    double error;       /* relative L2 against the reference; inf where only the reference is finite; NaN if
                           the reference has no such value */
    double added_error; /* the part that its own node brings in */
    bool exact;         /* from every element, not from a sample */
    double min, max;    /* over its finite elements */
    uint64_t count, nan, inf;
    mt_loss loss;          /* what rounding it did */
    const mt_stats *stats; /* before rounding, or NULL */
    mt_dtype rounded_to;   /* or MT_UNKNOWN */
    double rounding_error; /* what that rounding alone changed, relative L2 */
    double reach;          /* the most of its error that can be followed to an output without shrinking */
    double reference_peak; /* the reference's largest finite magnitude, or NaN */
    double reference_rms;  /* its root mean square, or 0 where that is not known */
    bool reshaped;         /* the reference has another number of elements, so `error` is inf */
} mt_measured;

typedef struct mt_measurement {
    mt_arena arena;
    const mt_graph *graph; /* retained */
    mt_dtype as;
    const mt_measured *const *values; /* by value id; NULL for what is not a float, or did not run */
    mt_value_id first_bad;            /* the first value whose error is over 5%, or MT_NONE */
    mt_id_list culprits;              /* nodes, by the error that they add, the worst first */
    double output_error;              /* the worst output's */
    bool made_up_inputs;
    size_t samples, runs;
    mt_id_list outputs;        /* the model's, each once */
    const bool *scope_ran;     /* by scope id */
    size_t rounded;            /* how many values and weights were rounded */
    mt_value_id first_nan;     /* the first that has more NaN than the reference has, or MT_NONE */
    mt_value_id reference_nan; /* the first where the reference itself has NaN, or MT_NONE */
    const char *failure; /* why the rounded run stopped early (its outputs' error is then inf), or NULL */
    const char *runtime_version; /* ONNX Runtime's */
    const char *input_summary;   /* "x f32[1,3], mask i64[1,16]" */
    mt_words notes;              /* what the user should know about how it was made */
} mt_measurement;

/* An error above this makes a value bad. */
#define MT_BAD_ERROR 0.05

/* Runs `reference` with its f16 and bf16 values in f32, then `graph` with true rounding. Unwinds are caught.
 * The caller frees *out. */
mt_status mt_measure(const mt_graph *graph, const mt_graph *reference, const mt_measure_options *options,
                     mt_measurement **out, mt_error *err);

void mt_measurement_free(mt_measurement *measurement); /* accepts NULL */

/* The output with which the node adds most error, or NULL if none was measured. */
const mt_value *mt_measured_output(const mt_measurement *measurement, const mt_node *node);

/* One run in f32, for calibration: *peaks gets the largest finite magnitude of each float value, by value id,
 * or NaN for what did not run. */
mt_status mt_measure_peaks(mt_arena *arena, const mt_graph *graph, const mt_input_options *inputs,
                           const double **peaks, mt_error *err);

#endif
