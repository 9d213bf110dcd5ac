# A parent that has found MLIR itself, and has targets with names that ours might have had.

cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES C CXX)

find_package(MLIR CONFIG REQUIRED)
foreach(name check check-softmax docs Runtime Dialect)
  add_custom_target(${name})
endforeach()

add_subdirectory(${SOFTMAX} softmax)

foreach(name Runtime CAPI Plugin Dialect Pipelines softmax-opt softmax-compile softmax-lsp-server)
  if(NOT TARGET SoftmaxMLIR::${name})
    message(FATAL_ERROR "there is no SoftmaxMLIR::${name}")
  endif()
endforeach()

softmax_add_kernels(kernels ${SOFTMAX}/examples/softmax.mlir ENTRY softmax PREFIX my_)
add_executable(mine ${SOFTMAX}/examples/call_from_c/main.c)
target_link_libraries(mine PRIVATE kernels SoftmaxMLIR::Pipelines)
