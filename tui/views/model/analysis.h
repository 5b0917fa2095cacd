/* What the screen learns about the current snapshot in the background: findings, the ranking of weights,
 * the bounds, and the sites of each pass. Results are only touched by the thread that calls these functions.
 */
#ifndef MT_VIEWS_MODEL_ANALYSIS_H
#define MT_VIEWS_MODEL_ANALYSIS_H

#include "core/base/task.h"
#include "passes/measure/proof.h"
#include "passes/pass.h"
#include "passes/rule.h"
#include "tui/views/model/weight_ranking.h"

typedef struct {
    const mt_graph *graph;
    mt_dtype target;
    const struct mt_measurement *measurement; /* borrowed: halt the analysis before freeing it */
    size_t measurement_number;                /* tells apart two at one address */
    const struct mt_backend *backend;
} mt_subject;

typedef struct {
    const char *line; /* "PASS ARGS" to try, or NULL for a pass that needs more from the user */
    bool counted;
    size_t sites, skipped;
    const char *refusal; /* why it fails, or NULL */
} mt_pass_count;

/* It may be of an earlier subject, and is then only there to be updated. */
typedef struct {
    mt_findings *findings; /* or NULL */
    mt_dtype target;
    const struct mt_backend *backend;
} mt_last_check;

typedef enum {
    MT_WORK_NONE,
    MT_WORK_QUICK,
    MT_WORK_PASS,
    MT_WORK_FULL,
    MT_WORK_WEIGHTS,
    MT_WORK_BOUNDS
} mt_work_kind;

/* All zero is idle. It must not be moved. */
typedef struct {
    mt_subject subject; /* its graph is retained */
    bool wants_weights, wants_passes, wants_bounds;
    bool stopped; /* by the user, or by `failure`: no long scan is begun */
    mt_error failure;

    const mt_findings *findings; /* the best so far, or NULL */
    bool complete;               /* they are those of all rules */
    mt_last_check quick, full;
    mt_weight_table *weights;
    mt_bound_table *bounds; /* or NULL */
    mt_arena pass_arena;
    MT_LIST(mt_pass_count) passes;

    mt_task task;
    struct {
        mt_work_kind kind;
        bool stale; /* the subject has changed since it began */
        mt_subject subject;
        const mt_findings *previous;
        mt_findings *findings;
        mt_weight_table *weights;
        mt_bound_table *bounds;
        size_t pass, sites, skipped;
        char *line;
    } work;
} mt_analysis;

/* Forgets what was known, if the subject is another. True if it was. One without a graph ends the work. */
bool mt_analysis_set(mt_analysis *analysis, mt_subject subject);

/* Takes the lines of the passes to count, one for each pass. They are copied. */
void mt_analysis_count_passes(mt_analysis *analysis, mt_words lines);

/* Collects finished work and begins the next. True if `findings` changed, which frees the ones before. */
bool mt_analysis_step(mt_analysis *analysis);

void mt_analysis_free(mt_analysis *analysis);

#endif
