#include "tests/preload/like_tmpfs/scene.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr size_t kMemoryBytes = 8192;
constexpr time_t kLongAgo = 1000;
constexpr time_t kLately = 1'000'000'000;

std::vector<std::string> names_in(const std::string& directory) {
  std::vector<std::string> paths;
  DIR* stream = opendir(directory.c_str());
  if (stream == nullptr) return paths;
  while (const dirent* entry = readdir(stream)) {
    const std::string name = entry->d_name;
    if (name != "." && name != "..") paths.push_back(directory + "/" + name);
  }
  closedir(stream);
  return paths;
}

void empty(const std::string& directory) {
  for (const std::string& path : names_in(directory)) {
    if (unlink(path.c_str()) == 0) continue;
    chmod(path.c_str(), S_IRWXU);
    empty(path);
    require(rmdir(path.c_str()) == 0, "rmdir " + path);
  }
}

std::string describe_status(const struct stat& status) {
  std::ostringstream out;
  out << "mode " << std::oct << status.st_mode << std::dec << " links " << status.st_nlink
      << " owner " << status.st_uid << ':' << status.st_gid << " device " << status.st_rdev;
  if (!S_ISDIR(status.st_mode)) out << " size " << status.st_size;
  // A socket with no name has every permission, and Linux leaves its times uninitialised.
  if (status.st_mode == (S_IFSOCK | ACCESSPERMS)) return out.str();
  out << " modified ";
  if (status.st_mtime > kLately) return out.str() + "now";
  out << status.st_mtime << '.' << status.st_mtim.tv_nsec;
  return out.str();
}

void describe_tree(const std::string& path, std::set<std::string>& lines) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return;
  std::string line = path + ' ' + describe_status(status);
  std::array<char, 3 * 4096> bytes;
  const auto add = [&](ssize_t count) {
    if (count > 0) line += ' ' + printable({bytes.data(), static_cast<size_t>(count)});
  };
  if (S_ISLNK(status.st_mode)) add(readlink(path.c_str(), bytes.data(), bytes.size()));
  if (const int file = S_ISREG(status.st_mode) ? open(path.c_str(), O_RDONLY) : -1; file >= 0) {
    add(read(file, bytes.data(), bytes.size()));
    close(file);
  }
  for (const char* name : {"user.a", "user.b"}) {
    line += ';';
    add(lgetxattr(path.c_str(), name, bytes.data(), bytes.size()));
  }
  lines.insert(line);
  if (!S_ISDIR(status.st_mode)) return;
  for (const std::string& child : names_in(path)) describe_tree(child, lines);
}

std::string describe_descriptor(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return "closed";
  const off_t offset = lseek(descriptor, 0, SEEK_CUR);
  std::ostringstream out;
  out << "flags " << std::oct << fcntl(descriptor, F_GETFL) << ',' << fcntl(descriptor, F_GETFD)
      << std::dec << " at " << (S_ISDIR(status.st_mode) ? std::min<off_t>(offset, 1) : offset)
      << " owned " << (fcntl(descriptor, F_GETOWN) != 0) << " signal "
      << fcntl(descriptor, F_GETSIG) << ' ' << describe_status(status);
  return out.str();
}

// A pipe reads the memory, so that a page which is gone raises no signal.
std::string describe_mapping(const void* start) {
  std::array<int, 2> ends{};
  require(pipe(ends.data()) == 0, "pipe");
  std::string text = write(ends[1], start, 4) == 4 ? printable(get(ends[0], 4)) : "gone";
  for (const int end : ends) close(end);
  return text;
}

}  // namespace

bool tmpfs_has_attributes() {
  static const bool has =
      getxattr(on_host(".").c_str(), "user.a", nullptr, 0) < 0 && errno == ENODATA;
  return has;
}

std::string printable(std::string_view bytes) {
  std::string out;
  for (size_t at = 0; at < bytes.size();) {
    const auto byte = static_cast<unsigned char>(bytes[at]);
    const size_t run = std::min(bytes.find_first_not_of(bytes[at], at), bytes.size()) - at;
    out += isprint(byte) != 0 ? std::string(1, bytes[at]) : "<" + std::to_string(byte) + ">";
    if (run > 1) out += "{" + std::to_string(run) + "}";
    at += run;
  }
  return out;
}

Scene::Scene(const std::string& directory) : root_(open(directory.c_str(), O_DIRECTORY)) {
  require(root_ >= 0 && fchdir(root_) == 0, "enter " + directory);
  build();
  describe_tree(".", original_);
}

Scene::~Scene() {
  empty(".");
  close(root_);
}

void Scene::build() {
  require(mkdir("d", 0755) == 0 && mkdir("e", 0755) == 0 && mkdir("shut", 0) == 0, "mkdir");
  const int file = create("f", "0123456789");
  require(pwrite(file, "tail", 4, 8192) == 4, "pwrite");
  require(!tmpfs_has_attributes() || fsetxattr(file, "user.a", "value", 5, 0) == 0, "fsetxattr");
  close(file);
  close(create("g", "other"));
  close(create("d/x"));
  require(mknod("secret", S_IFREG, 0) == 0 && mknod("socket", S_IFSOCK | 0644, 0) == 0, "mknod");
  require(symlink("f", "l") == 0 && symlink("d", "ld") == 0 && symlink("new", "lost") == 0 &&
              symlink("loop", "loop") == 0,
          "symlink");
  const std::array<timespec, 2> times{{{kLongAgo, 0}, {kLongAgo, 0}}};
  for (const char* name : {".", "d", "e", "f", "g", "l"}) {
    require(utimensat(AT_FDCWD, name, times.data(), AT_SYMLINK_NOFOLLOW) == 0, "utimensat");
  }
}

long Scene::watch(int descriptor) {
  require(descriptor >= 0, "make a descriptor");
  descriptors_.push_back(descriptor);
  report([descriptor] { return "(" + describe_descriptor(descriptor) + ")"; });
  return descriptor;
}

long Scene::watch_mapping(void* start, size_t bytes) {
  require(start != MAP_FAILED, "mmap");
  mappings_.emplace_back(start, bytes);
  report([start] { return "(mapped " + describe_mapping(start) + ")"; });
  return reinterpret_cast<long>(start);
}

long Scene::memory(const std::string& bytes) {
  memory_.push_back(bytes + std::string(kMemoryBytes, '\0'));
  return reinterpret_cast<long>(memory_.back().data());
}

long Scene::closed_descriptor() { return to_close_.emplace_back(open("f", O_RDWR)); }

void Scene::start() {
  for (const int descriptor : std::exchange(to_close_, {})) close(descriptor);
}

std::string Scene::finish() {
  std::string effects;
  for (const auto& describe : std::exchange(reports_, {})) effects += ' ' + describe();
  for (const auto& [start, bytes] : std::exchange(mappings_, {})) munmap(start, bytes);
  for (const int descriptor : std::exchange(descriptors_, {})) close(descriptor);
  memory_.clear();
  struct stat here {};
  struct stat root {};
  if (stat(".", &here) != 0 || fstat(root_, &root) != 0 || here.st_ino != root.st_ino) {
    effects += " (elsewhere)";
    require(fchmod(root_, 0755) == 0 && fchdir(root_) == 0, "return to the scene");
  }
  std::set<std::string> now;
  describe_tree(".", now);
  if (now == original_) return effects;
  for (const std::string& line : original_) {
    if (!now.contains(line)) effects += " -" + line.substr(0, line.find(' '));
  }
  for (const std::string& line : now) {
    if (!original_.contains(line)) effects += " +" + line;
  }
  require(fchown(root_, geteuid(), getegid()) == 0 && fchmod(root_, 0755) == 0, "reset the scene");
  for (const char* name : {"user.a", "user.b"}) fremovexattr(root_, name);
  empty(".");
  build();
  return effects;
}

}  // namespace arckfs_test
