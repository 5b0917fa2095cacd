/* What the files of the search share. Every trial is a real conversion, so the model that comes out is one
 * that was measured. */
#ifndef MT_TUNE_SEARCH_H
#define MT_TUNE_SEARCH_H

#include "passes/hazards/chains.h"
#include "passes/measure/blame/keep.h"
#include "passes/measure/reference.h"
#include "passes/measure/tune/tune.h"

#define MT_MOST_BLAME 1e3 /* stands for inf, so that it can be divided */

typedef struct {
    mt_plan *plan;
    mt_measurement *measurement;
} mt_trial;

/* Wide nodes that will be narrowed together, to see whether they can be. */
typedef struct {
    mt_id_list nodes;
    double promise; /* roughly, the chance that they can */
    double gain;    /* their costs */
} mt_tune_node;

#define MT_LIKELY 1.0
#define MT_UNLIKELY 0.05

typedef struct {
    uint64_t key; /* of the set of wide nodes */
    double error;
} mt_miss;

typedef struct {
    mt_arena *arena;
    const mt_graph *graph, *reference;
    const mt_tune_options *options;
    mt_tuning *result;
    mt_reference baseline;
    mt_id_list order;  /* each node after those that it reads from */
    mt_keep keep;      /* all that was ever widened */
    size_t grouped;    /* how many of those are in a candidate, or must stay */
    size_t unmeasured; /* the first so many must stay, as they did not run */
    mt_hazards hazards;
    const mt_chains *hazard_chains;
    const double *costs; /* by node */
    bool *narrowed;      /* by node: it was narrowed back */
    double *blame;       /* by node: from the last failed trial in which it was narrow */
    const char **proofs; /* by node: what narrowing it did */
    MT_LIST(mt_tune_node) candidates;
    MT_LIST(mt_miss) misses;
    mt_trial latest; /* if that missed */
    mt_trial passed, closest;
} mt_tuner;

/* ---- trials.c */

/* Converts with the nodes that are wide now, and measures. The trial goes to `passed`, or else to `latest`.
 * Nothing is run if just these nodes have missed before. */
mt_status mt_tuner_try(mt_tuner *s, double *error, mt_error *err);
bool mt_tuner_has_missed(const mt_tuner *s);

void mt_tuner_retire_latest(mt_tuner *s); /* to `closest`, if it is that */
void mt_tuner_drop_trials(void *search);
size_t mt_tuner_runs_left(const mt_tuner *s);
bool mt_tuner_is_wide(const mt_tuner *s, mt_node_id node);
void mt_tuner_set_narrowed(mt_tuner *s, mt_id_list nodes, bool narrowed);

uint64_t mt_float_elements(const mt_value *weight); /* 0 for any other value */
mt_narrowness mt_narrowness_of(const mt_graph *graph, mt_dtype narrow);

/* Whether the trial's model computes anything in the narrow type. */
bool mt_tuner_narrows(const mt_tuner *s, const mt_trial *trial);

/* The error that the node adds in `latest` and that reaches an output. */
double mt_tuner_harm(const mt_tuner *s, mt_node_id node);

/* In place, the highest score first. */
void mt_tuner_sort(mt_tuner *s, mt_id_list nodes, const double *scores_by_node);

/* ---- widening.c */

/* Before the first trial: finds the file's hazards, and keeps those that these inputs do not reach. */
void mt_tuner_keep_unmeasured(mt_tuner *s);
mt_status mt_tuner_widen(mt_tuner *s, mt_error *err);

/* ---- narrowing.c */

/* What was widened since the last call becomes a candidate. */
void mt_tuner_close_group(mt_tuner *s, double promise);
mt_status mt_tuner_narrow(mt_tuner *s, mt_error *err);

/* ---- shares.c */

/* The part of the outputs' squared error that comes from one reader taking one value rounded. */
typedef struct {
    mt_value_id value;
    mt_node_id reader; /* MT_NONE where the value leaves its scope */
    double part;
} mt_share;

typedef MT_LIST(mt_share) mt_shares;

/* For the outputs beyond `tolerance`. The parts are estimates, and add up to 1. */
mt_shares mt_error_shares(mt_arena *arena, const mt_measurement *measurement, const mt_flow *flow,
                          double tolerance);

/* ---- budget.c */

/* By node: what keeping it wide costs. All the nodes together cost 1, and all the weights 2 more. */
const double *mt_costs_of_width(mt_arena *arena, const mt_graph *graph);

/* Keeps the cheapest nodes that should leave no more than the part `allowed` of `latest`'s squared error. */
void mt_tuner_keep_within(mt_tuner *s, double allowed);

#endif
