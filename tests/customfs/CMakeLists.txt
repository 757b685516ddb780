# Tests of KVFS and FPFS. tests/command has those of their commands, and of the installed tree.
arckfs_test(customfs-test LABELS customfs LIBRARIES arckfs-kvfs
  SOURCES cache_test.cc fpfs_test.cc kvfs_test.cc one_tree_test.cc resolver_test.cc)
arckfs_test(customfs-races LABELS customfs concurrent LIBRARIES arckfs-kvfs SOURCES races_test.cc)
add_dependencies(customfs-test fpfs)
add_dependencies(customfs-races fpfs)

# The library's own suites again, with FPFS resolving every path. A long run does all their cases,
# and any other a seeded share of those that the filter lets through.
function(rerun_on_fpfs program shares default_filter)
  add_test(NAME fpfs.${program} COMMAND bash -c [[
    test "$ARCKFS_LONG" != 1 || exec "$0"
    echo "replay with: ARCKFS_SEED=${ARCKFS_SEED:=$RANDOM}"
    GTEST_TOTAL_SHARDS=$1 GTEST_SHARD_INDEX=$((ARCKFS_SEED % $1)) exec "$0" --gtest_filter="$2"]]
    $<TARGET_FILE:${program}> ${shares} ${default_filter})
  # By its path, which once loaded is found even by a user who may not enter the build tree.
  set_tests_properties(fpfs.${program} PROPERTIES
    LABELS customfs ENVIRONMENT ARCKFS_LIBFS=$<TARGET_FILE:fpfs>)
endfunction()

rerun_on_fpfs(library-test 4 "-*Examples*:*FullPool*")
rerun_on_fpfs(differential-test 2 "*.ClientsOfSeveralUsers:*.OneClient")
