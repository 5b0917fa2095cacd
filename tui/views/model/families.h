/* Families of inputs or of outputs, such as a decoder's cache: many of one type, whose names are the same up
 * to their first digit. */
#ifndef MT_VIEWS_MODEL_FAMILIES_H
#define MT_VIEWS_MODEL_FAMILIES_H

#include "core/graph/graph.h"

enum { MT_SMALLEST_FAMILY = 6 };

typedef MT_LIST(const mt_value *) mt_port_values;

/* A scope's outputs, or those of its inputs that are no weights. */
mt_port_values mt_ports_of(mt_arena *arena, const mt_graph *graph, const mt_scope *scope, bool outputs);

size_t mt_family_stem(const mt_value *port); /* the length of what their names share; 0 for none */
bool mt_same_family(const mt_value *a, const mt_value *b); /* either may be NULL */

/* For each port: the size of its family if it is the first of one, 0 if it is a later one, else 1. */
const uint32_t *mt_family_sizes(mt_arena *arena, mt_port_values ports);

#endif
