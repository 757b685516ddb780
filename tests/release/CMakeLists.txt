# What a release promises: that its pools open, that its programs run, and that it installs.
if(ARCKFS_SANITIZE)
  return()
endif()

add_library(arckfs-listing OBJECT listing.cc)
target_link_libraries(arckfs-listing PUBLIC absl::str_format absl::strings)

arckfs_test(released-pools-test LABELS release SOURCES pools_test.cc LIBRARIES arckfs-listing)
target_compile_definitions(released-pools-test PRIVATE POOLS="${CMAKE_CURRENT_SOURCE_DIR}/pools")
arckfs_test_program(make-released-pools SOURCES make_pools.cc
                    LIBRARIES arckfs-listing arckfs-static)

# abi/check.sh compiles it. This gives the linters its flags.
add_library(abi-surface MODULE EXCLUDE_FROM_ALL abi/surface.c)
target_link_libraries(abi-surface PRIVATE arckfs-kvfs)
add_test(NAME release.abi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/abi/check.sh ${PROJECT_BINARY_DIR})
set_tests_properties(release.abi PROPERTIES LABELS release SKIP_RETURN_CODE 77)

arckfs_python_tests(release)
