softmax_tool(softmax-judge softmaxJudgeMain Reference/Inputs/Judge.cpp
  LINK SoftmaxReference SoftmaxToolsIO)

find_program(SOFTMAX_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
if(NOT SOFTMAX_LIT)
  message(STATUS "lit was not found, so there is no check-softmax target")
  return()
endif()

set(SOFTMAX_LIT_ARGS "-sv" CACHE STRING "Flags for lit")
separate_arguments(flags UNIX_COMMAND "${SOFTMAX_LIT_ARGS}")
set(tested softmax-opt softmax-compile softmax-run softmax-lsp-server softmax-judge)
if(SOFTMAX_SANITIZE)
  # These load our shared libraries into programs that have no sanitizer.
  list(APPEND flags "--filter-out=:: (CAPI|GPU|Package|Plugin)/")
else()
  list(APPEND tested SoftmaxCAPI SoftmaxPlugin)
endif()
add_custom_target(check-softmax
  COMMAND ${SOFTMAX_LIT} ${flags} ${CMAKE_CURRENT_SOURCE_DIR}
          --param build=${PROJECT_BINARY_DIR} --param llvm_tools=${LLVM_TOOLS_BINARY_DIR}
  DEPENDS ${tested}
  USES_TERMINAL VERBATIM)

# The tests build these examples on their own. This tells clang-tidy how to read them.
add_library(SoftmaxExample OBJECT EXCLUDE_FROM_ALL
  ../examples/compiler/Main.cpp ../examples/host/Kernels.cpp ../examples/host/Main.cpp)
set_source_files_properties(../examples/host/Main.cpp PROPERTIES COMPILE_DEFINITIONS RUNNER_UTILS="")
softmax_use_mlir(SoftmaxExample)

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_subdirectory(Parsers)
endif()
