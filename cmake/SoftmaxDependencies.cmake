# Finds MLIR 22 and MPFR, and turns on ccache where there is one.

if(NOT MLIR_DIR AND DEFINED ENV{MLIR_DIR})
  set(MLIR_DIR $ENV{MLIR_DIR} CACHE PATH "Folder of MLIRConfig.cmake" FORCE)
endif()
if(MLIR_DIR AND NOT EXISTS ${MLIR_DIR}/MLIRConfig.cmake)
  message(FATAL_ERROR "MLIR_DIR is '${MLIR_DIR}', which holds no MLIRConfig.cmake.")
endif()
find_package(MLIR CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR
    "MLIR 22 was not found. On Debian, run\n"
    "  apt install libmlir-22-dev llvm-22-dev mlir-22-tools clang-22\n"
    "Or set MLIR_DIR to the folder of MLIRConfig.cmake.")
endif()
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "MLIR 22 is needed, but ${MLIR_DIR} has version ${LLVM_PACKAGE_VERSION}.")
endif()
if(NOT TARGET MLIR OR NOT TARGET LLVM OR NOT "NVPTX" IN_LIST LLVM_TARGETS_TO_BUILD)
  message(FATAL_ERROR
    "The MLIR in ${MLIR_DIR} must have the shared MLIR and LLVM libraries and the NVPTX target.")
endif()

if(SOFTMAX_BUILD_RUNNER)
  find_path(MPFR_INCLUDE_DIR mpfr.h)
  find_library(MPFR_LIBRARY mpfr)
  if(NOT MPFR_INCLUDE_DIR OR NOT MPFR_LIBRARY)
    message(FATAL_ERROR "MPFR was not found. Run `tools/dev setup`, or install libmpfr-dev.")
  endif()
endif()

find_package(Threads REQUIRED)

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this sloppiness ccache skips files that use a precompiled header. Outside its depend mode
  # it preprocesses that header again for each file that it has not seen.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 ${CCACHE_PROGRAM})
endif()
