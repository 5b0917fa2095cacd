/* Running each sample several times, so that error which builds up shows. The model and the reference each
 * feed their own state back. A decoder takes the reference's greedy token, so both see the same text. */
#ifndef MT_MEASURE_STEPS_H
#define MT_MEASURE_STEPS_H

#include "core/runtime/runtime.h"

enum { MT_MOST_STEPS = 4096 };

/* What the model and the reference share. A run is one step of one sample: sample * count + step. */
typedef struct {
    size_t count;      /* at least 1 */
    const char *state; /* "OUT=IN,...", or NULL */
    bool decodes;
    bool has_cache;        /* otherwise a decoder takes the whole text again at each step */
    const mt_tensor **ids; /* by run: a decoder's tokens. In shared memory, which the reference's job fills */
} mt_steps;

/* How one graph takes them. */
typedef struct {
    mt_samples runs;       /* its inputs; after the first step, those of state only hold a place */
    mt_feedbacks feedback; /* with the positions of its outputs */
    size_t logits;         /* the position of a decoder's */
} mt_stepping;

/* `feeds` are bound to `graph`. With a `count` of 0, each is run once, and nothing is fed back. */
mt_status mt_steps_plan(mt_arena *arena, const mt_graph *graph, mt_samples feeds, size_t count,
                        const char *state, mt_steps *out, mt_error *err);

/* For that graph or one like it, and the same samples bound to it. */
mt_status mt_steps_bind(mt_arena *arena, const mt_steps *steps, const mt_graph *graph, mt_samples feeds,
                        mt_stepping *out, mt_error *err);

/* By position: whether an output is a cache, or is fed back by `stepping`. */
const bool *mt_state_outputs(mt_arena *arena, const mt_graph *graph, const mt_stepping *stepping);

/* These two neither allocate nor unwind. */

/* The greedy token that follows one of `rows` texts, or -1 if `logits` do not hold so many. */
int64_t mt_greedy_token(const mt_tensor *logits, size_t row, size_t rows);

/* Sets the tokens of the run after `run`. */
void mt_steps_choose(const mt_steps *steps, size_t run, const mt_tensor *logits);

/* How many texts a decoder continues in a run. */
size_t mt_steps_rows(const mt_steps *steps, size_t run);

#endif
