# Each installed header compiles alone, the .td files are complete, and the installed C API links.

cmake_minimum_required(VERSION 3.22)
project(headers LANGUAGES C CXX)

find_package(SoftmaxMLIR CONFIG REQUIRED)
if(TARGET MLIR OR TARGET SoftmaxMLIR::Dialect)
  message(FATAL_ERROR "MLIR was found, though the component Compiler was not asked for")
endif()
find_package(SoftmaxMLIR CONFIG REQUIRED COMPONENTS Compiler)
get_target_property(include SoftmaxMLIR::CAPI INTERFACE_INCLUDE_DIRECTORIES)

function(compile_alone header extension library)
  string(MAKE_C_IDENTIFIER ${header}.${extension} name)
  file(CONFIGURE OUTPUT ${name}.${extension} CONTENT "#include \"${header}\"\n")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/${name}.${extension})
  target_link_libraries(${name} PRIVATE SoftmaxMLIR::${library})
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
endfunction()

compile_alone(softmax-c/softmax.h c CAPI)
compile_alone(softmax-c/softmax.h cpp CAPI)
compile_alone(softmax/Runtime/softmax.h c Runtime)
compile_alone(softmax/Dialect/SoftmaxOps.h cpp Dialect)
compile_alone(softmax/Pipelines/Pipelines.h cpp Pipelines)

add_custom_target(tablegen ALL VERBATIM
  COMMAND mlir-tblgen -gen-op-decls -I${MLIR_INCLUDE_DIRS} -I${include}
          ${include}/softmax/Dialect/SoftmaxOps.td -o Ops.h.inc)

add_executable(c-api ../../../CAPI/cpu.c)
target_link_libraries(c-api PRIVATE SoftmaxMLIR::CAPI Threads::Threads m)
