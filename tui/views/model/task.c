#include "tui/views/model/task.h"

#include "core/base/progress.h"

#include <signal.h>
#include <time.h>

enum { STACK_BYTES = 8 << 20 }; /* as much as a main thread has; some systems give threads far less */

static const double REPORT_EVERY = 0.25; /* seconds; each report costs a drawing */

static bool report(void *context, const char *activity, uint64_t done, uint64_t total)
{
    (void)activity;
    mt_task *job = context;
    if (mt_seconds() < job->next_report)
        return !job->cancelled;
    job->next_report = mt_seconds() + REPORT_EVERY;
    int percent = total ? (int)(100 * (double)done / (double)total) : -1;
    if (atomic_exchange(&job->percent, percent) != percent && job->wake)
        job->wake();
    return !job->cancelled;
}

static void *work(void *context)
{
    mt_task *job = context;
    mt_observer outer = mt_observe((mt_observer){report, job});
    job->status = mt_guard(job->body, job->context, &job->error);
    mt_observe(outer);
    job->finished = true;
    if (job->wake)
        job->wake();
    return NULL;
}

/* Signals about the terminal must reach the thread that draws. */
static bool start_thread(mt_task *job)
{
    static const int terminal_signals[] = {SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t blocked, before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < MT_COUNT(terminal_signals); i++)
        sigaddset(&blocked, terminal_signals[i]);
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    bool started = pthread_create(&job->thread, &attributes, work, job) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void mt_task_start(mt_task *job, mt_status (*body)(void *context, mt_error *err), void *context)
{
    job->body = body;
    job->context = context;
    job->running = true;
    job->cancelled = false;
    job->finished = false;
    job->percent = -1;
    job->next_report = mt_seconds() + REPORT_EVERY;
    job->has_thread = start_thread(job);
    if (!job->has_thread)
        work(job);
}

bool mt_task_collect(mt_task *job, bool wait)
{
    if (!job->running || (!wait && !job->finished))
        return false;
    if (job->has_thread)
        pthread_join(job->thread, NULL);
    job->running = false;
    return true;
}

double mt_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
