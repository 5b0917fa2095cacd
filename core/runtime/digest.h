/* Telling that two jobs compute the same up to a stage, although their values have other names and ids. A
 * digest has 64 bits. It holds within one process, and while the model's files stay mapped. */
#ifndef MT_RUNTIME_DIGEST_H
#define MT_RUNTIME_DIGEST_H

#include "core/runtime/runtime.h"

typedef struct {
    uint64_t state;
    const mt_file *files; /* whose bytes are known by their place, and are not read */
} mt_digest;

void mt_digest_word(mt_digest *digest, uint64_t word);
void mt_digest_number(mt_digest *digest, double number);
void mt_digest_tensor(mt_digest *digest, const mt_tensor *tensor); /* accepts NULL */

/* Follows a job's main graph in running order, and numbers its values as it meets them. */
typedef struct mt_digester mt_digester;

/* The job's inputs, loads, sums and samples are set. */
mt_digester *mt_digester_new(mt_arena *scratch, const mt_graph *graph, const mt_job *job);

/* With its bodies. Adds to the stage's `probes`, in `arena`. */
void mt_digester_add_node(mt_digester *d, const mt_node *node, mt_arena *arena, mt_stage *stage);

/* Sets its `digest`, once it has its outputs. */
void mt_digester_end_stage(mt_digester *d, mt_stage *stage);

#endif
