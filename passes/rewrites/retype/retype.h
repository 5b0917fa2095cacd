/* The engine of `convert` and `set-precision`: gives nodes another float type, with the fewest Casts. */
#ifndef MT_RETYPE_RETYPE_H
#define MT_RETYPE_RETYPE_H

#include "core/backend/backend.h"
#include "passes/hazards/chains.h"
#include "passes/pass.h"

/* A weight of at most this many elements is stored once for each type that is read. A larger one is cast. */
enum { MT_SMALL_WEIGHT = 1024 };

typedef struct {
    mt_dtype target;
    bool whole_model;   /* every node changes but `nodes`; otherwise only they do */
    mt_id_list nodes;   /* each stands for what is in its subgraphs or its function too */
    bool avoid_hazards; /* what the file shows to be unsafe stays, and so may nodes that only move data */
    bool convert_io;    /* the model's inputs and outputs change too: */
    mt_id_list only_io; /* these values, by rising id; all if there are none */
    const mt_backend *backend; /* what fails there stays, and with `avoid_hazards` its long sums; or NULL */
    mt_id_list
        narrow_weights; /* by rising id: stored in the target type, even where their readers stay wide */
} mt_retype_request;

/* Raises the opset where bf16 needs it. Each node that changes is a site, and each that does not is a skip.
 * A change of the whole model is staged, so that `rw->graph` is its result. */
mt_status mt_retype(mt_rewrite *rw, const mt_retype_request *request, mt_error *err);

#endif
