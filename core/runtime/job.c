/* In the child: a session for each stage, and a run through them for each sample. */
#include "core/base/parallel.h"
#include "core/runtime/child.h"

#include <stdio.h>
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

/* The runtime's header has the 2-bit types before e8m0, and ONNX after it. Some versions read their header's
 * numbers, and others, such as 1.24, read ONNX's while they answer with their header's. An empty tensor
 * tells.
 */
static int runtime_number(const mt_child *child, const mt_ort_memory *cpu, mt_dtype dtype)
{
    if (dtype != MT_U2 && dtype != MT_I2 && dtype != MT_E8M0)
        return (int)dtype;
    int in_header = dtype == MT_U2 ? MT_ORT_U2 : dtype == MT_I2 ? MT_ORT_I2 : MT_ORT_I2 + 1, answer = 0;
    mt_ort_value *empty;
    mt_ort_shape *shape;
    int64_t none = 0;
    mt_ort_status *refusal =
        child->ort.CreateTensorWithDataAsOrtValue(cpu, &none, 0, &none, 1, in_header, &empty);
    if (refusal) {
        child->ort.ReleaseStatus(refusal);
        return (int)dtype;
    }
    mt_child_check(child, child->ort.GetTensorTypeAndShape(empty, &shape));
    mt_child_check(child, child->ort.GetTensorElementType(shape, &answer));
    child->ort.ReleaseTensorTypeAndShapeInfo(shape);
    child->ort.ReleaseValue(empty);
    return answer == in_header ? in_header : (int)dtype;
}

/* `tensor` as `dtype`. Unless it `lasts`, the value has a copy of it. */
static wrapped wrap(const mt_child *child, const mt_ort_memory *cpu, const mt_tensor *tensor, mt_dtype dtype,
                    bool lasts)
{
    uint64_t size = 0;
    mt_dtype_bytes(dtype, tensor->count, &size);
    wrapped result = {0};
    const void *bytes = tensor->bytes;
    if (!lasts || dtype != tensor->dtype || tensor->storage != MT_STORED_PACKED || !size ||
        (uintptr_t)bytes % ALIGNMENT) {
        bytes = result.copy = mt_child_alloc(child, size, 1);
        mt_tensor_read(tensor, 0, tensor->count, dtype, result.copy);
    }
    mt_child_check(
        child, child->ort.CreateTensorWithDataAsOrtValue(cpu, bytes, size, tensor->dims, tensor->rank,
                                                         runtime_number(child, cpu, dtype), &result.value));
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
const char *mt_child_complaint(const mt_child *child, const mt_ort_status *status)
{
    const char *message = child->ort.GetErrorMessage(status);
    const char *source = strstr(message, "/onnxruntime/core/"), *rest = source ? past_signature(source) : "";
    if (!*rest)
        return message;
    while (source > message && source[-1] != ' ')
        source--;
    size_t size = strlen(message) + 1;
    char *shorter = mt_child_alloc(child, size, 1);
    snprintf(shorter, size, "%.*s%s", (int)(source - message), message, rest);
    return shorter;
}

void mt_child_check_step(const mt_child *child, mt_ort_status *status, const char *step)
{
    if (status)
        mt_child_fail(child, "ONNX Runtime could not %s the model: %s", step,
                      mt_child_complaint(child, status));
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

static mt_ort_options *session_options(const mt_child *child)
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

/* As a user would have them, but for the threads. Each session needs its own: WebGPU counts the users of its
 * device by the times that it was asked for. */
static mt_ort_options *provider_options(const mt_child *child, const mt_stage *stage)
{
    mt_ort_options *options;
    mt_child_check(child, child->ort.CreateSessionOptions(&options));
    mt_child_check(child, child->ort.DisablePerSessionThreads(options));
    if (child->job->profile)
        mt_child_check(child, child->ort.EnableProfiling(options, child->job->profile));
    if (!stage->path) {
        mt_child_check(child, child->ort.AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
        mt_child_add_operators(child, options);
    }
    mt_child_add_provider(child, options);
    return options;
}

/* The runtime adds the time of day to the name that it was given. */
static void end_profile(const mt_child *child, mt_ort_session *session)
{
    mt_ort_allocator *allocator;
    char *written;
    mt_child_check(child, child->ort.GetAllocatorWithDefaultOptions(&allocator));
    mt_child_check(child, child->ort.SessionEndProfiling(session, allocator, &written));
    rename(written, child->job->profile);
}

/* Recurses as deep as the output's type nests. */
static void hand_over(const mt_child *child, size_t index, const mt_ort_value *value)
{
    const mt_ort_api *ort = &child->ort;
    if (!mt_child_is_filled(child, value))
        return;
    int kind;
    mt_child_check(child, ort->GetValueType(value, &kind));
    if (kind == MT_ORT_TENSOR) {
        int64_t dims[MT_ORT_MAX_RANK];
        mt_tensor view = mt_child_view(child, value, child->job->output_dtypes[index], dims);
        if (mt_tensor_readable(&view))
            child->job->hooks.output(child->job->hooks.context, index, &view);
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
    wrapped *states;           /* by the job's feedback: what the step before left */
    mt_ort_value **lent;       /* in a branch, the run's own `values`, which it must not release */
} runner;

static void release(const runner *r, mt_id_list values)
{
    for (size_t i = 0; i < values.count; i++) {
        if (!r->lent || r->lent[values.items[i]] != r->values[values.items[i]])
            r->child->ort.ReleaseValue(r->values[values.items[i]]);
        r->values[values.items[i]] = NULL;
    }
}

static void set_input(const runner *r, size_t index, wrapped input)
{
    mt_ort_value **value = &r->values[r->child->job->inputs.items[index]];
    r->child->ort.ReleaseValue(*value);
    free(r->copies[index]);
    *value = input.value;
    r->copies[index] = input.copy;
}

static void set_array(const runner *r, size_t index, const mt_tensor *tensor)
{
    set_input(r, index, wrap(r->child, r->cpu, tensor, tensor->dtype, true));
}

static bool is_state(const mt_job *job, size_t input)
{
    for (size_t i = 0; i < job->feedback.count; i++)
        if (job->feedback.items[i].input == input)
            return true;
    return false;
}

/* All are copied before any is set, since an output may be one of the inputs. */
static void feed_back(const runner *r, mt_arrays arrays, size_t step)
{
    const mt_job *job = r->child->job;
    for (size_t i = 0; i < job->feedback.count; i++) {
        mt_feedback pair = job->feedback.items[i];
        const mt_ort_value *output = r->values[job->outputs.items[pair.output]];
        r->states[i] = (wrapped){0};
        if ((pair.once && step) || !mt_child_is_filled(r->child, output))
            continue;
        int64_t dims[MT_ORT_MAX_RANK];
        mt_tensor state = mt_child_view(r->child, output, job->output_dtypes[pair.output], dims);
        if (state.count)
            r->states[i] = wrap(r->child, r->cpu, &state, arrays.items[pair.input].tensor->dtype, false);
    }
    for (size_t i = 0; i < job->feedback.count; i++)
        if (r->states[i].value)
            set_input(r, job->weights.count + job->feedback.items[i].input, r->states[i]);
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
    mt_child_check_step(child,
                        child->ort.Run(session, NULL, names, values, inputs, names + inputs,
                                       stage->outputs.count, values + inputs),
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
    child->report->running = false;
    mt_ort_session *session = NULL;
    const mt_ort_options *options = stage->part ? provider_options(child, stage) : r->options;
    mt_child_check_step(child,
                        stage->path ? child->ort.CreateSession(r->env, stage->path, options, &session)
                                    : child->ort.CreateSessionFromArray(
                                          r->env, stage->model.chars, stage->model.length, options, &session),
                        "load");
    child->report->last_probe = last_probe;
    child->report->running = true;
    return session;
}

/* A session lasts from the first sample to the last, so that its random operators go on drawing. A provider's
 * first one is never released, since the device and its compiled kernels would go with it. */
static void run_stage(const runner *r, size_t index, bool is_last_sample)
{
    const mt_child *child = r->child;
    const mt_stage *stage = &child->job->stages.items[index];
    mt_ort_session **session = &r->sessions[index];
    child->report->part = stage->part;
    if (!*session)
        *session = load_stage(r, stage);
    if (stage->outputs.count)
        run_session(r, *session, stage);
    release(r, stage->spent);
    if (is_last_sample && index + 1 < child->job->stages.count && (index || !stage->part))
        child->ort.ReleaseSession(*session);
}

static size_t steps_of(const mt_job *job)
{
    return job->steps ? job->steps : 1;
}

size_t mt_job_run_count(const mt_job *job)
{
    return job->only.count ? job->only.count * steps_of(job) : job->samples.count;
}

static size_t run_at(const mt_job *job, size_t position)
{
    size_t steps = steps_of(job);
    return job->only.count ? job->only.items[position / steps] * steps + position % steps : position;
}

static void run_branch(const runner *r, const mt_branch *branch)
{
    const mt_job *job = r->child->job;
    runner aside = *r;
    aside.lent = r->values;
    aside.values = (mt_ort_value **)mt_child_alloc(r->child, job->value_limit, sizeof(mt_ort_value *));
    memcpy((void *)aside.values, (void *)r->values, job->value_limit * sizeof(mt_ort_value *));
    wrapped *swaps = mt_child_alloc(r->child, branch->swaps.count, sizeof *swaps);
    for (size_t i = 0; i < branch->swaps.count; i++) {
        swaps[i] = wrap(r->child, r->cpu, branch->swaps.items[i].numbers, MT_F32, true);
        aside.values[branch->swaps.items[i].input] = swaps[i].value;
    }
    job->hooks.begin_branch(job->hooks.context, branch);
    for (size_t i = branch->stage; i < job->stages.count; i++)
        run_stage(&aside, i, false);
    for (size_t i = 0; i < job->outputs.count; i++)
        hand_over(r->child, i, aside.values[job->outputs.items[i]]);
    job->hooks.begin_branch(job->hooks.context, NULL);
    for (size_t i = branch->stage; i < job->stages.count; i++)
        release(&aside, job->stages.items[i].outputs);
    for (size_t i = 0; i < branch->swaps.count; i++) {
        r->child->ort.ReleaseValue(swaps[i].value);
        free(swaps[i].copy);
    }
    free(swaps);
    free((void *)aside.values);
}

static void run_sample(const runner *r, size_t run, bool is_last)
{
    const mt_job *job = r->child->job;
    mt_arrays arrays = job->samples.items[run].arrays;
    size_t step = run % steps_of(job);
    job->hooks.begin_run(job->hooks.context, run);
    for (size_t i = 0; i < arrays.count; i++)
        if (!step || !is_state(job, i))
            set_array(r, job->weights.count + i, arrays.items[i].tensor);
    for (size_t i = 0, stage = 0; i < job->branches.count; i++) {
        for (; stage < job->branches.items[i].stage; stage++)
            run_stage(r, stage, is_last);
        run_branch(r, &job->branches.items[i]);
    }
    for (size_t i = 0; i < job->stages.count && !job->branches.count; i++)
        run_stage(r, i, is_last);
    for (size_t i = 0; i < job->outputs.count && !job->branches.count; i++)
        hand_over(r->child, i, r->values[job->outputs.items[i]]);
    if (step + 1 < steps_of(job))
        feed_back(r, arrays, step);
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
    r.states = mt_child_alloc(child, job->feedback.count, sizeof *r.states);
    for (size_t i = 0; i < job->weights.count; i++)
        set_array(&r, i, job->weights.items[i].tensor);
    for (size_t i = 0, count = mt_job_run_count(job); i < count; i++) {
        run_sample(&r, run_at(job, i), i + 1 == count);
        if (job->profile && i == (count > 1)) /* a decoder may take another branch once it has a cache */
            end_profile(child, r.sessions[0]);
    }
}
