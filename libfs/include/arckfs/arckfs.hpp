// libarckfs for C++20: move-only types over <arckfs/arckfs.h>, which documents the calls.
//
// arckfs_mkdir(dir, ...) is dir.mkdir(...), and so on. A call returns a Result, and throws nothing
// but std::bad_alloc. Const methods are thread-safe; as with a pointer, const protects the handle
// and not the file. The namespace is `arck` because `arckfs` names the C type.
#ifndef ARCKFS_ARCKFS_HPP
#define ARCKFS_ARCKFS_HPP

#if __cplusplus < 202002L
#error "<arckfs/arckfs.hpp> needs C++20; <arckfs/arckfs.h> does not"
#endif

#include <arckfs/arckfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

// It changes with the layout of any type here, so that code built with two releases can be linked.
#define ARCKFS_CXX_ABI v1
static_assert(sizeof(arckfs_status) == 128, "Result<arckfs_status> is such a type");

namespace arck {
inline namespace ARCKFS_CXX_ABI {

class Pool;
template <typename T>
class Result;

namespace detail {

// Why an attach failed. A Result<Pool> has room only for a number, so the texts of the latest
// failures are kept here; an older one is left with its errno.
class AttachCause {
 public:
  // From arckfs_attach_error().
  void note() noexcept {
    Latest& all = latest();
    const std::lock_guard lock(all.mutex);
    number_ = ++all.count;
    auto& text = all.texts[number_ % kKept];
    std::snprintf(text.data(), text.size(), "%s", arckfs_attach_error());
  }

  void throw_if_known([[maybe_unused]] int error) const {
#ifdef __cpp_exceptions
    Latest& all = latest();
    const std::lock_guard lock(all.mutex);
    if (number_ != 0 && all.count - number_ < kKept) {
      throw Error(error, all.texts[number_ % kKept].data());
    }
#endif
  }

 private:
  static constexpr uint32_t kKept = 16;

  // The text has the reason already, which std::system_error would append.
  struct Error : std::system_error {
    Error(int error, const char* cause)
        : system_error(error, std::generic_category()), text(cause) {}
    const char* what() const noexcept override { return text.what(); }
    std::runtime_error text;
  };

  struct Latest {
    std::mutex mutex;
    // A shared library may have its own copy, whose numbers must not be taken for these.
    uint32_t count = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(this));
    std::array<std::array<char, 1024>, kKept> texts{};
  };

  static Latest& latest() noexcept {
    static Latest all;
    return all;
  }

  uint32_t number_ = 0;
};

struct NoCause {
  void throw_if_known(int /*error*/) const noexcept {}
};

}  // namespace detail

// Success, or an errno.
template <>
class [[nodiscard]] Result<void> {
 public:
  // From what a C call returned: a negative errno, or anything else for success.
  explicit Result(int64_t returned) noexcept
      : error_(returned < 0 ? static_cast<int>(-returned) : 0) {}

  explicit operator bool() const noexcept { return error_ == 0; }
  // A positive errno, or zero.
  int error() const noexcept { return error_; }
  // Throws std::system_error after a failure; aborts instead where exceptions are disabled.
  void value() const {
    if (error_ == 0) return;
#ifdef __cpp_exceptions
    throw std::system_error(error_, std::generic_category(), "arckfs");
#else
    std::abort();
#endif
  }

 private:
  int error_;
};

// A T, or an errno. Every way to the T checks as Result<void>::value() does.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(int64_t returned, T made) noexcept : outcome_(returned), value_(std::move(made)) {}

  explicit operator bool() const noexcept { return outcome_.error() == 0; }
  int error() const noexcept { return outcome_.error(); }

  T& value() & { return *operator->(); }
  const T& value() const& { return *operator->(); }
  T value() && { return std::move(*operator->()); }
  T* operator->() {
    check();
    return &value_;
  }
  const T* operator->() const {
    check();
    return &value_;
  }

 private:
  friend class Pool;

  void check() const {
    if (outcome_) return;
    cause_.throw_if_known(error());
    outcome_.value();
  }

  Result<void> outcome_;
  [[no_unique_address]] std::conditional_t<std::is_same_v<T, Pool>, detail::AttachCause,
                                           detail::NoCause>
      cause_;
  T value_;
};

// A parameter that borrows a C string, a std::string or a std::filesystem::path. One that holds a
// NUL would be taken for a shorter name, so it is passed on as null, which a call refuses.
class Path {
 public:
  Path(const char* text) noexcept : text_(text) {}  // NOLINT(google-explicit-constructor)
  template <typename Text>
  requires std::is_same_v<decltype(std::declval<const Text&>().c_str()), const char*> Path(
      const Text& text)
  noexcept : text_(whole(text)) {}  // NOLINT(google-explicit-constructor)

  const char* c_str() const noexcept { return text_; }

 private:
  template <typename Text>
  static const char* whole(const Text& text) noexcept {
    if constexpr (requires { text.native(); }) {
      return whole(text.native());
    } else {
      return std::char_traits<char>::length(text.c_str()) == text.size() ? text.c_str() : nullptr;
    }
  }

  const char* text_;
};

struct Entry {
  uint64_t inode;
  off_t next;    // the offset of the following entry, for File::lseek()
  uint8_t type;  // DT_*
  std::string name;
};

// An atomic mapping, from File::view(). Its destructor discards whatever was not synced. It must
// not outlive its File. An empty one (new or moved from) has no bytes, and may not be synced.
class View {
 public:
  View() noexcept = default;

  explicit operator bool() const noexcept { return view_ != nullptr; }
  arckfs_view* get() const noexcept { return view_.get(); }
  char* data() const noexcept {
    return view_ ? static_cast<char*>(arckfs_view_data(get())) : nullptr;
  }
  size_t size() const noexcept { return view_ ? bytes_ : 0; }

  Result<void> msync() noexcept { return Result<void>(arckfs_view_msync(get())); }

 private:
  friend class File;

  struct Unmap {
    void operator()(arckfs_view* view) const noexcept { arckfs_view_unmap(view); }
  };

  View(arckfs_view* owned, size_t bytes) noexcept : view_(owned), bytes_(bytes) {}

  std::unique_ptr<arckfs_view, Unmap> view_;
  size_t bytes_ = 0;
};

// An open file or directory, closed by its destructor. It must not outlive its Pool.
// An empty one (new, moved from, closed or released) may only be tested, assigned or closed.
class File {
 public:
  File() noexcept = default;
  explicit File(arckfs_file* owned) noexcept : file_(owned) {}

  explicit operator bool() const noexcept { return file_ != nullptr; }
  arckfs_file* get() const noexcept { return file_.get(); }
  [[nodiscard]] arckfs_file* release() noexcept { return file_.release(); }
  // Reports the error that the destructor would drop. EBADF if empty.
  Result<void> close() noexcept { return done(file_ ? arckfs_close(release()) : -EBADF); }

  Result<File> open(Path path, int flags, mode_t mode = 0666) const noexcept {
    arckfs_file* opened = nullptr;
    const int returned = arckfs_open(get(), path.c_str(), flags, mode, &opened);
    return adopt(returned, opened);
  }
  Result<File> reopen(int flags) const noexcept {
    arckfs_file* opened = nullptr;
    const int returned = arckfs_reopen(get(), flags, &opened);
    return adopt(returned, opened);
  }
  Result<int> flags() const noexcept { return number<int>(arckfs_get_flags(get())); }
  Result<void> set_flags(int flags) const noexcept { return done(arckfs_set_flags(get(), flags)); }
  Result<std::string> path() const {
    return whole([&](char* to, size_t room) { return arckfs_path(get(), to, room); });
  }
  Result<void> commit() const noexcept { return done(arckfs_commit(get())); }
  Result<void> fsync() const noexcept { return done(arckfs_fsync(get())); }

  // ---- Data ----

  Result<size_t> pread(void* to, size_t bytes, off_t offset) const noexcept {
    return number<size_t>(arckfs_pread(get(), to, bytes, offset));
  }
  Result<size_t> pwrite(const void* from, size_t bytes, off_t offset) const noexcept {
    return number<size_t>(arckfs_pwrite(get(), from, bytes, offset));
  }
  Result<size_t> read(void* to, size_t bytes) const noexcept {
    return number<size_t>(arckfs_read(get(), to, bytes));
  }
  Result<size_t> write(const void* from, size_t bytes) const noexcept {
    return number<size_t>(arckfs_write(get(), from, bytes));
  }
  Result<size_t> preadv(std::span<const iovec> parts, off_t offset, int flags = 0) const noexcept {
    return number<size_t>(arckfs_preadv(get(), parts.data(), count(parts), offset, flags));
  }
  Result<size_t> pwritev(std::span<const iovec> parts, off_t offset, int flags = 0) const noexcept {
    return number<size_t>(arckfs_pwritev(get(), parts.data(), count(parts), offset, flags));
  }
  Result<off_t> lseek(off_t offset, int whence = SEEK_SET) const noexcept {
    return number<off_t>(arckfs_lseek(get(), offset, whence));
  }
  Result<void> truncate(off_t size) const noexcept { return done(arckfs_ftruncate(get(), size)); }
  Result<void> fallocate(int mode, off_t offset, off_t bytes) const noexcept {
    return done(arckfs_fallocate(get(), mode, offset, bytes));
  }

  // ---- Several changes as one ----

  Result<void> write_batch(std::span<const arckfs_range> ranges,
                           off_t size = ARCKFS_KEEP_SIZE) const noexcept {
    return done(arckfs_write_batch(get(), ranges.data(), ranges.size(), size));
  }
  Result<void> write_batch(std::initializer_list<arckfs_range> ranges,
                           off_t size = ARCKFS_KEEP_SIZE) const noexcept {
    return write_batch(std::span(ranges.begin(), ranges.size()), size);
  }
  Result<View> view(off_t offset, size_t bytes) const& noexcept {
    arckfs_view* mapped = nullptr;
    const int returned = arckfs_view_map(get(), offset, bytes, &mapped);
    return {returned, View(returned < 0 ? nullptr : mapped, bytes)};
  }
  Result<View> view(off_t, size_t) const&& = delete;  // the View would outlive a temporary File

  // ---- Names, with paths that start at this directory ----

  Result<void> mkdir(Path path, mode_t mode = 0777) const noexcept {
    return done(arckfs_mkdir(get(), path.c_str(), mode));
  }
  Result<void> mknod(Path path, mode_t mode, dev_t device = 0) const noexcept {
    return done(arckfs_mknod(get(), path.c_str(), mode, device));
  }
  Result<void> symlink(Path target, Path path) const noexcept {
    return done(arckfs_symlink(target.c_str(), get(), path.c_str()));
  }
  Result<std::string> readlink(Path path) const {
    std::array<char, PATH_MAX> text{};
    return prefix(text.data(), arckfs_readlink(get(), path.c_str(), text.data(), text.size()));
  }
  Result<void> link(Path from, const File& to_dir, Path to, int flags = 0) const noexcept {
    return done(arckfs_link(get(), from.c_str(), to_dir.get(), to.c_str(), flags));
  }
  Result<void> unlink(Path path, int flags = 0) const noexcept {
    return done(arckfs_unlink(get(), path.c_str(), flags));
  }
  Result<void> rename(Path from, const File& to_dir, Path to, unsigned flags = 0) const noexcept {
    return done(arckfs_rename(get(), from.c_str(), to_dir.get(), to.c_str(), flags));
  }
  // The next few entries, "." and ".." among them; none at the end.
  Result<std::vector<Entry>> readdir() const {
    alignas(arckfs_dirent) std::array<char, 4096> packed{};
    const ssize_t filled = arckfs_readdir(get(), packed.data(), packed.size());
    std::vector<Entry> entries;
    arckfs_dirent head{};
    for (ssize_t at = 0; at < filled; at += head.bytes) {
      std::memcpy(&head, packed.data() + at, offsetof(arckfs_dirent, name));
      const char* name = packed.data() + at + offsetof(arckfs_dirent, name);
      entries.push_back({head.inode, head.next, head.type, name});
    }
    return {filled, std::move(entries)};
  }

  // ---- Attributes. For this file itself, pass "" and AT_EMPTY_PATH. ----

  Result<struct stat> stat() const noexcept {
    struct stat found {};
    const int returned = arckfs_fstat(get(), &found);
    return {returned, found};
  }
  Result<struct stat> stat(Path path, int flags = 0) const noexcept {
    struct stat found {};
    const int returned = arckfs_stat(get(), path.c_str(), &found, flags);
    return {returned, found};
  }
  Result<void> access(Path path, int mode, int flags = 0) const noexcept {
    return done(arckfs_access(get(), path.c_str(), mode, flags));
  }
  Result<void> chmod(Path path, mode_t mode, int flags = 0) const noexcept {
    return done(arckfs_chmod(get(), path.c_str(), mode, flags));
  }
  Result<void> chown(Path path, uid_t uid, gid_t gid, int flags = 0) const noexcept {
    return done(arckfs_chown(get(), path.c_str(), uid, gid, flags));
  }
  // Pass {0, UTIME_NOW} for the present and {0, UTIME_OMIT} for no change.
  Result<void> utimens(Path path, timespec accessed, timespec modified,
                       int flags = 0) const noexcept {
    const std::array times{accessed, modified};
    return done(arckfs_utimens(get(), path.c_str(), times.data(), flags));
  }

  Result<std::string> getxattr(Path path, Path name, int flags = 0) const {
    return whole([&](char* to, size_t room) {
      return arckfs_getxattr(get(), path.c_str(), name.c_str(), to, room, flags);
    });
  }
  Result<void> setxattr(Path path, Path name, std::string_view value, int how = 0,
                        int flags = 0) const noexcept {
    return done(
        arckfs_setxattr(get(), path.c_str(), name.c_str(), value.data(), value.size(), how, flags));
  }
  Result<std::vector<std::string>> listxattr(Path path, int flags = 0) const {
    const Result<std::string> packed = whole([&](char* to, size_t room) {
      return arckfs_listxattr(get(), path.c_str(), to, room, flags);
    });
    std::vector<std::string> names;
    for (size_t at = 0; packed && at < packed->size(); at += names.back().size() + 1) {
      names.emplace_back(packed->data() + at);
    }
    return {-packed.error(), std::move(names)};
  }
  Result<void> removexattr(Path path, Path name, int flags = 0) const noexcept {
    return done(arckfs_removexattr(get(), path.c_str(), name.c_str(), flags));
  }

  // ---- Advisory locks ----

  // Returns `range`, which F_GETLK and F_OFD_GETLK have replaced with their answer.
  Result<struct flock> lock(int command, struct flock range) const noexcept {
    const int returned = arckfs_lock(get(), command, &range);
    return {returned, range};
  }
  Result<void> flock(int operation) const noexcept { return done(arckfs_flock(get(), operation)); }

 private:
  friend class Pool;

  static constexpr size_t kMostText = 1 << 20;  // ERANGE also means that a name is too long

  struct Close {
    void operator()(arckfs_file* file) const noexcept { arckfs_close(file); }
  };

  static Result<void> done(int returned) noexcept { return Result<void>(returned); }
  template <typename T>
  static Result<T> number(int64_t returned) noexcept {
    return {returned, static_cast<T>(returned)};
  }
  static Result<File> adopt(int returned, arckfs_file* opened) noexcept {
    return {returned, File(returned < 0 ? nullptr : opened)};
  }
  static Result<std::string> prefix(const char* text, ssize_t length) {
    return {length, std::string(text, length < 0 ? 0 : static_cast<size_t>(length))};
  }
  // Repeats fill(to, room) until there is room enough.
  template <typename Fill>
  static Result<std::string> whole(Fill fill) {
    for (std::string text(PATH_MAX, '\0');; text.resize(2 * text.size())) {
      const ssize_t length = fill(text.data(), text.size());
      if (length != -ERANGE || text.size() >= kMostText) return prefix(text.data(), length);
    }
  }
  // Too many parts stay too many, for the library to refuse.
  static int count(std::span<const iovec> parts) noexcept {
    return static_cast<int>(std::min<size_t>(parts.size(), INT_MAX));
  }

  std::unique_ptr<arckfs_file, Close> file_;
};

// An attached pool, detached by its destructor. Declare it before its Files, so that they go first.
// An empty one (new, moved from or released) may only be tested or assigned.
class Pool {
 public:
  Pool() noexcept = default;
  explicit Pool(arckfs* owned) noexcept : fs_(owned) {}

  // The last two are those of arckfs_options. After a failure, what() of the exception that
  // value() throws names the pool and the cause.
  static Result<Pool> attach(Path pool, uint64_t flags = 0,
                             const char* trust_group = nullptr) noexcept {
    arckfs_options options{};
    options.size = sizeof(options);
    options.flags = flags;
    options.trust_group = trust_group;
    return attach(pool, options);
  }
  static Result<Pool> attach(Path pool, const arckfs_options& options) noexcept {
    arckfs* attached = nullptr;
    const int returned = arckfs_attach(pool.c_str(), &options, &attached);
    Result<Pool> result(returned, Pool(returned < 0 ? nullptr : attached));
    if (returned < 0) result.cause_.note();
    return result;
  }
  // One line naming the cause of this thread's last failed attach().
  static std::string attach_error() { return arckfs_attach_error(); }

  explicit operator bool() const noexcept { return fs_ != nullptr; }
  arckfs* get() const noexcept { return fs_.get(); }
  [[nodiscard]] arckfs* release() noexcept { return fs_.release(); }

  Result<File> root() const& noexcept {
    arckfs_file* opened = nullptr;
    const int returned = arckfs_root(get(), &opened);
    return File::adopt(returned, opened);
  }
  Result<File> root() const&& = delete;  // the File would outlive a temporary Pool

  Result<struct statvfs> statvfs() const noexcept {
    struct statvfs found {};
    const int returned = arckfs_statvfs(get(), &found);
    return {returned, found};
  }
  Result<arckfs_status> status() const noexcept {
    arckfs_status found{};
    found.size = sizeof(found);
    const int returned = arckfs_get_status(get(), &found);
    return {returned, found};
  }
  Result<void> sync() const noexcept { return Result<void>(arckfs_sync(get())); }
  // Returns the previous mask.
  mode_t umask(mode_t mask) const noexcept { return arckfs_umask(get(), mask); }

 private:
  struct Detach {
    void operator()(arckfs* fs) const noexcept { arckfs_detach(fs); }
  };

  std::unique_ptr<arckfs, Detach> fs_;
};

static_assert(sizeof(Result<Pool>) == 16 && sizeof(Result<int>) == 8, "see ARCKFS_CXX_ABI");

}  // namespace ARCKFS_CXX_ABI
}  // namespace arck

#endif
