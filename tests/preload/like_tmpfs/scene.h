// A small tree of files, on tmpfs or in the pool, on which one system call at a time is tried.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

namespace arckfs_test {

// The tree is the working directory, and holds:
//   f            a file with a hole, and the attribute user.a
//   g            a short file
//   d, e         a directory that holds d/x, and an empty one
//   l, ld        links to f and d
//   lost, loop   links to nothing, and to itself
//   secret, shut a file and a directory with mode 0
//   socket       a socket's node
class Scene {
 public:
  // Makes the tree in an empty directory, and enters it.
  explicit Scene(const std::string& directory);
  Scene(const Scene&) = delete;
  ~Scene();

  // These return their argument, and keep it until finish().
  long watch(int descriptor);
  long watch_mapping(void* start, size_t bytes);
  // A copy of the bytes, with zeros after them.
  long memory(const std::string& bytes);
  // Adds to what finish() returns.
  void report(std::function<std::string()> describe) { reports_.push_back(std::move(describe)); }
  // A number that is closed just before the call, so that no other argument can take it.
  long closed_descriptor();

  // Between making the call's arguments and making the call.
  void start();
  // Describes what the call did to the tree and to its arguments, and restores the tree.
  std::string finish();

 private:
  void build();

  int root_;
  std::set<std::string> original_;
  std::vector<int> descriptors_;
  std::vector<int> to_close_;
  std::vector<std::pair<void*, size_t>> mappings_;
  std::deque<std::string> memory_;
  std::vector<std::function<std::string()>> reports_;
};

// Whether tmpfs has user attributes, as it does from Linux 6.6. If not, no scene has any.
bool tmpfs_has_attributes();

// Shows an unprintable byte as <NUMBER>, and a run of one byte as BYTE{COUNT}.
std::string printable(std::string_view bytes);

}  // namespace arckfs_test
