/* The C API. It mirrors the C++ headers beside it, whose comments hold here too.
 *
 * A function that can fail returns NULL, or an error that the caller frees; then it has written no
 * result. Every object is freed by its own function, which also takes NULL. A pointer that an
 * object hands out lives as long as the object. Objects keep what they need of each other alive. */
#ifndef LATHE_C_H
#define LATHE_C_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct LatheError LatheError;
typedef struct LatheTensor LatheTensor;
typedef struct LatheHandle LatheHandle;
typedef struct LatheModel LatheModel;
typedef struct LatheSession LatheSession;
typedef struct LatheProfile LatheProfile;
typedef struct LatheReport LatheReport;

/* clang-format off */
typedef enum {
  LATHE_ERROR_INPUT = 1, LATHE_ERROR_USAGE = 2, LATHE_ERROR_MISMATCH = 3, LATHE_ERROR_DEADLINE = 4
} LatheErrorCode;

typedef enum {
  LATHE_BOOL, LATHE_INT8, LATHE_INT16, LATHE_INT32, LATHE_INT64,
  LATHE_UINT8, LATHE_UINT16, LATHE_UINT32, LATHE_UINT64,
  LATHE_FLOAT16, LATHE_BFLOAT16, LATHE_FLOAT32, LATHE_FLOAT64,
  LATHE_COMPLEX64, LATHE_COMPLEX128, LATHE_STRING
} LatheDType;
/* clang-format on */

/* A flag of the command line. A NULL value is an empty one. */
typedef struct {
  const char *name;
  const char *value;
} LatheOption;

typedef struct {
  const char *name;
  LatheDType dtype;
  /* -1 if it is dynamic, as is a size. */
  int64_t rank;
  const int64_t *shape;
} LathePort;

typedef struct {
  const char *key;
  const LathePort *inputs;
  size_t input_count;
  const LathePort *outputs;
  size_t output_count;
} LatheSignature;

/* Zeros are the defaults, and so is a NULL pointer to this. */
typedef struct {
  /* sizeof(LatheRunOptions), so that fields can be added. */
  size_t size;
  const char *signature;
  unsigned threads;
  /* The deadline, counted from the call. */
  double timeout_seconds;
  LatheProfile *profile;
} LatheRunOptions;

LatheErrorCode lathe_error_code(const LatheError *error);
const char *lathe_error_message(const LatheError *error);
void lathe_error_free(LatheError *error);

LatheError *lathe_tensor_zeros(LatheDType dtype, const int64_t *shape, size_t rank,
                               LatheTensor **tensor);
/* `deleter`, which may be NULL, is called with `context`. */
LatheError *lathe_tensor_borrow(LatheDType dtype, const int64_t *shape, size_t rank, void *data,
                                size_t byte_count, void (*deleter)(void *), void *context,
                                LatheTensor **tensor);
LatheError *lathe_tensor_of_strings(const int64_t *shape, size_t rank, const char *const *strings,
                                    const size_t *lengths, size_t count, LatheTensor **tensor);
LatheDType lathe_tensor_dtype(const LatheTensor *tensor);
size_t lathe_tensor_rank(const LatheTensor *tensor);
const int64_t *lathe_tensor_shape(const LatheTensor *tensor);
size_t lathe_tensor_element_count(const LatheTensor *tensor);
size_t lathe_tensor_byte_count(const LatheTensor *tensor);
void *lathe_tensor_data(const LatheTensor *tensor);
/* The bytes are not followed by a 0. NULL if there is no such string. */
const char *lathe_tensor_string(const LatheTensor *tensor, size_t index, size_t *length);
void lathe_tensor_free(LatheTensor *tensor);

LatheError *lathe_handle_of_tensor(const LatheTensor *tensor, LatheHandle **handle);
int lathe_handle_is_ready(const LatheHandle *handle);
LatheError *lathe_handle_resolve(const LatheHandle *handle, LatheTensor **tensor);
void lathe_handle_free(LatheHandle *handle);

LatheError *lathe_model_load(const char *path, const LatheOption *options, size_t option_count,
                             LatheModel **model);
const LatheSignature *lathe_model_signatures(const LatheModel *model, size_t *count);
void lathe_model_free(LatheModel *model);

LatheError *lathe_session_create(const LatheModel *model, const LatheOption *options,
                                 size_t option_count, LatheSession **session);
/* Session::runInto. Each of `outputs` is NULL, and is then made, or a tensor to use again. */
LatheError *lathe_session_run(LatheSession *session, LatheTensor *const *inputs, size_t input_count,
                              LatheTensor **outputs, size_t output_count,
                              const LatheRunOptions *options);
/* Makes one of `outputs` for each of `fetches`. */
LatheError *lathe_session_fetch(LatheSession *session, const char *const *feeds,
                                LatheTensor *const *inputs, size_t feed_count,
                                const char *const *fetches, LatheTensor **outputs,
                                size_t fetch_count, const LatheRunOptions *options);
/* Inputs and outputs are in the signature's order. Makes each of `outputs`. */
LatheError *lathe_session_run_async(LatheSession *session, LatheHandle *const *inputs,
                                    size_t input_count, LatheHandle **outputs, size_t output_count,
                                    const LatheRunOptions *options);
void lathe_session_free(LatheSession *session);

LatheError *lathe_profile_create(LatheProfile **profile);
/* The text lives until the next call on this profile. */
LatheError *lathe_profile_chrome_trace(LatheProfile *profile, const char **json);
void lathe_profile_free(LatheProfile *profile);

LatheError *lathe_convert(const char *model, const char *output, const LatheOption *options,
                          size_t option_count, LatheReport **report);
int lathe_report_verified(const LatheReport *report);
const char *lathe_report_json(const LatheReport *report);
void lathe_report_free(LatheReport *report);

#ifdef __cplusplus
}
#endif

#endif
