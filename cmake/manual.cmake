# cmake -DPROGRAM=stopbank -DVERSION=1.2.3 -DFRAME=stopbank.1.in -DOUTPUT=stopbank.1 -P manual.cmake
# Fills the frame with the --help of every command, so that the manual page cannot fall behind the program.
cmake_minimum_required(VERSION 4.4)

# In CLI11's help, a name is indented by 2 and its meaning by 30, on the next line if the name is long.
string(REPEAT " " 30 indent)
string(REPEAT "[^\n\t]" 28 name_column)

# Appends the command that the arguments name, and those under it, to COMMANDS.
function(describe)
    execute_process(COMMAND ${PROGRAM} ${ARGN} --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCH "\nSubcommands:(\n [^\n]*)*" listing "${help}")
    string(REGEX MATCHALL "\n  [a-z][a-z-]*" children "${listing}")
    if(ARGC GREATER 0)
        string(REGEX REPLACE "\nSubcommands:(\n [^\n]*)*" "" help "${help}")
        string(REGEX REPLACE "\n +-h,--help [^\n]*" "" help "\n${help}")
        string(REGEX REPLACE "\n *(Positionals:|Options:|\\[Option Group[^\n]*)" "" help "${help}")
        string(REGEX REPLACE "\n +\\[([^\n]*)\\]" "\n \\1:" help "${help}")
        string(REPLACE "\n${indent}" "\t" help "${help}")
        string(REPLACE "\n" "\n\n" help "${help}") # so that a match can take a line break at each end
        string(REGEX REPLACE "\n  (${name_column})([^\n\t]+)\n" "\n  \\1\t\\2\n" help "${help}")
        string(REPLACE "\\" "\\e" help "${help}")
        string(REPLACE "-" "\\-" help "${help}")
        string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" help "${help}")
        string(REGEX REPLACE "\nUsage: ([^\n]*)" "\n.PP\n\\\\fB\\1\\\\fR" help "${help}")
        string(REGEX REPLACE "\n +([^ \n\t]+)([^\n\t]*)\t *" "\n.TP\n\\\\fB\\1\\\\fR\\2\n\\\\&" help "${help}")
        string(REGEX REPLACE "\n +" "\n.PP\n" help "${help}")
        string(REGEX REPLACE " *\n+" "\n" help "${help}")
        list(JOIN ARGN " " title)
        string(APPEND COMMANDS ".SS ${title}${help}")
    endif()
    foreach(child IN LISTS children)
        string(STRIP "${child}" child)
        describe(${ARGN} ${child})
    endforeach()
    set(COMMANDS "${COMMANDS}" PARENT_SCOPE)
endfunction()

describe()
string(STRIP "${COMMANDS}" COMMANDS)
configure_file(${FRAME} ${OUTPUT} @ONLY)
