# libFuzzer targets, built on request. Each compiles its parser's files again, instrumented, and
# takes the rest from the ordinary libraries. The target fuzz-parsers runs them all.

set(SOFTMAX_FUZZ_SECONDS 600 CACHE STRING "How long fuzz-parsers runs each parser")
set(flags -g1 -O1 -fsanitize=fuzzer ${SOFTMAX_SANITIZERS})
set(lib ${PROJECT_SOURCE_DIR}/lib)

add_library(SoftmaxFuzzer STATIC EXCLUDE_FROM_ALL Inputs/Fuzzer.cpp
  ${lib}/Data/Npy.cpp ${lib}/Data/Tensor.cpp ${lib}/Data/Text.cpp
  ${lib}/Dialect/Schedule.cpp ${lib}/Support/Input.cpp ${lib}/Transforms/Schedule/TuningTable.cpp)
target_compile_options(SoftmaxFuzzer PUBLIC ${flags})
target_link_options(SoftmaxFuzzer PUBLIC ${flags})
target_link_libraries(SoftmaxFuzzer PUBLIC SoftmaxOptions SoftmaxDialect SoftmaxSupport)

set(commands COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/Inputs/seeds.py corpus)
foreach(parser Npy Literal Tuning)
  add_executable(Fuzz${parser} EXCLUDE_FROM_ALL Inputs/${parser}.cpp)
  target_link_libraries(Fuzz${parser} PRIVATE SoftmaxFuzzer)
  list(APPEND commands
    COMMAND Fuzz${parser} -max_total_time=${SOFTMAX_FUZZ_SECONDS} -timeout=10 corpus/${parser})
endforeach()
add_custom_target(fuzz-parsers ${commands} USES_TERMINAL VERBATIM)
