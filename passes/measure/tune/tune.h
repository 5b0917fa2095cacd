/* Searching for the narrowest model that meets a goal. This is what all searches share: the samples that are
 * held back, the verdict, and being stopped. The searches themselves work through trials.h. */
#ifndef MT_TUNE_TUNE_H
#define MT_TUNE_TUNE_H

#include "core/numeric/format.h"
#include "passes/measure/measure.h"
#include "passes/pass.h"

typedef struct {
    mt_measure_options measure; /* with the goal, which every sample must meet */
    mt_dtype to;                /* f16 or bf16; MT_UNKNOWN for a quantised model */
    size_t most_runs;           /* the reference's included; at least MT_TUNE_FEWEST_RUNS */
    mt_words keep;              /* NODES words: these stay wide whatever the samples show */
    bool no_rescale;            /* only widen */
    bool convert_io;            /* these two are `convert`'s */
    const char *convert_io_of;

    const mt_format *format;         /* to quantise to, or NULL */
    const char *block, *calibration; /* `quantize`'s --block and --inputs, or NULL */
    bool activations, embeddings, symmetric;
    const char *original; /* the reference's file, if the model is to be repaired from it; else NULL */
    uint64_t size;        /* of the file, in place of the tolerance; or 0. Not for f16 and bf16 */
} mt_tune_options;

enum { MT_TUNE_FEWEST_RUNS = 4, MT_TUNE_USUAL_RUNS = 30 };

/* How much of a model is in the narrow type. Casts and other nodes that compute nothing are left out. */
typedef struct {
    size_t nodes, narrow_nodes;       /* that give floats */
    uint64_t weights, narrow_weights; /* in float elements */
} mt_narrowness;

/* A layer that is wider than the format, or a quantiser that was repaired. */
typedef struct {
    mt_node_id node; /* in the plan's base */
    const char *to;  /* "i8", "restored" */
    double effect;   /* that it had on the outputs alone, or its share of its group's */
} mt_raised;

typedef MT_LIST(mt_raised) mt_raised_list;

typedef struct {
    uint64_t bytes;
    double score; /* on the samples that the trials saw */
    size_t raised;
} mt_curve_point;

enum { MT_MOST_CURVE_POINTS = 20 };

/* The samples that no trial saw. */
typedef struct {
    mt_id_list samples; /* indices, as in `by_sample`, rising; in the measurement's arena */
    bool measured;      /* false only if the search was stopped first */
    double score;       /* the worst one's, by the goal */
    double missed_with; /* if above 0 or NaN, a first result scored this on them, so they joined the search */
} mt_held_back;

typedef struct {
    mt_plan *plan;               /* its skipped entries have the search's reasons */
    mt_measurement *measurement; /* of the plan's result; from a whole run, unless that was stopped */
    bool met;                    /* by every sample. Otherwise the plan is the one that came closest */
    bool stopped;                /* by the user: the plan is the best so far */
    bool rescaled;               /* the plan begins with `rescale` */
    bool ran_out;                /* of runs, while some kept nodes were still to be tried */
    double narrow_error;         /* with nothing kept */
    double wide_error;           /* with everything kept, or NaN if that was not needed */
    double searched_score;       /* on the samples that the trials saw */
    double aim;                  /* a score above this leaves little margin for other inputs */
    size_t samples, runs;
    mt_stage_counts stages; /* of all the trials */
    mt_held_back held_back;
    mt_narrowness narrowness; /* of the plan's result */
    double unrepaired_error;  /* of a model in f16 or bf16 that is repaired */

    /* Only the searches over quantised models have a curve, and fill in the rest. */
    mt_curve_point curve[MT_MOST_CURVE_POINTS]; /* the trials, in turn */
    size_t curve_count;
    uint64_t bytes, wide_bytes; /* the files of the result, and of the model before it was quantised */
    mt_raised_list raised;      /* in the plan's arena */
} mt_tuning;

/* The `to` for repairing a model: its half type, or MT_UNKNOWN if it is quantised. */
mt_dtype mt_half_type_to_repair(mt_arena *arena, const mt_graph *graph);

/* Whether the node, which may be NULL, itself computes floats wider than those. */
bool mt_computes_wide(const mt_graph *graph, const mt_node *node);

/* Unwinds are caught. Cancelling is a failure only before there is any result. The caller frees the plan and
 * the measurement. */
mt_status mt_tune(const mt_graph *graph, const mt_graph *reference, const mt_tune_options *options,
                  mt_tuning *out, mt_error *err);

#endif
