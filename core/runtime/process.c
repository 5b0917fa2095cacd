/* The child process: starting it, watching it and hearing how it ended. */
#include "core/base/progress.h"
#include "core/base/task.h"
#include "core/runtime/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/prctl.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifndef MAP_NORESERVE
#define MAP_NORESERVE 0
#endif

enum { POLL_MILLISECONDS = 30 };

typedef struct {
    void *start;
    size_t size;
} mapping;

static void unmap(void *resource)
{
    const mapping *shared = resource;
    munmap(shared->start, shared->size);
}

void *mt_shared_alloc(mt_arena *arena, size_t count, size_t size)
{
    mapping *shared = MT_NEW(arena, mapping);
    if (__builtin_mul_overflow(count ? count : 1, size, &shared->size))
        mt_unwind(MT_ERR_MEMORY);
    shared->start =
        mmap(NULL, shared->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (shared->start == MAP_FAILED)
        mt_unwind(MT_ERR_MEMORY);
    mt_arena_own(arena, unmap, shared);
    return shared->start;
}

/* ---- In the child */

void mt_child_fail(const mt_child *child, const char *format, ...)
{
    mt_error *err = &child->report->error;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->message[strcspn(err->message, "\n")] = '\0';
    err->status = MT_ERR_RUNTIME;
    _exit(1);
}

void mt_child_check(const mt_child *child, mt_ort_status *status)
{
    if (!status)
        return;
    const char *cause = errno == ENOMEM ? "there is not enough memory: " : "";
    mt_child_fail(child, "ONNX Runtime failed: %s%s", cause, child->ort.GetErrorMessage(status));
}

void *mt_child_alloc(const mt_child *child, size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        mt_child_fail(child, "there is not enough memory to run the model");
    return memory;
}

/* The parent's handlers would restore its terminal or write its journal, and the runtime prints. */
static void leave_parent(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    int null = open("/dev/null", O_RDWR);
    for (int descriptor = 0; descriptor <= STDERR_FILENO && null >= 0; descriptor++)
        dup2(null, descriptor);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
}

static mt_status run_job(void *context, mt_error *err)
{
    (void)err;
    mt_child *child = context;
    if (child->job->file)
        mt_child_load_file(child);
    else
        mt_child_run_job(child);
    return MT_OK;
}

/* The parent's guards are still on this stack: without the barrier, a hook that unwinds would go on with the
 * parent's program here. */
static _Noreturn void be_child(mt_child *child, mt_libraries candidates)
{
    leave_parent();
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    mt_child_load_runtime(child, candidates);
    mt_error err;
    if (mt_barrier(run_job, child, &err) != MT_OK)
        mt_child_fail(child, "there is not enough memory to run the model");
    child->report->finished = true;
    _exit(0);
}

/* ---- In the parent */

typedef struct {
    pid_t pid; /* 0 once it is reaped */
    int pipe;  /* nothing is written to it: it closes when the child ends */
    int status;
} process;

static void reap(process *child)
{
    while (waitpid(child->pid, &child->status, 0) < 0 && errno == EINTR)
        continue;
    child->pid = 0;
}

static void end_process(void *resource)
{
    process *child = resource;
    if (child->pid) {
        kill(child->pid, SIGKILL);
        reap(child);
    }
    close(child->pipe);
}

/* False if the job's time ran out first. */
static bool await(process *child, const mt_job *job, const mt_child_report *report)
{
    uint64_t total = (uint64_t)job->probe_count * mt_job_run_count(job);
    double start = mt_seconds();
    mt_progress(job->activity, 0, total); /* so that a series of short runs can be cancelled too */
    while (poll(&(struct pollfd){.fd = child->pipe, .events = POLLIN}, 1, POLL_MILLISECONDS) <= 0) {
        uint64_t done = report->probes_run;
        mt_progress(job->activity, done, done <= total ? total : 0); /* a loop runs its probes many times */
        if (job->seconds > 0 && mt_seconds() - start > job->seconds)
            return false;
    }
    reap(child);
    return true;
}

static mt_status judge_ending(int status, const mt_child_report *report, mt_error *err)
{
    if (report->finished)
        return MT_OK;
    if (report->error.status != MT_OK)
        return mt_fail(err, MT_ERR_RUNTIME, "%s", report->error.message);
    if (!WIFSIGNALED(status))
        return mt_fail(err, MT_ERR_RUNTIME, "ONNX Runtime exited with status %d", WEXITSTATUS(status));

    int number = WTERMSIG(status);
    if (number == SIGINT) /* a Ctrl-C reaches the whole process group */
        return mt_fail(err, MT_ERR_CANCELLED, "cancelled");
    return mt_fail(err, MT_ERR_RUNTIME, "ONNX Runtime died (%s%s)", strsignal(number),
                   number == SIGFPE    ? ", as from an integer Div or Mod by zero"
                   : number == SIGKILL ? ", perhaps for want of memory"
                                       : "");
}

static mt_status run_in_child(mt_arena *arena, const mt_job *job, mt_job_outcome *outcome, mt_error *err)
{
    mt_libraries candidates = mt_runtime_candidates(arena);
    mt_child_report *report = mt_shared_alloc(arena, 1, sizeof *report);
    int ends[2];
    if (pipe(ends) != 0)
        return mt_fail(err, MT_ERR_IO, "cannot start ONNX Runtime: %s", strerror(errno));

    mt_tasks_stop(); /* the child would inherit the locks that they hold */
#ifdef __GLIBC__
    malloc_trim(0); /* what building the job took would otherwise be held, by both, throughout the run */
#endif
    process child = {.pid = fork(), .pipe = ends[0]};
    if (child.pid == 0)
        be_child(&(mt_child){.job = job, .report = report}, candidates);
    int cause = errno;
    close(ends[1]);
    if (child.pid < 0) {
        close(ends[0]);
        return mt_fail(err, MT_ERR_IO, "cannot start ONNX Runtime: %s", strerror(cause));
    }

    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, end_process, &child);
    bool in_time = await(&child, job, report);
    mt_cleanup_pop(&cleanup, true);

    memcpy(outcome->version, report->version, sizeof outcome->version);
    outcome->last_probe = report->last_probe;
    outcome->was_running = report->running;
    outcome->part = report->stage ? report->stage->part : 0;
    outcome->stages_run = report->stages_run;
    outcome->lacked_provider = report->seeks_provider;
    outcome->lacked_time = !in_time;
    if (!in_time)
        return mt_fail(err, MT_ERR_RUNTIME, "ONNX Runtime was stopped at the time limit of %g s",
                       job->seconds);
    outcome->lacked_memory = (WIFSIGNALED(child.status) && WTERMSIG(child.status) == SIGKILL) ||
                             strstr(report->error.message, "bad_alloc");
    outcome->crashed = WIFSIGNALED(child.status) && WTERMSIG(child.status) != SIGINT;
    return judge_ending(child.status, report, err);
}

mt_status mt_job_run(const mt_job *job, mt_job_outcome *outcome, mt_error *err)
{
    *outcome = (mt_job_outcome){0};
    mt_scratch scratch;
    mt_status status = run_in_child(mt_scratch_open(&scratch), job, outcome, err);
    mt_scratch_close(&scratch);
    return status;
}
