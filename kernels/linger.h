/* A kernel that stays for a moment after a small product, to take the next from host memory with no launch.
 * One warp reads the host's ring of orders and passes each to a worker, which is a team of blocks: polling
 * across the link slows all else on it, so only that warp does. Orders outlast the kernel: one that it leaves
 * untaken goes to the next launch. */
#ifndef KERNELS_LINGER_H
#define KERNELS_LINGER_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    LINGER_WORKERS = 16, /* at most */
    LINGER_TEAM = 4,
    LINGER_RING = 64,
    LINGER_DISMISS = LINGER_WORKERS, /* in place of a worker: the launch is to end now */
    LINGER_SHARED_BYTES = 72 * 1024,
    LINGER_IDLE_NS = 200000,
    LINGER_LIFE_NS =
        4000000 /* the driver sometimes waits for every kernel to end, as when it loads another */
};

/* The device reads each part in one piece, and the host writes its stamp last. */
struct linger_part {
    uint64_t address;
    uint32_t detail;
    uint32_t stamp;
};

/* `detail` is the distance between an operand's lines, in elements; for c, linger_shape(); for `to`, a
 * worker. */
struct __attribute__((aligned(64))) linger_order {
    struct linger_part a, b, c, to;
};

/* In mapped host memory. Orders are stamped 1, 2, 3..., and so are launches. */
struct linger_mail {
    struct linger_order ring[LINGER_RING];
    struct __attribute__((aligned(128))) {
        uint32_t by_block[LINGER_TEAM];
    } done[LINGER_WORKERS];
    uint32_t ending; /* the latest launch that may leave an order untaken */
};

/* In device memory; zeros at first. */
struct linger_state {
    struct __attribute__((aligned(256))) {
        struct linger_order order;
        uint32_t taken[LINGER_TEAM]; /* each block's latest order */
        uint32_t arrivals;
    } workers[LINGER_WORKERS];
    uint32_t passed_on, ending;
};

enum {
    LINGER_FLOAT64 = 1 << 24,
    LINGER_A_BY_COLUMNS = 1 << 25,
    LINGER_B_BY_COLUMNS = 1 << 26,
    LINGER_SOLO = 1 << 27, /* the team does not share the rows out, since each would read b across the link */
    LINGER_MEETS =
        1 << 28 /* its last block reports for all: later, but with a quarter of the fences and flags */
};

/* c = a @ b, with no side over 255 and c contiguous, in float32 unless the flags say otherwise. */
static inline uint32_t linger_shape(int64_t m, int64_t n, int64_t k, uint32_t flags)
{
    return (uint32_t)(m | n << 8 | k << 16) | flags;
}

/* What a product needs of LINGER_SHARED_BYTES, at most. */
static inline int64_t linger_shared_bytes(int64_t m, int64_t n, int64_t k, int64_t element)
{
    int64_t pack = 16 / element;
    return (m + pack - 1) * (k * element + 31) + (k + pack - 1) * (n * element + 15);
}

cudaError_t linger_load(void); /* must come before a launch */
cudaError_t linger_launch(struct linger_mail *mail, struct linger_state *state, uint32_t stamp, int workers,
                          cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
