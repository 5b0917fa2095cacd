/* In the child: a run through the stages for each sample. */
#include "core/base/parallel.h"
#include "core/runtime/child.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__) || defined(__aarch64__)
enum { ALIGNMENT = 1 }; /* the runtime's kernels read from any address here */
#else
enum { ALIGNMENT = 8 };
#endif

/* How many runs go abreast, and the bytes that they may hold between two stages. */
enum { MOST_ABREAST = 64, MOST_HELD = 128 << 20 };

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

/* The loads of the stage that ran last. */
typedef struct {
    const mt_stage *stage;
    mt_ort_value **values;
    mt_arena room;
    float *elements;
    size_t capacity;
} loaded;

/* One run at a time. */
typedef struct {
    const mt_child *child;
    mt_sessions *sessions;
    loaded *loaded;
    mt_ort_memory *cpu;
    mt_ort_value **values; /* by id: those that are live */
    void **copies;         /* by the job's input, and then by what it is given */
    wrapped *states;       /* by the job's feedback: what the step before left */
    mt_ort_value **lent;   /* in a branch, the run's own `values`, which it must not release */
    size_t stage;          /* abreast: the next that it runs */
    uint64_t held;         /* and the bytes that it keeps till then */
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

static void make_loads(const runner *r, const mt_stage *stage)
{
    const mt_child *child = r->child;
    loaded *made = r->loaded;
    for (size_t i = 0; made->stage && i < made->stage->loads.count; i++)
        child->ort.ReleaseValue(made->values[i]);
    free((void *)made->values);
    made->stage = stage;
    made->values = (mt_ort_value **)mt_child_alloc(child, stage->loads.count, sizeof(mt_ort_value *));
    if (stage->loaded_elements > made->capacity) {
        mt_arena_free(&made->room);
        made->capacity = stage->loaded_elements;
        made->elements = MT_NEW_ARRAY(&made->room, float, made->capacity);
    }
    float *at = made->elements;
    for (size_t i = 0; i < stage->loads.count; i++) {
        const mt_tensor *tensor = child->job->loads[stage->loads.items[i].load];
        mt_child_make_load(tensor, at);
        mt_child_check(child, child->ort.CreateTensorWithDataAsOrtValue(
                                  r->cpu, at, tensor->count * sizeof *at, tensor->dims, tensor->rank, MT_F32,
                                  &made->values[i]));
        at += tensor->count;
    }
}

static void run_session(const runner *r, mt_ort_session *session, const mt_stage *stage)
{
    const mt_child *child = r->child;
    if (stage->loads.count && r->loaded->stage != stage)
        make_loads(r, stage);
    for (size_t i = 0; i < stage->loads.count; i++)
        r->values[stage->loads.items[i].value] = r->loaded->values[i];
    size_t inputs = stage->inputs.count + stage->constants.count;
    mt_ort_value **values =
        (mt_ort_value **)mt_child_alloc(child, stage->ports.count, sizeof(mt_ort_value *));
    for (size_t i = 0; i < stage->inputs.count; i++)
        values[i] = r->values[stage->inputs.items[i]];
    for (size_t i = 0; i < stage->constants.count; i++) /* packed and aligned, so there is no copy to free */
        values[stage->inputs.count + i] = wrap(child, r->cpu, stage->constants.items[i], MT_F32, true).value;
    const char *const *names = stage->ports.items;
    mt_child_check_step(child,
                        child->ort.Run(session, NULL, names, values, inputs, names + inputs,
                                       stage->outputs.count, values + inputs),
                        "run");
    for (size_t i = stage->inputs.count; i < inputs; i++)
        child->ort.ReleaseValue(values[i]);
    for (size_t i = 0; i < stage->outputs.count; i++)
        r->values[stage->outputs.items[i]] = values[inputs + i];
    free((void *)values);
}

static bool is_tensor(const mt_child *child, const mt_ort_value *value)
{
    int kind = 0;
    if (mt_child_is_filled(child, value))
        mt_child_check(child, child->ort.GetValueType(value, &kind));
    return kind == MT_ORT_TENSOR;
}

static void show_handed_on(const runner *r, mt_id_list values)
{
    const mt_run_hooks *hooks = &r->child->job->hooks;
    for (size_t i = 0; hooks->handed_on && i < values.count; i++) {
        if (!is_tensor(r->child, r->values[values.items[i]]))
            continue;
        int64_t dims[MT_ORT_MAX_RANK];
        mt_tensor view = mt_child_view(r->child, r->values[values.items[i]], MT_UNKNOWN, dims);
        if (mt_tensor_readable(&view))
            hooks->handed_on(hooks->context, values.items[i], &view);
    }
}

/* A session lasts from the first sample to the last, so that its random operators go on drawing. */
static void run_stage(const runner *r, size_t index, bool is_last_sample)
{
    const mt_stage *stage = &r->child->job->stages.items[index];
    r->child->report->stage = stage;
    mt_ort_session *session = mt_session_of_stage(r->sessions, index);
    if (stage->outputs.count)
        run_session(r, session, stage);
    r->child->report->stages_run++;
    show_handed_on(r, stage->outputs);
    release(r, stage->spent);
    if (is_last_sample)
        mt_sessions_end_stage(r->sessions, index);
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

static void begin_run(const runner *r, size_t run)
{
    const mt_job *job = r->child->job;
    mt_arrays arrays = job->samples.items[run].arrays;
    for (size_t i = 0; i < arrays.count; i++)
        if (run % steps_of(job) == 0 || !is_state(job, i))
            set_array(r, job->weights.count + i, arrays.items[i].tensor);
    for (size_t i = 0; i < job->given.count; i++) {
        const mt_tensor *tensor = job->given.items[i].by_run[run];
        wrapped given = wrap(r->child, r->cpu, tensor, tensor->dtype, true);
        free(r->copies[job->inputs.count + i]);
        r->copies[job->inputs.count + i] = given.copy;
        r->values[job->given.items[i].value] = given.value;
    }
}

static void end_run(const runner *r, size_t run)
{
    const mt_job *job = r->child->job;
    size_t step = run % steps_of(job);
    for (size_t i = 0; i < job->outputs.count && !job->branches.count; i++)
        hand_over(r->child, i, r->values[job->outputs.items[i]]);
    if (step + 1 < steps_of(job))
        feed_back(r, job->samples.items[run].arrays, step);
    for (size_t i = 0; i < job->stages.count; i++)
        release(r, job->stages.items[i].outputs);
}

static void run_alone(const runner *r, size_t run, bool is_last)
{
    const mt_job *job = r->child->job;
    job->hooks.begin_run(job->hooks.context, run);
    begin_run(r, run);
    for (size_t i = 0, stage = 0; i < job->branches.count; i++) {
        for (; stage < job->branches.items[i].stage; stage++)
            run_stage(r, stage, is_last);
        run_branch(r, &job->branches.items[i]);
    }
    for (size_t i = job->first_stage; i < job->stages.count && !job->branches.count; i++)
        run_stage(r, i, is_last);
    end_run(r, run);
}

/* ---- Runs abreast */

/* Of the tensors among `values`. */
static uint64_t bytes_of(const runner *r, mt_id_list values)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < values.count; i++) {
        const mt_ort_value *value = r->values[values.items[i]];
        int64_t dims[MT_ORT_MAX_RANK];
        bytes += is_tensor(r->child, value) ? mt_child_view(r->child, value, MT_UNKNOWN, dims).size : 0;
    }
    return bytes;
}

static void advance(runner *r, size_t position)
{
    const mt_job *job = r->child->job;
    const mt_stage *stage = &job->stages.items[r->stage];
    size_t run = run_at(job, position);
    job->hooks.begin_run(job->hooks.context, run);
    if (r->stage == job->first_stage) {
        begin_run(r, run);
        for (size_t i = 0; i < job->given.count; i++)
            r->held += job->given.items[i].by_run[run]->size;
    }
    r->held -= bytes_of(r, stage->spent);
    run_stage(r, r->stage++, position + 1 == mt_job_run_count(job));
    r->held += bytes_of(r, stage->outputs);
    if (r->stage == job->stages.count) {
        end_run(r, run);
        r->held = 0;
    }
}

/* A stage's weights are made once for all the runs, and are still in the processor's cache for the next.
 * Where the first runs hold too much, the others wait until those have ended. So no run overtakes another. */
static void run_abreast(runner *runners, size_t first, size_t count)
{
    const mt_job *job = runners->child->job;
    for (size_t i = 0; i < count; i++)
        runners[i].stage = job->first_stage;
    for (size_t done = 0, end = count; done < count; done = end, end = count) {
        for (size_t stage = job->first_stage; stage < job->stages.count; stage++) {
            uint64_t held = 0;
            for (size_t i = done; i < end; i++) {
                if (runners[i].stage == stage)
                    advance(&runners[i], first + i);
                held += runners[i].held;
                end = held > MOST_HELD ? i + 1 : end;
            }
        }
    }
}

/* It reads the weights of `other`, unless that has none yet. */
static runner runner_like(runner other)
{
    const mt_child *child = other.child;
    const mt_job *job = child->job;
    runner r = other;
    r.values = (mt_ort_value **)mt_child_alloc(child, job->value_limit, sizeof(mt_ort_value *));
    r.copies = (void **)mt_child_alloc(child, job->inputs.count + job->given.count, sizeof(void *));
    r.states = mt_child_alloc(child, job->feedback.count, sizeof *r.states);
    for (size_t i = 0; i < job->weights.count; i++) {
        if (other.values)
            r.values[job->inputs.items[i]] = other.values[job->inputs.items[i]];
        else
            set_array(&r, i, job->weights.items[i].tensor);
    }
    return r;
}

void mt_child_run_job(mt_child *child)
{
    const mt_job *job = child->job;
    mt_sessions sessions = mt_sessions_open(child);
    runner runners[MOST_ABREAST] = {{child, &sessions, &(loaded){0}}};
    mt_child_check(
        child, child->ort.CreateCpuMemoryInfo(MT_ORT_DEVICE_ALLOCATOR, MT_ORT_DEFAULT_MEMORY, &runners->cpu));
    size_t count = mt_job_run_count(job), width = !job->abreast          ? 1
                                                  : count < MOST_ABREAST ? count
                                                                         : MOST_ABREAST;
    for (size_t i = 0; i < width; i++)
        runners[i] = runner_like(runners[0]);
    for (size_t i = 0; i < count; i += width) {
        if (job->abreast)
            run_abreast(runners, i, count - i < width ? count - i : width);
        else
            run_alone(runners, run_at(job, i), i + 1 == count);
        if (job->profile && i == (count > 1)) /* a decoder may take another branch once it has a cache */
            mt_sessions_end_profile(&sessions);
    }
}
