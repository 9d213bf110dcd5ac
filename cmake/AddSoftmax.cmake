# Helpers that declare the project's libraries, tools and generated files.

# How our own files are compiled. Link it privately, so that no user gets these flags.
add_library(SoftmaxOptions INTERFACE)
target_include_directories(SoftmaxOptions INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(SoftmaxOptions INTERFACE
  -fno-exceptions -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
  $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>
  $<$<BOOL:${SOFTMAX_WERROR}>:-Werror>
  # GCC's flow analysis reports false faults in inlined containers and strings.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-array-bounds -Wno-stringop-overread
    -Wno-stringop-overflow -Wno-restrict>
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# What any file that includes our C++ headers needs. SoftmaxMLIRConfig.cmake adds MLIR's folders to
# the installed target, since they may lie elsewhere on the user's machine.
add_library(SoftmaxUpstream INTERFACE)
target_include_directories(SoftmaxUpstream INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(SoftmaxUpstream SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS};${MLIR_INCLUDE_DIRS};${PROJECT_BINARY_DIR}/include>")
target_compile_features(SoftmaxUpstream INTERFACE cxx_std_20)
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(SoftmaxUpstream INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()
target_link_libraries(SoftmaxUpstream INTERFACE MLIR LLVM)

# MLIR's library hides the type information that the check of vptr needs.
set(SOFTMAX_SANITIZERS -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
if(SOFTMAX_SANITIZE)
  target_compile_options(SoftmaxUpstream INTERFACE -g1 ${SOFTMAX_SANITIZERS})
  target_link_options(SoftmaxUpstream INTERFACE ${SOFTMAX_SANITIZERS})
endif()

# One precompiled header, built here and reused by every target that includes MLIR.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(SoftmaxPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(SoftmaxPrecompiled PRIVATE SoftmaxOptions SoftmaxUpstream)
target_precompile_headers(SoftmaxPrecompiled PRIVATE
  <deque> <variant> <llvm/ADT/TypeSwitch.h> <llvm/Support/Error.h> <llvm/Support/FormatVariadic.h>
  <mlir/Dialect/Affine/IR/AffineOps.h> <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Arith/Utils/Utils.h> <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
  <mlir/Dialect/Func/IR/FuncOps.h> <mlir/Dialect/GPU/IR/GPUDialect.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h> <mlir/Dialect/LLVMIR/NVVMDialect.h>
  <mlir/Dialect/Linalg/IR/Linalg.h> <mlir/Dialect/Math/IR/Math.h> <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/SCF/IR/SCF.h> <mlir/Dialect/Tensor/IR/Tensor.h> <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/IRMapping.h> <mlir/IR/Matchers.h> <mlir/IR/TypeUtilities.h> <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h> <mlir/Transforms/DialectConversion.h> <softmax/Dialect/SoftmaxOps.h>)
add_dependencies(SoftmaxPrecompiled SoftmaxGenerated)

function(softmax_use_mlir name)
  target_link_libraries(${name} PRIVATE $<BUILD_INTERFACE:SoftmaxOptions> PUBLIC SoftmaxUpstream)
  target_precompile_headers(${name} REUSE_FROM SoftmaxPrecompiled)
  add_dependencies(${name} SoftmaxGenerated)
endfunction()

# softmax_library(NAME sources... [LINK libraries...])
function(softmax_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  softmax_use_mlir(${name})
  set_property(GLOBAL APPEND PROPERTY SOFTMAX_LIBRARIES ${name})
endfunction()

# softmax_shared_library(NAME SHARED|MODULE sources... [LINK libraries...])
function(softmax_shared_library name kind)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  # Objects of their own keep MLIR out of the shared library's interface.
  add_library(${name}-objects OBJECT ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}-objects PUBLIC ${ARG_LINK})
  target_compile_definitions(${name}-objects PRIVATE SOFTMAX_VERSION="${PROJECT_VERSION}")
  softmax_use_mlir(${name}-objects)
  add_library(${name} ${kind})
  target_link_libraries(${name} PRIVATE ${name}-objects)
  # A sanitizer's runtime comes from the program that loads the library.
  if(NOT SOFTMAX_SANITIZE)
    target_link_options(${name} PRIVATE LINKER:-z,defs)
  endif()
endfunction()

# softmax_tool(NAME MAIN sources... [LINK libraries...])
# The library NAME-main is the whole tool. It has the function MAIN in place of `main`, so that the
# wheel can hold all tools in one shared library. NAME-start calls it.
function(softmax_tool name main)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  softmax_library(${name}-main ${ARG_UNPARSED_ARGUMENTS} LINK ${ARG_LINK})
  add_library(${name}-start OBJECT ${PROJECT_SOURCE_DIR}/tools/Start.cpp)
  target_compile_definitions(${name}-start PRIVATE SOFTMAX_MAIN=${main})
  add_executable(${name} $<TARGET_OBJECTS:${name}-start>)
  target_link_libraries(${name} PRIVATE ${name}-main)
endfunction()

# softmax_tablegen(INPUT.td OUTPUT flags...), with paths relative to include/softmax.
function(softmax_tablegen input output)
  set(path ${PROJECT_BINARY_DIR}/include/softmax/${output})
  file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/include/softmax/*.td)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${path}
    COMMAND ${MLIR_TABLEGEN_EXE} ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}/include
            ${PROJECT_SOURCE_DIR}/include/softmax/${input} --write-if-changed -o ${path}
    DEPENDS ${sources} COMMENT "Generating ${output}" VERBATIM)
  set_property(GLOBAL APPEND PROPERTY SOFTMAX_GENERATED ${path})
endfunction()

# softmax_embed(FILE OUTPUT): include/softmax/OUTPUT holds FILE as a C++ string literal.
function(softmax_embed file output)
  file(READ ${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/softmax/${output}
    CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endfunction()
