// The checks on a recovered pool that need no model.
#include "tests/crash/inspector.h"

#include <cstring>

namespace arckfs_test {
namespace {

constexpr int64_t kTimeOfRecovery = 1'000'000;

void check_clean(const Memory& memory, Rig& rig, const char* when) {
  arckfs_internal::admin::FsckOptions options;
  options.known_zero = [&](uint32_t page) { return memory.is_zero(page); };
  rig.reap();
  const arckfs_internal::admin::FsckReport report = check_settled(rig.engine(), options);
  if (report.problem_count == 0) return;
  throw Violation("fsck " + std::string(when) + " found " + std::to_string(report.problem_count) +
                  " problems, such as " + report.problems.front());
}

// Whoever may read a file may map its pages whole, past its end too.
void check_no_dirt(const Memory& memory, Rig& rig) {
  const arckfs_internal::Pool& pool = rig.engine().pool();
  Line dirt;
  std::memset(&dirt, kDirt, sizeof dirt);
  for (uint32_t page = pool.first(); page < pool.end(); ++page) {
    if (memory.is_zero(page) || rig.engine().tables().owners[page].role != ARCKFS_DATA) continue;
    for (const Line& line :
         std::span(&pool.at<Line>(arckfs_internal::PageNumber{page}), ARCKFS_PAGE_LINES)) {
      if (line != dirt) continue;
      throw Violation("data page " + std::to_string(page) + " holds a removed file's bytes");
    }
  }
}

// Growing shows whatever an unfinished call left past the end.
void grow_and_shrink(arckfs_file* root, const std::string& path, uint64_t size) {
  const OpenFile file = open_file(root, path, O_RDWR);
  std::string expected(2 * kPageBytes, '\0');
  expected += "end";
  std::string found(expected.size(), '?');
  must(arckfs_pwrite(file.get(), "end", 3, size + 2 * kPageBytes), "write past the end of", path);
  must(arckfs_pread(file.get(), found.data(), found.size(), size), "read", path);
  if (found != expected) throw Violation("growing " + brief(path) + " shows old bytes");

  const size_t bytes = must(arckfs_pread(file.get(), found.data(), 100, 0), "read", path);
  must(arckfs_pwrite(file.get(), found.data(), bytes, 0), "overwrite", path);
  must(arckfs_ftruncate(file.get(), size), "truncate", path);
}

void add_and_remove_a_name(arckfs_file* root, const std::string& directory) {
  const std::string path = directory + "/" + std::string(100, 'z');
  open_file(root, path, O_CREAT | O_EXCL | O_WRONLY, 0600);
  must(arckfs_unlink(root, path.c_str(), 0), "unlink", path);
}

// Writes to every file and directory, in ways that leave the tree as it was.
void write_again(const Process& process, const Tree& tree) {
  if (tree.files.contains(kBallast)) open_file(process.root(), kBallast, O_WRONLY | O_TRUNC);
  add_and_remove_a_name(process.root(), ".");
  for (const auto& [path, file] : tree.files) {
    if (S_ISREG(file.mode)) grow_and_shrink(process.root(), path, file.size);
    if (S_ISDIR(file.mode)) add_and_remove_a_name(process.root(), path);
  }
  Tree after = process.read_tree();
  after.mtimes.clear();
  const std::string wrong = differences(tree, after);
  if (!wrong.empty()) throw Violation("writing after recovery changed other things:\n" + wrong);
}

}  // namespace

const Tree& Inspector::inspect(Trace* recovery) {
  const Tree*& known = by_image_[memory_.hash()];
  if (known != nullptr && recovery == nullptr) return *known;

  const Excursion excursion(memory_);
  set_file_time(kTimeOfRecovery);
  memory_.trace_into(recovery);
  const std::unique_ptr<Rig> rig = recover(memory_);
  memory_.trace_into(nullptr);
  if (recovery != nullptr) memory_.check_all_recorded();  // rewinding could hide such a store

  const uint64_t recovered = memory_.hash_without_journal();
  auto found = by_recovered_image_.find(recovered);
  if (found == by_recovered_image_.end()) {
    found = by_recovered_image_.emplace(recovered, examine(*rig)).first;
  }
  known = &found->second;
  return *known;
}

Tree Inspector::examine(Rig& rig) {
  check_clean(memory_, rig, "after recovery");
  check_no_dirt(memory_, rig);
  Tree tree;
  {
    const Process process(memory_, rig, 0);
    tree = process.read_tree();
    write_again(process, tree);
  }
  check_clean(memory_, rig, "after recovery and more writes");
  if (rig.state().rollbacks != tree.rollbacks) {
    throw Violation("writes after recovery were rolled back");
  }
  return tree;
}

}  // namespace arckfs_test
