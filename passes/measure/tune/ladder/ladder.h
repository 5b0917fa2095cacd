/* What mixing formats and repairing a quantised model share. The model is a list of units, each of which can
 * climb a few rungs: every rung costs more, and leaves less of the unit's harm. Harms are taken to add up,
 * which orders the climbs and guides the search. Only real trials decide. */
#ifndef MT_TUNE_LADDER_H
#define MT_TUNE_LADDER_H

#include "passes/measure/quantised/ranking.h"
#include "passes/measure/tune/trials.h"

enum { MT_MOST_RUNGS = 4 };

typedef struct {
    const char *name; /* what the unit then is: "i8", "restored" */
    double cost;      /* beyond the lowest rung, in bytes or what is deemed worth as many */
    double left;      /* the part of its harm that remains */
} mt_rung;

typedef struct {
    mt_node_id node; /* by which it is shown */
    double harm;     /* on the lowest rung */
    size_t rung_count;
    mt_rung rungs[MT_MOST_RUNGS]; /* the first has no cost, and leaves all */
} mt_unit;

typedef struct mt_ladder mt_ladder;

struct mt_ladder {
    mt_trials *trials;
    MT_LIST(mt_unit) units;
    /* Adds to `sequence` the plans that put each unit on its rung. */
    mt_status (*make)(const mt_ladder *ladder, mt_arena *arena, const uint8_t *rungs, mt_plan *sequence,
                      mt_error *err);
    void *context;
    bool is_repair; /* so a model that meets the goal stays as it is, and no run is spent on the curve */
    const mt_measurement *lowest; /* with every unit on its lowest rung; valid until mt_ladder_climb */
    mt_metric metric;             /* of the harms */
};

/* Tries the lowest rungs, which needs no harms. Says whether to go on. */
mt_status mt_ladder_start(mt_ladder *ladder, bool *climbs, mt_error *err);

/* Ranks the quantisers of `lowest` on its worst samples, with the weights of `original`. From then on,
 * `lowest` is of the arithmetic that the file spells, not of a provider. */
mt_status mt_ladder_rank(mt_ladder *ladder, const mt_graph *original, mt_ranking *out, mt_error *err);

/* An entry's share of its group's effect, in a measure that adds up. It is finite. */
double mt_ladder_harm(const mt_ladder *ladder, mt_ranked entry);

/* Finds the cheapest rungs that meet the tolerance, or the best within the size. */
mt_status mt_ladder_climb(mt_ladder *ladder, mt_error *err);

/* ---- Choosing without a run (choices.c) */

typedef struct {
    uint32_t unit;
    uint8_t from, to;
    double cost, gain;
} mt_climb;

typedef struct {
    const mt_ladder *ladder;
    MT_LIST(mt_climb) climbs; /* the most gain for its cost first */
    uint8_t *rungs;           /* by unit: the last choice */
} mt_chooser;

typedef struct {
    double cost, harm;
} mt_choice;

mt_chooser mt_chooser_new(mt_arena *arena, const mt_ladder *ladder);

/* Takes each climb in turn that still fits. The same choice comes again for its own cost. */
mt_choice mt_choose_within(mt_chooser *chooser, double budget);

/* About the least budget that leaves no more than `harm`. */
double mt_budget_for(mt_chooser *chooser, double harm);

#endif
