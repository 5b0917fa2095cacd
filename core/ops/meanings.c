/* The rows of the table of meaning. A name that the schemas lack, or that has two rows, fails an assert. */
#include "core/graph/query.h"
#include "core/ops/traits.h"

#include <string.h>

#define MS "com.microsoft"
#define NCHWC "com.microsoft.nchwc"
#define GRAPHCORE "ai.graphcore"
#define ANY MT_NO_ROLE
#define QUANTISED MT_CODES, MT_SCALE, MT_ZERO_POINT
#define RESULT MT_SCALE, MT_ZERO_POINT

#define TOTAL (MT_SUMS | MT_TOTALS)
#define PRODUCT (MT_SUMS | MT_PRODUCT)
#define CONVOLUTION (PRODUCT | MT_CONVOLVES)
#define NORM (MT_SUMS | MT_SQUARES | MT_NORMALISES)
#define ATTENTION (MT_SUMS | MT_ATTENDS)
#define SQUASH (MT_CURVE | MT_BOUNDED)

static const mt_meaning *scatter_with_reduction(const mt_node *node)
{
    static const mt_meaning adding = {.traits = MT_ADDS | MT_SUMS, .roles = {MT_TERM, MT_INDEX, MT_TERM}};
    static const mt_meaning other = {.traits = MT_UNDESCRIBED, .roles = {ANY, MT_INDEX}};
    const mt_attr *attr = mt_node_attr(node, "reduction");
    const char *reduction = attr ? mt_node_string(node, "reduction", "") : "none";
    return strcmp(reduction, "none") == 0 ? NULL : strcmp(reduction, "add") == 0 ? &adding : &other;
}

static const mt_meaning *resize_without_region(const mt_node *node)
{
    static const mt_meaning first = {.traits = MT_INTERPOLATES, .roles = {MT_FACTOR, MT_SIZE}};
    return node->input_count == 2 ? &first : NULL;
}

/* clang-format off */
const mt_meaning mt_meanings[] = {
    /* ---- Moving data */
    {"", "Identity MemcpyFromHost MemcpyToHost", MT_COPIES, {MT_DATA}},
    {"", "Dropout", MT_COPIES, {MT_DATA, MT_SETTING, MT_SETTING}}, /* as at inference: see mt_node_trains */
    {"", "Reshape", MT_RESHAPES, {MT_DATA, MT_SIZE}},
    {"", "Flatten Squeeze Unsqueeze", MT_RESHAPES, {MT_DATA, MT_SETTING}},
    {MS, "ExpandDims", MT_RESHAPES, {MT_DATA, MT_SETTING}},
    {"", "Transpose DepthToSpace SpaceToDepth ReverseSequence", MT_PERMUTES, {MT_DATA, MT_SETTING}},
    {"", "Expand Tile", MT_REPEATS, {MT_DATA, MT_SIZE, MT_SIZE}},
    {"", "Slice DynamicSlice Split Crop", MT_PICKS, {MT_DATA, MT_SIZE, MT_SIZE, MT_SIZE, MT_SIZE}},
    {"", "Compress", MT_PICKS, {MT_DATA, MT_SETTING}},
    {MS, "UnfoldTensor", MT_PICKS, {MT_DATA}},
    {"", "Gather GatherElements GatherND", MT_LOOKS_UP, {MT_DATA, MT_INDEX}},
    {MS, "GatherND TorchEmbedding", MT_LOOKS_UP, {MT_DATA, MT_INDEX}},
    {"", "Concat", MT_JOINS, {MT_DATA}, .variadic = true},
    {"", "Pad CenterCropPad", MT_PADS, {MT_DATA, MT_SIZE, MT_DATA, MT_SETTING}},
    {MS, "Pad", MT_PADS, {MT_DATA, MT_SIZE, MT_DATA}},
    {"", "Trilu", MT_PADS, {MT_DATA, MT_SETTING}},
    {MS, "Trilu", MT_PADS, {MT_DATA, MT_SETTING}},
    {"", "Where", MT_CHOOSES, {MT_SETTING, MT_DATA, MT_DATA}},
    {"", "Scatter ScatterElements ScatterND", MT_CHOOSES, {MT_DATA, MT_INDEX, MT_DATA},
     .refine = scatter_with_reduction},
    {"", "TensorScatter", MT_CHOOSES, {MT_DATA, MT_DATA, MT_INDEX}},
    {"", "ConstantOfShape", MT_FILLS, {MT_SIZE}},
    {"", "SequenceEmpty", MT_FILLS | MT_SEQUENCES},
    {"", "SequenceConstruct ConcatFromSequence Optional", MT_JOINS | MT_SEQUENCES, {MT_DATA}, .variadic = true},
    {"", "SequenceInsert", MT_JOINS | MT_SEQUENCES, {MT_DATA, MT_DATA, MT_INDEX}},
    {"", "SequenceAt SequenceErase OptionalGetElement", MT_PICKS | MT_SEQUENCES, {MT_DATA, MT_INDEX}},
    {"", "SplitToSequence", MT_PICKS | MT_SEQUENCES, {MT_DATA, MT_SIZE}},
    {"", "Cast CastLike", MT_CASTS, {MT_DATA, MT_UNREAD}},

    /* ---- Element by element */
    {"", "Add Sub Sum Mean", MT_ADDS, {MT_TERM}, .variadic = true},
    {MS, "BiasAdd", MT_ADDS, {MT_TERM}, .variadic = true},
    {GRAPHCORE, "ScaledAdd", MT_ADDS, {MT_TERM, MT_TERM}},
    {"", "Mul Scale", MT_MULTIPLIES, {MT_FACTOR, MT_FACTOR}},
    {GRAPHCORE, "Scale", MT_MULTIPLIES, {MT_FACTOR}},
    {"", "Affine ImageScaler", MT_MULTIPLIES | MT_ADDS, {MT_FACTOR}},
    {"", "Div", MT_DIVIDES, {MT_FACTOR, MT_DIVISOR}},
    {"", "Mod", MT_DIVIDES, {ANY, MT_DIVISOR}},
    {"", "Reciprocal", MT_DIVIDES | MT_POWERS, {MT_DIVISOR}},
    {"", "Pow", MT_POWERS, {ANY, MT_EXPONENT}},
    {"", "Sqrt", MT_POWERS, {MT_RADICAND}},
    {"", "Max", MT_CLAMPS, {MT_LOWER}, .variadic = true},
    {"", "Min", MT_CLAMPS, {MT_UPPER}, .variadic = true},
    {"", "Clip", MT_CLAMPS, {ANY, MT_LOWER, MT_UPPER}},
    {"", "Neg", MT_SIGNS, {MT_FACTOR}},
    {"", "Abs", MT_SIGNS},
    {"", "Relu LeakyRelu PRelu", MT_RECTIFIES},
    {"", "Gelu Swish HardSwish Mish", MT_GATES},
    {MS, "Gelu QuickGelu FastGelu BiasGelu", MT_GATES, {ANY, MT_TERM}},
    {"", "Floor Ceil Round", MT_ROUNDS},
    {"", "Exp Expm1 Sinh Cosh Log1p", MT_EXPONENTIAL},
    {"", "Log", MT_EXPONENTIAL, {MT_LOGARITHM}},
    {"", "Sin Cos", MT_PERIODIC | MT_BOUNDED, .low = -1, .high = 1},
    {"", "Tan", MT_PERIODIC},
    {"", "Tanh Erf Softsign Sign", SQUASH, .low = -1, .high = 1},
    {"", "Sigmoid HardSigmoid", SQUASH, .low = 0, .high = 1},
    {"", "Atan", SQUASH, .low = -1.5708, .high = 1.5708},
    {"", "Asin", SQUASH, {MT_UNIT}, .low = -1.5708, .high = 1.5708},
    {"", "Acos", SQUASH, {MT_UNIT}, .low = 0, .high = 3.1416},
    {"", "Atanh", MT_CURVE, {MT_UNIT}},
    {"", "Acosh Asinh Celu Elu Selu Shrink Softplus ThresholdedRelu ParametricSoftplus ScaledTanh", MT_CURVE},
    {"", "Equal Less LessOrEqual Greater GreaterOrEqual IsInf IsNaN", MT_COMPARES},

    /* ---- Over many elements */
    {"", "ReduceSum ReduceMean", TOTAL | MT_REDUCES, {MT_FACTOR, MT_SETTING}},
    {"", "CumSum", TOTAL | MT_RUNNING, {MT_FACTOR, MT_SETTING}},
    {"", "AveragePool GlobalAveragePool", TOTAL | MT_POOLS, {MT_FACTOR}},
    {NCHWC, "AveragePool GlobalAveragePool", TOTAL | MT_POOLS, {MT_FACTOR}},
    {"", "ReduceMax ReduceMin", MT_EXTREMES | MT_REDUCES, {ANY, MT_SETTING}},
    {"", "MaxPool GlobalMaxPool MaxRoiPool", MT_EXTREMES | MT_POOLS, {ANY, MT_INDEX}},
    {NCHWC, "MaxPool GlobalMaxPool", MT_EXTREMES | MT_POOLS},
    {"", "ReduceSumSquare ReduceL2", MT_SUMS | MT_SQUARES | MT_REDUCES, {ANY, MT_SETTING}},
    {"", "LpPool GlobalLpPool", MT_SUMS | MT_SQUARES | MT_POOLS},
    {"", "ReduceL1 ReduceLogSum ReduceLogSumExp", MT_SUMS | MT_REDUCES, {ANY, MT_SETTING}},
    {"", "LogCumSumExp", MT_SUMS | MT_RUNNING, {ANY, MT_SETTING}},
    {"", "ReduceProd", MT_REDUCES, {ANY, MT_SETTING}},
    {"", "CumProd", MT_RUNNING, {ANY, MT_SETTING}},
    {"", "MatMul", PRODUCT, {MT_FACTOR, MT_FACTOR}},
    {MS, "FusedMatMul TransposeMatMul", PRODUCT, {MT_FACTOR, MT_FACTOR}},
    {"", "Einsum", PRODUCT, {MT_FACTOR}, .variadic = true},
    {"", "Gemm", PRODUCT, {MT_FACTOR, MT_FACTOR, MT_TERM}},
    {"", "GroupedMatMul", PRODUCT, {MT_FACTOR, MT_FACTOR, MT_INDEX, MT_TERM}},
    {"", "Conv ConvTranspose", CONVOLUTION, {MT_FACTOR, MT_FACTOR, MT_TERM}},
    {"", "DeformConv", CONVOLUTION, {MT_FACTOR, MT_FACTOR, ANY, MT_TERM}},
    {MS, "NhwcConv", CONVOLUTION, {MT_FACTOR, MT_FACTOR, MT_TERM}},
    {MS, "FusedConv NhwcFusedConv FusedGemm FusedMatMulActivation GemmFastGelu", MT_SUMS | MT_UNDESCRIBED},
    {"", "LayerNormalization RMSNormalization SimplifiedLayerNormalization GroupNormalization "
         "InstanceNormalization MeanVarianceNormalization", NORM, {ANY, MT_FACTOR, MT_TERM}},
    {"", "LpNormalization", NORM | MT_BOUNDED, .low = -1, .high = 1},
    {"", "BatchNormalization", MT_NORMALISES, {ANY, MT_FACTOR, MT_TERM}},
    {MS, "SkipLayerNormalization SkipSimplifiedLayerNormalization EmbedLayerNormalization GroupNorm "
         "SkipGroupNorm BranchwiseRMSNorm GatedRMSNorm", NORM},
    {"", "LRN", MT_SUMS | MT_SQUARES},
    {"", "Softmax", MT_SUMS | MT_SOFTMAX | MT_BOUNDED, .low = 0, .high = 1},
    {MS, "BiasSoftmax", MT_SUMS | MT_SOFTMAX | MT_BOUNDED, {ANY, MT_MASK}, .low = 0, .high = 1},
    {"", "LogSoftmax SoftmaxCrossEntropyLoss", MT_SUMS | MT_SOFTMAX},
    {"", "Attention", ATTENTION, {ANY, ANY, ANY, MT_MASK}},
    {MS, "Attention DecoderMaskedSelfAttention", ATTENTION, {ANY, ANY, ANY, MT_MASK, ANY, MT_MASK}},
    {MS, "MultiHeadAttention", ATTENTION, {ANY, ANY, ANY, ANY, MT_MASK, MT_MASK}},
    {MS, "DecoderMaskedMultiHeadAttention", ATTENTION, {ANY, ANY, ANY, MT_MASK, MT_MASK}},
    {MS, "LongformerAttention", ATTENTION, {[3] = MT_MASK}},
    {MS, "GroupQueryAttention", ATTENTION, {[5] = MT_INDEX, MT_SIZE, [9] = MT_INDEX, MT_MASK}},
    {MS, "DecoderAttention PackedAttention PackedMultiHeadAttention PagedAttention SparseAttention", ATTENTION},
    {"", "RNN GRU LSTM GRUUnit LinearAttention CausalConvWithState", MT_SUMS | MT_RECURRENT},
    {"", "Resize", MT_INTERPOLATES, {MT_FACTOR, MT_SIZE, MT_SIZE, MT_SIZE}, .refine = resize_without_region},
    {"", "Upsample", MT_INTERPOLATES, {MT_FACTOR, MT_SIZE}},
    {"", "GridSample RoiAlign", MT_INTERPOLATES, {MT_FACTOR, ANY, MT_INDEX}},
    {MS, "GridSample", MT_INTERPOLATES, {MT_FACTOR}},
    {"", "ArgMax ArgMin NonZero Unique NonMaxSuppression EfficientNMS_TRT", MT_DECIDES},
    {"", "Hardmax", MT_DECIDES | MT_BOUNDED, .low = 0, .high = 1},
    {"", "TopK", MT_DECIDES | MT_EXTREMES, {ANY, MT_SIZE}},

    /* ---- Quantised */
    {"", "QuantizeLinear", MT_QUANTISES, {ANY, RESULT}},
    {MS, "QuantizeLinear", MT_QUANTISES, {ANY, RESULT}},
    {"trt", "TRT_FP8QuantizeLinear", MT_QUANTISES, {ANY, MT_SCALE}},
    {"trt", "QuantizeLinear", MT_QUANTISES, {ANY, RESULT}},
    {"trt", "TRT_MXFP8DynamicQuantize TRT_FP4DynamicQuantize", MT_QUANTISES},
    {"trt", "TRT_FP4QDQ", MT_UNDESCRIBED},
    {"", "DynamicQuantizeLinear", MT_QUANTISES},
    {GRAPHCORE, "Pow2ScaleThenCast", MT_QUANTISES, {ANY, MT_EXPONENT}},
    {"", "DequantizeLinear", MT_DEQUANTISES, {QUANTISED}},
    {MS, "DequantizeLinear", MT_DEQUANTISES, {QUANTISED}},
    {"trt", "DequantizeLinear", MT_DEQUANTISES, {QUANTISED}},
    {"trt", "TRT_FP8DequantizeLinear TRT_MXFP8DequantizeLinear", MT_DEQUANTISES, {MT_CODES, MT_SCALE}},
    {GRAPHCORE, "CastThenPow2Scale", MT_DEQUANTISES, {MT_CODES, MT_EXPONENT}},
    {"", "MatMulInteger ConvInteger", MT_ON_CODES | MT_INTEGER_SUMS,
     {MT_CODES, MT_CODES, MT_ZERO_POINT, MT_ZERO_POINT}},
    {MS, "MatMulInteger16", MT_ON_CODES | MT_INTEGER_SUMS, {MT_CODES, MT_CODES}},
    {"", "QLinearMatMul QLinearConv", MT_ON_CODES, {QUANTISED, QUANTISED, RESULT, MT_CODES}},
    {MS, "QLinearConv QLinearAdd QLinearMul", MT_ON_CODES, {QUANTISED, QUANTISED, RESULT, MT_CODES}},
    {MS, "QGemm", MT_ON_CODES, {QUANTISED, QUANTISED, MT_CODES, RESULT}},
    {MS, "QLinearAveragePool QLinearGlobalAveragePool QLinearLeakyRelu QLinearReduceMean QLinearSigmoid "
         "QLinearSoftmax", MT_ON_CODES, {QUANTISED, RESULT}},
    {MS, "QLinearWhere", MT_ON_CODES, {MT_SETTING, QUANTISED, QUANTISED, RESULT}},
    {MS, "QLinearConcat", MT_ON_CODES, {RESULT, QUANTISED, QUANTISED, QUANTISED}},
    {MS, "MatMulIntegerToFloat", MT_ON_CODES,
     {MT_CODES, MT_CODES, MT_SCALE, MT_SCALE, MT_ZERO_POINT, MT_ZERO_POINT, MT_TERM}},
    {MS, "DynamicQuantizeMatMul", MT_ON_CODES, {ANY, QUANTISED, MT_TERM}},
    {MS, "DynamicQuantizeLSTM", MT_ON_CODES | MT_RECURRENT, {ANY, MT_CODES, MT_CODES, [8] = RESULT, RESULT}},
    {MS, "QAttention", MT_ON_CODES | ATTENTION,
     {MT_CODES, MT_CODES, ANY, MT_SCALE, MT_SCALE, MT_MASK, MT_ZERO_POINT, MT_ZERO_POINT}},
    {MS, "MatMulNBits", MT_ON_CODES | MT_BLOCK_SCALED | PRODUCT, {MT_FACTOR, QUANTISED, MT_INDEX, MT_TERM}},
    {MS, "MatMulBnb4", MT_ON_CODES | MT_BLOCK_SCALED | PRODUCT, {MT_FACTOR, MT_CODES, MT_SCALE}},
    {MS, "GatherBlockQuantized", MT_ON_CODES | MT_BLOCK_SCALED, {MT_CODES, MT_INDEX, MT_SCALE, MT_ZERO_POINT}},
    {MS, "GemmFloat8", MT_ON_CODES, {MT_CODES, MT_CODES, MT_TERM, MT_SCALE, MT_SCALE, MT_SCALE}},

    /* ---- The rest */
    {"", "Shape Size", MT_INSPECTS, {MT_UNREAD}},
    {"", "SequenceLength OptionalHasElement", MT_INSPECTS | MT_SEQUENCES, {MT_UNREAD}},
    {"", "Range", MT_COUNTS, {MT_SIZE, MT_SIZE, MT_SIZE}},
    {MS, "Range", MT_COUNTS, {MT_SIZE, MT_SIZE, MT_SIZE}},
    {"", "EyeLike", MT_BOUNDED, {MT_UNREAD}, .low = 0, .high = 1},
    {"", "RandomNormal RandomUniform Multinomial", MT_RANDOM},
    {"", "RandomNormalLike RandomUniformLike", MT_RANDOM, {MT_UNREAD}},
    {"", "Bernoulli", MT_RANDOM | MT_BOUNDED, .low = 0, .high = 1},
    {"", "If Loop Scan SequenceMap", MT_CONTROLS},
    {MS, "BeamSearch GreedySearch Sampling WhisperBeamSearch", MT_CONTROLS},
    {"", "OneHot", MT_UNDESCRIBED, {MT_INDEX, MT_SIZE}},
    {"", "MaxUnpool", MT_UNDESCRIBED, {MT_FACTOR, MT_INDEX, MT_SIZE}},
    {"", "RotaryEmbedding", MT_UNDESCRIBED, {MT_FACTOR, ANY, ANY, MT_INDEX}},
    {MS, "RotaryEmbedding", MT_UNDESCRIBED, {MT_FACTOR, MT_INDEX}},
    {"", "Col2Im DFT", MT_SUMS | MT_UNDESCRIBED, {MT_FACTOR, MT_SIZE, MT_SIZE}},
    {"", "STFT", MT_SUMS | MT_UNDESCRIBED, {MT_FACTOR, MT_SIZE, MT_FACTOR, MT_SIZE}},
    {"", "BlackmanWindow HammingWindow HannWindow MelWeightMatrix", MT_UNDESCRIBED, {MT_SIZE}},
    {"", "AffineGrid", MT_UNDESCRIBED, {MT_FACTOR, MT_SIZE}},
    {"", "Constant GivenTensorFill BitCast Det GeGLU SwiGLU NegativeLogLikelihoodLoss TfIdfVectorizer "
         "DequantizePacked Pack Unpack DisentangledAttention_TRT MultilevelCropAndResize_TRT "
         "PyramidROIAlign_TRT", MT_UNDESCRIBED},
    {GRAPHCORE, "BinaryConstScalar", MT_UNDESCRIBED},
    {0},
};
/* clang-format on */
