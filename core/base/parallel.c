#include "core/base/parallel.h"

#include "core/base/progress.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* A thread's stack counts against a data limit, so workers get small ones. */
enum { MOST_WORKERS = 16, WORKER_STACK = 2 << 20 };

static long usable_cores(void)
{
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

unsigned mt_worker_count(void)
{
    static _Atomic unsigned known;
    if (!known) {
        long cores = usable_cores();
        known = cores < 1 ? 1 : cores > MOST_WORKERS ? MOST_WORKERS : (unsigned)cores;
    }
    return known;
}

typedef struct {
    void (*job)(void *context, size_t index, unsigned worker);
    void *context;
    size_t count;
    _Atomic size_t next;
    _Atomic unsigned workers;
    _Atomic mt_status failure;
    pthread_t threads[MOST_WORKERS];
    size_t started;
} job_queue;

typedef struct {
    job_queue *queue;
    unsigned worker;
    size_t index;
} turn;

static mt_status run_job(void *context, mt_error *err)
{
    (void)err;
    const turn *now = context;
    now->queue->job(now->queue->context, now->index, now->worker);
    return MT_OK;
}

static void take_jobs(job_queue *queue, unsigned worker, const char *activity)
{
    for (size_t index = queue->next++; index < queue->count && !queue->failure; index = queue->next++) {
        mt_error err;
        if (mt_barrier(run_job, &(turn){queue, worker, index}, &err) != MT_OK)
            queue->failure = err.status;
        if (activity)
            mt_progress(activity, index + 1, queue->count);
    }
}

static void *work(void *argument)
{
    job_queue *queue = argument;
    take_jobs(queue, ++queue->workers, NULL);
    return NULL;
}

/* As many as can be had: the caller does what is left. Signals from outside stay with the caller. */
static void start_workers(job_queue *queue)
{
    size_t wanted = queue->count < mt_worker_count() ? queue->count : mt_worker_count();
    pthread_attr_t attributes;
    if (wanted < 2 || pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    while (queue->started + 1 < wanted &&
           pthread_create(&queue->threads[queue->started], &attributes, work, queue) == 0)
        queue->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

static void stop_workers(void *resource)
{
    job_queue *queue = resource;
    queue->next = queue->count;
    for (size_t i = 0; i < queue->started; i++)
        pthread_join(queue->threads[i], NULL);
}

void mt_parallel(const char *activity, size_t count,
                 void (*job)(void *context, size_t index, unsigned worker), void *context)
{
    job_queue queue = {.job = job, .context = context, .count = count};
    if (activity && count) /* or a cancel goes unseen where the workers take every job */
        mt_progress(activity, 0, count);
    start_workers(&queue);
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, stop_workers, &queue);
    take_jobs(&queue, 0, activity);
    mt_cleanup_pop(&cleanup, true);
    mt_rethrow(queue.failure);
}
