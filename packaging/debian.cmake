# Debian's packages, which `cpack` makes in the build folder. The library needs a verifier of its own
# version, so the two share a package.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_PACKAGE_CONTACT "The ArckFS project")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# So that the unit and the rule name the verifier where it will be.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME arckfs)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION otherosfs)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The command, the libraries, and the verifier with its unit.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS fuse3)
# The preload loads it only when it needs it, so the tools cannot tell.
find_package(zydis REQUIRED)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS libzydis${zydis_VERSION_MAJOR}.${zydis_VERSION_MINOR})

set(CPACK_DEBIAN_DEV_PACKAGE_NAME arckfs-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_DESCRIPTION "Headers, static libraries, and files for pkg-config and CMake.")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "arckfs (= ${PROJECT_VERSION}), libc6-dev, libstdc++-dev")

set(CPACK_DEBIAN_DKMS_PACKAGE_NAME arckfs-dkms)
set(CPACK_DEBIAN_DKMS_PACKAGE_SECTION kernel)
set(CPACK_DEBIAN_DKMS_DESCRIPTION "The kernel module's source, which DKMS builds for each kernel.")
set(CPACK_DEBIAN_DKMS_PACKAGE_DEPENDS "arckfs (= ${PROJECT_VERSION}), dkms")
foreach(script postinst prerm)
  configure_file(dkms.${script}.in dkms/${script} @ONLY)
  list(APPEND CPACK_DEBIAN_DKMS_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/dkms/${script})
endforeach()
set(CPACK_DEBIAN_DKMS_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)
