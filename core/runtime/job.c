/* In the child: one session, and a run of it for each sample. */
#include "core/base/progress.h"
#include "core/runtime/child.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__) || defined(__aarch64__)
enum { ALIGNMENT = 1 }; /* the runtime's kernels read from any address here */
#else
enum { ALIGNMENT = 8 };
#endif

enum { HUGE_WEIGHT = 1 << 25 }; /* elements */

typedef struct {
    mt_ort_value *value;
    void *copy; /* or NULL, where the value reads the tensor's own bytes */
} wrapped;

static wrapped wrap(const mt_child *child, const mt_ort_memory *cpu, const mt_tensor *tensor)
{
    uint64_t size = 0;
    mt_dtype_bytes(tensor->dtype, tensor->count, &size);
    wrapped result = {0};
    const void *bytes = tensor->bytes;
    if (tensor->storage != MT_STORED_PACKED || !size || (uintptr_t)bytes % ALIGNMENT) {
        bytes = result.copy = mt_child_alloc(child, size, 1);
        mt_tensor_read(tensor, 0, tensor->count, tensor->dtype, result.copy);
    }
    mt_child_check(child,
                   child->ort.CreateTensorWithDataAsOrtValue(cpu, bytes, size, tensor->dims, tensor->rank,
                                                             (int)tensor->dtype, &result.value));
    return result;
}

/* What follows the parameters of the C++ signature that begins at `at`, and any assertion after that. */
static const char *past_signature(const char *at)
{
    const char *claim = strstr(at, " was false. ");
    if (claim && claim[12])
        return claim + 12;
    at += strcspn(at, "(");
    for (int depth = 0; *at && (depth += (*at == '(') - (*at == ')')) > 0;)
        at++;
    at += strspn(at, ") ");
    return strncmp(at, "const ", 6) == 0 ? at + 6 : at;
}

/* The runtime's messages often name the source file and the function that gave up, at great length. */
static void check_step(const mt_child *child, mt_ort_status *status, const char *step)
{
    if (!status)
        return;
    const char *message = child->ort.GetErrorMessage(status);
    const char *source = strstr(message, "/onnxruntime/core/"), *rest = source ? past_signature(source) : "";
    if (!*rest)
        mt_child_fail(child, "ONNX Runtime could not %s the model: %s", step, message);
    while (source > message && source[-1] != ' ')
        source--;
    mt_child_fail(child, "ONNX Runtime could not %s the model: %.*s%s", step, (int)(source - message),
                  message, rest);
}

/* The runtime's arena is quicker than malloc, but doubles as it grows and gives nothing back. */
static bool suits_arena(const mt_job *job)
{
    for (size_t i = 0; i < job->load_count; i++)
        if (job->loads[i]->count > HUGE_WEIGHT)
            return false;
    for (size_t i = 0; i < job->weights.count; i++)
        if (job->weights.items[i].tensor->count > HUGE_WEIGHT)
            return false;
    return true;
}

static mt_ort_session *open_session(mt_child *child)
{
    const mt_ort_api *ort = &child->ort;
    mt_ort_env *env;
    mt_child_check(child, ort->CreateEnv(MT_ORT_LOG_FATAL, "mantissa", &env));
    mt_child_check(child, ort->DisableTelemetryEvents(env));

    mt_ort_options *options;
    mt_child_check(child, ort->CreateSessionOptions(&options));
    mt_child_check(child, ort->SetSessionGraphOptimizationLevel(options, MT_ORT_NO_OPTIMISATION));
    mt_child_check(child, ort->SetIntraOpNumThreads(options, (int)mt_worker_count()));
    mt_child_check(child, ort->DisableMemPattern(options));
    if (!suits_arena(child->job))
        mt_child_check(child, ort->DisableCpuMemArena(options));
    /* Prepacking copies weights, and threads that spin would take the processor from the probes. */
    mt_child_check(child, ort->AddSessionConfigEntry(options, "session.disable_prepacking", "1"));
    mt_child_check(child, ort->AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0"));
    mt_child_add_operators(child, options);

    const mt_job *job = child->job;
    mt_ort_session *session;
    check_step(child,
               ort->CreateSessionFromArray(env, job->model.chars, job->model.length, options, &session),
               "load");
    return session;
}

/* Recurses as deep as the output's type nests. */
static void hand_over(const mt_child *child, size_t index, const mt_ort_value *value)
{
    const mt_ort_api *ort = &child->ort;
    int present, kind;
    mt_child_check(child, ort->HasValue(value, &present));
    if (!present)
        return;
    mt_child_check(child, ort->GetValueType(value, &kind));
    if (kind == MT_ORT_TENSOR) {
        mt_ort_tensor view = mt_child_view(child, value);
        child->job->hooks.output(child->job->hooks.context, index, view.dtype, view.elements, view.count);
        ort->ReleaseTensorTypeAndShapeInfo(view.shape);
    } else if (kind == MT_ORT_SEQUENCE || kind == MT_ORT_MAP) {
        mt_ort_allocator *allocator;
        size_t count;
        mt_child_check(child, ort->GetAllocatorWithDefaultOptions(&allocator));
        mt_child_check(child, ort->GetValueCount(value, &count));
        for (size_t i = kind == MT_ORT_MAP; i < count; i++) { /* a map is its keys, then its values */
            mt_ort_value *part;
            mt_child_check(child, ort->GetValue(value, (int)i, allocator, &part));
            hand_over(child, index, part);
            ort->ReleaseValue(part);
        }
    }
}

/* The operands of a run: the weights, then the sample's arrays. */
typedef struct {
    const mt_ort_memory *cpu;
    const char **names;
    mt_ort_value **values, **outputs;
    void **copies;
} operands;

static void set_operands(const mt_child *child, const operands *run, size_t first, mt_arrays arrays)
{
    for (size_t i = 0; i < arrays.count; i++) {
        child->ort.ReleaseValue(run->values[first + i]);
        free(run->copies[first + i]);
        wrapped input = wrap(child, run->cpu, arrays.items[i].tensor);
        run->names[first + i] = arrays.items[i].name;
        run->values[first + i] = input.value;
        run->copies[first + i] = input.copy;
    }
}

void mt_child_run_job(mt_child *child)
{
    const mt_job *job = child->job;
    mt_ort_session *session = open_session(child);
    mt_ort_memory *cpu;
    mt_child_check(child,
                   child->ort.CreateCpuMemoryInfo(MT_ORT_DEVICE_ALLOCATOR, MT_ORT_DEFAULT_MEMORY, &cpu));
    size_t count = job->weights.count + job->samples.items[0].arrays.count;
    operands run = {
        .cpu = cpu,
        .names = (const char **)mt_child_alloc(child, count, sizeof(const char *)),
        .values = (mt_ort_value **)mt_child_alloc(child, count, sizeof(mt_ort_value *)),
        .outputs = (mt_ort_value **)mt_child_alloc(child, job->output_count, sizeof(mt_ort_value *)),
        .copies = (void **)mt_child_alloc(child, count, sizeof(void *)),
    };
    set_operands(child, &run, 0, job->weights);

    for (size_t sample = 0; sample < job->samples.count; sample++) {
        job->hooks.begin_sample(job->hooks.context, sample);
        set_operands(child, &run, job->weights.count, job->samples.items[sample].arrays);
        check_step(child,
                   child->ort.Run(session, NULL, run.names, run.values, count, job->outputs,
                                  job->output_count, run.outputs),
                   "run");
        for (size_t i = 0; i < job->output_count; i++) {
            if (run.outputs[i])
                hand_over(child, i, run.outputs[i]);
            child->ort.ReleaseValue(run.outputs[i]);
            run.outputs[i] = NULL;
        }
    }
}
