/* Probe, Load and Sum, as custom operators of ONNX Runtime. */
#include "core/base/parallel.h"
#include "core/base/progress.h"
#include "core/runtime/child.h"

#include <stdlib.h>
#include <string.h>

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

/* In the stage that is running, since twins share their kernels. */
static uint32_t id_of(const kernel *self)
{
    mt_id_list ids = self->child->report->stage->ids;
    return self->id < ids.count ? ids.items[self->id] : self->id;
}

mt_tensor mt_child_view(const mt_child *child, const mt_ort_value *value, mt_dtype declared,
                        int64_t dims[MT_ORT_MAX_RANK])
{
    mt_ort_shape *shape;
    int number;
    size_t rank, count;
    void *elements;
    mt_child_check(child, child->ort.GetTensorTypeAndShape(value, &shape));
    mt_child_check(child, child->ort.GetTensorElementType(shape, &number));
    mt_child_check(child, child->ort.GetTensorShapeElementCount(shape, &count));
    mt_child_check(child, child->ort.GetDimensionsCount(shape, &rank));
    if (rank > MT_ORT_MAX_RANK)
        mt_child_fail(child, "a value has over %d dimensions, and cannot be measured", MT_ORT_MAX_RANK);
    mt_child_check(child, child->ort.GetDimensions(shape, dims, rank));
    child->ort.ReleaseTensorTypeAndShapeInfo(shape);
    mt_child_check(child, child->ort.GetTensorMutableData(value, &elements));

    mt_tensor view = {.rank = (uint32_t)rank, .dims = dims, .count = count, .bytes = elements};
    if (number <= MT_ORT_F4E2M1)
        view.dtype = mt_dtype_from_onnx(number);
    else if (declared > MT_F4E2M1)
        view.dtype = declared;
    uint64_t size;
    if (mt_dtype_bytes(view.dtype, count, &size))
        view.size = (size_t)size;
    else
        view.storage = MT_STORED_STRINGS;
    return view;
}

bool mt_child_is_filled(const mt_child *child, const mt_ort_value *value)
{
    int filled = false;
    if (value)
        mt_child_check(child, child->ort.HasValue(value, &filled));
    return filled;
}

static void *make_output(const mt_child *child, mt_ort_context *context, const int64_t *dims, size_t rank)
{
    mt_ort_value *output;
    void *elements;
    mt_child_check(child, child->ort.KernelContext_GetOutput(context, 0, dims, rank, &output));
    mt_child_check(child, child->ort.GetTensorMutableData(output, &elements));
    return elements;
}

static void show_copy(const kernel *self, const mt_tensor *in)
{
    const mt_run_hooks *hooks = &self->child->job->hooks;
    float *elements = mt_child_alloc(self->child, in->count, sizeof *elements);
    mt_tensor_read(in, 0, in->count, MT_F32, elements);
    mt_tensor copy = *in;
    copy.dtype = MT_F32;
    copy.bytes = (const uint8_t *)elements;
    copy.size = in->count * sizeof *elements;
    hooks->probe(hooks->context, id_of(self), &copy, elements);
    free(elements);
}

static void count_probe(const kernel *self)
{
    self->child->report->last_probe = id_of(self);
    self->child->report->probes_run++;
}

/* Some kernels leave outputs that a node names unfilled. So does their probe. */
static void compute_probe(void *state, mt_ort_context *context)
{
    const kernel *self = state;
    const mt_child *child = self->child;
    const mt_ort_value *input;
    mt_child_check(child, child->ort.KernelContext_GetInput(context, 0, &input));
    if (!mt_child_is_filled(child, input))
        return;
    int64_t dims[MT_ORT_MAX_RANK];
    mt_tensor in = mt_child_view(child, input, MT_UNKNOWN, dims);
    if (in.storage != MT_STORED_PACKED)
        mt_child_fail(child, "a value of unknown type holds no plain numbers, and cannot be measured");

    void *out = make_output(child, context, dims, in.rank);
    if (in.dtype != MT_F32 && in.size)
        memcpy(out, in.bytes, in.size);
    if (in.dtype == MT_F32 || in.dtype == MT_F64)
        child->job->hooks.probe(child->job->hooks.context, id_of(self), &in, in.dtype == MT_F32 ? out : NULL);
    else if (mt_dtype_is_float(in.dtype))
        show_copy(self, &in);
    count_probe(self);
}

enum { LOAD_PIECE = 1 << 19 }; /* elements: enough to be worth a thread */

typedef struct {
    const mt_tensor *tensor;
    float *out;
} loading;

static void load_piece(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const loading *asked = context;
    size_t first = index * LOAD_PIECE, left = asked->tensor->count - first;
    mt_tensor_read(asked->tensor, first, left < LOAD_PIECE ? left : LOAD_PIECE, MT_F32, asked->out + first);
}

void mt_child_make_load(const mt_tensor *tensor, float *out) /* NOLINT(readability-non-const-parameter) */
{
    mt_parallel(NULL, (tensor->count + LOAD_PIECE - 1) / LOAD_PIECE, load_piece, &(loading){tensor, out});
}

static void compute_load(void *state, mt_ort_context *context)
{
    const kernel *self = state;
    const mt_tensor *tensor = self->child->job->loads[id_of(self)];
    mt_child_make_load(tensor, make_output(self->child, context, tensor->dims, tensor->rank));
}

typedef struct {
    mt_sum *sum;
    const mt_tensor *inputs[MT_SUM_INPUTS];
    float *out;
} summing;

static mt_status run_sum(void *context, mt_error *err)
{
    (void)err;
    const summing *asked = context;
    mt_sum_run(asked->sum, asked->inputs, asked->out);
    return MT_OK;
}

/* A weight that is read in place from the file may begin at any address. Gives the copy to free, or NULL. */
static void *align(const mt_child *child, mt_tensor *view)
{
    size_t element = view->count ? view->size / view->count : 0;
    if (!element || (uintptr_t)view->bytes % element == 0)
        return NULL;
    void *copy = memcpy(mt_child_alloc(child, view->count, element), view->bytes, view->size);
    view->bytes = copy;
    return copy;
}

static void compute_sum(void *state, mt_ort_context *context)
{
    const kernel *self = state;
    const mt_child *child = self->child;
    int64_t dims[MT_SUM_INPUTS][MT_ORT_MAX_RANK];
    mt_tensor views[MT_SUM_INPUTS] = {0};
    void *copies[MT_SUM_INPUTS] = {0};
    summing asked = {&child->job->sums[id_of(self)]};
    for (size_t i = 0; i < MT_SUM_INPUTS; i++) {
        const mt_ort_value *input;
        mt_child_check(child, child->ort.KernelContext_GetInput(context, i, &input));
        if (mt_child_is_filled(child, input)) {
            views[i] = mt_child_view(child, input, MT_UNKNOWN, dims[i]);
            copies[i] = align(child, &views[i]);
            asked.inputs[i] = &views[i];
        }
    }
    float *out = make_output(child, context, dims[0], views[0].rank);
    asked.out = asked.sum->narrow ? mt_child_alloc(child, views[0].count, sizeof *out) : out;
    mt_error err;
    if (mt_barrier(run_sum, &asked, &err) != MT_OK)
        mt_child_fail(child, "%s", err.message);
    mt_tensor result = views[0];
    result.bytes = asked.sum->narrow ? (const uint8_t *)asked.out : result.bytes;
    child->job->hooks.probe(child->job->hooks.context, id_of(self), &result, out);
    for (size_t i = 0; i < MT_SUM_INPUTS; i++)
        free(copies[i]);
    if (asked.sum->narrow)
        free(asked.out);
    count_probe(self);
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

static size_t sum_input_count(const mt_ort_op *op)
{
    (void)op;
    return MT_SUM_INPUTS;
}

static int sum_input_type(const mt_ort_op *op, size_t index)
{
    (void)op;
    return index == MT_SUM_INPUTS - 1 ? MT_I64 : MT_F32;
}

void mt_child_add_operators(const mt_child *child, mt_ort_options *options)
{
    static operator_info operators[3]; /* the runtime keeps pointers to them, and a child runs one job */
    operators[0] =
        (operator_info){operator_computing(compute_probe), child, MT_PROBE_OP, MT_UNKNOWN, MT_ORT_REQUIRED};
    operators[1] =
        (operator_info){operator_computing(compute_load), child, MT_LOAD_OP, MT_F32, MT_ORT_OPTIONAL};
    operators[2] =
        (operator_info){operator_computing(compute_sum), child, MT_SUM_OP, MT_F32, MT_ORT_OPTIONAL};
    operators[2].base.GetInputTypeCount = sum_input_count;
    operators[2].base.GetInputType = sum_input_type;

    mt_ort_domain *domain;
    mt_child_check(child, child->ort.CreateCustomOpDomain(MT_RUNTIME_DOMAIN, &domain));
    for (size_t i = 0; i < MT_COUNT(operators); i++)
        mt_child_check(child, child->ort.CustomOpDomain_Add(domain, &operators[i].base));
    mt_child_check(child, child->ort.AddCustomOpDomain(options, domain));
}
