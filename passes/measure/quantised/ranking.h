/* What each quantiser, or each layer of a model in f16 or bf16, does to the outputs when it alone is narrow.
 *
 * Neighbours are tried together first, and only the groups that may hold one of the worst are split. Errors
 * mostly add, so a group's figure is about the most that a member can have. Where members were seen to
 * cancel, more groups are split. */
#ifndef MT_QUANTISED_RANKING_H
#define MT_QUANTISED_RANKING_H

#include "passes/measure/reference.h"
#include "passes/measure/variants.h"

enum { MT_USUAL_RANKED = 10 };

typedef struct {
    mt_node_id node; /* a site (restore.h), or a layer */
    double error;    /* by the goal's metric, on the worst sample */
    uint32_t group;  /* 1 if it was tried alone; else `error` is that of so many together */
} mt_ranked;

typedef struct mt_ranking {
    MT_LIST(mt_ranked) list; /* the worst first */
    bool of_layers;
    bool falls_short; /* together they come to little of the measured error; set by mt_add_ranking */
    size_t trials;
    double runs; /* of the model on each sample, that those amounted to */
    mt_words notes;
} mt_ranking;

/* Ranks the graph of `measurement`, which was made against `baseline`, until the first `wanted` were each
 * tried alone. The rest of the model is wide meanwhile, with the reference's weights. The result lives in
 * `arena`. May unwind. */
mt_status mt_rank(mt_arena *arena, const mt_reference *baseline, const mt_measurement *measurement,
                  size_t wanted, mt_ranking *out, mt_error *err);

/* The same for the baseline's option `ranked`, into measurement->quantised. */
mt_status mt_add_ranking(const mt_reference *baseline, mt_measurement *measurement, mt_error *err);

/* The fewest of the worst that make up `share` of all the effects, which add as squares; for kl, plainly. */
mt_id_list mt_ranking_head(mt_arena *arena, const mt_ranking *ranking, mt_metric metric, double share);

/* ---- What is ranked (candidates.c) */

typedef struct {
    const mt_graph *wide; /* with nothing narrow */
    mt_id_list nodes;     /* in the order in which they take effect */
    mt_variant *changes;  /* by node: what makes it narrow in `wide` */
    mt_id_list exact;     /* others, which hold their few numbers exactly and need no trial */
} mt_candidates;

/* Sets the ranking's `of_layers`, and notes what is left out, in `lasting`. */
mt_status mt_find_candidates(mt_arena *arena, mt_arena *lasting, const mt_reference *baseline,
                             const mt_graph *graph, mt_ranking *ranking, mt_candidates *out, mt_error *err);

#endif
