/* What the model holds now where an edit by hand is being typed. `operands` are the words so far that are no
 * options, from the pass's name on; each function is about the one that comes next. */
#ifndef MT_COMMANDS_PRESENT_H
#define MT_COMMANDS_PRESENT_H

#include "core/graph/graph.h"
#include "passes/args.h"

/* The words that could stand there, where the parameter's kind does not tell: attributes, operators. */
mt_words mt_present_choices(mt_arena *arena, const mt_graph *graph, mt_words operands);

/* What it would replace, as it would be typed; NULL if that is nothing, or too long. */
const char *mt_present_value(mt_arena *arena, const mt_graph *graph, mt_words operands);

/* The same for people, or the attributes or inputs to choose from; or NULL. It looks nothing up that takes a
 * search of the model, so it can be asked at each key. */
const char *mt_present_hint(mt_arena *arena, const mt_graph *graph, mt_words operands);

#endif
