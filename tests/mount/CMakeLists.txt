# Parts of the mount's server, with the test in the kernel's place. tests/command mounts pools.
pkg_check_modules(fuse3 REQUIRED IMPORTED_TARGET fuse3>=3.14)
arckfs_test(mount-cache-test LABELS library
  SOURCES cache_test.cc ${PROJECT_SOURCE_DIR}/frontends/fuse/cache.cc
          ${PROJECT_SOURCE_DIR}/frontends/fuse/base_pages.cc
  LIBRARIES arckfs-test-rig PkgConfig::fuse3)
target_compile_definitions(mount-cache-test PRIVATE FUSE_USE_VERSION=312)
