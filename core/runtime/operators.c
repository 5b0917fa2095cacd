/* Probe and Load, as custom operators of ONNX Runtime. */
#include "core/runtime/child.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 64 };

typedef struct {
    mt_ort_op base; /* first, since the runtime hands this back to us */
    const mt_child *child;
    const char *name;
    mt_dtype dtype; /* of its input and its output; MT_UNKNOWN takes any, and gives the same */
    int input_need;
} operator_info;

typedef struct {
    const mt_child *child;
    uint32_t id;
} kernel;

mt_ort_tensor mt_child_view(const mt_child *child, const mt_ort_value *value)
{
    mt_ort_tensor view;
    int dtype;
    mt_child_check(child, child->ort.GetTensorTypeAndShape(value, &view.shape));
    mt_child_check(child, child->ort.GetTensorElementType(view.shape, &dtype));
    mt_child_check(child, child->ort.GetTensorShapeElementCount(view.shape, &view.count));
    mt_child_check(child, child->ort.GetTensorMutableData(value, &view.elements));
    view.dtype = mt_dtype_from_onnx(dtype);
    return view;
}

static void *make_output(const mt_child *child, mt_ort_context *context, const int64_t *dims, size_t rank)
{
    mt_ort_value *output;
    void *elements;
    mt_child_check(child, child->ort.KernelContext_GetOutput(context, 0, dims, rank, &output));
    mt_child_check(child, child->ort.GetTensorMutableData(output, &elements));
    return elements;
}

static void show_copy(const kernel *self, mt_ort_tensor in)
{
    const mt_run_hooks *hooks = &self->child->job->hooks;
    float *copy = mt_child_alloc(self->child, in.count, sizeof *copy);
    mt_convert(in.dtype, in.elements, MT_F32, copy, in.count, MT_OVERFLOW);
    hooks->probe(hooks->context, self->id, copy, copy, in.count);
    free(copy);
}

static void compute_probe(void *state, mt_ort_context *context)
{
    const kernel *self = state;
    const mt_child *child = self->child;
    const mt_ort_value *input;
    mt_child_check(child, child->ort.KernelContext_GetInput(context, 0, &input));
    mt_ort_tensor in = mt_child_view(child, input);

    int64_t dims[MAX_RANK];
    size_t rank;
    uint64_t bytes;
    mt_child_check(child, child->ort.GetDimensionsCount(in.shape, &rank));
    if (rank > MAX_RANK || !mt_dtype_bytes(in.dtype, in.count, &bytes))
        mt_child_fail(child, "a value holds strings or has over %d dimensions, and cannot be measured",
                      MAX_RANK);
    mt_child_check(child, child->ort.GetDimensions(in.shape, dims, rank));
    child->ort.ReleaseTensorTypeAndShapeInfo(in.shape);

    void *out = make_output(child, context, dims, rank);
    if (in.dtype != MT_F32 && mt_dtype_is_float(in.dtype))
        show_copy(self, in);
    if (in.dtype == MT_F32)
        child->job->hooks.probe(child->job->hooks.context, self->id, in.elements, out, in.count);
    else if (bytes)
        memcpy(out, in.elements, bytes);
    child->report->last_probe = self->id;
    child->report->probes_run++;
}

static void compute_load(void *state, mt_ort_context *context)
{
    const kernel *self = state;
    const mt_tensor *tensor = self->child->job->loads[self->id];
    mt_tensor_read(tensor, 0, tensor->count, MT_F32,
                   make_output(self->child, context, tensor->dims, tensor->rank));
}

static const operator_info *info_of(const mt_ort_op *op)
{
    return (const operator_info *)op;
}

static void *create_kernel(const mt_ort_op *op, const void *api, const mt_ort_kernel_info *node)
{
    (void)api;
    const mt_child *child = info_of(op)->child;
    int64_t id;
    mt_child_check(child, child->ort.KernelInfoGetAttribute_int64(node, "id", &id));
    kernel *self = mt_child_alloc(child, 1, sizeof *self);
    *self = (kernel){child, (uint32_t)id};
    return self;
}

static const char *name_of(const mt_ort_op *op)
{
    return info_of(op)->name;
}

static const char *on_the_cpu(const mt_ort_op *op)
{
    (void)op;
    return NULL;
}

static size_t one_operand(const mt_ort_op *op)
{
    (void)op;
    return 1;
}

static int operand_type(const mt_ort_op *op, size_t index)
{
    (void)index;
    return (int)info_of(op)->dtype;
}

static int input_need(const mt_ort_op *op, size_t index)
{
    (void)index;
    return info_of(op)->input_need;
}

static int output_need(const mt_ort_op *op, size_t index)
{
    (void)op, (void)index;
    return MT_ORT_REQUIRED;
}

static int input_memory(const mt_ort_op *op, size_t index)
{
    (void)op, (void)index;
    return MT_ORT_DEFAULT_MEMORY;
}

static mt_ort_op operator_computing(void (*compute)(void *state, mt_ort_context *context))
{
    return (mt_ort_op){
        .version = MT_ORT_API_VERSION,
        .CreateKernel = create_kernel,
        .GetName = name_of,
        .GetExecutionProviderType = on_the_cpu,
        .GetInputType = operand_type,
        .GetInputTypeCount = one_operand,
        .GetOutputType = operand_type,
        .GetOutputTypeCount = one_operand,
        .KernelCompute = compute,
        .KernelDestroy = free,
        .GetInputCharacteristic = input_need,
        .GetOutputCharacteristic = output_need,
        .GetInputMemoryType = input_memory,
    };
}

void mt_child_add_operators(mt_child *child, mt_ort_options *options)
{
    static operator_info operators[2]; /* the runtime keeps pointers to them, and a child runs one job */
    operators[0] =
        (operator_info){operator_computing(compute_probe), child, "Probe", MT_UNKNOWN, MT_ORT_REQUIRED};
    operators[1] = (operator_info){operator_computing(compute_load), child, "Load", MT_F32, MT_ORT_OPTIONAL};

    mt_ort_domain *domain;
    mt_child_check(child, child->ort.CreateCustomOpDomain(MT_RUNTIME_DOMAIN, &domain));
    for (size_t i = 0; i < MT_COUNT(operators); i++)
        mt_child_check(child, child->ort.CustomOpDomain_Add(domain, &operators[i].base));
    mt_child_check(child, child->ort.AddCustomOpDomain(options, domain));
}
