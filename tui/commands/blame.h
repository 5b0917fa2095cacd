/* What a measurement says of who is to blame, and of what to do. */
#ifndef MT_COMMANDS_BLAME_H
#define MT_COMMANDS_BLAME_H

#include "tui/commands/command.h"

/* "'y' from Conv 'stem'", or "weight 'w'". */
const char *mt_value_origin(mt_arena *arena, const mt_graph *graph, const mt_value *value);

/* The `top` nodes that do most harm, then the causes and the fix. The measurement is one of mt_measure's. */
void mt_reply_blame(const mt_call *call, const mt_measurement *measurement, size_t top);

#endif
