/* In the child: a session for each stage. */
#include "core/base/parallel.h"
#include "core/runtime/anonymous.h"
#include "core/runtime/child.h"

#include <stdio.h>
#include <string.h>

enum { HUGE_WEIGHT = 1 << 25 }; /* elements */

enum { STAGES_PER_WORKER = 2 };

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
    if (!status)
        return;
    const mt_stage *stage = child->report->stage;
    char said[sizeof child->report->error.message];
    mt_restore_names(stage ? stage : &(mt_stage){0}, mt_child_complaint(child, status), said, sizeof said);
    mt_child_fail(child, "ONNX Runtime could not %s the model: %s", step, said);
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

mt_sessions mt_sessions_open(const mt_child *child)
{
    size_t count = child->job->stages.count;
    mt_sessions all = {child, open_environment(child)};
    all.options = session_options(child);
    all.by_stage = (mt_ort_session **)mt_child_alloc(child, count, sizeof(mt_ort_session *));
    all.spent = (mt_ort_session **)mt_child_alloc(child, count, sizeof(mt_ort_session *));
    all.ahead = mt_child_alloc(child, count, sizeof *all.ahead);
    return all;
}

static mt_ort_status *load(const mt_sessions *all, size_t index)
{
    const mt_ort_api *ort = &all->child->ort;
    const mt_stage *stage = &all->child->job->stages.items[index];
    const mt_ort_options *options = stage->part ? provider_options(all->child, stage) : all->options;
    return stage->path ? ort->CreateSession(all->env, stage->path, options, &all->by_stage[index])
                       : ort->CreateSessionFromArray(all->env, stage->model.chars, stage->model.length,
                                                     options, &all->by_stage[index]);
}

/* A stage that is refused is tried again in its turn, when those before it have run. */
static void load_ahead(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const mt_sessions *all = context;
    if (index < all->spent_count)
        all->child->ort.ReleaseSession(all->spent[index]);
    if (index < all->ahead_count)
        all->child->ort.ReleaseStatus(load(all, all->ahead[index]));
}

/* For a long graph of small nodes, loading is most of the work. So it is done on all cores, a few stages at a
 * time, and so is the release of those that are spent. */
static void load_next_stages(mt_sessions *all, size_t first)
{
    const mt_job *job = all->child->job;
    size_t count = 0, most = STAGES_PER_WORKER * (size_t)mt_worker_count();
    for (all->next = first; count < most && all->next < job->stages.count; all->next++) {
        size_t twin = all->ahead[count] = job->stages.items[all->next].twin, at = 0;
        while (all->ahead[at] != twin)
            at++;
        count += at == count && !all->by_stage[twin];
    }
    all->ahead_count = count;
    mt_parallel(NULL, count > all->spent_count ? count : all->spent_count, load_ahead, all);
    all->spent_count = 0;
}

/* A stage that does not load is no fault of the values before it. */
mt_ort_session *mt_session_of_stage(mt_sessions *all, size_t stage)
{
    const mt_child *child = all->child;
    size_t twin = child->job->stages.items[stage].twin;
    if (all->by_stage[twin])
        return all->by_stage[twin];
    uint32_t last_probe = child->report->last_probe;
    child->report->last_probe = 0;
    child->report->running = false;
    if (!child->job->provider && stage >= all->next)
        load_next_stages(all, stage);
    if (!all->by_stage[twin])
        mt_child_check_step(child, load(all, twin), "load");
    child->report->last_probe = last_probe;
    child->report->running = true;
    return all->by_stage[twin];
}

/* A provider's first one is never released, since the device and its compiled kernels would go with it. */
void mt_sessions_end_stage(mt_sessions *all, size_t stage)
{
    const mt_job *job = all->child->job;
    if (job->stages.items[stage].has_later_twin)
        return;
    if (!job->provider)
        all->spent[all->spent_count++] = all->by_stage[job->stages.items[stage].twin];
    else if (stage + 1 < job->stages.count && (stage || !job->stages.items[stage].part))
        all->child->ort.ReleaseSession(all->by_stage[stage]);
}

/* The runtime adds the time of day to the name that it was given. */
void mt_sessions_end_profile(const mt_sessions *all)
{
    const mt_child *child = all->child;
    mt_ort_allocator *allocator;
    char *written;
    mt_child_check(child, child->ort.GetAllocatorWithDefaultOptions(&allocator));
    mt_child_check(child, child->ort.SessionEndProfiling(all->by_stage[0], allocator, &written));
    rename(written, child->job->profile);
}
