/* From a recipe to CUDA source. Only numbers and the names in this build go into it, never a client's text.
 */
#ifndef BACKEND_CUDA_COMPILE_CODEGEN_H
#define BACKEND_CUDA_COMPILE_CODEGEN_H

#include "base/blob.h"
#include "kernels/map/map_recipe.h"

#define MAP_ENTRY_NAME "map"

/* NULL if memory is short. */
struct blob *codegen_source(const struct map_recipe *recipe);

#endif
