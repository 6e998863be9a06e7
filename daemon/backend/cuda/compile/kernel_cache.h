/* Generated kernels: found in memory, else on disk, else compiled by NVRTC on threads of their own.
 *
 * fuser.c uses kernel_cache.c, which uses the other files here. None of those uses another. */
#ifndef BACKEND_CUDA_COMPILE_KERNEL_CACHE_H
#define BACKEND_CUDA_COMPILE_KERNEL_CACHE_H

#include "backend/cuda/compile/codegen.h"
#include "backend/cuda/gpu.h"

struct kernel;

enum { COMPILER_NICENESS = 10 };

hm_status kernel_cache_open(const struct gpu *gpu, const struct backend_options *options,
                            struct kernel_cache **out, struct error *err);
/* Accepts NULL. */
void kernel_cache_close(struct kernel_cache *cache);
void kernel_cache_count(struct kernel_cache *cache, struct backend_counters *counters);

/* These never wait for the disk, the compiler or the GPU. */

/* Asks for the recipe's kernel, which stays loaded once it is, until it is released. NULL if memory is short.
 */
struct kernel *kernel_acquire(struct kernel_cache *cache, const struct map_recipe *recipe);
/* The same for a text from tile_source(). */
struct kernel *kernel_acquire_tiles(struct kernel_cache *cache, const char *source);
/* And for one from chain_source(). */
struct kernel *kernel_acquire_chain(struct kernel_cache *cache, const char *source);
void kernel_release(struct kernel_cache *cache, struct kernel *kernel);
/* For cudaLaunchKernel, or NULL while the kernel is not loaded. Asks again for one that there was no room
 * for. */
const void *kernel_function(struct kernel_cache *cache, struct kernel *kernel);
/* It could not be compiled or loaded, and never will be. */
bool kernel_failed(const struct kernel *kernel);

#endif
