/* Errors. Bad input returns a status with a message; a broken invariant is an assert.
 *
 * Two failures can strike anywhere and have one answer everywhere, so they are not returned: running out of
 * memory, and the user cancelling. They unwind to the nearest mt_guard, releasing on the way whatever was
 * registered with mt_cleanup_push. */
#ifndef MT_BASE_ERROR_H
#define MT_BASE_ERROR_H

#include <stdbool.h>

#define MT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define MT_COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef enum {
    MT_OK,
    MT_ERR_USAGE,     /* the request makes no sense */
    MT_ERR_IO,        /* the system refused a read or a write */
    MT_ERR_MODEL,     /* the input is wrong, or does not allow what was asked */
    MT_ERR_LIMIT,     /* the input is beyond a stated limit */
    MT_ERR_RUNTIME,   /* ONNX Runtime is absent, refused the model, or died */
    MT_ERR_MEMORY,    /* from mt_guard */
    MT_ERR_CANCELLED, /* from mt_guard */
} mt_status;

/* The message may quote a model's text: pass it through mt_printable before showing it. */
typedef struct {
    mt_status status;
    char message[1024];
} mt_error;

void mt_error_set(mt_error *err, mt_status status, const char *format, ...) MT_PRINTF(3, 4);

/* Puts "CONTEXT: " before the message. */
void mt_error_prefix(mt_error *err, const char *format, ...) MT_PRINTF(2, 3);

/* Fills *err and gives `status`. A macro, so that analysers see which status comes back. */
#define mt_fail(err, status, ...) (mt_error_set((err), (status), __VA_ARGS__), (status))

#define MT_TRY(call)                  \
    do {                              \
        mt_status mt_tried_ = (call); \
        if (mt_tried_ != MT_OK)       \
            return mt_tried_;         \
    } while (0)

/* Runs body(context, err), and turns an unwind from inside it into a status. Guards nest, per thread. */
mt_status mt_guard(mt_status (*body)(void *context, mt_error *err), void *context, mt_error *err);

/* Runs the cleanups pushed since the nearest guard, newest first, and leaves it. With no guard, aborts. */
_Noreturn void mt_unwind(mt_status status);

/* For a caller that goes on after a failure: unwinds again if a guard below caught a cancel or a lack of
 * memory, so that neither becomes a result. Gives any other status back. */
mt_status mt_rethrow(mt_status status);

/* Lives on the stack of the function that holds the resource. Pops mirror pushes. */
typedef struct mt_cleanup {
    void (*release)(void *resource);
    void *resource;
    struct mt_cleanup *outer;
} mt_cleanup;

void mt_cleanup_push(mt_cleanup *cleanup, void (*release)(void *resource), void *resource);
void mt_cleanup_pop(mt_cleanup *cleanup, bool release_now);

#endif
