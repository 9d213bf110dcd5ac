# cmake -S examples/call_from_c -B OUT -DCMAKE_PREFIX_PATH=PREFIX && cmake --build OUT

cmake_minimum_required(VERSION 3.22)
project(call_from_c LANGUAGES C)

find_package(SoftmaxMLIR 0.1 CONFIG REQUIRED)

softmax_add_kernels(kernels ../softmax.mlir ARCH sm_80)

add_executable(call_from_c main.c)
target_link_libraries(call_from_c PRIVATE kernels ${CMAKE_DL_LIBS})
