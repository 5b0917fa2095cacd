/* What both passes do as they decide. */
#include "passes/rewrites/quantize/job.h"

#include "core/analysis/constant.h"
#include "core/analysis/product.h"
#include "core/base/text.h"
#include "core/ops/traits.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/quantize/eligible.h"

#include <math.h>

const char *mt_saving_text(mt_arena *arena, const mt_scheme *scheme)
{
    uint64_t before = mt_tensor_bytes(scheme->weight), after = mt_scheme_bytes(scheme);
    return mt_arena_printf(arena, "%s %s", after > before ? "adds" : "saves",
                           mt_bytes_text(after > before ? after - before : before - after).chars);
}

void mt_take_weight(mt_quantize_job *job, mt_weight_site site)
{
    MT_PUSH(job->rw->scratch, job->weights, site);
    for (size_t i = 0; i < site.products.count; i++)
        MT_PUSH(job->rw->scratch, job->products, site.products.items[i]);
}

void mt_note_saving(const mt_quantize_job *job)
{
    uint64_t before = 0, after = 0;
    size_t count = job->weights.count;
    for (size_t i = 0; i < count; i++) {
        before += mt_tensor_bytes(job->weights.items[i].scheme.weight);
        after += mt_scheme_bytes(&job->weights.items[i].scheme);
    }
    if (count)
        mt_rewrite_note(job->rw, "%zu weight%s from %s to %s", count, count == 1 ? " goes" : "s go",
                        mt_bytes_text(before).chars, mt_bytes_text(after).chars);
}

void mt_skip_indirect_weight(mt_rewrite *rw, const mt_node *product)
{
    const mt_value *operand = mt_product_operand(rw->graph, product, 1);
    const mt_node *source = mt_value_producer(rw->graph, operand);
    const mt_value *stored =
        mt_constant_of(rw->graph, operand, MT_KEEPS_ORDER | MT_CASTS | MT_OR_DEFAULT).source;
    if (stored && stored != operand && mt_is_quantizable_type(mt_value_dtype(stored)))
        mt_skip(rw, product, "its weight '%s' reaches it only through %s", stored->name,
                mt_node_label(rw->scratch, rw->graph, source));
}

const char *mt_scale_activation(mt_arena *arena, mt_dtype element, double low, double high, bool pow2,
                                mt_activation_site *site)
{
    double peak = fmax(-low, high);
    if (!(peak > 0))
        return peak == 0 ? "stays wide: it was all zero in the calibration"
                         : "stays wide: the calibration did not reach it";
    const mt_dtype_info *row = mt_dtype_row(element);
    if (mt_dtype_is_float(element)) {
        site->scale = mt_scale_for(peak, element, site->dtype, pow2);
    } else { /* the levels span the range, and one of them is zero */
        low = fmin(low, 0);
        site->scale = mt_scale_for((fmax(high, 0) - low) * row->max / (row->max - row->lowest), element,
                                   site->dtype, false);
        site->zero_point = fmin(row->lowest - rint(low / site->scale), row->max);
    }
    if (!isfinite(mt_round(site->dtype, peak, MT_OVERFLOW)) ||
        (mt_dtype_is_float(element) ? mt_comes_back_infinite(peak, site->scale, element, site->dtype)
                                    : mt_overflows(site->dtype, peak + site->scale)))
        return mt_arena_printf(arena, "reaches %s, too much for %s", mt_number_text(peak).chars,
                               mt_dtype_name(site->dtype));
    return NULL;
}
