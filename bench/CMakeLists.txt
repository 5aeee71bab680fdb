stopbank_program(sweep sweep.cpp stopbank_plan fmt::fmt-header-only)

stopbank_program(fleet_load fleet_load.cpp stopbank_fleet)
set_target_properties(fleet_load PROPERTIES EXCLUDE_FROM_ALL ON)

if(STOPBANK_TESTS)
    find_package(benchmark REQUIRED)
    stopbank_program(guard_bench guard.cpp stopbank::stopbank benchmark::benchmark_main)
endif()

stopbank_program(relay relay.cpp)
stopbank_program(paced paced.cpp stopbank_http)
