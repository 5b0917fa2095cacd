/* Legal but harmful numerics. Most of these rules put hazards into words (hazard_findings.h); the two that
 * look for damage already done to weights are in damaged_weights.c. */
#include "passes/rules/damaged_weights.h"
#include "passes/rules/groups.h"
#include "passes/rules/hazard_findings.h"

static const mt_rule weight_overflow = {
    .id = "weight-overflow",
    .severity = MT_ERROR,
    .summary = "A weight holds values beyond the target's range",
    .help = "A finite element that rounds past the target's largest value becomes inf or NaN, and clamping "
            "it gives a wrong "
            "answer instead. For example, a BatchNormalization whose variance is 9.8e7 cannot be stored in "
            "f16, which ends at 65504.\n\n"
            "`convert` keeps such a weight wide, with the nodes that depend on its size. For float8, "
            "`fp8-quantize` stores it with a scale.\n\n"
            "Without a target it is a warning, about a weight that the model itself casts to a half type. A "
            "weight that was kept wide among narrow nodes, so that `convert` finds nothing more to narrow "
            "around it, is only a note.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule weight_underflow = {
    .id = "weight-underflow",
    .severity = MT_WARNING,
    .summary = "A weight vanishes in the target, or loses much of itself",
    .help = "Magnitudes up to half of the target's least value (3e-8 in f16) become 0, and those just above "
            "keep only a few bits. "
            "For example, a factor of 1e-9 turns everything that it multiplies into 0.\n\n"
            "A few flushed elements are normal and not reported. The rule fires when half of the elements "
            "that are not zero "
            "are flushed, when a flushed element is a divisor, or when the weight is so small that rounding "
            "changes it by 5% "
            "(12.5% in e4m3, 25% in e5m2).\n\n"
            "`convert` keeps such a weight wide. For float8, `fp8-quantize` stores it with a scale.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule epsilon_lost = {
    .id = "epsilon-lost",
    .severity = MT_WARNING,
    .summary = "A constant that keeps a divisor from zero becomes zero",
    .help = "An epsilon is added to a norm, or bounds it from below, so that a division or a logarithm never "
            "meets 0. "
            "For example, x / max(norm, 1e-12) gives NaN for an all-zero row in f16, where 1e-12 is 0.\n\n"
            "The rule also reads the epsilon attributes of normalisations that compute in their input's "
            "type, and finds "
            "epsilons that an earlier conversion flushed. It finds the other end too: a bound of 1 - 1e-6 on "
            "a probability, which becomes 1, so that 1 - p is 0.\n\n"
            "`convert` keeps the guard and the division wide. `clamp-constants` raises the epsilon instead, "
            "which costs no Casts.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule mask_overflow = {
    .id = "mask-overflow",
    .severity = MT_WARNING,
    .summary = "The fill of an attention mask becomes infinite",
    .help = "Exporters hide positions from a Softmax with a huge negative number. For example, (1 - mask) * "
            "-3.4e38 is "
            "0 * -inf in f16, which is NaN at every position that is not masked.\n\n"
            "Any large number hides a position as well, so `clamp-constants` moves the fill into range.\n\n"
            "A fill that is a weight and overflows the target is an error, reported here in place of "
            "weight-overflow.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule square_overflow = {
    .id = "square-overflow",
    .severity = MT_WARNING,
    .summary = "A sum of squares is computed in a type with a small range",
    .help = "Pow by 2 or Mul(x, x) feeds a sum or a mean, as in a LayerNorm or an RMSNorm that is spelt out. "
            "For example, one "
            "activation of 300 has the square 90000, which is inf in f16; the division by the deviation then "
            "gives 0, so the "
            "result is finite and wrong. A fused normalisation does the same if its stash_type is f16.\n\n"
            "The file cannot tell whether activations get that large; `measure` can. `convert` keeps the "
            "chain wide up to its "
            "square root, and `set-precision` widens it in a model that is narrow already.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule index_precision = {
    .id = "index-precision",
    .severity = MT_WARNING,
    .summary = "Positions or sizes pass through a float that cannot count that far",
    .help = "f16 holds every whole number only up to 2048, and bf16 up to 256. For example, rotary "
            "embeddings cast positions "
            "to float before Sin and Cos: in f16, positions near 6000 fall on multiples of 4, and nothing "
            "overflows to show it.\n\n"
            "The rule follows floats that become indices, shapes, Resize scales or such angles, and float "
            "Ranges and running sums of masks.\n\n"
            "`convert` keeps that arithmetic wide, and `set-precision` widens it in a model that is narrow "
            "already.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule angle_precision = {
    .id = "angle-precision",
    .severity = MT_WARNING,
    .summary = "An angle is computed in a type that cannot hold it",
    .help = "An oscillator adds up its frequency and takes the sine of the sum. For example, after 1024 "
            "radians f16 "
            "holds that phase only to the nearest radian, and a vocoder gives noise.\n\n"
            "The rule also finds Atan(y / x), which is how exporters write atan2: in a quiet part of a "
            "spectrum both "
            "parts become 0, and 0/0 is NaN.\n\n"
            "`convert` keeps that arithmetic wide, and `set-precision` widens it in a model that is narrow "
            "already.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule integer_overflow = {
    .id = "integer-overflow",
    .severity = MT_WARNING,
    .summary = "Large integers are cast to a type with a small range",
    .help =
        "The i32 sums of MatMulInteger are cast to float before their scales are applied, and are far beyond "
        "f16's 65504 until then. So is the count of a tensor's elements, for example the 150528 of one "
        "image, "
        "by which a mean that is spelt out divides.\n\n"
        "`convert` keeps the Cast wide up to the product or the division, and `set-precision` widens it in a "
        "model that is narrow already.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule scale_precision = {
    .id = "scale-precision",
    .severity = MT_WARNING,
    .summary = "A quantisation scale keeps few digits in the target",
    .help =
        "A scale multiplies a whole tensor or channel, so its rounding does not average out. For example, "
        "1e-7 "
        "is 1.2e-7 in f16, and every number that it scales is 19% off.\n\n"
        "The rule fires for scales below a quarter of the type's least normal number (1.5e-5 in f16), on any "
        "operator that takes one. Scales by block are judged by the largest.\n\n"
        "`convert` keeps the operator and its scale wide, and what derives from a result that is all "
        "subnormal.",
    .scans_weights = true,
    .check_graph = mt_report_hazards,
};

static const mt_rule *const rules[] = {
    &weight_overflow, &weight_underflow, &mt_rule_weight_nonfinite, &mt_rule_weight_clamped,
    &epsilon_lost,    &mask_overflow,    &square_overflow,          &index_precision,
    &angle_precision, &integer_overflow, &scale_precision,          NULL,
};

const mt_rule_group mt_rules_numerics = {.title = "Numerics", .rules = rules};
