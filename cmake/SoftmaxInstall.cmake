# Installs the CMake package. The folders are fixed, since softmax-compile looks for the runtime in
# ../lib. What is installed is promised for good, but for what has `internal` in its name.

include(CMakePackageConfigHelpers)

# The static libraries that the public ones link must come along.
set(pending ${SOFTMAX_COMPILER_TARGETS})
set(internal "")
while(pending)
  list(POP_FRONT pending target)
  get_target_property(needs ${target} INTERFACE_LINK_LIBRARIES)
  list(FILTER needs INCLUDE REGEX "^Softmax")
  list(REMOVE_ITEM needs ${SOFTMAX_BASE_TARGETS} ${SOFTMAX_COMPILER_TARGETS} ${internal})
  list(APPEND internal ${needs})
  list(APPEND pending ${needs})
endwhile()
foreach(target ${internal})
  string(REPLACE Softmax internal- name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endforeach()

install(TARGETS ${SOFTMAX_BASE_TARGETS} EXPORT SoftmaxMLIRTargets
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(TARGETS ${SOFTMAX_COMPILER_TARGETS} EXPORT SoftmaxMLIRCompilerTargets
  ARCHIVE DESTINATION lib)
install(TARGETS ${internal} EXPORT SoftmaxMLIRCompilerTargets
  ARCHIVE DESTINATION lib/softmax-internal)

foreach(header softmax-c/softmax.h softmax/Runtime/softmax.h softmax/Dialect/SoftmaxOps.h
               softmax/Passes.h softmax/Conversion/Passes.h softmax/Transforms/Passes.h
               softmax/Pipelines/Pipelines.h)
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES include/${header} DESTINATION include/${folder})
endforeach()
install(DIRECTORY include/softmax/Dialect ${PROJECT_BINARY_DIR}/include/softmax/Dialect
  ${PROJECT_BINARY_DIR}/include/softmax/Conversion ${PROJECT_BINARY_DIR}/include/softmax/Transforms
  DESTINATION include/softmax FILES_MATCHING PATTERN *.td PATTERN *.h.inc)

set(package lib/cmake/SoftmaxMLIR)
set(staging ${PROJECT_BINARY_DIR}/package)
configure_file(cmake/SoftmaxMLIRConfig.cmake.in ${staging}/SoftmaxMLIRConfig.cmake @ONLY)
write_basic_package_version_file(${staging}/SoftmaxMLIRConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${staging}/SoftmaxMLIRConfig.cmake ${staging}/SoftmaxMLIRConfigVersion.cmake
  cmake/SoftmaxKernels.cmake DESTINATION ${package})
install(EXPORT SoftmaxMLIRTargets NAMESPACE SoftmaxMLIR:: DESTINATION ${package})
install(EXPORT SoftmaxMLIRCompilerTargets NAMESPACE SoftmaxMLIR:: DESTINATION ${package})
