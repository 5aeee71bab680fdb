# The component `runtime`: the program, its manual page, its systemd unit and its documents.
set(manual ${PROJECT_BINARY_DIR}/stopbank.1)
set(frame ${PROJECT_SOURCE_DIR}/deploy/stopbank.1.in)
set(writer ${CMAKE_CURRENT_LIST_DIR}/manual.cmake)
add_custom_command(OUTPUT ${manual}.gz BYPRODUCTS ${manual} DEPENDS stopbank ${frame} ${writer} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:stopbank> -DVERSION=${PROJECT_VERSION}
                           -DFRAME=${frame} -DOUTPUT=${manual} -P ${writer}
                   COMMAND gzip -9nkf ${manual})
add_custom_target(manual ALL DEPENDS ${manual}.gz)

install(TARGETS stopbank COMPONENT runtime)
install(FILES ${manual}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT runtime)
install(FILES deploy/stopbank.service DESTINATION lib/systemd/system COMPONENT runtime)
install(FILES LICENSE RENAME copyright TYPE DOC COMPONENT runtime)
install(FILES deploy/stopbank.yaml TYPE DOC COMPONENT runtime)
install(DIRECTORY docs/ deploy/monitoring examples TYPE DOC COMPONENT runtime
        REGEX "/(__pycache__|library)$|[.]db(-shm|-wal)?$" EXCLUDE)
