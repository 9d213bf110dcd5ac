softmax_library(SoftmaxToolsIO io/Outputs.cpp io/Source.cpp LINK SoftmaxPipelines)
target_include_directories(SoftmaxToolsIO PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(io/Source.cpp PROPERTIES COMPILE_DEFINITIONS SOFTMAX_VERSION="${PROJECT_VERSION}")

softmax_tool(softmax-opt softmaxOptMain softmax-opt/Main.cpp LINK SoftmaxToolsIO)

softmax_tool(softmax-compile softmaxCompileMain softmax-compile/Main.cpp
  LINK SoftmaxTarget SoftmaxToolsIO)
add_dependencies(softmax-compile SoftmaxRuntime)

softmax_tool(softmax-lsp-server softmaxLspServerMain softmax-lsp-server/Main.cpp
  LINK SoftmaxPipelines)

if(NOT SOFTMAX_BUILD_RUNNER)
  return()
endif()

softmax_tool(softmax-run softmaxRunMain
  softmax-run/Arguments.cpp softmax-run/Explain.cpp softmax-run/Main.cpp softmax-run/Runner.cpp
  LINK SoftmaxExecution SoftmaxReference SoftmaxToolsIO)
