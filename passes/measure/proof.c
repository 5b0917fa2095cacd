#include "passes/measure/proof.h"

#include "core/analysis/bounds.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "passes/measure/headroom.h"

#include <math.h>
#include <stdlib.h>

mt_bound_table *mt_bound_table_make(const mt_graph *graph)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    uint32_t limit = mt_graph_value_limit(graph);
    mt_scan_weights(graph);
    mt_bounds *bounds = mt_bounds_new(arena, mt_flow_of(arena, graph), (mt_bounds_effort){0});
    mt_bound_table *table = mt_calloc(1, sizeof *table + limit * sizeof *table->by_value);
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, free, table);
    table->limit = limit;
    for (mt_value_id id = 0; id < limit; id++) {
        const mt_value *value = mt_graph_value(graph, id);
        table->by_value[id] =
            mt_compute_type_of(value) && !value->tensor ? (float)mt_bound_of(bounds, value) : NAN;
    }
    mt_cleanup_pop(&cleanup, false);
    mt_scratch_close(&scratch);
    return table;
}

/* A run comes first: what overflowed before a value spoils it, whatever its bound. */
mt_proof mt_proof_of(const mt_bound_table *table, mt_value_id value, const mt_measured *measured)
{
    double bound = value < table->limit ? table->by_value[value] : NAN;
    if (isnan(bound))
        return MT_PROOF_NONE;
    if (measured && (measured->nan || measured->inf || mt_overflows(MT_F16, mt_measured_peak(measured))))
        return MT_PROOF_FAILS;
    return mt_bound_fits(bound, MT_F16)  ? MT_PROOF_PROVED
           : measured && measured->count ? MT_PROOF_SEEN
                                         : MT_PROOF_UNKNOWN;
}

const char *mt_proof_name(mt_proof fit)
{
    static const char *const names[MT_PROOF_COUNT] = {"", "proved", "seen", "unknown", "fails"};
    return names[fit];
}

const char *mt_proof_words(mt_proof fit)
{
    static const char *const words[MT_PROOF_COUNT] = {"", "proved to fit", "seen to fit", "not known to fit",
                                                      "seen not to fit"};
    return words[fit];
}
