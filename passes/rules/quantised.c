/* Quantisation gone wrong: what the file shows, and the rules for what a run does
 * (measure/quantised/causes.c). */
#include "passes/rules/quantised.h"

#include "core/analysis/quant_data.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/rules/groups.h"

#include <inttypes.h>

/* Narrower codes reach their limits by design. A bias has the scale of a sum, and was not fitted to i32. */
static void check_bias(mt_lint *lint, const mt_value *value)
{
    const mt_tensor *codes = value->tensor;
    uint64_t first = 0, clipped = codes ? mt_count_at_i32_limit(codes, &first) : 0;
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
        "(the first at index %" PRIu64 "%s); `restore` takes it back from the original",
        value->name, mt_node_label(lint->arena, lint->graph, quant.node), clipped, codes->count, first, most);
}

const mt_rule mt_rule_quant_clipped = {
    .id = "quant-clipped",
    .severity = MT_WARNING,
    .summary = "A quantiser clips, or a bias sits at its integer limit",
    .help =
        "In a run by `measure`, a quantiser met numbers beyond its range, and lost over 5% of the value by "
        "that. "
        "A range that begins at 0 is taken for a Relu, and one from 0 to 6 for a Clip. `requantize --range` "
        "widens it.\n\n"
        "The file alone shows a clipped bias. An i32 bias has the input's scale times the weight's. Where a "
        "channel's weights are nearly zero, that product is so small that the bias does not fit, and the "
        "quantiser stores the limit in its place: a bias of 0.5 under a scale of 1e-12 needs the code 5e11, "
        "and i32 ends at 2.1e9. The number is no longer in the file; `restore` takes it from the original.",
    .scans_weights = true,
    .check_value = check_bias,
    .check_graph = mt_check_causes,
};

const mt_rule mt_rule_quant_coarse = {
    .id = "quant-coarse",
    .severity = MT_WARNING,
    .summary = "A quantiser leaves some channels with no level to use",
    .help =
        "In a run by `measure`, some channels never reached the first level above 0, because they share a "
        "scale "
        "with much larger ones. A detector's boxes reach 640 and its scores 1, so after a Concat every score "
        "is 0, while the output's relative error stays small.\n\n"
        "It is reported for an output whose parts were joined, or that the original shows to be off. Inside "
        "the model it takes half the channels and 5% of the value. `restore` takes the quantiser out, and "
        "`requantize --bits 16` makes its steps 256 times finer.",
    .check_graph = mt_check_causes,
};

const mt_rule mt_rule_quant_saturated = {
    .id = "quant-saturated",
    .severity = MT_WARNING,
    .summary = "A product of u8 and i8 saturates on this CPU",
    .help =
        "On x86 without VNNI, ONNX Runtime adds each pair of u8 by i8 products in 16 bits: 255 * 127 * 2 "
        "does "
        "not fit. `measure` runs each such operator again with its weight as u8, which is exact, and reports "
        "a difference. On another CPU it finds none.\n\n"
        "`requantize --unsigned` stores the weight so, with the same numbers.",
    .check_graph = mt_check_causes,
};
