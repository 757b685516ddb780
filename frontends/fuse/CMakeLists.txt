# The server behind `arckfs mount`.
pkg_check_modules(fuse3 REQUIRED IMPORTED_TARGET fuse3>=3.14)

add_executable(arckfs-fuse attributes.cc base_pages.cc cache.cc caller.cc data.cc inodes.cc
                           interrupts.cc locks.cc main.cc move.cc names.cc offers.cc)
target_compile_definitions(arckfs-fuse PRIVATE FUSE_USE_VERSION=312)
target_link_libraries(arckfs-fuse PRIVATE arckfs-static PkgConfig::fuse3)
set_target_properties(arckfs-fuse PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS arckfs-fuse DESTINATION libexec)
