/* Asking ONNX Runtime whether a result loads, and saying what it answered. JSON: `loads`, which is null if it
 * was not asked, and `load_error`. */
#ifndef MT_COMMANDS_VERIFY_H
#define MT_COMMANDS_VERIFY_H

#include "core/onnx/onnx.h"
#include "tui/commands/command.h"

/* For --verify. A refusal makes the answer no, and it fails if the runtime cannot be asked. */
mt_status mt_verify_export(const mt_call *call, const mt_graph *graph, mt_export_options options, bool *loads,
                           mt_error *err);

/* For a search that is about to say yes. A refusal makes the answer no, unless the runtime refuses the plan's
 * base too. It is not asked about a `target` that it has no kernels for. Fails only if it is cancelled. */
mt_status mt_verify_proposal(const mt_call *call, const mt_plan *plan, mt_dtype target, mt_error *err);

#endif
