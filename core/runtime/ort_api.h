/* Our declarations of the part of ONNX Runtime's C API that we use, so that building needs no header. The API
 * is an array of function pointers that only ever grows. .ci/check_runtime_api.py compares all this with
 * the real header. */
#ifndef MT_RUNTIME_ORT_API_H
#define MT_RUNTIME_ORT_API_H

#include <stddef.h>
#include <stdint.h>

enum {
    MT_ORT_API_VERSION = 13,
    MT_ORT_LOG_FATAL = 4,
    MT_ORT_NO_OPTIMISATION = 0,
    MT_ORT_DEVICE_ALLOCATOR = 0,
    MT_ORT_ARENA_ALLOCATOR = 1,
    MT_ORT_DEFAULT_MEMORY = 0,
    MT_ORT_REQUIRED = 0,
    MT_ORT_OPTIONAL = 1,
    MT_ORT_TENSOR = 1,
    MT_ORT_SEQUENCE = 2,
    MT_ORT_MAP = 3,
    MT_ORT_F4E2M1 = 23, /* the last element type that has ONNX's number */
    MT_ORT_U2 = 24,
    MT_ORT_I2 = 25,
};

typedef struct mt_ort_status mt_ort_status; /* NULL is success */
typedef struct mt_ort_env mt_ort_env;
typedef struct mt_ort_options mt_ort_options;
typedef struct mt_ort_threading mt_ort_threading;
typedef struct mt_ort_session mt_ort_session;
typedef struct mt_ort_domain mt_ort_domain;
typedef struct mt_ort_memory mt_ort_memory;
typedef struct mt_ort_allocator mt_ort_allocator;
typedef struct mt_ort_value mt_ort_value;
typedef struct mt_ort_shape mt_ort_shape;
typedef struct mt_ort_kernel_info mt_ort_kernel_info;
typedef struct mt_ort_context mt_ort_context;

typedef void (*mt_ort_slot)(void);

typedef struct {
    const mt_ort_slot *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} mt_ort_base;

typedef struct mt_ort_op {
    uint32_t version;
    void *(*CreateKernel)(const struct mt_ort_op *op, const void *api, const mt_ort_kernel_info *info);
    const char *(*GetName)(const struct mt_ort_op *op);
    const char *(*GetExecutionProviderType)(const struct mt_ort_op *op);
    int (*GetInputType)(const struct mt_ort_op *op, size_t index);
    size_t (*GetInputTypeCount)(const struct mt_ort_op *op);
    int (*GetOutputType)(const struct mt_ort_op *op, size_t index);
    size_t (*GetOutputTypeCount)(const struct mt_ort_op *op);
    void (*KernelCompute)(void *kernel, mt_ort_context *context);
    void (*KernelDestroy)(void *kernel);
    int (*GetInputCharacteristic)(const struct mt_ort_op *op, size_t index);
    int (*GetOutputCharacteristic)(const struct mt_ort_op *op, size_t index);
    int (*GetInputMemoryType)(const struct mt_ort_op *op, size_t index);
    mt_ort_slot of_later_versions[32]; /* left NULL */
} mt_ort_op;

/* X(slot, result, name, parameters) */
#define MT_ORT_FUNCTIONS(X)                                                                                  \
    X(2, const char *, GetErrorMessage, (const mt_ort_status *))                                             \
    X(3, mt_ort_status *, CreateEnv, (int, const char *, mt_ort_env **))                                     \
    X(6, mt_ort_status *, DisableTelemetryEvents, (const mt_ort_env *))                                      \
    X(7, mt_ort_status *, CreateSession,                                                                     \
      (const mt_ort_env *, const char *, const mt_ort_options *, mt_ort_session **))                         \
    X(8, mt_ort_status *, CreateSessionFromArray,                                                            \
      (const mt_ort_env *, const void *, size_t, const mt_ort_options *, mt_ort_session **))                 \
    X(9, mt_ort_status *, Run,                                                                               \
      (mt_ort_session *, const void *, const char *const *, mt_ort_value *const *, size_t,                   \
       const char *const *, size_t, mt_ort_value **))                                                        \
    X(10, mt_ort_status *, CreateSessionOptions, (mt_ort_options **))                                        \
    X(14, mt_ort_status *, EnableProfiling, (mt_ort_options *, const char *))                                \
    X(17, mt_ort_status *, DisableMemPattern, (mt_ort_options *))                                            \
    X(19, mt_ort_status *, DisableCpuMemArena, (mt_ort_options *))                                           \
    X(23, mt_ort_status *, SetSessionGraphOptimizationLevel, (mt_ort_options *, int))                        \
    X(26, mt_ort_status *, CreateCustomOpDomain, (const char *, mt_ort_domain **))                           \
    X(27, mt_ort_status *, CustomOpDomain_Add, (mt_ort_domain *, const mt_ort_op *))                         \
    X(28, mt_ort_status *, AddCustomOpDomain, (mt_ort_options *, mt_ort_domain *))                           \
    X(49, mt_ort_status *, CreateTensorWithDataAsOrtValue,                                                   \
      (const mt_ort_memory *, const void *, size_t, const int64_t *, size_t, int, mt_ort_value **))          \
    X(51, mt_ort_status *, GetTensorMutableData, (const mt_ort_value *, void **))                            \
    X(60, mt_ort_status *, GetTensorElementType, (const mt_ort_shape *, int *))                              \
    X(61, mt_ort_status *, GetDimensionsCount, (const mt_ort_shape *, size_t *))                             \
    X(62, mt_ort_status *, GetDimensions, (const mt_ort_shape *, int64_t *, size_t))                         \
    X(64, mt_ort_status *, GetTensorShapeElementCount, (const mt_ort_shape *, size_t *))                     \
    X(65, mt_ort_status *, GetTensorTypeAndShape, (const mt_ort_value *, mt_ort_shape **))                   \
    X(67, mt_ort_status *, GetValueType, (const mt_ort_value *, int *))                                      \
    X(69, mt_ort_status *, CreateCpuMemoryInfo, (int, int, mt_ort_memory **))                                \
    X(78, mt_ort_status *, GetAllocatorWithDefaultOptions, (mt_ort_allocator **))                            \
    X(80, mt_ort_status *, GetValue, (const mt_ort_value *, int, mt_ort_allocator *, mt_ort_value **))       \
    X(81, mt_ort_status *, GetValueCount, (const mt_ort_value *, size_t *))                                  \
    X(86, mt_ort_status *, KernelInfoGetAttribute_int64,                                                     \
      (const mt_ort_kernel_info *, const char *, int64_t *))                                                 \
    X(90, mt_ort_status *, KernelContext_GetInput, (const mt_ort_context *, size_t, const mt_ort_value **))  \
    X(91, mt_ort_status *, KernelContext_GetOutput,                                                          \
      (mt_ort_context *, size_t, const int64_t *, size_t, mt_ort_value **))                                  \
    X(93, void, ReleaseStatus, (mt_ort_status *))                                                            \
    X(95, void, ReleaseSession, (mt_ort_session *))                                                          \
    X(96, void, ReleaseValue, (mt_ort_value *))                                                              \
    X(99, void, ReleaseTensorTypeAndShapeInfo, (mt_ort_shape *))                                             \
    X(110, mt_ort_status *, SessionEndProfiling, (mt_ort_session *, mt_ort_allocator *, char **))            \
    X(119, mt_ort_status *, CreateEnvWithGlobalThreadPools,                                                  \
      (int, const char *, const mt_ort_threading *, mt_ort_env **))                                          \
    X(120, mt_ort_status *, DisablePerSessionThreads, (mt_ort_options *))                                    \
    X(121, mt_ort_status *, CreateThreadingOptions, (mt_ort_threading **))                                   \
    X(125, mt_ort_status *, GetAvailableProviders, (char ***, int *))                                        \
    X(130, mt_ort_status *, AddSessionConfigEntry, (mt_ort_options *, const char *, const char *))           \
    X(144, mt_ort_status *, CreateAndRegisterAllocator, (mt_ort_env *, const mt_ort_memory *, const void *)) \
    X(147, mt_ort_status *, SetGlobalIntraOpNumThreads, (mt_ort_threading *, int))                           \
    X(148, mt_ort_status *, SetGlobalInterOpNumThreads, (mt_ort_threading *, int))                           \
    X(149, mt_ort_status *, SetGlobalSpinControl, (mt_ort_threading *, int))                                 \
    X(192, mt_ort_status *, HasValue, (const mt_ort_value *, int *))                                         \
    X(216, mt_ort_status *, SessionOptionsAppendExecutionProvider,                                           \
      (mt_ort_options *, const char *, const char *const *, const char *const *, size_t))

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define MT_ORT_MEMBER(slot, result, name, parameters) result(*name) parameters;
    MT_ORT_FUNCTIONS(MT_ORT_MEMBER)
#undef MT_ORT_MEMBER
} mt_ort_api;

#endif
