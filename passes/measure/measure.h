/* Running a model with true rounding beside a reference. */
#ifndef MT_MEASURE_MEASURE_H
#define MT_MEASURE_MEASURE_H

#include "core/backend/backend.h"
#include "core/graph/graph.h"
#include "core/numeric/scan.h"
#include "core/runtime/placement.h"
#include "passes/args.h"
#include "passes/measure/channels.h"
#include "passes/measure/device/conduct.h"
#include "passes/measure/goal.h"

/* Where the inputs come from. */
typedef struct {
    const char *path; /* .npz, .npy or a folder; NULL to make them up */
    mt_words shapes;  /* for made-up inputs: "input=1,3,224,224" or "symbol=8" */
    uint64_t seed;
} mt_input_options;

/* One sample, for a closer look. All zero is every sample. */
typedef struct {
    bool chosen;
    size_t sample;  /* among the feeds */
    bool last_step; /* the steps before only lead up to it, and are in no value's figures */
} mt_part;

typedef struct {
    mt_input_options inputs;
    mt_part part;
    mt_dtype as; /* round every f32 value and weight to this; MT_UNKNOWN for the declared types */
    const mt_backend *backend; /* whose arithmetic to predict; NULL rounds only between nodes */
    const char *provider;      /* the execution provider to really run on (device/device.h), or NULL */
    bool watch_sums;           /* in the reference too */
    mt_goal goal;
    size_t steps;         /* how often to run each sample, feeding state back (steps.h); 0 for a plain run */
    const char *state;    /* "OUT=IN,...", where names do not show the pairs; or NULL */
    const char *saved;    /* a file or folder of results that stands in for the reference's run, or NULL */
    double seconds;       /* that each model may take over all samples, or 0 */
    const char *dump;     /* an existing folder for both sides' outputs of the worst run, or NULL */
    mt_value_id watch;    /* a value to dump with them, or else to keep in `watched`; or MT_NONE */
    size_t ranked;        /* how many of the worst to settle in a ranking (quantised/ranking.h); 0 for none */
    const char *original; /* the reference's file, for fixes to name; or NULL */
    size_t trials;        /* how many fixes mt_measure may try, where the model fails (blame/diagnosis.h) */
    bool gated;           /* to miss the goal is to fail */
} mt_measure_options;

#define MT_DUMP_MODEL "model.npz"
#define MT_DUMP_REFERENCE "reference.npz"

/* How many elements a value had on either side, the first time that they differed; else zeros. */
typedef struct {
    uint64_t own, reference;
} mt_lengths;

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
    const mt_type *shape;  /* as it first ran; NULL for a weight, and beyond 8 axes */
    bool shape_varies;     /* between samples, steps or the trips of a loop */
    bool passed_over;      /* it is an output that the goal does not judge */
    mt_conduct conduct;    /* of its node, on a provider */
    mt_lengths lengths;
    /* The sums inside its node, if that is in f16 or sums narrow (core/sums/sum.h); else zeros. */
    double sum_peak;
    uint64_t sum_terms;
    bool sums_narrow;
    double sum_error; /* what summing narrow changed, relative L2. `rounding_error` includes it */
    double felt;      /* `reach`, with each term of a sum on the way counted by its size */
    double harm;      /* its own node's share of `felt`; all of it, if it tips a decision */
    struct {
        mt_value_id decision, changed; /* the deciding node's output, and the first value that shows it */
    } tipped;                          /* by its small error; else MT_NONE */
} mt_measured;

typedef struct {
    bool judged;                 /* by the goal */
    bool is_state;               /* a cache, or fed back */
    mt_comparison all;           /* over all samples and steps */
    const mt_comparison *by_run; /* sample * step_count + step, with the sample's place in `by_sample` */
    mt_off_channels channels;    /* looked for if the output as a whole is not bad */
} mt_output_result;

typedef struct {
    const char *name; /* its file or folder */
    size_t index;     /* among the reference's feeds */
    double error;     /* relative L2, of the worst judged output at the worst step; or NaN */
    double score;     /* by the goal */
} mt_sample_result;

typedef struct {
    double error;                   /* of the worst sample's worst judged output, a decoder's cache aside */
    int64_t token, reference_token; /* the greedy choices for one text, or -1 */
} mt_step_result;

/* Of the rounded model, over all samples. */
typedef struct {
    size_t run;
    size_t reused; /* from an earlier run (checkpoints.h) */
} mt_stage_counts;

typedef struct mt_measurement {
    mt_arena arena;
    const mt_graph *graph; /* retained */
    mt_dtype as;
    const mt_backend *backend;        /* that it predicts, or NULL */
    const mt_measured *const *values; /* by value id; NULL for what is not a float, or did not run */
    mt_value_id first_bad;            /* the first value whose error is over 5%, or MT_NONE */
    mt_id_list culprits;              /* nodes, by their harm, the worst first */
    double output_error; /* the worst judged output's, over all samples; NaN if none was compared */
    bool made_up_inputs;
    size_t samples, runs;
    mt_stage_counts stages;
    mt_id_list outputs;        /* the model's, each once */
    const bool *scope_ran;     /* by scope id */
    size_t rounded;            /* how many values and weights were rounded */
    mt_value_id first_nan;     /* the first that has more NaN than the reference has, or MT_NONE */
    mt_value_id reference_nan; /* the first where the reference itself has NaN, or MT_NONE */
    const char *failure; /* why the rounded run stopped early (its outputs' error is then inf), or NULL */
    const char *runtime_version;   /* ONNX Runtime's */
    const char *input_summary;     /* "x f32[1,3], mask i64[1,16]" */
    const char *provider;          /* on which it really ran, or NULL */
    const mt_placement *placement; /* there; NULL also after a failure */
    mt_words notes;                /* what the user should know about how it was made */

    mt_goal goal;
    double score; /* the worst sample's; NaN if for some sample nothing was compared */
    const mt_output_result *output_results; /* beside `outputs` */
    mt_words missing_outputs;               /* that only another file's reference has */
    const mt_sample_result *by_sample;      /* `samples` of them */
    size_t worst_sample;                    /* in `by_sample` */

    size_t step_count;           /* 1 for a plain run */
    const mt_step_result *steps; /* NULL for a plain run */
    bool decodes;
    size_t first_changed_step;    /* at which any text's token is not the reference's, or `step_count` */
    size_t text_sample, text_row; /* whose tokens `steps` has: the text that changes first */
    size_t dumped_step;
    struct {
        const mt_tensor *model, *reference; /* either may be NULL */
        size_t parts;                       /* of a sequence, or trips of a loop; these are the first */
    } watched;                              /* in the worst run */

    struct mt_quantised *quantised;       /* quantised/quantised.h */
    const struct mt_diagnosis *diagnosis; /* blame/diagnosis.h; set by mt_measure, and in a session */
} mt_measurement;

/* An error above this makes a value bad. */
#define MT_BAD_ERROR 0.05

/* Runs `reference` with its f16 and bf16 values in f32, then `graph` with true rounding. Unwinds are caught.
 * The caller frees *out. */
mt_status mt_measure(const mt_graph *graph, const mt_graph *reference, const mt_measure_options *options,
                     mt_measurement **out, mt_error *err);

void mt_measurement_free(mt_measurement *measurement); /* accepts NULL */

/* The relative L2 error of the worst judged output in one run, or NaN. `sample` is a place in `by_sample`. */
double mt_run_error(const mt_measurement *measurement, size_t sample, size_t step, bool with_state);

size_t mt_worst_step(const mt_measurement *measurement, size_t sample);

/* The output with which the node does most harm, or NULL if none was measured. */
const mt_value *mt_measured_output(const mt_measurement *measurement, const mt_node *node);

#endif
