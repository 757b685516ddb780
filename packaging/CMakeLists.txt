# What an administrator installs besides the programs: the unit, the udev rule, the helper for
# fstab, the manual, the module's source, and the files for find_package(). And Debian's packages.

# The file names the verifier by its full path, which `cmake --install --prefix` may yet change.
function(install_with_bindir name destination)
  install(CODE "
    get_filename_component(bindir \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}\" ABSOLUTE)
    set(file \"\${CMAKE_INSTALL_PREFIX}/${destination}/${name}\")
    get_filename_component(file \"\${file}\" ABSOLUTE)
    message(STATUS \"Installing: \$ENV{DESTDIR}\${file}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/${name}.in\" \"\$ENV{DESTDIR}\${file}\" @ONLY
                   NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${file}\")")
endfunction()

install_with_bindir(arckfs-verifier@.service lib/systemd/system)
install_with_bindir(70-arckfs.rules lib/udev/rules.d)
install(PROGRAMS mount.arckfs TYPE SBIN)

set(module_source src/arckfs-${PROJECT_VERSION})
configure_file(dkms.conf.in dkms.conf @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dkms.conf ../controller/kernel/Kbuild
        DESTINATION ${module_source} COMPONENT dkms)
install(DIRECTORY ../controller/abi ../controller/core ../controller/kernel
        DESTINATION ${module_source}/controller COMPONENT dkms FILES_MATCHING PATTERN *.[ch])
install(DIRECTORY ../corestate/format
        DESTINATION ${module_source}/corestate COMPONENT dkms FILES_MATCHING PATTERN *.[ch])

install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME arckfs)
install(FILES ../README.md DESTINATION share/doc/arckfs)
install(DIRECTORY ../docs DESTINATION share/doc/arckfs)
install(DIRECTORY ../examples DESTINATION share/doc/arckfs COMPONENT dev
        PATTERN CMakeLists.txt EXCLUDE)

find_program(ARCKFS_LOWDOWN lowdown REQUIRED)
function(add_man_page name section source component summary)
  set(source ${PROJECT_SOURCE_DIR}/docs/${source})
  add_custom_command(OUTPUT ${name}.${section} DEPENDS ${source} man.sh VERBATIM COMMAND
    ${CMAKE_CURRENT_SOURCE_DIR}/man.sh ${source} ${name}.${section} ${PROJECT_VERSION} ${summary})
  add_custom_target(man-${name} ALL DEPENDS ${name}.${section})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.${section}
          DESTINATION share/man/man${section} COMPONENT ${component})
endfunction()
add_man_page(arckfs 1 command.md runtime "make, use and check ArckFS pools")
add_man_page(libarckfs 3 api.md dev "file operations on an ArckFS pool")
add_man_page(arckfs-verifier 8 operations.md runtime "serve an ArckFS pool")

install(EXPORT ArckFS NAMESPACE ArckFS:: FILE ArckFSConfig.cmake DESTINATION lib/cmake/ArckFS
        COMPONENT dev)
write_basic_package_version_file(ArckFSConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ArckFSConfigVersion.cmake DESTINATION lib/cmake/ArckFS
        COMPONENT dev)

include(debian.cmake)
