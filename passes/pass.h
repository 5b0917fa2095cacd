/* Passes, and the frame around them.
 *
 * A pass reads a snapshot and, for each place that it would change, asks mt_site first. The answer is no
 * where the user has left that site, and the pass must give a valid model whatever the answers are. Preview,
 * apply and every change of mind are thus one thing: a run that gives a plan. */
#ifndef MT_PASSES_PASS_H
#define MT_PASSES_PASS_H

#include "core/graph/edit.h"
#include "passes/args.h"
#include "passes/fits.h"

typedef struct mt_pass mt_pass;

/* A place that a pass changes, or a candidate that it refused. */
typedef struct {
    mt_node_id node;       /* in `graph`; MT_NONE where the site is an input, a weight or the whole model */
    mt_value_id value;     /* or MT_NONE */
    const mt_graph *graph; /* the plan's base, or a snapshot between that and its result */
    const char *reason;
    bool left; /* by the user */
} mt_site;

/* What a pass has learnt by running the model. Plans that share one are made one at a time. */
typedef struct {
    mt_arena arena;
    void *state; /* the pass's own */
    _Atomic unsigned holders;
} mt_study;

typedef struct mt_plan {
    mt_arena arena;
    const mt_pass *pass;
    mt_args args;
    const mt_graph *base, *result; /* the same when nothing changes */
    MT_LIST(mt_site) sites, skipped;
    mt_words notes;                        /* what the user should know beyond the sites */
    MT_LIST(const struct mt_plan *) parts; /* of a sequence (sequence.h); none for one pass */
    const char *settled;                   /* see mt_rewrite_settle; or NULL */
    mt_study *study;                       /* or NULL */
    mt_fits fits;                          /* those that the result rests on; they live as long as it */
} mt_plan;

/* What a running pass works with. */
typedef struct {
    const mt_graph *graph; /* to read: it does not change under the pass */
    mt_edit *edit;         /* to write */
    const mt_args *args;
    mt_arena *scratch;   /* freed when the pass ends */
    bool outputs_follow; /* set by a pass that means to change the types of the model's outputs */
    struct mt_run *run;
} mt_rewrite;

struct mt_pass {
    const char *name;
    const char *summary; /* one line */
    const char *help;    /* paragraphs of plain text, unwrapped: what it does, what it refuses, an example */
    const mt_param *params; /* or NULL; every pass also takes mt_pass_common_params */
    mt_status (*run)(mt_rewrite *rw, mt_error *err);
};

/* Records a site, with what will happen there, and says whether to go ahead. One that --only does not cover
 * is refused without a record. A value's site is covered by its producer or any reader, and left by its
 * producer or by a reader that is no site itself. */
bool mt_site_at(mt_rewrite *rw, const mt_node *node, const char *format, ...) MT_PRINTF(3, 4);
bool mt_site_at_value(mt_rewrite *rw, const mt_value *value, const char *format, ...) MT_PRINTF(3, 4);

/* The site of a value that changes for the sake of `nodes`: --only and --leave reach it through any of them.
 */
bool mt_site_at_operand(mt_rewrite *rw, const mt_value *value, mt_id_list nodes, const char *format, ...)
    MT_PRINTF(4, 5);

/* The one site of a pass that changes the whole model or nothing. */
bool mt_site_whole(mt_rewrite *rw, const char *format, ...) MT_PRINTF(2, 3);

/* Records a candidate that the pass refuses, and why. */
void mt_skip(mt_rewrite *rw, const mt_node *node, const char *format, ...) MT_PRINTF(3, 4);
void mt_skip_value(mt_rewrite *rw, const mt_value *value, const char *format, ...) MT_PRINTF(3, 4);

/* What mt_site_at would answer, without a record: for passes that decide on all nodes together. */
bool mt_site_wanted(const mt_rewrite *rw, const mt_node *node);

void mt_rewrite_note(mt_rewrite *rw, const char *format, ...) MT_PRINTF(2, 3);

/* For a pass that needed a run: arguments, quoted, that give the same result without one. They stand for all
 * of its own in a recipe. */
void mt_rewrite_settle(mt_rewrite *rw, const char *arguments);

/* The plan's study: that of the plan which it revises or reuses, or else an empty one. */
mt_study *mt_rewrite_study(mt_rewrite *rw);

/* Adds a copy to the plan's fits, and returns its bytes. The edit must go on to change something. */
const uint8_t *mt_rewrite_keep_fit(mt_rewrite *rw, const mt_fit *fit);

/* For a pass that works in stages: infers types, makes the draft `rw->graph`, and begins another edit. */
void mt_rewrite_stage(mt_rewrite *rw);

/* --only NODES and --leave NODES. */
extern const mt_param mt_pass_common_params[];

/* Runs the pass, infers types and verifies the result: a pass that would add an error fails. `args` is
 * copied. Unwinds are caught. The caller frees *out. */
mt_status mt_plan_make(const mt_graph *graph, const mt_pass *pass, const mt_args *args, mt_plan **out,
                       mt_error *err);

/* The same from words: the pass's name, then its arguments. */
mt_status mt_plan_from_words(const mt_graph *graph, const char *const *words, size_t count, mt_plan **out,
                             mt_error *err);

/* Both, without running the model for what `earlier` (or NULL) has learnt. That is a plan of the same pass
 * with the same --inputs, on a snapshot of the same opened model. */
mt_status mt_plan_make_reusing(const mt_plan *earlier, const mt_graph *graph, const mt_pass *pass,
                               const mt_args *args, mt_plan **out, mt_error *err);
mt_status mt_plan_from_words_reusing(const mt_plan *earlier, const mt_graph *graph, const char *const *words,
                                     size_t count, mt_plan **out, mt_error *err);

/* The same pass again on `base`, leaving the sites whose flag is set (one for each of plan->sites). */
mt_status mt_plan_again(const mt_plan *plan, const mt_graph *base, const bool *left, mt_plan **out,
                        mt_error *err);

void mt_plan_free(mt_plan *plan); /* accepts NULL */

/* Hands the plan to `arena`, which frees it. Returns `plan`. */
mt_plan *mt_plan_owned_by(mt_arena *arena, mt_plan *plan);

size_t mt_plan_taken(const mt_plan *plan); /* sites that are not left */

/* "apply PASS ARGS": the script line that makes the same result from the same base. For a sequence, a line
 * for each part that changes something. */
const char *mt_plan_command(mt_arena *arena, const mt_plan *plan);

/* The lines of a sequence for people: "apply sort; prune". */
const char *mt_command_on_one_line(mt_arena *arena, const char *command);

/* ---- The table. Each family's folder under rewrites/ lists its own passes. */

typedef struct {
    const char *title;
    const mt_pass *const *passes; /* NULL ends it */
} mt_pass_family;

extern const mt_pass_family *const mt_pass_families[]; /* NULL ends it */

const mt_pass *mt_pass_at(size_t index); /* over all families; NULL past the last */
mt_status mt_pass_find(const char *name, const mt_pass **out, mt_error *err);

#endif
