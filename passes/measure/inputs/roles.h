/* What a model's inputs are for, as exporters' names and GroupQueryAttention's operands show it. */
#ifndef MT_INPUTS_ROLES_H
#define MT_INPUTS_ROLES_H

#include "core/graph/graph.h"

/* In a run, `past` tokens are in the cache and `count` are new. */
typedef enum {
    MT_ROLE_DATA,        /* none of the others */
    MT_ROLE_TOKENS,      /* [batch, count] ids */
    MT_ROLE_EMBEDDINGS,  /* [batch, count, width], in place of ids */
    MT_ROLE_CACHE,       /* takes its output of the run before */
    MT_ROLE_CROSS_CACHE, /* of an encoder's states: takes its output of the FIRST run; later ones are empty */
    MT_ROLE_MASK,        /* [batch, past + count]; 1 shows a token */
    MT_ROLE_OTHER_MASK,  /* over an encoder's tokens or an image: 1 shows, and it is the same in every run */
    MT_ROLE_POSITIONS,   /* [..., count], counting on from the past tokens that the mask shows */
    MT_ROLE_TOKEN_TYPES, /* [batch, count], 0 for a single text */
    MT_ROLE_USE_CACHE,   /* a merged decoder's switch: past > 0 */
    MT_ROLE_PAST_LENGTH, /* past */
    MT_ROLE_TOTAL_LENGTH, /* past + count */
    MT_ROLE_LAST_INDEX,   /* [batch]: past + count - 1 */
} mt_input_role;

/* `input` is one of the main graph's. */
mt_input_role mt_role_of(const mt_graph *graph, const mt_value *input);

/* The input that takes the new tokens, as ids or else as embeddings; the decoder's where a model has an
 * encoder too. NULL if there is none. */
const mt_value *mt_token_input(const mt_graph *graph);

/* The main graph's output that a cache takes in the next run, or NULL. */
const mt_value *mt_cache_output(const mt_graph *graph, const mt_value *cache);

/* The axis along which a cache grows, or -1 if its size is fixed or its rank unknown. */
int32_t mt_cache_axis(const mt_value *cache);

#endif
