# softmax_add_kernels(NAME FILE [ARCH sm_80|sm_90] [DEVICE cuda|cpu] [ENTRY FUNCTION] [PREFIX TEXT]
#                     [TUNING FILE])
#
# Compiles FILE ahead of time into the static library NAME. A target that links it can include
# "NAME.h", and gets the runtime but no LLVM. The keywords are softmax-compile's flags.
function(softmax_add_kernels name file)
  set(keywords ARCH DEVICE ENTRY PREFIX TUNING)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "${keywords}" "")
  if(ARG_UNPARSED_ARGUMENTS OR ARG_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "softmax_add_kernels: expected ARCH, DEVICE, ENTRY, PREFIX or TUNING with a "
                        "value, but found '${ARG_UNPARSED_ARGUMENTS}${ARG_KEYWORDS_MISSING_VALUES}'")
  endif()
  get_filename_component(file "${file}" ABSOLUTE)
  if(DEFINED ARG_TUNING)
    get_filename_component(ARG_TUNING "${ARG_TUNING}" ABSOLUTE)
  endif()
  set(flags "")
  foreach(keyword IN LISTS keywords)
    if(DEFINED ARG_${keyword})
      string(TOLOWER ${keyword} flag)
      list(APPEND flags "--${flag}=${ARG_${keyword}}")
    endif()
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.softmax")
  set(outputs "${folder}/${name}.o" "${folder}/${name}.h")
  add_custom_command(OUTPUT ${outputs}
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND SoftmaxMLIR::softmax-compile "${file}" ${flags} --emit=object
            -o "${folder}/${name}.o" "--header=${folder}/${name}.h"
    DEPENDS "${file}" ${ARG_TUNING} SoftmaxMLIR::softmax-compile
    COMMENT "Compiling the kernels of ${name}" VERBATIM)
  add_library(${name} STATIC ${outputs})
  if(CMAKE_C_COMPILER_LOADED)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${name} PUBLIC SoftmaxMLIR::Runtime)
endfunction()
