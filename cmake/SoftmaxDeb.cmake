# `cpack` in the build folder makes a Debian package of what `cmake --install` installs.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The softmax-mlir developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "MLIR compiler for softmax and its family")
set(CPACK_PACKAGE_DESCRIPTION
  "Tools, a plugin for mlir-opt, a C API, the runtime of compiled code, and\na CMake package.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# dpkg-shlibdeps derives Depends from the binaries, but misses LLVM, which they reach by a symlink.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "libllvm22 (>= 1:${LLVM_VERSION_MAJOR}.${LLVM_VERSION_MINOR}.${LLVM_VERSION_PATCH})")
# softmax-compile links shared libraries with cc.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, libmlir-22-dev, llvm-22-dev, mlir-22-tools")
include(CPack)
