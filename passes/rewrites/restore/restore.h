/* Undoing quantisation, in any spelling. The unit is a site, of which there are three kinds:
 *
 *   - a node that encodes or rounds numbers, with the nodes that decode its codes
 *   - a node that decodes stored codes
 *   - an operator that computes on codes, with its weights and the quantiser of its result
 *
 * Nothing here runs a model. */
#ifndef MT_RESTORE_RESTORE_H
#define MT_RESTORE_RESTORE_H

#include "core/analysis/bounds.h"
#include "core/analysis/quant_round.h"
#include "passes/pass.h"

extern const mt_pass mt_pass_restore, mt_pass_requantize;

/* Every site of the graph, in file order. */
mt_id_list mt_quant_sites(mt_arena *arena, const mt_graph *graph);

/* The sites that a user means by these nodes, in file order. A decoder means its encoder; an encoder that
 * operators on codes read means those too; any other node means the sites of its weights and of its result.
 */
mt_id_list mt_quant_sites_of(mt_arena *arena, const mt_graph *graph, mt_id_list nodes);

/* The other sites that compute on the codes which `site` makes. While any is left, so is the rounding. */
mt_id_list mt_quant_readers(mt_arena *arena, const mt_graph *graph, const mt_node *site);

/* ---- What the original says of a quantised model */

typedef struct mt_origins mt_origins;

/* Costs two matchings of the graphs, and a sample of each weight. Both graphs must outlive `arena`, which
 * must outlive whatever is restored from the result. With a NULL `original`, each weight is the numbers that
 * its codes stand for, and no activation comes back. */
mt_origins *mt_origins_find(mt_arena *arena, const mt_graph *graph, const mt_graph *original);

/* Weights that are restored from now on are copied, so that the result does not depend on the original. */
void mt_origins_copy_weights(mt_origins *origins);

/* The original of stored codes, laid out as the operator on wide numbers takes it. NULL on success, or else
 * why there is none. */
const char *mt_origin_weight(const mt_origins *origins, const mt_quant *quant, const mt_tensor **out);

/* The bounds of the Relu or Clip that a site's encoder or result had absorbed; infinite for none. */
mt_span mt_origin_clamp(const mt_origins *origins, const mt_node *site);

/* ---- Restoring */

/* Why a site cannot be restored, or NULL. */
const char *mt_restore_refusal(mt_arena *arena, const mt_origins *origins, const mt_node *site);

/* A place in a restored graph where one of a site's effects can be put back. */
typedef struct {
    mt_node_id site;
    mt_value_id value;       /* a weight of the main graph, or the output of an Identity */
    const mt_tensor *narrow; /* for a weight, the numbers of its codes; otherwise NULL */
    mt_rounder rounder; /* for the other kind. Its element is MT_UNKNOWN if we cannot follow its scales */
} mt_switch;

typedef MT_LIST(mt_switch) mt_switches;

/* Restores sites that have no refusal, in an edit of the origins' graph. An encoder stays for as long as
 * other operators read its codes. If `switches` is given, it is filled, in `arena`. */
void mt_restore_sites(mt_arena *arena, const mt_origins *origins, mt_edit *edit, mt_id_list sites,
                      mt_switches *switches);

/* The same as a snapshot with its types inferred, which `arena` owns. */
const mt_graph *mt_restored(mt_arena *arena, const mt_origins *origins, mt_id_list sites,
                            mt_switches *switches);

/* The script line that restores these sites from the file `original`. */
const char *mt_restore_command(mt_arena *arena, const mt_graph *graph, mt_id_list sites,
                               const char *original);

/* A DequantizeLinear of the view's codes, which have one scale. */
mt_value_id mt_build_decoder(mt_edit *edit, mt_place place, const mt_quant *quant, const char *hint);

/* ---- Products of u8 and i8, which some CPUs saturate */

/* Whether the node is one, with a constant weight in i8. */
bool mt_multiplies_mixed_signs(const mt_graph *graph, const mt_node *node, mt_quant *weight);

/* Whether the site gives such a weight to a product of an 8-bit activation, which a runtime may fuse. */
bool mt_is_signed_factor(const mt_graph *graph, const mt_node *site, mt_quant *weight);

/* Gives `target`, which is either node or a copy of it, the same numbers as u8. */
void mt_make_weight_unsigned(mt_edit *edit, mt_node_id target, const mt_quant *weight);

#endif
