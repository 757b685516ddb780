#include "verifier/daemon/log.h"

#include <glob.h>

#include <csignal>
#include <map>
#include <tuple>

#include "corestate/base/hash.h"

namespace arckfs_internal::service {
namespace {

constexpr const char* kLogPrefix = "/dev/shm/arckfs-log-";
constexpr size_t kLogFileBytes = 32 << 10;
constexpr size_t kLogFilesOfPool = 8;
constexpr size_t kLogFilesOfUser = 32;

LogWriter* log_writer = nullptr;

struct LogFile {
  std::string path;
  struct stat info;
};

std::string log_prefix(const hosted::PoolFile& pool) {
  const std::array<uint64_t, 3> identity{
      pool.info.st_dev, pool.info.st_ino,
      checksum(pool.superblock->uuid, sizeof pool.superblock->uuid)};
  return kLogPrefix + std::to_string(checksum(&identity, sizeof identity)) + "-";
}

// Oldest first, by the time that ends each name. A file with two names may be somebody's link to
// what is no log.
std::vector<LogFile> log_files(const std::string& prefix) {
  std::vector<LogFile> files;
  glob_t found{};
  glob((prefix + "*").c_str(), GLOB_NOSORT, nullptr, &found);  // NOLINT(concurrency-mt-unsafe)
  for (size_t i = 0; i < found.gl_pathc; ++i) {
    LogFile file{found.gl_pathv[i], {}};
    const bool exists = lstat(file.path.c_str(), &file.info) == 0;
    if (exists && S_ISREG(file.info.st_mode) && file.info.st_nlink == 1) files.push_back(file);
  }
  globfree(&found);
  std::ranges::sort(files, {},
                    [](const LogFile& file) { return file.path.substr(file.path.rfind('-')); });
  return files;
}

void keep_newest_logs(const std::string& prefix, size_t count) {
  std::vector<LogFile> files = log_files(prefix);
  std::erase_if(files, [](const LogFile& file) { return file.info.st_uid != geteuid(); });
  for (size_t i = 0; i + count < files.size(); ++i) unlink(files[i].path.c_str());
}

// Only a member of a group can give a file to that group.
bool made_by_user_of(const struct stat& pool, const struct stat& file) {
  return file.st_uid == 0 || file.st_uid == geteuid() || file.st_uid == pool.st_uid ||
         (file.st_gid == pool.st_gid && (pool.st_mode & S_IWGRP) != 0) ||
         (pool.st_mode & S_IWOTH) != 0;
}

std::string log_time() {
  const time_t now = time(nullptr);
  tm parts{};
  std::array<char, 32> text{};
  return {text.data(), strftime(text.data(), text.size(), "%FT%TZ ", gmtime_r(&now, &parts))};
}

}  // namespace

// The pipe never blocks, so lines that come faster than they are flushed are dropped.
LogWriter::LogWriter(const hosted::PoolFile& pool)
    : prefix_(log_prefix(pool)), pool_group_(pool.info.st_gid) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) != 0) return;
  lines_ = Descriptor(ends[0]);
  dup2(Descriptor(ends[1]).get(), STDERR_FILENO);
  log_writer = this;
  // A failed check explains itself and aborts. The alarm ends a flush that meets a broken heap.
  std::signal(SIGABRT, [](int) {
    alarm(1);
    flush();  // NOLINT(bugprone-signal-handler)
    std::signal(SIGABRT, SIG_DFL);
    raise(SIGABRT);
  });
}

LogWriter::~LogWriter() {
  flush();
  log_writer = nullptr;
}

void LogWriter::flush() {
  if (log_writer != nullptr) log_writer->drain();
}

void LogWriter::drain() {
  const Guard guard(mutex_);
  std::array<char, 4096> chunk{};
  for (ssize_t bytes = 0; (bytes = read(lines_.get(), chunk.data(), chunk.size())) > 0;) {
    for (const char byte : std::string_view(chunk.data(), bytes)) {
      if (byte == '\n') {
        append(log_time() + std::exchange(unfinished_line_, {}) + '\n');
      } else if (unfinished_line_.size() < kLogFileBytes * 3 / 4) {
        unfinished_line_ += byte;
      }
    }
  }
}

// There is nobody to tell of a failure.
void LogWriter::append(const std::string& line) {
  struct stat info {};
  if (fstat(file_.get(), &info) != 0 || info.st_nlink == 0 ||
      info.st_size + line.size() > kLogFileBytes) {
    keep_newest_logs(prefix_, kLogFilesOfPool - 1);
    keep_newest_logs(kLogPrefix, kLogFilesOfUser - 1);
    const std::string born = "-" + std::to_string(now_ns(CLOCK_REALTIME));
    std::string path = prefix_ + "XXXXXX" + born;
    file_ = Descriptor(mkostemps(path.data(), static_cast<int>(born.size()), O_CLOEXEC));
    std::ignore = fchown(file_.get(), -1, pool_group_);
  }
  std::ignore = write(file_.get(), line.data(), line.size());
}

PoolLog read_log(const hosted::PoolFile& pool) {
  PoolLog log;
  const std::vector<LogFile> files = log_files(log_prefix(pool));
  // A verifier keeps only its user's newest files. That user can make any number of others.
  std::map<uid_t, size_t> files_left;
  for (const LogFile& file : files) ++files_left[file.info.st_uid];
  for (const LogFile& file : files) {
    log.files.push_back(file.path);
    if (files_left[file.info.st_uid]-- > kLogFilesOfPool || !made_by_user_of(pool.info, file.info))
      continue;
    const Descriptor fd(open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!fd.valid() && errno == EACCES &&
        std::ranges::count(log.unreadable, file.info.st_uid) == 0) {
      log.unreadable.push_back(file.info.st_uid);
    }
    struct stat opened {};
    if (fstat(fd.get(), &opened) != 0 || opened.st_ino != file.info.st_ino) continue;
    std::string text(kLogFileBytes, '\0');
    text.resize(std::max<ssize_t>(read(fd.get(), text.data(), text.size()), 0));
    log.text += text;
    if (!text.empty() && text.back() != '\n') log.text += '\n';
  }
  return log;
}

void remove_log(const PoolLog& log) {
  for (const std::string& file : log.files) unlink(file.c_str());
}

}  // namespace arckfs_internal::service
