// Reads a tree through the library's public calls, and describes how two differ.
#include "tests/crash/tree.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "corestate/base/hash.h"
#include "tests/crash/memory.h"

namespace arckfs_test {
namespace {

constexpr const char* kLostAndFound = "lost+found";

uint64_t hash_data(arckfs_file* file, off_t size) {
  uint64_t sum = 0;
  std::array<char, kPageBytes> page;
  for (off_t at = 0; at < size;) {
    at = arckfs_lseek(file, at, SEEK_DATA);
    if (at == -ENXIO) break;
    const off_t hole = must(arckfs_lseek(file, must(at, "SEEK_DATA"), SEEK_HOLE), "SEEK_HOLE");
    for (; at < hole; at += kPageBytes) {
      const size_t bytes = must(arckfs_pread(file, page.data(), page.size(), at), "pread");
      sum += hash_page(at / kPageBytes, {page.data(), bytes});
    }
  }
  return sum;
}

uint64_t hash_xattrs(arckfs_file* root, const std::string& path) {
  std::array<char, kPageBytes> names;
  std::array<char, kPageBytes> value;
  const int64_t end =
      must(arckfs_listxattr(root, path.c_str(), names.data(), names.size(), AT_SYMLINK_NOFOLLOW),
           "listxattr", path);
  uint64_t sum = 0;
  for (const char* name = names.data(); name < names.data() + end; name += std::strlen(name) + 1) {
    const size_t bytes = must(
        arckfs_getxattr(root, path.c_str(), name, value.data(), value.size(), 0), "getxattr", path);
    sum += hash_xattr(name, {value.data(), bytes});
  }
  return sum;
}

class Reader {
 public:
  explicit Reader(arckfs_file* root) : root_(root) {}

  Tree read() {
    list("");
    for (auto at = tree_.files.lower_bound(kLostAndFound);
         at != tree_.files.end() && at->first.starts_with(kLostAndFound);
         at = tree_.files.erase(at)) {
      if (!S_ISDIR(at->second.mode)) tree_.salvage.push_back(at->second);
    }
    std::map<ino_t, std::string> first_names;
    for (auto& [path, file] : tree_.files) {
      file.first_name = first_names.emplace(inodes_[path], path).first->second;
    }
    return std::move(tree_);
  }

 private:
  void list(const std::string& prefix) {
    const OpenFile directory = open_file(root_, prefix + ".", O_RDONLY | O_DIRECTORY);
    alignas(arckfs_dirent) std::array<char, kPageBytes> buffer;
    while (const int64_t bytes = must(arckfs_readdir(directory.get(), buffer.data(), buffer.size()),
                                      "readdir", prefix)) {
      for (int64_t at = 0; at < bytes;) {
        const auto* entry = reinterpret_cast<const arckfs_dirent*>(&buffer[at]);
        const std::string name = &buffer[at + offsetof(arckfs_dirent, name)];
        if (name != "." && name != "..") add(prefix + name);
        at += entry->bytes;
      }
    }
  }

  void add(const std::string& path) {
    struct stat info {};
    must(arckfs_stat(root_, path.c_str(), &info, AT_SYMLINK_NOFOLLOW), "stat", path);
    if (!inodes_.emplace(path, info.st_ino).second) throw Violation("listed twice: " + brief(path));
    tree_.mtimes[path] = info.st_mtim.tv_sec;
    Tree::File& file = tree_.files[path];
    file = {info.st_mode, info.st_uid, info.st_gid, info.st_nlink, 0, info.st_rdev, 0, {}};
    file.content = hash_xattrs(root_, path);
    if (S_ISDIR(info.st_mode)) return list(path + "/");
    file.size = info.st_size;
    if (S_ISREG(info.st_mode)) {
      file.content += hash_data(open_file(root_, path, O_RDONLY).get(), info.st_size);
    } else if (S_ISLNK(info.st_mode)) {
      std::array<char, kPageBytes> target;
      const ssize_t bytes = arckfs_readlink(root_, path.c_str(), target.data(), target.size());
      // A target is data, which a repair leaves as it is. No model has this content.
      if (bytes == -EUCLEAN) {
        file.content = hash_page(0, "(damaged)");
        return;
      }
      must(bytes, "readlink", path);
      file.content = hash_page(0, {target.data(), static_cast<size_t>(bytes)});
    }
  }

  arckfs_file* root_;
  Tree tree_;
  std::map<std::string, ino_t> inodes_;
};

std::string describe(const Tree& tree, const std::string& path) {
  const std::optional<Tree::File> found = file_at(tree, path);
  if (!found) return "nothing";
  const Tree::File& file = *found;
  std::ostringstream text;
  text << "{mode " << std::oct << file.mode << std::dec << ", owner " << file.uid << ':' << file.gid
       << ", links " << file.links << ", size " << file.size << ", device " << file.device
       << ", content " << std::hex << file.content << ", first name " << brief(file.first_name)
       << '}';
  return text.str();
}

bool salvage_is_whole(const Tree& expected, const Tree& found) {
  return std::ranges::all_of(found.salvage, [&](const Tree::File& file) {
    return std::ranges::count(found.salvage, file) <= std::ranges::count(expected.salvage, file);
  });
}

}  // namespace

uint64_t hash_page(uint64_t index, std::span<const char> bytes) {
  static constexpr std::array<char, kPageBytes> kZeros{};
  if (std::memcmp(bytes.data(), kZeros.data(), bytes.size()) == 0) return 0;
  return XXH3_64bits(bytes.data(), bytes.size()) * (2 * index + 1);
}

uint64_t hash_xattr(const std::string& name, const std::string& value) {
  return std::hash<std::string>()(name + '=' + value);
}

int64_t must(int64_t result, const char* call, const std::string& path) {
  if (result >= 0) return result;
  throw Violation(call + (" " + brief(path)) + ": " + strerrorname_np(static_cast<int>(-result)));
}

OpenFile open_file(arckfs_file* directory, const std::string& path, int flags, mode_t mode) {
  arckfs_file* file = nullptr;
  must(arckfs_open(directory, path.c_str(), flags, mode, &file), "open", path);
  return OpenFile(file);
}

Tree read_tree(arckfs* fs, arckfs_file* root) {
  Tree tree = Reader(root).read();
  arckfs_status status{};
  status.size = sizeof status;
  must(arckfs_get_status(fs, &status), "status");
  tree.rollbacks = status.rollbacks;
  return tree;
}

std::optional<Tree::File> file_at(const Tree& tree, const std::string& path) {
  const auto found = tree.files.find(path);
  return found != tree.files.end() ? std::optional(found->second) : std::nullopt;
}

bool matches(const Tree& expected, const Tree& found) {
  return std::ranges::includes(found.mtimes, expected.mtimes) &&
         expected.rollbacks == found.rollbacks && expected.files == found.files &&
         salvage_is_whole(expected, found);
}

std::string differences(const Tree& expected, const Tree& found) {
  std::string text;
  const auto compare = [&](const std::string& what, const std::string& a, const std::string& b) {
    if (a != b) text += "  " + brief(what) + ": expected " + a + ", found " + b + "\n";
  };
  compare("rollbacks", std::to_string(expected.rollbacks), std::to_string(found.rollbacks));
  if (!salvage_is_whole(expected, found)) text += "  lost+found holds a file that nobody made\n";
  if (expected.files != found.files) {
    auto either = expected.files;
    either.insert(found.files.begin(), found.files.end());
    for (const auto& [path, file] : either) {
      compare(path, describe(expected, path), describe(found, path));
    }
  }
  for (const auto& [path, mtime] : expected.mtimes) {
    if (!found.mtimes.contains(path)) continue;
    compare("mtime of " + path, std::to_string(mtime), std::to_string(found.mtimes.at(path)));
  }
  return text;
}

std::string brief(const std::string& path) {
  constexpr size_t kLongest = 24;
  if (path.size() <= kLongest) return path;
  return path.substr(0, kLongest / 2) + "...(" + std::to_string(path.size()) + " bytes)";
}

}  // namespace arckfs_test
