// Runs a workload on the product and on the model, and keeps what the explorer needs of it.
#pragma once

#include <arckfs/zerocopy.hpp>
#include <functional>
#include <list>

#include "libfs/mmap/mapped_file.h"
#include "tests/crash/memory.h"
#include "tests/crash/model.h"
#include "tests/rig/rig.h"

namespace arckfs_test {

// What pages are filled with before they are recycled. No file that lasts is ever given a line of
// it.
inline constexpr char kDirt = '\xdd';

// An empty file that has every spare page allocated past its end.
inline constexpr const char* kBallast = "ballast";

// Recovers the pool, under a recorder.
std::unique_ptr<Rig> recover(Memory& memory);

// A recorded client with its root directory open. It dies when destroyed.
class Process {
 public:
  Process(Memory& memory, Rig& rig, uid_t user, const char* trust_group = "");

  arckfs* fs() const { return fs_.get(); }
  arckfs_file* root() const { return root_; }
  Tree read_tree() const { return arckfs_test::read_tree(fs(), root_); }

  const uid_t uid;  // and its gid
  const arckfs_internal::Recorder* const recorder;

 private:
  std::unique_ptr<arckfs, void (*)(arckfs*)> fs_{nullptr, arckfs_detach};
  arckfs_file* root_ = nullptr;
};

struct World {
  struct Held {
    OpenFile file;
    std::shared_ptr<Model::Inode> inode;
  };
  struct Peeked {
    const Process* holder;
    arck::Snapshot snapshot;
    std::string bytes;
  };

  // The rig has no addresses to map a file at, so this is its pin and its pages.
  struct Mapped {
    std::unique_ptr<arckfs_internal::libfs::MappedFile> file;
    std::shared_ptr<Model::Inode> inode;
    std::vector<char*> pages;
  };

  explicit World(Memory& pool);
  // Throws unless the call and the model agree on whether it succeeds.
  static void agree(bool should_succeed, int64_t result);
  // Throws unless every snapshot and mapping shows what it should.
  void check_views() const;

  Memory& memory;
  std::unique_ptr<Rig> rig;
  const arckfs_internal::Recorder* const verifier;  // and the core
  std::unique_ptr<Process> caller;
  std::unique_ptr<Process> other;
  std::map<std::string, Held> held;      // descriptors that outlast an operation
  std::list<Peeked> snapshots;           // no operation may change one
  std::map<std::string, Mapped> mapped;  // each must always show what its file holds
  const char* trust_group = "";
  Model model;
  // States besides those before and after the running operation that a cut may leave.
  std::vector<Tree> also_allowed;
  bool stored_to_a_mapping = false;  // the running operation has
  // Set by an operation if, part of the way through, a thread learned how `path` ends up.
  struct Sighting {
    size_t events;
    std::string path;
  };
  std::optional<Sighting> sighting;
  uint64_t writes = 0;  // so that each has bytes of its own
};

// At most one call that changes the tree.
struct Operation {
  std::string text;
  std::function<void(World&)> run;
  std::string label{};  // what its images are counted under
};
using Operations = std::vector<Operation>;

struct Workload {
  std::string name;
  Operations setup;  // no cut falls in these
  Operations explored;
};

// A stretch of a trace, and the states that a cut in it may leave.
struct Stretch {
  const Operation* operation;
  size_t end;
  std::vector<Tree> allowed;
  std::vector<Tree> afterwards;  // once it has ended, with their times
  bool outlasts_a_kill = true;   // what is found after one is durable
};

struct History {
  Trace trace;
  size_t setup_end = 0;
  std::vector<Stretch> stretches;
};

// Leaves the memory as it found it.
History record(Memory& memory, const Workload& workload);

}  // namespace arckfs_test
