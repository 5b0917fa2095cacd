/* What the files of the search for f16 and bf16 share. Each trial ends in `convert --all --keep NODES`. */
#ifndef MT_TUNE_HALF_SEARCH_H
#define MT_TUNE_HALF_SEARCH_H

#include "passes/hazards/chains.h"
#include "passes/measure/blame/keep.h"
#include "passes/measure/tune/trials.h"

#define MT_MOST_BLAME 1e3 /* stands for inf, so that it can be divided */

/* The most that is kept wide for a margin alone: a twentieth of the nodes, or a fortieth of the weights. */
#define MT_PRICE_OF_MARGIN 0.05

#define MT_ASKED_FOR "--keep asks for it"

/* Wide nodes that will be narrowed together, to see whether they can be. */
typedef struct {
    mt_id_list nodes;
    double promise; /* roughly, the chance that they can */
    double gain;    /* their costs */
} mt_wide_group;

#define MT_LIKELY 1.0
#define MT_UNLIKELY 0.05

typedef struct {
    uint64_t key; /* of the set of wide nodes */
    double error;
} mt_miss;

typedef struct {
    mt_trials *trials;
    mt_arena *arena;
    const mt_graph *graph;
    const mt_tune_options *options;
    double tolerance;
    mt_id_list order;    /* each node after those that it reads from */
    mt_keep keep;        /* all that was ever widened */
    size_t grouped;      /* how many of those are in a candidate, or must stay */
    mt_keep pins;        /* those that must stay */
    size_t pinned;       /* how many of those are in `keep` */
    mt_chains *masks;    /* NULL until the first trial has run */
    const char *clamped; /* the fills that trials move into range first, as a NODES word; or NULL */
    mt_hazards hazards;
    const mt_chains *hazard_chains;
    mt_chains *squares;
    bool stores_narrow;  /* the weights of wide nodes, as with `convert --compute-wide` */
    const double *costs; /* by node */
    bool *is_precaution; /* by node: pinned for a twin's sake, so its weights are stored narrow */
    bool *narrowed;      /* by node: it was narrowed back */
    double *blame;       /* by node: from the last failed trial in which it was narrow */
    const char **proofs; /* by node: what narrowing it did */
    MT_LIST(mt_wide_group) candidates;
    MT_LIST(mt_miss) misses;
    const mt_measurement *seen; /* of the last trial that ran, until the next */
    bool was_accepted;          /* what mt_tuner_try last tried */
    bool is_hopeless;           /* a kernel that is wrong in f32 spoils the outputs */
} mt_tuner;

/* ---- attempts.c */

/* Converts with the nodes that are wide now, and measures. The trial is accepted if it is safe and its error
 * is no more than `bar`. Nothing is run if just these nodes have missed that before. */
mt_status mt_tuner_try(mt_tuner *s, double bar, double *error, mt_error *err);
bool mt_tuner_has_missed(const mt_tuner *s, double bar);

/* For a plan with the nodes that are wide now. */
void mt_tuner_give_reasons(const mt_tuner *s, mt_plan *plan);

double mt_tuner_cost(const mt_tuner *s, const uint32_t *nodes, size_t count);
bool mt_tuner_is_wide(const mt_tuner *s, mt_node_id node);
void mt_tuner_set_narrowed(mt_tuner *s, mt_id_list nodes, bool narrowed);

uint64_t mt_float_elements(const mt_value *weight); /* 0 for any other value */
mt_narrowness mt_narrowness_of(const mt_graph *graph, mt_dtype narrow);

/* The error that the node adds in `seen` and that reaches an output. */
double mt_tuner_harm(const mt_tuner *s, mt_node_id node);

/* In place, the highest score first. */
void mt_tuner_sort(mt_tuner *s, mt_id_list nodes, const double *scores_by_node);

/* ---- pins.c */

/* Before the first trial: what the user asks for, and the hazards that these inputs do not reach. */
mt_status mt_tuner_start_pins(mt_tuner *s, mt_error *err);

/* After each: the hazards that samples cannot clear, and all around a value that lacks headroom in `seen`.
 * Says whether any of that was narrow. */
bool mt_tuner_pin_unsafe(mt_tuner *s);

bool mt_tuner_can_stay_wide(const mt_tuner *s, const mt_value *value);
void mt_tuner_pin_around(mt_tuner *s, const mt_value *value,
                         const char *reason); /* its producer and readers */

/* Whether narrowing back must leave it alone. */
bool mt_tuner_is_pinned(const mt_tuner *s, mt_node_id node);

/* ---- twins.c */

/* Pins, in every layer, what `seen` shows to overflow in any. */
void mt_tuner_pin_twins(mt_tuner *s);

/* ---- masks.c */

bool mt_tuner_can_clamp(const mt_tuner *s, const mt_hazard *hazard);
bool mt_tuner_keep_masks(mt_tuner *s);                      /* says whether any of their nodes was narrow */
mt_status mt_tuner_clamp_masks(mt_tuner *s, mt_error *err); /* the search's last trial, if any */

/* ---- provider.c */

/* Pins the nodes that a provider gets wrong only when they are narrow, and notes the others in `seen`. */
void mt_tuner_heed_provider(mt_tuner *s, mt_measurement *seen);

/* ---- widening.c */

mt_status mt_tuner_widen(mt_tuner *s, mt_error *err);

/* ---- narrowing.c */

/* What was widened since the last call becomes a candidate. */
void mt_tuner_close_group(mt_tuner *s, double promise);
mt_status mt_tuner_narrow(mt_tuner *s, mt_error *err);

/* ---- budget.c */

/* By node: what keeping it wide costs. All the nodes together cost 1, and all the weights 2 more. */
const double *mt_costs_of_width(mt_arena *arena, const mt_graph *graph, bool stores_narrow);

/* Keeps the cheapest nodes that should leave no more than the part `allowed` of `seen`'s squared error. */
void mt_tuner_keep_within(mt_tuner *s, double allowed);

#endif
