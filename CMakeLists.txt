cmake_minimum_required(VERSION 3.25)

file(STRINGS libfs/include/arckfs/arckfs.h version REGEX "^#define ARCKFS_VERSION_")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(ArckFS VERSION ${version} LANGUAGES C CXX ASM
        DESCRIPTION "A user-space file system for persistent and shared memory")

include(CMakePackageConfigHelpers)
include(CTest)
include(GNUInstallDirs)

set(ARCKFS_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Parsing headers is most of a file's build time. Private names must differ within a target.
option(CMAKE_UNITY_BUILD "Compile each target's files together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The build tree has the shape of an installed one, so the parts find each other the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_LIBDIR lib)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")

add_compile_options(-Wall -Wextra -fno-strict-aliasing -ffunction-sections -fdata-sections)
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Werror=thread-safety>)
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/libfs/include)
if(ARCKFS_SANITIZE)
  add_compile_options(-fsanitize=${ARCKFS_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ARCKFS_SANITIZE})
  # Instrumentation makes GCC lose track of whether an optional has a value.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(TBB REQUIRED)
pkg_check_modules(pmem2 REQUIRED IMPORTED_TARGET libpmem2)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(xxhash REQUIRED libxxhash)

# Under AddressSanitizer, Abseil's headers give hash tables more fields and poison their free slots.
# Its packaged library, which shares that work in later releases, does neither.
if(ARCKFS_SANITIZE MATCHES address AND absl_VERSION VERSION_GREATER_EQUAL 20230000)
  add_compile_definitions(NDEBUG_SANITIZER __asan_poison_memory_region=__asan_unpoison_memory_region)
endif()

# arckfs_library(name exported-name include-folder map-file pc-template)
#
# Gives the targets <name> and <name>-static all that an installed library needs.
function(arckfs_library name exported headers map pc)
  set_target_properties(${name} ${name}-static PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE CXX)
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${exported} VERSION ${PROJECT_VERSION}
                        SOVERSION 1 LINK_DEPENDS ${map})
  set_target_properties(${name}-static PROPERTIES EXPORT_NAME ${exported}-static)
  target_link_options(${name} PRIVATE LINKER:--version-script=${map} LINKER:--no-undefined-version)
  target_link_libraries(${name}-static INTERFACE $<INSTALL_INTERFACE:stdc++>)
  foreach(target ${name} ${name}-static)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${headers}>)
    # Before CMake 3.22, a project that has only C would fail on the bare feature.
    target_compile_features(${target} INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
  endforeach()

  set(pc_includedir ${headers})
  configure_file(${pc} ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc @ONLY)
  set(pc_includedir "\${prefix}/include")
  configure_file(${pc} ${name}.pc @ONLY)

  install(TARGETS ${name} ${name}-static EXPORT ArckFS LIBRARY NAMELINK_COMPONENT dev
          ARCHIVE COMPONENT dev INCLUDES DESTINATION include)
  install(DIRECTORY ${headers}/arckfs TYPE INCLUDE COMPONENT dev)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig COMPONENT dev)
endfunction()

foreach(folder corestate controller verifier admin verifier/daemon libfs frontends/intercept
               frontends/fuse customfs bench tools demo examples packaging tests)
  add_subdirectory(${folder})
endforeach()
