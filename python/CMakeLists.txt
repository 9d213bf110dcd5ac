# The package softmax_mlir, as build/python has it: with the shared MLIR of this machine.

# FindPython has a component for the stable ABI only from CMake 3.26, and headers are all it takes.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python 3.11 or newer was not found, with its headers. Install python3-dev.")
endif()

# Debian's dlpack.h is too old. DLPack's authors ship theirs in apache-tvm-ffi, which is not linked.
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "from importlib.util import find_spec; print(*find_spec('tvm_ffi').submodule_search_locations)"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h HINTS ${tvm_ffi}/include)
if(NOT DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "dlpack/dlpack.h was not found. Run `pip install apache-tvm-ffi`, "
    "or set DLPACK_INCLUDE_DIR to the include folder of DLPack 1.3 or newer.")
endif()

add_library(SoftmaxNative MODULE
  native/Call.cpp native/CompilerScope.cpp native/Module.cpp native/OnDevice.cpp native/Operand.cpp)
target_compile_definitions(SoftmaxNative PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN
  SOFTMAX_LLVM_VERSION="${LLVM_PACKAGE_VERSION}")
target_include_directories(SoftmaxNative SYSTEM PRIVATE ${Python_INCLUDE_DIRS} ${DLPACK_INCLUDE_DIR})
target_link_libraries(SoftmaxNative PRIVATE SoftmaxCAPI SoftmaxRuntime SoftmaxOptions)

# Without XLA's headers, which jaxlib ships, all but softmax_mlir.jax works.
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "from importlib.util import find_spec; print(*find_spec('jaxlib').submodule_search_locations)"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(XLA_FFI_INCLUDE_DIR xla/ffi/api/ffi.h HINTS ${jaxlib}/include)
if(XLA_FFI_INCLUDE_DIR)
  target_sources(SoftmaxNative PRIVATE native/Xla.cpp)
  target_compile_definitions(SoftmaxNative PRIVATE SOFTMAX_HAS_XLA)
  target_include_directories(SoftmaxNative SYSTEM PRIVATE ${XLA_FFI_INCLUDE_DIR})
else()
  message(WARNING "xla/ffi/api/ffi.h was not found, so softmax_mlir.jax will not work. "
    "Run `pip install jaxlib`, or set XLA_FFI_INCLUDE_DIR.")
endif()

set(package ${PROJECT_BINARY_DIR}/python/softmax_mlir)
set_target_properties(SoftmaxNative PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  CXX_VISIBILITY_PRESET hidden
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH OFF)

# The whole package, which can be imported from there.
add_custom_target(SoftmaxPython ALL
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/softmax_mlir ${package}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:SoftmaxCAPI> ${package}
  DEPENDS SoftmaxNative VERBATIM)

if(SOFTMAX_BUILD_RUNNER)
  include(SoftmaxWheel)
endif()
