# cmake -S examples/compiler/fetch_content -B OUT -DSOFTMAX_URL=URL && cmake --build OUT

cmake_minimum_required(VERSION 3.22)
project(my-compiler LANGUAGES CXX)

set(SOFTMAX_URL "" CACHE STRING "The git URL of softmax-mlir")
set(SOFTMAX_TAG main CACHE STRING "Its branch, tag or commit")
if(NOT SOFTMAX_URL)
  message(FATAL_ERROR "Set SOFTMAX_URL to the git URL of softmax-mlir, such as file:///src/softmax-mlir.")
endif()

include(FetchContent)
FetchContent_Declare(SoftmaxMLIR GIT_REPOSITORY ${SOFTMAX_URL} GIT_TAG ${SOFTMAX_TAG})
FetchContent_MakeAvailable(SoftmaxMLIR)

add_executable(my-compiler ../Main.cpp)
target_link_libraries(my-compiler PRIVATE SoftmaxMLIR::Pipelines)
