/* What the file shows of integer quantisation gone wrong. */
#include "core/analysis/quant_data.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/rules/float8/rules.h"

#include <inttypes.h>
#include <math.h>

enum { BLOCK = 1024 };

/* A quantiser that works in f32 stops at the last such number below 2^31. */
static const double i32_limit = 0x1p31 - 128;

static uint64_t count_at_limit(const mt_tensor *codes, uint64_t *first_found)
{
    uint64_t found = 0;
    for (uint64_t first = 0; first < codes->count; first += BLOCK) {
        size_t count = codes->count - first < BLOCK ? (size_t)(codes->count - first) : BLOCK;
        double block[BLOCK];
        mt_tensor_read(codes, first, count, MT_F64, block);
        for (size_t i = 0; i < count; i++)
            if (fabs(block[i]) >= i32_limit && !found++)
                *first_found = first + i;
    }
    return found;
}

/* Narrower codes reach their limits by design. A bias has the scale of a sum, and was not fitted to i32. */
static void check_bias(mt_lint *lint, const mt_value *value)
{
    const mt_tensor *codes = value->tensor;
    if (!codes || codes->dtype != MT_I32 || codes->storage == MT_STORED_SPARSE || mt_tensor_verify(codes))
        return;
    uint64_t first = 0, clipped = count_at_limit(codes, &first);
    if (!clipped)
        return;
    mt_lint_looks_far(lint);
    mt_quant quant;
    if (!mt_quant_of_codes(lint->graph, value, &quant))
        return;
    mt_quant_data data;
    const char *most = mt_quant_read(lint->arena, lint->graph, &quant, &data)
                           ? ""
                           : mt_arena_printf(lint->arena, ", which stands for only %s",
                                             mt_number_text(mt_tensor_at(data.numbers, first)).chars);
    mt_report(
        lint, quant.node, value,
        "'%s', read by %s, has %" PRIu64 " of %" PRIu64 " elements at i32's limit, so they were clipped "
        "(the first at index %" PRIu64 "%s); quantise again with a larger scale for those channels' weights",
        value->name, mt_node_label(lint->arena, lint->graph, quant.node), clipped, codes->count, first, most);
}

const mt_rule mt_rule_quant_clipped = {
    .id = "quant-clipped",
    .severity = MT_WARNING,
    .summary = "A quantised bias sits at its integer limit",
    .help =
        "An i32 bias has the input's scale times the weight's. Where a channel's weights are nearly zero, "
        "that product is so small that the bias does not fit, and the quantiser stores the limit in its "
        "place. The channel's whole output is then wrong.\n\n"
        "Example: a bias of 0.5 under a scale of 1e-12 needs the code 5e11, and i32 ends at 2.1e9.\n\n"
        "The number is no longer in the file. Quantise the original again with a floor under the weights' "
        "scales, or leave that layer wide.",
    .scans_weights = true,
    .check_value = check_bias,
};
