cmake_minimum_required(VERSION 4.4)
project(stopbank VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "A gateway that keeps services useful when they are overloaded or down")

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
    message(FATAL_ERROR "Stopbank needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                        "Name another in CXX, and configure a new build folder.")
endif()

option(STOPBANK_GATEWAY "Build the gateway, and not only the library" ${PROJECT_IS_TOP_LEVEL})
option(STOPBANK_TESTS "With the gateway, build the unit tests and the guard's benchmark" ON)
option(STOPBANK_FUZZERS "With the gateway, build the fuzzers; the preset `fuzz` has the flags they need" OFF)
option(STOPBANK_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

option(CMAKE_UNITY_BUILD "Compile each component as one unit, which builds and runs faster" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(Boost_USE_STATIC_LIBS ON)

find_package(Threads REQUIRED)
if(STOPBANK_GATEWAY)
    find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS json url)
    find_package(fmt REQUIRED)
    find_package(PkgConfig REQUIRED)
endif()

include(GNUInstallDirs)
include(cmake/components.cmake)

add_subdirectory(src)
include(cmake/library.cmake)
if(NOT STOPBANK_GATEWAY)
    return()
endif()

include(cmake/runtime.cmake)
include(cmake/package.cmake)
add_subdirectory(bench)
if(STOPBANK_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
endif()
if(STOPBANK_FUZZERS)
    add_subdirectory(tests/fuzz)
endif()
