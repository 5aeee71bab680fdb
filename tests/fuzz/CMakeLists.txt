add_custom_target(fuzzers)

# Builds the folder NAME as the program NAME_fuzzer. The other arguments are what it may use.
function(stopbank_fuzzer name)
    file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
    stopbank_program(${name}_fuzzer "${sources}" ${ARGN} -fsanitize=fuzzer)
    target_include_directories(${name}_fuzzer PRIVATE .)
    add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

stopbank_fuzzer(http1 stopbank_http)
