// The crowd of appending threads, in a program that calls the library.
#include "bench/crowd.h"
#include "bench/linked.h"

namespace arckfs_internal::bench {
namespace {

struct LinkedLog {
  void append(const void* from, size_t bytes) const {
    expect(file.write(from, bytes).value() == bytes, "short write");
  }
  size_t read_at(void* to, size_t bytes, uint64_t offset) const {
    return file.pread(to, bytes, static_cast<off_t>(offset)).value();
  }

  arck::File file;
};

Timing time_linked_appends(const Scale& scale) {
  const Attached attached;
  Window unwatched;
  const Timing timing = time_crowd_of_appends(scale, unwatched, [&] {
    return LinkedLog{attached.directory.open("log", O_RDWR | O_CREAT | O_APPEND, 0600).value()};
  });
  attached.directory.unlink("log").value();
  return timing;
}

const Workloads kLinkedStallWorkloads{{"crowd_appends", time_linked_appends}};

}  // namespace
}  // namespace arckfs_internal::bench
