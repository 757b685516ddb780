# What an administrator installs besides the programs: the unit, the udev rule, the helper for
# fstab, and the module's source.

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
        DESTINATION ${module_source})
install(DIRECTORY ../controller/abi ../controller/core ../controller/kernel
        DESTINATION ${module_source}/controller FILES_MATCHING PATTERN *.[ch])
install(DIRECTORY ../corestate/format
        DESTINATION ${module_source}/corestate FILES_MATCHING PATTERN *.[ch])
