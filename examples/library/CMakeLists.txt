cmake_minimum_required(VERSION 4.4)
project(prices LANGUAGES CXX)

find_package(stopbank 0.1 REQUIRED)

add_executable(prices prices.cpp)
target_link_libraries(prices PRIVATE stopbank::stopbank)
