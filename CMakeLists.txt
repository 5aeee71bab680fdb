cmake_minimum_required(VERSION 3.25)
project(stopbank VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A gateway that keeps services useful when they are overloaded or down")

option(STOPBANK_TESTS "Build the unit tests" ON)
option(STOPBANK_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(Boost_USE_STATIC_LIBS ON)

find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED COMPONENTS json url)
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)

include(cmake/components.cmake)

add_subdirectory(src)
add_subdirectory(bench)
if(STOPBANK_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
endif()
