// arckfs-workload: runs one workload in a directory, for `arckfs bench`, the suite or a profiler.
// bench/workloads.h has its usage.
#include "bench/ageing.h"
#include "bench/data.h"
#include "bench/filebench.h"
#include "bench/names.h"
#include "bench/sharing.h"

int main(int argc, char** argv) {
  using namespace arckfs_internal;
  static constexpr Workload kAll[] = {
      {"read", time_reads},
      {"write", time_writes},
      {"append", time_appends},
      {"read_beside_writes", time_reads_beside_writes},
      {"truncate", time_truncations},
      {"life_of_file", time_life_of_file},
      {"create", time_creates},
      {"open", time_opens},
      {"open_one", time_opens_of_one},
      {"stat", time_stats},
      {"rename", time_renames},
      {"move", time_moves},
      {"unlink", time_unlinks},
      {"readdir", time_listing},
      {"mail", time_mail},
      {"life_of_names", time_life_of_names},
      {"share_file", time_shared_file},
      {"share_directory", time_shared_directory},
      {"take_turns", time_strict_turns},
      {"fileserver", time_fileserver},
      {"webserver", time_webserver},
      {"webproxy", time_webproxy},
      {"varmail", time_varmail},
      {"age", time_ageing},
  };
  return run_workload({argv, argv + argc}, kAll);
}
