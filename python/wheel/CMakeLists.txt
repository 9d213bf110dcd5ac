# The project that pip builds. It takes the wheel's binaries from the compiler's build: from the
# folder SOFTMAX_BUILD_DIR if that is given, and else from a subproject.

cmake_minimum_required(VERSION 3.22)
get_filename_component(root ${CMAKE_CURRENT_SOURCE_DIR}/../.. ABSOLUTE)

if(SOFTMAX_BUILD_DIR)
  project(softmax-mlir-wheel LANGUAGES NONE)
  get_filename_component(build ${SOFTMAX_BUILD_DIR} ABSOLUTE BASE_DIR ${root})
  if(NOT EXISTS ${build}/python/cmake_install.cmake)
    message(FATAL_ERROR "SOFTMAX_BUILD_DIR is '${build}', which `tools/dev build` has not made.")
  endif()
  add_custom_target(SoftmaxWheel
    COMMAND ${CMAKE_COMMAND} --build ${build} --target SoftmaxWheel USES_TERMINAL VERBATIM)
else()
  # Clang builds the compiler in half the time that GCC takes.
  if(NOT SOFTMAX_USERS_CXX)
    find_program(SOFTMAX_CLANG clang++-22)
    if(SOFTMAX_CLANG)
      set(CMAKE_CXX_COMPILER ${SOFTMAX_CLANG} CACHE FILEPATH "C++ compiler")
    endif()
  endif()
  project(softmax-mlir-wheel LANGUAGES C CXX)
  set(SOFTMAX_BUILD_PYTHON ON)
  set(SOFTMAX_BUILD_RUNNER ON)
  set(build ${PROJECT_BINARY_DIR}/compiler)
  add_subdirectory(${root} ${build})
endif()

install(DIRECTORY ${build}/wheel/ DESTINATION softmax_mlir USE_SOURCE_PERMISSIONS)
