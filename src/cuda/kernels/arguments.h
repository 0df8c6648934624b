/* What the host hands to kernels. This is the one header that both compile. Axes run depth, height, width. */
#ifndef LATHE_CUDA_KERNELS_ARGUMENTS_H
#define LATHE_CUDA_KERNELS_ARGUMENTS_H

#include <lathe/lathe.h>

enum {
    WARP = 32,
    CELL = 8, /* values that travel together: as f16, one row of a matrix instruction's 8 x 8 operand */
    CELL_BYTES = 16,
    PASS_THREADS = 256, /* of every kernel whose solver does not choose */
};

/* Divides a number below 2^31 with one multiplication. */
struct divisor {
    uint32_t value, multiplier, shift;
};

/* x, and where the form's positions and taps read it. */
struct source {
    uint64_t address;
    int64_t image, group, channel, pixel; /* strides, in bytes */
    int32_t type, pad_mode, channels;
    int32_t wide; /* every cell of channels can be loaded 16 bytes at a time */
    int32_t size[3], stride[3], dilation[3], pad[3];
};

/* y, where the form's rows and positions write it, and what happens on the way. */
struct target {
    uint64_t address, residual;
    int64_t image, group, filter, pixel; /* strides, in elements */
    int32_t type, activation, rows, transposed;
    float slope;
    int32_t out[3], extent[3], crop[3];
    struct divisor phases[3];
};

/* A matmul's w: as the caller stores it, or in the planes of pack/blocks.h with SHARED_BLOCK_LAYOUT. */
struct matrix {
    uint64_t address;                    /* of w as stored, or of the plane of low bits */
    uint64_t high, scales, factors;      /* the other planes; 0 as stored */
    uint64_t bias;                       /* of row 0, or 0 */
    int32_t type, along_m, rows, length; /* along_m: the nibbles of int4 */
    int32_t wide;                        /* as in struct source */
    uint32_t bands, units;               /* in the planes: 8 rows make a band, and 4 blocks of those a unit */
};

enum { BAND_ROWS = 8, UNIT_BLOCKS = 4 };

/* ---- direct.cu ---- */

enum { SHORT_SUM = 32 };

struct direct_arguments {
    struct source x;
    struct target y;
    uint64_t weights; /* by lt_column_packing */
    uint32_t threads, terms, planar;
    uint32_t skip_holes; /* which are the weights that are -0 */
    int32_t taps[3];
    struct divisor runs, all_blocks, group_blocks, width, height;
};

/* From the first term of a sum. */
struct term {
    int32_t y, x, bytes;
};

struct unrolled_arguments {
    struct direct_arguments direct;
    struct term term[SHORT_SUM];
};

/* ---- strips.cu ---- */

enum { STRIP_TAPS = 8 }; /* the kernel for so many takes any number, in turns */

/* Pitches are in elements: of x, of y, and between the weights of neighbouring taps. */
struct strip_axis {
    int32_t size, out, pad, stride, dilation, taps;
    uint32_t x_pitch, y_pitch, w_pitch;
};

struct strip_arguments {
    struct source x;
    struct target y;
    uint64_t weights; /* by lt_column_packing */
    struct strip_axis along, across;
    uint32_t threads, planar;
    struct divisor all_rows, group_rows, strips, columns;
};

/* ---- gather.cu ---- */

enum { GATHER_SIDE = 16 }; /* a thread block is a square of threads */

/* Shared memory holds two stages, and at the end the sums. */
#define GATHER_SHARED_VALUES(rows) ((rows) * (128 + 1))

struct gather_arguments {
    struct source x;
    struct target y;
    struct matrix w;  /* of a matmul */
    uint64_t weights; /* of a convolution, by lt_column_packing */
    int64_t split_elements;
    uint32_t planar, all_positions, all_rows, taps;
    uint32_t cells, split_cells; /* of a sum, in which the channels of each tap are a whole number of them */
    struct divisor row_tiles, splits, tiles, positions, width, height, tap_cells, taps_w, taps_h;
};

/* ---- tile.cu ---- */

/* A team has eight stripes of positions, and each block of it has eight positions of every stripe. */
enum {
    TEAM = 128, /* threads that multiply together */
    MAX_TEAMS = 2,
    MAX_BLOCKS = 2,
    STRIPES = 8,
    BLOCK_POSITIONS = 64, /* of one matrix instruction */
    STEP_CELLS = 2,       /* and its share of the sum */
    LEAST_ROWS = 32,
    LANE_ROWS = 8,     /* of those */
    HOPPER_ROWS = 128, /* the most that the registers hold */
    AMPERE_ROWS = 64,
    MAX_TURNS = 64, /* of a stage: one for each step and halo tap */
    MAX_RING = 6,
    MAX_ITEMS = 6,   /* cells that a thread brings for one stage */
    MAX_DECODED = 2, /* quantised blocks that it decodes, if a stage is a unit of those */
    UNIT_STEPS = 8,
    MAX_TILE_THREADS = 4 * TEAM,
    MAX_BLOCK_JOBS = 31,
    TILE_HEADER_BYTES = 7552, /* shared memory has this, and then the stages */
};

/* A lane ends with eight of every 32 columns of the weights. Rows are dealt to the columns so that those eight are one
 * or two runs, which the lane can store whole. This is the row of one of a lane's sums. */
#define ROW_OF_SUM(run, lane, sum) ((lane) % 4 * (run) + (sum) % 4 + (sum) / 4 * ((run) == 8 ? 4 : 16))
#define ROW_OF_COLUMN(run, column)                                                                                     \
    ((column) / 32 * 32 + ROW_OF_SUM(run, (column) / 2, (column) % 32 / 8 * 2 + (column) % 2))

/* What is adjacent in y and goes in one store: nothing, the positions of the two blocks, or a run of rows. */
enum store { STORE_SINGLES, STORE_PAIRS, STORE_RUNS };

/* Tiles of positions, counted across, down, in depth, by group and by image. */
struct tile_grid {
    struct divisor across, down, depth, groups;
    uint32_t first, width, height;
};

/* The part of x under a tile. In shared memory it is [cell][plane][line][pixel], counted in cells. Where a block's
 * positions are not neighbours in x, there is a plane for each remainder, so that every tap is a plain shift. */
struct window {
    struct divisor inner, width, planes_h, planes_w; /* the first is the cells or the pixels, whichever count first */
    uint32_t items;
    uint32_t skip_h, skip_w;  /* between the pixels of x that it has */
    int32_t inner_origins[3]; /* how many there are from which it meets no padding */
    uint32_t line, plane, cell_pitch;
    uint32_t cells_first; /* neighbouring threads take the cells of one pixel, not one cell of neighbouring pixels */
};

/* From one part of a tile to the next: in positions, and in the window. */
struct pitch {
    uint32_t y, x, cells;
};

struct tile_arguments {
    struct source x;
    struct target y;
    uint64_t weights, row_terms;     /* [group][tile of rows][fold][step][halo tap][cell][column]; struct row_terms */
    uint64_t panels, position_terms; /* the same of x, if a pass has converted it already */
    int64_t chunk_bytes;             /* from one stage's channels of x to the next */
    uint32_t channel_elements, pixel_elements;
    uint32_t team_threads, loader_threads, thread_items;

    struct tile_grid grid;
    struct divisor splits, row_tiles;
    uint32_t jobs, first_row, rows, blocks;

    /* A sum is cut into folds, a fold into `chunks` stages, and a stage into `steps`. */
    struct divisor chunks, fold_w, fold_h;
    uint32_t steps, last_steps, fold_steps, all_steps, stages, split_stages, halo_taps;
    uint32_t ring, stage_bytes, window_bytes, step_bytes, panel_step_bytes;
    uint32_t lead; /* stages by which the first team starts ahead */

    struct window window;
    struct pitch team, stripe;
    uint32_t lane_x, block_x;

    uint32_t store, run;
    struct divisor inner_filters; /* rows count these first, then the phases, and then the other filters */
    int32_t last_phases[3];       /* that the last position has in y, counted from the crop */
    int64_t position_bytes[3], phase_bytes[3], split_bytes;

    uint32_t turn_cells[MAX_TURNS][MAX_BLOCKS]; /* where in the window each instruction starts */
};

struct decoding_arguments {
    struct tile_arguments tile; /* its `weights` are not used */
    struct matrix w;
};

/* ---- boxes.cu ---- */

enum {
    BOX_HALVES = 64, /* a box is so many times 16 bits wide */
    BOX_ROW_BYTES = 2 * BOX_HALVES,
    BOX_ALIGNMENT = 8 * BOX_ROW_BYTES, /* after which the swizzle repeats */
    SLICE_CHANNELS = 32,               /* of which a lane loads one cell */
    BOX_WARPS = 8,                     /* that multiply; each has a line of positions for each of its blocks */
    BOX_LINE = 16,
    BOX_THREADS = BOX_WARPS * WARP + TEAM,
    MAX_WINDOWS = 6,
    MAX_PIECES = 16,
    MAX_BOX_JOBS = 32, /* of a thread block */
    /* For each slice of a 3x3 kernel. A piece has 16 channels of three taps, and for a 1x1 kernel the whole slice. */
    DIRECT_PIECES = 6,
    WINOGRAD_PIECES = 8,
};

/* What x is, and the kernel. */
enum box_kind { F16_3X3, F16_1X1, F32_1X1, F32_PLANAR_1X1 };

/* Of ROW_OF_SUM: a y of the same type as x gets 16 bytes from each store. */
#define BOX_RUN(kind) ((kind) >= F32_1X1 ? 4 : 8)

/* A dense tensor, counted in 16 bits. Its axes run innermost first: channels, width, height and images, or for a planar
 * one positions, channels, 1 and images. */
struct boxed_tensor {
    uint64_t address;
    uint32_t size[4];
    struct divisor box_width; /* on the second axis */
    uint32_t box_rows;        /* on the second and third */
};

/* Slots of one size in shared memory. */
struct slots {
    uint32_t start, count, bytes;
};

struct box_layout {
    struct boxed_tensor x;
    struct target y;
    uint64_t weights, row_terms; /* [tile of rows][piece][step or tap][cell][column]; struct row_terms */
    uint64_t suits_winograd;     /* the address of a word that says so, or 0 */
    int64_t tile_bytes;          /* of weights: the pieces of the direct sum, and then any of Winograd's */
    struct tile_grid grid;
    struct divisor row_tiles, splits;
    int64_t split_bytes; /* of y */
    uint32_t jobs, slices, split_slices;
    int32_t pad_y, pad_x;
    uint32_t zero;                          /* for `copied` */
    struct slots windows, pieces, outboxes; /* each warp has one of the last, or writes to y itself */
    uint32_t y_is_wide;                     /* it and the residual can be moved 16 bytes at a time */
};

/* A CUtensorMap. */
struct __attribute__((aligned(64))) tensor_description {
    uint64_t opaque[16];
};

struct box_arguments {
    struct tensor_description x_boxes, y_boxes;
    struct box_layout layout;
};

/* ---- passes.cu ---- */

enum { PANEL_LINES = 8, PANEL_DEPTH = 4 }; /* the most of a thread block; cells that a thread has on their way */

/* Lines of f16, each with a scale of its own, as tile.cu copies them: [panel][cell][line]. */
struct panels {
    uint64_t address, terms;           /* the second is a struct row_terms for each line */
    struct divisor lines, block_lines; /* of one panel; of one thread block, which is a power of two */
    uint32_t cells;
};

struct columns_arguments {
    struct source x;
    struct panels to;
    struct tile_grid grid; /* over the positions of an image, as one axis */
    struct divisor width, height, channels, taps_w, taps_h;
    uint32_t positions, terms;
};

struct rows_arguments {
    struct matrix w;
    struct panels to;
    struct divisor row_tiles;
    uint32_t first_row, run;
};

/* y from f32 sums that are laid out like it. */
struct finish_arguments {
    struct target y;
    uint64_t sums;
    int64_t count;
    uint32_t parts;
};

/* y from the sums [batch][major][minor] of scaled lines. The minor ones are the positions if y is planar, else the
 * rows. */
struct unscale_arguments {
    struct target y;
    uint64_t sums, row_terms, position_terms;
    struct tile_grid grid; /* with a tile for each line of x */
    struct divisor minors, majors;
    uint32_t batch_lines, group_rows, positions, planar, lines;
};

struct col2im_arguments {
    struct source columns; /* its channels are filters x kernel */
    struct target y;
    uint64_t bias;
    int64_t count;
    int32_t groups, filters, planar;
    int32_t taps[3], kernel[3];
    struct divisor kernel_dilation[3];
};

/* ---- matvec.cu ---- */

enum { MATVEC_TOKENS = 4, MATVEC_DEPTH = 4, MATVEC_WARPS = 16, MATVEC_PARTS_PITCH = MATVEC_WARPS + 4 };

struct matvec_arguments {
    struct source x;
    struct target y;
    struct matrix w;
    struct divisor shares, token_groups; /* a thread block has a share of the rows, for one or MATVEC_TOKENS tokens */
};

/* ---- maps.cu ---- */

enum { MAP_RUN = 4 };

struct map_arguments {
    struct target y;
    uint64_t x, w, bias, parts;
    int64_t plane_step, step[3]; /* by which x is walked, in elements */
    int32_t x_type, w_type, gain, rearranges, softmax, first_pass;
    float parameter;           /* the scale, or eps */
    uint32_t runs, split_runs; /* of a span, or of all y if there are none */
    uint32_t span_planes;
    struct divisor channels, plane_runs, height, width, splits;
};

/* ---- probe.cu ---- */

enum { PROBE_SUMS = 16, PROBE_MATRIX_ROWS = 128 };

struct probe_arguments {
    uint64_t address, count;
    float seed;
};

#endif
