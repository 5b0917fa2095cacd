/* In the child: a session for each stage, and a run through them for each sample. */
#include "core/base/parallel.h"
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

/* All sessions share its arena and its threads. Threads that spin would take the processor from the probes.
 */
static mt_ort_env *open_environment(const mt_child *child)
{
    const mt_ort_api *ort = &child->ort;
    mt_ort_threading *threading;
    mt_child_check(child, ort->CreateThreadingOptions(&threading));
    mt_child_check(child, ort->SetGlobalIntraOpNumThreads(threading, (int)mt_worker_count()));
    mt_child_check(child, ort->SetGlobalInterOpNumThreads(threading, 1));
    mt_child_check(child, ort->SetGlobalSpinControl(threading, false));
    mt_ort_env *env;
    mt_child_check(child, ort->CreateEnvWithGlobalThreadPools(MT_ORT_LOG_FATAL, "mantissa", threading, &env));
    mt_child_check(child, ort->DisableTelemetryEvents(env));
    if (suits_arena(child->job)) {
        mt_ort_memory *arena;
        mt_child_check(child,
                       ort->CreateCpuMemoryInfo(MT_ORT_ARENA_ALLOCATOR, MT_ORT_DEFAULT_MEMORY, &arena));
        mt_child_check(child, ort->CreateAndRegisterAllocator(env, arena, NULL));
    }
    return env;
}

static mt_ort_options *session_options(mt_child *child)
{
    const mt_ort_api *ort = &child->ort;
    mt_ort_options *options;
    mt_child_check(child, ort->CreateSessionOptions(&options));
    mt_child_check(child, ort->SetSessionGraphOptimizationLevel(options, MT_ORT_NO_OPTIMISATION));
    mt_child_check(child, ort->DisablePerSessionThreads(options));
    mt_child_check(child, ort->DisableMemPattern(options));
    mt_child_check(child, ort->DisableCpuMemArena(options));
    mt_child_check(child, ort->AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    /* Prepacking copies weights. */
    mt_child_check(child, ort->AddSessionConfigEntry(options, "session.disable_prepacking", "1"));
    mt_child_add_operators(child, options);
    return options;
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

typedef struct {
    const mt_child *child;
    const mt_ort_env *env;
    const mt_ort_options *options;
    mt_ort_memory *cpu;
    mt_ort_session **sessions; /* by stage */
    mt_ort_value **values;     /* by id: those that are live */
    void **copies;             /* by the job's input */
} runner;

static void release(const runner *r, mt_id_list values)
{
    for (size_t i = 0; i < values.count; i++) {
        r->child->ort.ReleaseValue(r->values[values.items[i]]);
        r->values[values.items[i]] = NULL;
    }
}

static void set_inputs(const runner *r, size_t first, mt_arrays arrays)
{
    for (size_t i = 0; i < arrays.count; i++) {
        mt_ort_value **value = &r->values[r->child->job->inputs.items[first + i]];
        r->child->ort.ReleaseValue(*value);
        free(r->copies[first + i]);
        wrapped input = wrap(r->child, r->cpu, arrays.items[i].tensor);
        *value = input.value;
        r->copies[first + i] = input.copy;
    }
}

static void run_session(const runner *r, mt_ort_session *session, const mt_stage *stage)
{
    const mt_child *child = r->child;
    size_t inputs = stage->inputs.count, count = inputs + stage->outputs.count;
    const char **names = (const char **)mt_child_alloc(child, count, sizeof(const char *));
    mt_ort_value **values = (mt_ort_value **)mt_child_alloc(child, count, sizeof(mt_ort_value *));
    for (size_t i = 0; i < count; i++) {
        mt_value_id id = i < inputs ? stage->inputs.items[i] : stage->outputs.items[i - inputs];
        names[i] = child->job->names[id];
        values[i] = i < inputs ? r->values[id] : NULL;
    }
    check_step(child,
               child->ort.Run(session, NULL, names, values, inputs, names + inputs, stage->outputs.count,
                              values + inputs),
               "run");
    for (size_t i = 0; i < stage->outputs.count; i++)
        r->values[stage->outputs.items[i]] = values[inputs + i];
    free((void *)names);
    free((void *)values);
}

/* A stage that does not load is no fault of the values before it. */
static mt_ort_session *load_stage(const runner *r, const mt_stage *stage)
{
    const mt_child *child = r->child;
    uint32_t last_probe = child->report->last_probe;
    child->report->last_probe = 0;
    mt_ort_session *session = NULL;
    check_step(child,
               child->ort.CreateSessionFromArray(r->env, stage->model.chars, stage->model.length, r->options,
                                                 &session),
               "load");
    child->report->last_probe = last_probe;
    return session;
}

/* A session lasts from the first sample to the last, so that its random operators go on drawing. */
static void run_stage(const runner *r, size_t index, bool is_last_sample)
{
    const mt_child *child = r->child;
    const mt_stage *stage = &child->job->stages.items[index];
    mt_ort_session **session = &r->sessions[index];
    if (!*session)
        *session = load_stage(r, stage);
    if (stage->outputs.count)
        run_session(r, *session, stage);
    release(r, stage->spent);
    if (is_last_sample && index + 1 < child->job->stages.count)
        child->ort.ReleaseSession(*session);
}

static void run_sample(const runner *r, size_t sample)
{
    const mt_job *job = r->child->job;
    job->hooks.begin_sample(job->hooks.context, sample);
    set_inputs(r, job->weights.count, job->samples.items[sample].arrays);
    for (size_t i = 0; i < job->stages.count; i++)
        run_stage(r, i, sample + 1 == job->samples.count);
    for (size_t i = 0; i < job->outputs.count; i++)
        if (r->values[job->outputs.items[i]])
            hand_over(r->child, i, r->values[job->outputs.items[i]]);
    for (size_t i = 0; i < job->stages.count; i++)
        release(r, job->stages.items[i].outputs);
}

void mt_child_run_job(mt_child *child)
{
    const mt_job *job = child->job;
    runner r = {.child = child, .env = open_environment(child)};
    r.options = session_options(child);
    r.sessions = (mt_ort_session **)mt_child_alloc(child, job->stages.count, sizeof(mt_ort_session *));
    r.values = (mt_ort_value **)mt_child_alloc(child, job->value_limit, sizeof(mt_ort_value *));
    r.copies = (void **)mt_child_alloc(child, job->inputs.count, sizeof(void *));
    mt_child_check(child,
                   child->ort.CreateCpuMemoryInfo(MT_ORT_DEVICE_ALLOCATOR, MT_ORT_DEFAULT_MEMORY, &r.cpu));
    set_inputs(&r, 0, job->weights);
    for (size_t sample = 0; sample < job->samples.count; sample++)
        run_sample(&r, sample);
}
