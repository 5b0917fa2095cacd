#include "core/base/progress.h"

#include "core/base/error.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* A thread's stack counts against a data limit, so workers get small ones. */
enum { MOST_WORKERS = 16, WORKER_STACK = 2 << 20, REPORT_EVERY_MS = 33 };

static _Thread_local mt_observer observer;
static _Thread_local int64_t next_report_ms;

mt_observer mt_observe(mt_observer new_observer)
{
    mt_observer before = observer;
    observer = new_observer;
    next_report_ms = 0;
    return before;
}

static bool may_go_on(const char *activity, uint64_t done, uint64_t total)
{
    if (!observer.update)
        return true;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t now_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (now_ms < next_report_ms)
        return true;
    next_report_ms = now_ms + REPORT_EVERY_MS;
    return observer.update(observer.context, activity, done, total);
}

void mt_progress(const char *activity, uint64_t done, uint64_t total)
{
    if (!may_go_on(activity, done, total))
        mt_unwind(MT_ERR_CANCELLED);
}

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
} job_queue;

static void *work(void *argument)
{
    job_queue *queue = argument;
    unsigned worker = ++queue->workers;
    for (size_t index = queue->next++; index < queue->count; index = queue->next++)
        queue->job(queue->context, index, worker);
    return NULL;
}

/* As many as can be had: the caller does what is left. Signals from outside stay with the caller. */
static size_t start_workers(job_queue *queue, pthread_t *threads)
{
    size_t wanted = queue->count < mt_worker_count() ? queue->count : mt_worker_count();
    pthread_attr_t attributes;
    if (wanted < 2 || pthread_attr_init(&attributes) != 0)
        return 0;
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&threads[started], &attributes, work, queue) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void mt_parallel(const char *activity, size_t count,
                 void (*job)(void *context, size_t index, unsigned worker), void *context)
{
    job_queue queue = {.job = job, .context = context, .count = count};
    pthread_t threads[MOST_WORKERS];
    size_t started = start_workers(&queue, threads);
    bool cancelled = false;
    for (size_t index = queue.next++; index < count && !cancelled; index = queue.next++) {
        job(context, index, 0);
        cancelled = activity && !may_go_on(activity, index + 1, count);
    }
    queue.next = count;
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    if (cancelled)
        mt_unwind(MT_ERR_CANCELLED);
}
