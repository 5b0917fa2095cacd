/* One run of `quantize` or `fp8-quantize`. All sites are decided first, because the opset rises only if one
 * is taken; then they are fitted to the inputs, and last they are written. */
#ifndef MT_QUANTIZE_JOB_H
#define MT_QUANTIZE_JOB_H

#include "passes/pass.h"
#include "passes/rewrites/quantize/coding.h"

typedef struct {
    mt_value_id value;
    mt_scheme scheme;
    mt_id_list products; /* whose weight it is */
    bool is_looked_up;
    bool gathers_codes;   /* its Gathers become GatherBlockQuantized */
    const uint8_t *bytes; /* fitted codes and scales, or NULL */
} mt_weight_site;

typedef struct {
    mt_node_id node;
    uint32_t slot;
    mt_dtype dtype;
    double scale, zero_point;
    bool may_fuse; /* with its weight, into an integer product */
} mt_activation_site;

typedef struct {
    mt_rewrite *rw;
    const mt_format *format;
    bool standard; /* plain QuantizeLinear and DequantizeLinear, whatever ONNX Runtime makes of them */
    MT_LIST(mt_weight_site) weights;
    MT_LIST(mt_activation_site) activations;
    mt_id_list products; /* the nodes whose operands change */
} mt_quantize_job;

extern const mt_pass mt_pass_quantize, mt_pass_fp8_quantize;

/* "saves 3 kB" */
const char *mt_saving_text(mt_arena *arena, const mt_scheme *scheme);
void mt_take_weight(mt_quantize_job *job, mt_weight_site site);
void mt_note_saving(const mt_quantize_job *job);

/* Skips a product whose weight reaches it through more than a Transpose. */
void mt_skip_indirect_weight(mt_rewrite *rw, const mt_node *product);

/* Gives the site its scale for values from `low` to `high`. NULL, or what is wrong with them. */
const char *mt_scale_activation(mt_arena *arena, mt_dtype element, double low, double high, bool pow2,
                                mt_activation_site *site);

/* By --inputs or --fitted: fills the weights' `bytes`, and with --activations adds those sites. */
mt_status mt_fit_sites(mt_quantize_job *job, mt_error *err);

/* Whether ONNX Runtime's integer product can take this weight, and so its 16-bit sums must hold. */
bool mt_fuses_as_integers(const mt_quantize_job *job, const mt_node *product, const mt_value *weight);

/* Raises the opset as far as the sites need. */
mt_status mt_admit_sites(const mt_quantize_job *job, mt_error *err);

void mt_write_sites(const mt_quantize_job *job);

#endif
