/* Lathe: convolution, matmul and quantised mat-vec, proved right on the device and then run at its best speed.
 *
 *     problem -> plan -> packed weights -> run on a stream
 *
 * Ownership. What a call creates is yours to destroy, before the device that it came from. Every destroy function
 * takes NULL. Objects that enqueued work uses must live until the stream has been waited for.
 *
 * Threads. Devices, plans and weights may be used from any number of threads at once. A stream or a sequence belongs
 * to one thread at a time.
 *
 * Growth. Structs end in reserved space, which must be zero: start from a `_defaults` call or an initialiser.
 */
#ifndef LATHE_LATHE_H
#define LATHE_LATHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LATHE_API __attribute__((visibility("default")))

/* The version of the library, as "major.minor.patch". */
LATHE_API const char *lathe_version(void);

/* ---- Status ---- */

enum lathe_code {
    LATHE_OK,
    LATHE_BAD_ARGUMENT,  /* the call can never work as it is written */
    LATHE_UNSUPPORTED,   /* valid, but not on this device or under these options */
    LATHE_OUT_OF_MEMORY, /* on the host or the device */
    LATHE_DEVICE_LOST,   /* destroy the device and all that came from it */
    LATHE_WRONG_RESULT,  /* every candidate failed verification on this device */
};

/* Returned by value, so there is nothing to free and no hidden state. */
typedef struct lathe_status {
    enum lathe_code code;
    char message[252]; /* names the field and the value at fault; empty on success */
} lathe_status;

/* ---- Problems: docs/problems.md gives each field's key in the problem text ---- */

/* Those from LATHE_ELEMENTWISE on are called maps: each element of y comes from one of x, and nothing is packed. */
enum lathe_op {
    LATHE_CONV,
    LATHE_CONV_TRANSPOSE,
    LATHE_MATMUL,
    LATHE_ELEMENTWISE,
    LATHE_COPY,
    LATHE_UPSCALE,
    LATHE_GROUP_NORM,
    LATHE_SOFTMAX,
};

/* The types from LATHE_Q4_0 on are for a matmul's weights. */
enum lathe_type {
    LATHE_F32,
    LATHE_F16,
    LATHE_BF16,
    LATHE_Q4_0,
    LATHE_Q5_0,
    LATHE_Q8_0,
    LATHE_Q4_K,
    LATHE_Q6_K,
    LATHE_INT4, /* the words of nibbles, followed by the f32 scales [k/32][m] */
};

enum lathe_nibbles { LATHE_NIBBLES_ALONG_K, LATHE_NIBBLES_ALONG_M };
enum lathe_layout { LATHE_PLANAR, LATHE_CHANNELS_LAST };
enum lathe_pad_mode { LATHE_PAD_ZEROS, LATHE_PAD_REFLECT, LATHE_PAD_REPLICATE, LATHE_PAD_CIRCULAR };
enum lathe_activation { LATHE_NO_ACTIVATION, LATHE_RELU, LATHE_LEAKY_RELU, LATHE_SILU, LATHE_GELU, LATHE_TANH };
enum lathe_precision { LATHE_FAST, LATHE_EXACT };
enum lathe_gain { LATHE_NO_GAIN, LATHE_GAIN_PER_CHANNEL, LATHE_GAIN_PER_ELEMENT };

enum {
    LATHE_MAX_RANK = 3,
    LATHE_SAME_AS_PAD = -1,        /* the default of pad_end */
    LATHE_PROBLEM_TEXT_SIZE = 640, /* holds the text of any problem */
};

/* y = activation(sum + bias + residual). Meanings and weight layouts are PyTorch's. */
struct lathe_problem {
    enum lathe_op op;
    int64_t batch; /* images of a convolution; products of a matmul, each with its own w */

    /* Convolutions. The first `rank` entries of each array count, outermost axis first. */
    int64_t in_channels, out_channels, groups;
    int32_t rank;
    int64_t in[LATHE_MAX_RANK], kernel[LATHE_MAX_RANK], stride[LATHE_MAX_RANK], dilation[LATHE_MAX_RANK];
    int64_t pad[LATHE_MAX_RANK], pad_end[LATHE_MAX_RANK], output_pad[LATHE_MAX_RANK];
    enum lathe_pad_mode pad_mode;
    enum lathe_layout layout; /* of x, y and the residual */

    /* Matmul: y[n,m] = x[n,k] . w[m,k]^T. The m values of the bias serve every batch item. */
    int64_t m, n, k;
    bool packed;                /* false: w is an ordinary buffer, read anew by each run */
    enum lathe_nibbles nibbles; /* for LATHE_INT4 */

    bool bias, residual;
    enum lathe_activation activation;
    float slope; /* of LATHE_LEAKY_RELU */
    enum lathe_type x_type, w_type, y_type;
    enum lathe_precision precision;

    /* Maps: y = activation(f(x) * w + bias + residual), on planar tensors of `batch`, `in_channels` and `in`.
     * LATHE_GROUP_NORM also takes `groups`, and LATHE_UPSCALE has its factors in `stride`. */
    enum lathe_gain gain;                       /* what w has a value for */
    float scale;                                /* of x, in LATHE_ELEMENTWISE and LATHE_SOFTMAX */
    float epsilon;                              /* what LATHE_GROUP_NORM adds to the variance */
    int64_t channel_step, step[LATHE_MAX_RANK]; /* by which LATHE_COPY walks x, in elements */

    int64_t reserved[10];
};

/* What follows from a valid problem. */
struct lathe_shape {
    int32_t rank;                    /* of y */
    int64_t out[LATHE_MAX_RANK + 2]; /* y's sizes in memory order: n, k, axes if planar; [batch,] n, m for a matmul */
    size_t x_bytes, w_bytes, bias_bytes, y_bytes; /* a residual has y's size */
    double flops;                                 /* two for each multiplication of the plain sum */
    const char *family; /* conv1d, conv2d, conv3d, depthwise, pointwise, transposed, matmul, matvec, map or norm */
    int64_t reserved[8];
};

/* Every optional field at its default. The sizes, and a convolution's rank, are left for you to set. */
LATHE_API struct lathe_problem lathe_problem_defaults(enum lathe_op op);

/* Reads and validates text such as "conv c=3 k=64 in=224x224 kernel=7 stride=2 pad=3". Case does not matter. */
LATHE_API lathe_status lathe_problem_parse(const char *text, struct lathe_problem *problem);

/* As lathe_problem_parse, with the `key=value` words of `overrides` in place of the text's own. */
LATHE_API lathe_status lathe_problem_parse_with(const char *text, const char *overrides, struct lathe_problem *problem);

/* Writes the canonical text, which is equal for equal problems and leaves out defaults. */
LATHE_API lathe_status lathe_problem_print(const struct lathe_problem *problem, char text[LATHE_PROBLEM_TEXT_SIZE]);

/* Validates the problem and works out its sizes. */
LATHE_API lathe_status lathe_problem_shape(const struct lathe_problem *problem, struct lathe_shape *shape);

/* ---- Devices ---- */

struct lathe_device;

/* What kernels may use where the hardware has it. */
enum lathe_feature {
    LATHE_FEATURE_COOPMAT2 = 1 << 0,
    LATHE_FEATURE_COOPMAT = 1 << 1, /* switching it off switches off coopmat2 */
    LATHE_FEATURE_DOT = 1 << 2,     /* integer dot products */
    LATHE_FEATURE_F16 = 1 << 3,     /* f16 arithmetic, which matrix cores need */
    LATHE_FEATURE_SHUFFLE = 1 << 4, /* exchanges inside a subgroup */
    LATHE_FEATURE_AMX = 1 << 5,
    LATHE_FEATURE_AVX512 = 1 << 6, /* switching it off switches off AMX */
    LATHE_FEATURE_AVX2 = 1 << 7,   /* switching it off switches off AVX-512 */
    LATHE_FEATURE_NEON = 1 << 8,
    LATHE_FEATURE_ADDRESS = 1 << 9, /* Vulkan's buffer addresses, which its other features need */
};

/* The name of one feature, as in "coopmat2"; NULL for any other value. Features are consecutive bits from bit 0. */
LATHE_API const char *lathe_feature_name(uint32_t feature);

struct lathe_device_info {
    char name[32];         /* what lathe_device_open takes: "cpu", "vulkan:0" */
    char description[256]; /* the maker's name for it */
    char driver[256];
    bool software;          /* a GPU interface that runs on the CPU */
    uint32_t features;      /* enum lathe_feature; of an open device, only those in use */
    uint32_t cores;         /* threads of a CPU, compute units of a GPU */
    uint32_t subgroup_size; /* f32 lanes of a CPU's vector */
    uint64_t memory_bytes;
    int64_t reserved[8];
};

struct lathe_device_options {
    uint32_t threads; /* of the CPU; 0 takes OpenMP's default */
    uint32_t without; /* enum lathe_feature: what not to use */
    int64_t reserved[8];
};

/* Describes up to `capacity` devices, the CPU first, and counts them all. A missing driver lists nothing. */
LATHE_API lathe_status lathe_device_list(struct lathe_device_info *infos, size_t capacity, size_t *count);

/* `name` is "cpu" (also NULL), "vulkan:N" or "cuda:N"; without the number, it is the most capable one of its kind.
 * `options` may be NULL. */
LATHE_API lathe_status lathe_device_open(const char *name, const struct lathe_device_options *options,
                                         struct lathe_device **device);
LATHE_API const struct lathe_device_info *lathe_device_describe(const struct lathe_device *device);
LATHE_API void lathe_device_close(struct lathe_device *device);

/* ---- Wisdom: verdicts, the winners of tuning and compiled kernels. docs/reliability.md has more ---- */

/* An open device remembers these by itself. With a folder, which is made if need be, they also pass from process to
 * process. Any number of devices and processes may share one. Call it once, before the first plan. If it fails, the
 * device works as before. */
LATHE_API lathe_status lathe_wisdom_attach(struct lathe_device *device, const char *folder);

/* Closing the device does this too, but cannot report a failure. Without either, only compiled kernels are lost. */
LATHE_API lathe_status lathe_wisdom_save(struct lathe_device *device);

/* For a signal handler that is about to end the process: the kernels now on trial are not to blame. */
LATHE_API void lathe_wisdom_interrupt(const struct lathe_device *device);

/* ---- Streams: work runs in the order given ---- */

struct lathe_stream;

LATHE_API lathe_status lathe_stream_create(struct lathe_device *device, struct lathe_stream **stream);

/* Starts whatever has not started, and returns when all of it is done. */
/* On a GPU it polls for up to 4 ms before it sleeps. */
LATHE_API lathe_status lathe_stream_wait(struct lathe_stream *stream);

/* Waits first. */
LATHE_API void lathe_stream_destroy(struct lathe_stream *stream);

/* ---- Buffers ---- */

struct lathe_buffer;

/* A size of zero is allowed, so a plan's scratch needs no special case. The contents start undefined. */
LATHE_API lathe_status lathe_buffer_create(struct lathe_device *device, size_t size, struct lathe_buffer **buffer);

/* Lends the CPU device your own memory, with no copy. */
LATHE_API lathe_status lathe_buffer_wrap(struct lathe_device *device, void *data, size_t size,
                                         struct lathe_buffer **buffer);

/* A part of `whole`, which must outlive it. */
LATHE_API lathe_status lathe_buffer_view(const struct lathe_buffer *whole, size_t offset, size_t size,
                                         struct lathe_buffer **view);

/* Both come after the stream's earlier work, and return when the copy is complete. */
LATHE_API lathe_status lathe_buffer_write(struct lathe_stream *stream, struct lathe_buffer *buffer, size_t offset,
                                          const void *data, size_t size);
LATHE_API lathe_status lathe_buffer_read(struct lathe_stream *stream, const struct lathe_buffer *buffer, size_t offset,
                                         void *data, size_t size);
LATHE_API void lathe_buffer_destroy(struct lathe_buffer *buffer);

/* ---- Plans and weights ---- */

struct lathe_plan;
struct lathe_weights;

enum lathe_effort {
    LATHE_ESTIMATE, /* what wisdom advises, or else the best by the cost model that passes verification */
    LATHE_MEASURE,  /* unless wisdom has the winner, time the promising candidates and store the fastest */
};

#define LATHE_DEFAULT_SCRATCH_LIMIT SIZE_MAX

struct lathe_plan_options {
    enum lathe_effort effort;
    size_t scratch_limit;                /* in bytes; by default the size of x plus y, or 64 MiB if that is more */
    const struct lathe_weights *weights; /* if set, only candidates that can run these weights */
    const char *solver;                  /* if set, only this solver */
    const char *config;                  /* if set, only this configuration, as lathe_plan_describe gives it */
    uint32_t candidates;                 /* of each solver to try; for each 8, tuning climbs a step further */
    uint32_t warmup, runs;               /* batches before and during timing */
    bool retune;                         /* LATHE_MEASURE times the candidates even if wisdom has the winner */
    double tuning_seconds; /* LATHE_MEASURE settles for its best so far after about this long; 0 for no limit */
    int64_t reserved[14];
};

enum { LATHE_CONFIG_TEXT_SIZE = 192 };

enum lathe_origin {
    LATHE_ORIGIN_ESTIMATED, /* the cost model chose it */
    LATHE_ORIGIN_BORROWED,  /* it won at a near size */
    LATHE_ORIGIN_STOPPED,   /* it was the fastest when tuning ran out of time */
    LATHE_ORIGIN_TUNED,
};

struct lathe_plan_info {
    const char *solver;
    char config[LATHE_CONFIG_TEXT_SIZE];
    size_t scratch_bytes;
    size_t packed_bytes; /* device memory that its packed weights take */
    enum lathe_origin origin;
    double seconds;          /* of one run when it was tuned at this size, or 0 */
    const char *passed_over; /* a candidate that failed on this kind of problem, and how; usually empty */
    int64_t reserved[5];
};

LATHE_API struct lathe_plan_options lathe_plan_defaults(void);

/* Chooses and compiles a kernel, and verifies it unless wisdom has its verdict. `options` may be NULL. The plan never
 * changes afterwards. */
LATHE_API lathe_status lathe_plan_create(struct lathe_device *device, const struct lathe_problem *problem,
                                         const struct lathe_plan_options *options, struct lathe_plan **plan);
LATHE_API const struct lathe_plan_info *lathe_plan_describe(const struct lathe_plan *plan);
LATHE_API void lathe_plan_destroy(struct lathe_plan *plan);

struct lathe_plan_request {
    const struct lathe_problem *problem;
    const struct lathe_plan_options *options; /* may be NULL */
    /* What the call fills in. */
    struct lathe_plan *plan; /* NULL if this one failed */
    lathe_status status;
    double seconds; /* that it took to make */
    int64_t reserved[4];
};

/* Makes the plans that lathe_plan_create would, but compiles and verifies them side by side on OpenMP's threads, which
 * is the quick way to load a model on a GPU. Returns the first failure; the plans that were made are yours even so. */
LATHE_API lathe_status lathe_plan_create_many(struct lathe_device *device, struct lathe_plan_request *requests,
                                              size_t count);

/* Host memory with its size, so that a tensor of the wrong shape is refused and not overrun. */
struct lathe_bytes {
    const void *data;
    size_t size;
};

/* Copies the weights and the f32 bias (empty if the problem has none) to the device, laid out for the plan's kernel.
 * They outlive the plan, and serve every plan that names them in its options: such plans may differ in input size,
 * padding, a convolution's batch, a matmul's n, the residual and the activation. */
LATHE_API lathe_status lathe_weights_pack(const struct lathe_plan *plan, struct lathe_bytes w, struct lathe_bytes bias,
                                          struct lathe_weights **weights);
LATHE_API void lathe_weights_destroy(struct lathe_weights *weights);

/* ---- Running ---- */

/* Buffers start at a multiple of their element's size; scratch and a quantised w at a multiple of 16 bytes. y and
 * scratch overlap nothing else, except that the residual may be y itself, and so may the x of an elementwise,
 * group_norm or softmax whose types are the same. Leave out what the problem does not have. */
struct lathe_args {
    const struct lathe_buffer *x;
    struct lathe_buffer *y;
    const struct lathe_weights *weights;
    struct lathe_buffer *scratch; /* of at least scratch_bytes; holds nothing between runs */
    const struct lathe_buffer *residual;
    const struct lathe_buffer *w, *bias; /* in place of `weights`, for a map, or a matmul with packed=0 */
    const void *reserved[8];
};

/* Enqueues one run. It compiles, packs and allocates nothing. On the CPU the run is complete on return. */
LATHE_API lathe_status lathe_run(struct lathe_stream *stream, const struct lathe_plan *plan,
                                 const struct lathe_args *args);

struct lathe_step {
    const struct lathe_plan *plan;
    struct lathe_args args;
};

struct lathe_sequence;

/* Records the steps once. The result is that of running them in order, but steps that share no written memory may
 * overlap. The plans, weights and buffers must outlive the sequence; the array need not. */
LATHE_API lathe_status lathe_sequence_create(struct lathe_device *device, const struct lathe_step *steps, size_t count,
                                             struct lathe_sequence **sequence);

/* Enqueues all the steps with one submit, or with several if one would be long enough to near a GPU's watchdog. */
LATHE_API lathe_status lathe_sequence_run(struct lathe_stream *stream, struct lathe_sequence *sequence);
LATHE_API void lathe_sequence_destroy(struct lathe_sequence *sequence);

struct lathe_host_args {
    struct lathe_bytes x, w, bias, residual;
    void *y;
    size_t y_size;
    int64_t reserved[8];
};

/* Plans, packs, copies, runs and waits, all in one call. To run a problem more than once, keep a plan instead. */
LATHE_API lathe_status lathe_compute(struct lathe_device *device, const struct lathe_problem *problem,
                                     const struct lathe_host_args *args);

#ifdef __cplusplus
}
#endif
#endif
