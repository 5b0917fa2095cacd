#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/verify.h"
#include "passes/rewrites/manual/manual.h"

#include <string.h>

enum { MOST_AXES = 32 };

typedef struct {
    const mt_value *input;
    const mt_type *old, *new;
    bool narrows; /* all that the model took for granted still holds: only symbols and unknown sizes change */
} reshaping;

static mt_status parse_dim(mt_arena *arena, const char *text, const mt_dim *old, mt_dim *out, mt_error *err)
{
    *out = (mt_dim){.size = MT_DIM_UNKNOWN};
    if (strcmp(text, "_") == 0 && old)
        *out = *old;
    else if (!strchr("_+-.0123456789", *text) || (*text == '_' && text[1]))
        out->name = strcmp(text, "?") == 0 ? NULL : mt_arena_strdup(arena, text);
    else if (!mt_parse_int(text, &out->size) || out->size < 0)
        return mt_fail(err, MT_ERR_USAGE,
                       "'%s' is not a size, a name or ?, nor a _ for an axis that the input has", text);
    return MT_OK;
}

/* A symbol that stood on two axes says that they are equal. */
static bool only_narrows(const mt_type *old, const mt_type *new)
{
    bool narrows = old->rank == new->rank || old->rank == MT_RANK_UNKNOWN;
    for (int32_t i = 0; narrows && i < old->rank; i++) {
        narrows = old->dims[i].size == MT_DIM_UNKNOWN || old->dims[i].size == new->dims[i].size;
        for (int32_t k = 0; narrows && old->dims[i].name && k < i; k++)
            narrows = !mt_dim_equal(old->dims[i], old->dims[k]) || mt_dim_equal(new->dims[i], new->dims[k]);
    }
    return narrows;
}

static mt_status read_request(const mt_rewrite *rw, reshaping *out, mt_error *err)
{
    mt_port_list named;
    MT_TRY(mt_operand_ports(rw, "INPUT", MT_INPUTS, &named, err));
    if (named.count != 1)
        return mt_fail(err, MT_ERR_USAGE, "name one input, not %zu; those that share a symbol follow it",
                       named.count);
    const mt_value *input = mt_graph_value(rw->graph, named.items[0].value);
    const mt_type *old = input->declared;
    if (input->is_initializer)
        return mt_fail(err, MT_ERR_MODEL, "'%s' is a weight that is listed as an input; see set-value",
                       input->name);
    if (mt_type_dtype(old) == MT_UNKNOWN)
        return mt_fail(err, MT_ERR_MODEL, "'%s' is not declared as a tensor", input->name);

    mt_words items = mt_operand_items(rw, "DIMS");
    mt_dim dims[MOST_AXES];
    if (items.count > MOST_AXES)
        return mt_fail(err, MT_ERR_LIMIT, "the shape is beyond the limit of %d axes", MOST_AXES);
    if (old->rank != MT_RANK_UNKNOWN && (size_t)old->rank != items.count)
        return mt_fail(err, MT_ERR_USAGE, "'%s' is %s: give %d dimension%s, not %zu", input->name,
                       mt_shape_text(rw->scratch, old), old->rank, mt_plural((uint64_t)old->rank),
                       items.count);
    mt_arena *arena = mt_edit_arena(rw->edit);
    for (size_t i = 0; i < items.count; i++)
        MT_TRY(parse_dim(arena, items.items[i], old->rank > 0 ? &old->dims[i] : NULL, &dims[i], err));
    const mt_type *new = mt_type_tensor(arena, old->dtype, (int32_t)items.count, dims);
    *out = (reshaping){input, old, new, only_narrows(old, new)};
    return MT_OK;
}

/* What a symbol of the input becomes, wherever it stands. Elsewhere it stays if it merely becomes unknown. */
static mt_dim replaced(const reshaping *r, mt_dim dim)
{
    for (int32_t i = 0; dim.name && i < r->old->rank; i++)
        if (mt_dim_equal(r->old->dims[i], dim) && (r->new->dims[i].name || r->new->dims[i].size >= 0))
            return r->new->dims[i];
    return dim;
}

static bool is_model_input(const mt_value *value)
{
    return value->is_input && value->scope == MT_MAIN;
}

/* The declaration with its symbols replaced, and with what `inferred` knows better. Where the change is more
 * than a narrowing, what inference cannot confirm is given up. */
static const mt_type *redeclared(mt_arena *arena, const reshaping *r, const mt_value *value,
                                 const mt_type *inferred)
{
    const mt_type *declared = value->declared;
    int32_t rank = mt_type_rank(declared);
    if (value == r->input)
        return r->new;
    if (rank < 1 || value->tensor || declared->kind != MT_TENSOR)
        return declared;
    mt_type *type = (mt_type *)mt_type_tensor(arena, declared->dtype, rank, declared->dims);
    mt_dim *dims = (mt_dim *)type->dims;
    for (int32_t i = 0; i < rank; i++) {
        mt_dim known =
            inferred && mt_type_rank(inferred) == rank ? inferred->dims[i] : (mt_dim){.size = MT_DIM_UNKNOWN};
        dims[i] = replaced(r, dims[i]);
        if (!is_model_input(value) && (known.size != MT_DIM_UNKNOWN || !r->narrows))
            dims[i] = (mt_dim){known.size, known.name ? mt_arena_strdup(arena, known.name) : NULL};
    }
    return type;
}

/* What follows from the inputs alone, once they are declared anew. */
static const mt_graph *try_out(mt_rewrite *rw, const reshaping *r)
{
    mt_edit *edit = mt_edit_begin(rw->scratch, rw->graph);
    MT_EACH_VALUE (value, rw->graph)
        if (is_model_input(value))
            mt_edit_declare(edit, value->id, redeclared(mt_edit_arena(edit), r, value, NULL));
    return mt_infer_from_inputs_alone(rw->scratch, mt_graph_owned_by(rw->scratch, mt_edit_finish(edit)));
}

/* An exporter that saw a fixed size may have written it into a Reshape. A symbol hides that; twice the size
 * shows it. The other inputs that have a symbol of the same name take that size too. */
static const char *fixed_inside(mt_rewrite *rw, const reshaping *r)
{
    mt_dim dims[MOST_AXES], named[MOST_AXES];
    bool frees = false;
    for (int32_t i = 0; i < r->old->rank; i++) {
        int64_t was = r->old->dims[i].size;
        bool freed = was > 0 && was < INT32_MAX && r->new->dims[i].size == MT_DIM_UNKNOWN;
        dims[i] = freed ? (mt_dim){.size = 2 * was} : r->new->dims[i];
        named[i] = freed ? r->new->dims[i] : r->old->dims[i];
        frees |= freed;
    }
    if (!frees)
        return NULL;
    reshaping probe = {r->input, mt_type_tensor(rw->scratch, r->old->dtype, r->old->rank, named),
                       mt_type_tensor(rw->scratch, r->old->dtype, r->old->rank, dims)};
    const mt_graph *graph = try_out(rw, &probe);
    MT_EACH_NODE (node, graph) {
        const char *misfit = mt_shape_error_of(graph, node);
        if (misfit && !mt_shape_error_of(rw->graph, mt_graph_node(rw->graph, node->id)))
            return mt_arena_printf(rw->scratch, "with '%s' as %s, %s", r->input->name,
                                   mt_shape_text(rw->scratch, probe.new),
                                   mt_misfit_text(rw->scratch, graph, node, misfit));
    }
    return NULL;
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    reshaping r;
    MT_TRY(read_request(rw, &r, err));
    if (mt_type_equal(r.old, r.new) ||
        !mt_site_at_value(rw, r.input, "the input '%s': %s -> %s", r.input->name,
                          r.old->rank < 0 ? "any shape" : mt_shape_text(rw->scratch, r.old),
                          mt_shape_text(rw->scratch, r.new)))
        return MT_OK;
    const char *fixed = fixed_inside(rw, &r);
    if (fixed)
        MT_TRY(mt_report_misfit(rw, fixed, err));

    const mt_graph *inferred = try_out(rw, &r);
    size_t followers = 0;
    MT_EACH_VALUE (value, rw->graph) {
        if (!value->declared || mt_graph_scope(rw->graph, value->scope)->root != MT_MAIN)
            continue;
        const mt_type *type =
            redeclared(mt_edit_arena(rw->edit), &r, value, mt_graph_value(inferred, value->id)->type);
        followers += value != r.input && is_model_input(value) && !mt_type_equal(type, value->declared);
        mt_edit_declare(rw->edit, value->id, type);
    }
    if (followers)
        mt_rewrite_note(rw, "the change reaches %zu more input%s with the same symbols", followers,
                        mt_plural(followers));
    return mt_check_shapes_fit(rw, err);
}

static const mt_param params[] = {
    {"INPUT", MT_ARG_VALUE, NULL, "an input of the model", .required = true},
    {"DIMS", MT_ARG_TEXT, NULL,
     "for each axis a size, a name, ? for unknown or _ for unchanged, such as 1,_,224,224", .required = true},
    MT_ALLOW_MISFIT,
    {0},
};

const mt_pass mt_pass_set_shape = {
    .name = "set-shape",
    .summary = "Fix, rename or free the dimensions of an input",
    .help = "A symbol that is fixed or renamed changes wherever it stands, in the other inputs too. The "
            "shapes that the "
            "file declares for outputs and inner values follow. Where a size changes or is freed, those that "
            "inference "
            "cannot confirm become unknown. No node changes.\n\n"
            "The edit is refused if known shapes would clash. A size that is freed is tried at twice what it "
            "was, which "
            "shows a Reshape that has the old size written into it.\n\n"
            "  mantissa apply encoder.onnx set-shape input_ids 1,16 -o out.onnx",
    .params = params,
    .run = run,
};
