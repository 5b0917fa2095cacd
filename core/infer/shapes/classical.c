/* The operators of ai.onnx.ml, those on text, and those for training. */
#include "core/infer/shapes/table.h"

#define TRAINING "ai.onnx.preview.training"

static mt_dim length_of(const mt_inference *it, const char *name)
{
    const mt_attr *attr = mt_node_attr(it->node, name);
    return attr && !attr->ref && attr->count ? mt_dim_of(attr->count) : MT_ANY_DIM;
}

static bool has_attr(const mt_inference *it, const char *name)
{
    const mt_attr *attr = mt_node_attr(it->node, name);
    return attr && (attr->count || attr->ref || attr->kind == MT_ATTR_TENSOR);
}

/* A one-dimensional input is a single row. */
static mt_dim row_count(const mt_inference *it)
{
    return mt_type_rank(mt_input_type(it, 0)) == 1 ? mt_dim_of(1) : mt_input_dim(it, 0, 0);
}

static mt_dtype label_type(const mt_inference *it)
{
    if (it->has_references)
        return MT_UNKNOWN;
    return has_attr(it, "classlabels_strings") ? MT_STRING : MT_I64;
}

static void per_element(mt_inference *it)
{
    mt_give_shape_of_input(it, 0, 0);
}

static void classifier(mt_inference *it)
{
    mt_give_dtype(it, 0, label_type(it));
    mt_give_shape(it, 0, MT_SHAPE(row_count(it)));
    mt_give_shape(it, 1, MT_SHAPE(row_count(it), MT_ANY_DIM));
}

static void regressor(mt_inference *it)
{
    mt_dim targets = mt_dim_better(mt_attr_dim(it, "n_targets"), mt_attr_dim(it, "targets"));
    mt_give_shape(it, 0, MT_SHAPE(row_count(it), targets));
}

/* Strings become numbers, and numbers strings. */
static void swap_categories(mt_inference *it)
{
    mt_dtype from = mt_type_dtype(mt_input_type(it, 0));
    if (from == MT_STRING || from == MT_I64)
        mt_give_dtype(it, 0, from == MT_STRING ? MT_I64 : MT_STRING);
    per_element(it);
}

static void label_encoder(mt_inference *it)
{
    const mt_attr *values = mt_node_attr(it->node, "values_tensor");
    if (it->op->since == 1)
        swap_categories(it);
    else if (it->has_references)
        return;
    else if (values && values->kind == MT_ATTR_TENSOR && values->tensor)
        mt_give_dtype(it, 0, values->tensor->dtype);
    else if (has_attr(it, "values_strings"))
        mt_give_dtype(it, 0, MT_STRING);
    else if (has_attr(it, "values_int64s"))
        mt_give_dtype(it, 0, MT_I64);
    else if (has_attr(it, "values_floats"))
        mt_give_dtype(it, 0, MT_F32);
    per_element(it);
}

static void one_hot_encoder(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_shape_push(&shape, mt_dim_better(length_of(it, "cats_int64s"), length_of(it, "cats_strings")));
    mt_give_shape(it, 0, shape);
}

/* Runtimes differ on whether a one-dimensional input gains an axis. */
static void array_feature_extractor(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0), indices = mt_input_dims(it, 1);
    mt_shape_set(&shape, -1, mt_shape_product(&indices, 0, indices.rank));
    if (shape.rank > 1)
        mt_give_shape(it, 0, shape);
}

static void cast_map(mt_inference *it)
{
    mt_dtype dtype = mt_attr_is(it, "cast_to", "TO_STRING") ? MT_STRING : MT_F32;
    if (!it->has_references)
        mt_give_dtype(it, 0, mt_attr_is(it, "cast_to", "TO_INT64") ? MT_I64 : dtype);
}

static void dict_vectorizer(mt_inference *it)
{
    mt_give_dtype(it, 0, mt_type_leaf(mt_input_type(it, 0)));
}

static void zip_map(mt_inference *it)
{
    mt_type scores = {MT_MAP, label_type(it), MT_RANK_UNKNOWN, .inner = mt_pool_tensor(it->pool, MT_F32)};
    mt_give_type(it, 0, mt_pool_wrap(it->pool, MT_SEQUENCE, mt_pool_add(it->pool, &scores)));
}

static void give_last_axis(mt_inference *it, mt_dim size)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_shape_set(&shape, -1, size);
    mt_give_shape(it, 0, shape);
}

static void string_normalizer(mt_inference *it)
{
    give_last_axis(it, MT_ANY_DIM);
}

static void tf_idf_vectorizer(mt_inference *it)
{
    const mt_attr *places = mt_node_attr(it->node, "ngram_indexes");
    int64_t last = MT_DIM_UNKNOWN;
    for (size_t i = 0; places && !places->ref && places->kind == MT_ATTR_INTS && i < places->count; i++)
        last = places->ints[i] > last ? places->ints[i] : last;
    give_last_axis(it, mt_dim_add(mt_dim_of(last), mt_dim_of(1)));
}

/* After the rate and the step come groups of inputs: tensors, gradients, then states. All but the gradients
 * come out again. */
static void update(mt_inference *it, size_t groups)
{
    size_t tensors = it->node->input_count > 2 ? (it->node->input_count - 2) / groups : 0;
    for (size_t slot = 0; slot < it->node->output_count; slot++) {
        const mt_type *type = mt_input_type(it, 2 + slot + (slot < tensors ? 0 : tensors));
        mt_give_type(it, slot, mt_pool_without_elements(it->pool, type));
    }
}

static void update_with_one_state(mt_inference *it)
{
    update(it, 3);
}

static void update_with_two_states(mt_inference *it)
{
    update(it, 4);
}

static void gradient(mt_inference *it)
{
    for (size_t slot = 0; slot < it->node->output_count; slot++)
        mt_give_type(it, slot, mt_pool_without_elements(it->pool, mt_input_type(it, slot)));
}

const mt_shape_row mt_shapes_classical[] = {
    {MT_ML, "Binarizer Imputer Normalizer Scaler", per_element},
    {MT_ML, "LinearClassifier SVMClassifier TreeEnsembleClassifier", classifier},
    {MT_ML, "LinearRegressor SVMRegressor TreeEnsemble TreeEnsembleRegressor", regressor},
    {MT_ML, "CategoryMapper", swap_categories},
    {MT_ML, "LabelEncoder", label_encoder},
    {MT_ML, "OneHotEncoder", one_hot_encoder},
    {MT_ML, "ArrayFeatureExtractor", array_feature_extractor},
    {MT_ML, "CastMap", cast_map},
    {MT_ML, "DictVectorizer", dict_vectorizer},
    {MT_ML, "ZipMap", zip_map},
    {"", "StringNormalizer", string_normalizer},
    {"", "TfIdfVectorizer", tf_idf_vectorizer},
    {TRAINING, "Adagrad Momentum", update_with_one_state},
    {TRAINING, "Adam", update_with_two_states},
    {TRAINING, "Gradient", gradient},
    {0},
};
