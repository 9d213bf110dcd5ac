# cmake -S examples/host -B OUT -DCMAKE_PREFIX_PATH=PREFIX && cmake --build OUT

cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

find_package(SoftmaxMLIR 0.1 CONFIG REQUIRED COMPONENTS Compiler)

add_executable(host Main.cpp Kernels.cpp)
target_link_libraries(host PRIVATE SoftmaxMLIR::Pipelines SoftmaxMLIR::CAPI)
