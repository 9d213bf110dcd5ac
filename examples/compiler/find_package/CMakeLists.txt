# cmake -S examples/compiler/find_package -B OUT -DCMAKE_PREFIX_PATH=PREFIX && cmake --build OUT

cmake_minimum_required(VERSION 3.22)
project(my-compiler LANGUAGES CXX)

find_package(SoftmaxMLIR 0.1 CONFIG REQUIRED COMPONENTS Compiler)

add_executable(my-compiler ../Main.cpp)
target_link_libraries(my-compiler PRIVATE SoftmaxMLIR::Pipelines)
