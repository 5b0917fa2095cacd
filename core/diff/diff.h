/* What differs between two models: two files, or two snapshots of one. It looks at what decides the results,
 * and at names; not at doc strings, metadata, or how and where weights are stored. */
#ifndef MT_DIFF_DIFF_H
#define MT_DIFF_DIFF_H

#include "core/analysis/quant_data.h"
#include "core/diff/compare.h"

typedef enum {
    MT_DIFF_MODEL, /* versions, functions, and the order of nodes */
    MT_DIFF_INTERFACE,
    MT_DIFF_NODE,
    MT_DIFF_TYPE, /* of a value that a node computes */
    MT_DIFF_WEIGHT,
    MT_DIFF_NAME, /* of a node, or of a value that is no input or output */
    MT_DIFF_SUBJECT_COUNT,
} mt_diff_subject;

typedef enum { MT_DIFF_ADDED, MT_DIFF_REMOVED, MT_DIFF_CHANGED } mt_diff_change;

typedef struct {
    mt_diff_change change;
    const char *kind; /* "opset", "input", "weight"; for a node, its operator */
    const char *name; /* in the second model, unless it was removed. An unnamed node has its first output's */
    const char *scope;  /* as mt_scope_path gives it */
    const char *detail; /* "f32[2] -> f16[2]"; may be "" */
    const char *group;  /* what it has in common with others, for a tally: "Cast", "f32 -> f16" */
    const mt_tensor_difference *data; /* for a changed weight, else NULL */
    const char *format; /* of a changed weight that is quantised in the second model ("nvfp4"), else NULL */
    const char *layout; /* the same in full: "u4 in blocks of 32" */
    mt_levels levels;
    const char *near; /* its name in the first model; or if only one has the node, what that reads; or NULL */
} mt_difference;

typedef MT_LIST(mt_difference) mt_differences;

typedef struct {
    mt_differences of[MT_DIFF_SUBJECT_COUNT]; /* weights by falling error; the rest in file order */
    size_t count;
} mt_diff;

/* Reads each weight that the two do not share, so it may unwind. The result points into both snapshots. Fails
 * only if a file changed while it was read. */
mt_status mt_diff_graphs(mt_arena *arena, const mt_graph *before, const mt_graph *after, mt_diff *out,
                         mt_error *err);

#endif
