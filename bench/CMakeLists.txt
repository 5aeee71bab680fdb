add_executable(sweep sweep.cpp)
target_link_libraries(sweep PRIVATE stopbank_plan fmt::fmt)
stopbank_warnings(sweep)
