stopbank_program(sweep sweep.cpp stopbank_plan fmt::fmt)

stopbank_program(fleet_load fleet_load.cpp stopbank_fleet)
set_target_properties(fleet_load PROPERTIES EXCLUDE_FROM_ALL ON)

if(STOPBANK_TESTS)
    find_package(benchmark REQUIRED)
    stopbank_program(guard_bench guard.cpp stopbank::stopbank benchmark::benchmark_main)
endif()

add_executable(relay relay.cpp)
stopbank_warnings(relay)

add_executable(paced paced.cpp)
target_link_libraries(paced PRIVATE stopbank_http)
stopbank_warnings(paced)
