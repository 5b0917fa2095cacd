/* A long graph repeats itself. Once a stage's names, callback ids and small weights are taken out of its
 * model, repeated stages have the same bytes, and ONNX Runtime loads them once. */
#ifndef MT_RUNTIME_ANONYMOUS_H
#define MT_RUNTIME_ANONYMOUS_H

#include "core/onnx/messages.h"
#include "core/runtime/runtime.h"

typedef struct mt_anonymiser mt_anonymiser;

mt_anonymiser *mt_anonymiser_new(mt_arena *scratch, const mt_graph *graph);

/* Numbers the names and ids in `message`, and puts the real ones into the stage, in `arena`. It has a part of
 * the main graph, without bodies or sparse initializers. Its lists then hold copies, in `passing`. */
void mt_anonymise(mt_anonymiser *a, Onnx__Graph *message, mt_arena *passing, mt_arena *arena,
                  mt_stage *stage);

/* Writes what the runtime said about a stage with its real names. */
void mt_restore_names(const mt_stage *stage, const char *said, char *out, size_t size);

#endif
