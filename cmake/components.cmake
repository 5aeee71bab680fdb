function(stopbank_warnings target)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                           -Wno-sign-conversion -Wno-missing-field-initializers -Wno-subobject-linkage)
    set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${STOPBANK_WERROR})
endfunction()

# Builds every source under src/NAME as the library stopbank_NAME. The other arguments are what it may use.
function(stopbank_component name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
    add_library(stopbank_${name} STATIC ${sources})
    target_include_directories(stopbank_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
    target_link_libraries(stopbank_${name} PUBLIC ${ARGN})
    stopbank_warnings(stopbank_${name})
endfunction()

# The arguments after the list of sources are what the program may use.
function(stopbank_program name sources)
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE ${ARGN})
    stopbank_warnings(${name})
endfunction()
