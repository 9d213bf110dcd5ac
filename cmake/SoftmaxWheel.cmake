# The target SoftmaxWheel lays the wheel's binaries out in wheel/. It links the
# ordinary objects again, with the static archives of MLIR and LLVM, into one shared library.

set(wheel ${PROJECT_BINARY_DIR}/wheel)
set(tools softmax-compile softmax-lsp-server softmax-opt softmax-run)

# Archives are named by their files, since their targets would bring the shared libraries along.
get_property(ours GLOBAL PROPERTY SOFTMAX_LIBRARIES)
list(REMOVE_ITEM ours softmax-judge-main)
list(APPEND ours SoftmaxRuntime)
get_property(mlir GLOBAL PROPERTY MLIR_ALL_LIBS)
# Debian lists Polly's archives too, which are in another package.
set(llvm ${LLVM_AVAILABLE_LIBS})
list(FILTER llvm INCLUDE REGEX ^LLVM)
set(archives "")
foreach(library ${ours} ${mlir} ${llvm})
  if(TARGET ${library})
    get_target_property(type ${library} TYPE)
    if(type STREQUAL STATIC_LIBRARY)
      list(APPEND archives $<TARGET_FILE:${library}>)
    endif()
  endif()
endforeach()

list(TRANSFORM tools APPEND -main OUTPUT_VARIABLE mains)
list(TRANSFORM mains REPLACE .+ "$<TARGET_OBJECTS:\\0>")
add_library(SoftmaxBundle SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:SoftmaxCAPI-objects> ${mains}
  ${PROJECT_SOURCE_DIR}/python/wheel/stand_ins.c)
add_dependencies(SoftmaxBundle ${ours})
# zlib and zstd go by their file names, which need no development package.
target_link_libraries(SoftmaxBundle PRIVATE -Wl,--start-group ${archives} -Wl,--end-group
  ${MPFR_LIBRARY} $<$<BOOL:${LLVM_ENABLE_ZLIB}>:-l:libz.so.1>
  $<$<BOOL:${LLVM_ENABLE_ZSTD}>:-l:libzstd.so.1> Threads::Threads ${CMAKE_DL_LIBS})
# Triton and JAX bring an LLVM of their own, so only the names in these files may be seen.
set(exports ${PROJECT_SOURCE_DIR}/lib/CAPI/Exports.map ${PROJECT_SOURCE_DIR}/lib/CAPI/Tools.map)
list(TRANSFORM exports PREPEND LINKER:--version-script= OUTPUT_VARIABLE scripts)
# LLVM needs a newer C++ library than manylinux_2_34 promises.
target_link_options(SoftmaxBundle PRIVATE ${scripts} -static-libstdc++
  LINKER:--build-id,--gc-sections,--strip-all,-z,defs)
# A few of upstream's passes register every back end, which would make the library half as large again.
set(omitted ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM omitted NVPTX ${LLVM_NATIVE_ARCH})
foreach(target ${omitted})
  foreach(part AsmParser AsmPrinter Target TargetInfo TargetMC)
    target_link_options(SoftmaxBundle PRIVATE
      LINKER:--defsym=LLVMInitialize${target}${part}=softmaxOmitBackEnd)
  endforeach()
endforeach()
# A wheel holds no symbolic links, so the file has the name that others ask for.
set_target_properties(SoftmaxBundle PROPERTIES OUTPUT_NAME softmax_c SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${wheel} LINK_DEPENDS "${exports}")

add_custom_target(SoftmaxWheel
  COMMAND ${CMAKE_COMMAND} -E make_directory ${wheel}/lib
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:SoftmaxRuntime> ${wheel}/lib
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:SoftmaxNative> ${wheel}
  VERBATIM)
foreach(tool ${tools})
  add_executable(${tool}-thin EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${tool}-start>)
  target_link_libraries(${tool}-thin PRIVATE SoftmaxBundle)
  set_target_properties(${tool}-thin PROPERTIES OUTPUT_NAME ${tool}
    RUNTIME_OUTPUT_DIRECTORY ${wheel}/bin
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/.. INSTALL_RPATH_USE_LINK_PATH OFF)
  add_dependencies(SoftmaxWheel ${tool}-thin)
endforeach()
