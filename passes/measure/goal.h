/* What the user asks of a model: which outputs, by which metric, and how close. */
#ifndef MT_MEASURE_GOAL_H
#define MT_MEASURE_GOAL_H

#include "passes/calibration.h"
#include "passes/measure/metrics.h"

/* All zero asks for no relative L2 error in any output. */
typedef struct {
    mt_metric metric;
    const char *outputs; /* names or globs, with commas; NULL for all, but for kl and top1 not the state */
    double tolerance;    /* for every sample */
    double headroom;     /* how many times over a narrow value should fit its type */
} mt_goal;

struct mt_measurement;

/* Fails on a term that names no output of `graph`. */
mt_status mt_goal_check(mt_arena *arena, const mt_goal *goal, const mt_graph *graph, mt_error *err);

bool mt_goal_judges(mt_arena *arena, const mt_goal *goal, const char *output, bool is_state);

/* The worst judged output's figure for one of the measurement's `by_sample`. l2 and max are those of its
 * worst step; kl and top1 are over the rows of all steps. It is inf if the model lacks a judged output of the
 * reference, and NaN if nothing could be compared. The goal need not be the measurement's own. */
double mt_goal_score(const mt_goal *goal, const struct mt_measurement *measurement, size_t sample);

/* Never for NaN. */
bool mt_goal_is_met(const mt_goal *goal, double score);

/* Whether every judged output is empty in every sample, as a detector's is on noise. That meets no goal. */
bool mt_outputs_are_empty(const struct mt_measurement *measurement);

/* NaN is the worst of all. */
bool mt_score_is_worse(double score, double than);

#endif
