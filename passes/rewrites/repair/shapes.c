/* Declared shapes that contradict inference. The new ones come from the model's inputs and weights alone,
 * since any other declaration may be as stale. */
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/type_pool.h"
#include "core/infer/verify.h"
#include "passes/rewrites/repair/repair.h"

#include <assert.h>

/* `declared`, with what `certain` says in place of each part that `inferred` contradicts. `certain` may be
 * NULL. */
static const mt_type *corrected(mt_arena *arena, const mt_type *declared, const mt_type *inferred,
                                const mt_type *certain)
{
    assert(inferred); /* as deep as `declared`, or it would contradict more than a shape */
    mt_type *type = MT_NEW(arena, mt_type);
    *type = *declared;
    if (declared->inner) {
        type->inner = corrected(arena, declared->inner, inferred->inner, certain ? certain->inner : NULL);
        return type;
    }
    bool is_known = certain && mt_type_rank(certain) != MT_RANK_UNKNOWN;
    type->rank = is_known ? certain->rank : inferred->rank;
    mt_dim *dims = MT_NEW_ARRAY(arena, mt_dim, (size_t)type->rank + 1);
    for (int32_t i = 0; i < type->rank; i++) {
        dims[i] = is_known ? certain->dims[i] : MT_ANY_DIM;
        if (dims[i].name) /* it belongs to a snapshot that does not last */
            dims[i].name = mt_arena_strdup(arena, dims[i].name);
        if (declared->rank != type->rank || inferred->rank != type->rank)
            continue;
        mt_dim said = declared->dims[i], found = inferred->dims[i];
        if (said.size <= 0 || !mt_dim_is_number(found) || said.size == found.size)
            dims[i] = said;
    }
    type->dims = dims;
    return type;
}

static const char *shape_text(mt_arena *arena, const mt_type *type)
{
    while (type->inner)
        type = type->inner;
    return mt_shape_text(arena, type);
}

void mt_repair_shapes(mt_rewrite *rw)
{
    const mt_graph *certain = NULL;
    MT_EACH_VALUE (value, rw->graph) {
        const mt_type *found = mt_contradicting_type(rw->scratch, value);
        if (!found)
            continue;
        certain = certain ? certain : mt_infer_from_inputs_alone(rw->scratch, rw->graph);
        const mt_type *known = value->tensor ? found : mt_graph_value(certain, value->id)->type;
        const mt_type *type = corrected(mt_edit_arena(rw->edit), value->declared, found, known);
        if (mt_site_at_value(rw, value, "'%s' is declared as %s instead of %s: %s", value->name,
                             shape_text(rw->scratch, type), shape_text(rw->scratch, value->declared),
                             mt_shape_fits(known, value->declared)
                                 ? "an earlier declaration says otherwise, and nothing shows which is right"
                                 : "that follows from the model's inputs and weights"))
            mt_edit_declare(rw->edit, value->id, type);
    }
    if (certain)
        mt_rewrite_stage(rw);
}
