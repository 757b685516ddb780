# Tests of KVFS and FPFS. tests/command has those of their commands, and of the installed tree.
arckfs_test(customfs-test LABELS customfs LIBRARIES arckfs-kvfs
  SOURCES cache_test.cc fpfs_test.cc kvfs_test.cc one_tree_test.cc resolver_test.cc)
arckfs_test(customfs-races LABELS customfs concurrent LIBRARIES arckfs-kvfs SOURCES races_test.cc)
add_dependencies(customfs-test fpfs)
add_dependencies(customfs-races fpfs)

# The library's own suites again, with FPFS resolving every path.
function(rerun_on_fpfs program)
  add_test(NAME fpfs.${program} COMMAND ${program} --gtest_brief ${ARGN})
  set_tests_properties(fpfs.${program} PROPERTIES LABELS customfs ENVIRONMENT ARCKFS_LIBFS=fpfs)
endfunction()

rerun_on_fpfs(library-test --gtest_filter=-*Examples*)
rerun_on_fpfs(differential-test)
