# Kernels and their launchers, compiled as they are for the CPU. The headers here stand in for CUDA's.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/order/*.cu)
list(APPEND kernels ${PROJECT_SOURCE_DIR}/kernels/dense/gemm_tall.cu ${PROJECT_SOURCE_DIR}/kernels/dense/gemm_tiny.cu
  ${PROJECT_SOURCE_DIR}/kernels/sparse/spgemm.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-std=c++17;-include;cuda_runtime.h")

add_library(emulated_kernels STATIC emulator.c ${kernels})
set_target_properties(emulated_kernels PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(emulated_kernels BEFORE PUBLIC .)
target_link_libraries(emulated_kernels PUBLIC daemon_base emulated_machine)
target_compile_options(emulated_kernels PRIVATE -O1 -fno-strict-aliasing -ffp-contract=off
  $<TARGET_PROPERTY:emulated_machine,COMPILE_OPTIONS>)
