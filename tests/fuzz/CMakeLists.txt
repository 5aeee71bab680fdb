add_custom_target(fuzzers)

# Builds the folder NAME as the program NAME_fuzzer. The other arguments are what it may use.
function(stopbank_fuzzer name)
    file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
    stopbank_program(${name}_fuzzer "${sources}" ${ARGN} -fsanitize=fuzzer)
    target_include_directories(${name}_fuzzer PRIVATE .)
    add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

stopbank_fuzzer(http1 stopbank_http)
stopbank_fuzzer(fields stopbank_jobs)
stopbank_fuzzer(registry stopbank_discovery stopbank_net)

stopbank_fuzzer(config stopbank_forecast)
target_compile_definitions(config_fuzzer PRIVATE STOPBANK_FUZZ_ROOT="${PROJECT_BINARY_DIR}/work/config")
target_link_options(config_fuzzer PRIVATE LINKER:--wrap=socket,--wrap=getaddrinfo)
