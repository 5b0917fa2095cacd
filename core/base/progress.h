/* Long work reports progress, and that is also where it can be cancelled. */
#ifndef MT_BASE_PROGRESS_H
#define MT_BASE_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `update` returns false to cancel. `total` is 0 when it is unknown. */
typedef struct {
    bool (*update)(void *context, const char *activity, uint64_t done, uint64_t total);
    void *context;
} mt_observer;

/* Sets the calling thread's observer (all zero for none) and returns the one before. */
mt_observer mt_observe(mt_observer observer);

/* Tells the thread's observer, at most 30 times a second, and unwinds with MT_ERR_CANCELLED if it says stop.
 * Costs a clock read, so tight loops call it every thousand turns or so. */
void mt_progress(const char *activity, uint64_t done, uint64_t total);

/* Runs job(context, index, worker) for each index below `count`, on all cores, and returns when all are done.
 * `worker` is below mt_worker_count(), and no two jobs run with the same one at once. A job must not unwind,
 * so it allocates only under a guard of its own, from its worker's arena. The calling thread works too and
 * reports `activity`; a cancel unwinds only after the other threads have stopped. */
void mt_parallel(const char *activity, size_t count,
                 void (*job)(void *context, size_t index, unsigned worker), void *context);
unsigned mt_worker_count(void);

#endif
