# The targets that users may name. They are the same in a subproject and in the installed package.

# softmax_export(LIST TARGET NAME): users know TARGET as SoftmaxMLIR::NAME. Adds TARGET to LIST.
function(softmax_export list target name)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(SoftmaxMLIR::${name} ALIAS ${target})
  else()
    add_library(SoftmaxMLIR::${name} ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  set(${list} ${${list}} ${target} PARENT_SCOPE)
endfunction()

# A project can use these without finding MLIR.
set(SOFTMAX_BASE_TARGETS "")
foreach(name Runtime CAPI Plugin)
  softmax_export(SOFTMAX_BASE_TARGETS Softmax${name} ${name})
endforeach()
foreach(tool softmax-opt softmax-compile softmax-run softmax-lsp-server)
  if(TARGET ${tool})
    softmax_export(SOFTMAX_BASE_TARGETS ${tool} ${tool})
  endif()
endforeach()

set(SOFTMAX_COMPILER_TARGETS "")
foreach(name Dialect Pipelines)
  softmax_export(SOFTMAX_COMPILER_TARGETS Softmax${name} ${name})
endforeach()
