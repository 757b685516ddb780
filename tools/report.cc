#include "tools/report.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <vector>

#include "corestate/base/mapping.h"
#include "tools/base/messages.h"
#include "tools/pool/pool_choice.h"

namespace arckfs_internal::tools {
namespace {

constexpr size_t kMostRanked = 10;

std::string call_name(long number) {
  static const std::map<long, std::string> names{
#include "tools/call_names.inc"
  };
  const auto found = names.find(number);
  return found != names.end() ? found->second : fmt::format("call {}", number);
}

struct CountedLine {
  uint64_t count;
  std::string what;
};

std::string report_part(std::string_view heading, std::vector<CountedLine> lines, size_t most) {
  std::erase_if(lines, [](const CountedLine& line) { return line.count == 0; });
  std::ranges::sort(lines, [](const CountedLine& one, const CountedLine& other) {
    return std::tie(other.count, one.what) < std::tie(one.count, other.what);
  });
  std::string text = fmt::format("{}:{}\n", heading, lines.empty() ? " none" : "");
  for (size_t index = 0; index < std::min(lines.size(), most); ++index) {
    text += fmt::format("{:>12}  {}\n", lines[index].count, lines[index].what);
  }
  if (lines.size() > most) text += fmt::format("{:>12}  and {} more\n", "", lines.size() - most);
  return text;
}

template <typename Ranking>
std::vector<CountedLine> ranked_lines(const Ranking& ranking, uint64_t least) {
  std::vector<CountedLine> lines;
  for (const auto& entry : ranking.entries) {
    const uint64_t count = entry.count;
    if (count < least) continue;
    const auto& name = entry.name;
    lines.push_back({count, name[0] != '\0'
                                ? printable({name.data(), strnlen(name.data(), name.size())})
                                : fmt::format("inode {}", entry.number.load())});
  }
  return lines;
}

// Removes what this user's killed runs have left. A run locks its file before it gives it a size,
// and its mapping keeps the lock.
void remove_abandoned_reports() {
  namespace fs = std::filesystem;
  std::error_code ignored;
  for (fs::directory_iterator each(shared_memory_directory(), ignored), end; each != end;
       each.increment(ignored)) {
    const fs::path& directory = each->path();
    if (!directory.filename().string().starts_with("arckfs-report-")) continue;
    struct stat info {};
    if (lstat(directory.c_str(), &info) != 0 || !S_ISDIR(info.st_mode) ||
        info.st_uid != geteuid()) {
      continue;
    }
    const fs::directory_iterator only(directory, ignored);
    if (only == end) continue;
    const Descriptor file(
        open(only->path().c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (fstat(file.get(), &info) == 0 && info.st_size == sizeof(frontends::Tally) &&
        flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
      unlink(only->path().c_str());
      rmdir(directory.c_str());
    }
  }
}

}  // namespace

Result<std::unique_ptr<RunReport>> RunReport::create() {
  remove_abandoned_reports();
  std::unique_ptr<RunReport> report(new RunReport);
  std::string directory = shared_memory_directory() + "/arckfs-report-XXXXXX";
  const std::string doing = "making room for the report in " + shared_memory_directory();
  if (mkdtemp(directory.data()) == nullptr) return system_failure(doing);
  report->directory_ = std::filesystem::absolute(directory);
  std::array<uint64_t, 2> secret{};
  if (getentropy(secret.data(), sizeof(secret)) != 0) return system_failure(doing);
  report->path_ = fmt::format("{}/{:x}{:x}", report->directory_, secret[0], secret[1]);
  const Descriptor file(open(report->path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid() || flock(file.get(), LOCK_EX) != 0 ||
      (errno = posix_fallocate(file.get(), 0, sizeof(frontends::Tally))) != 0 ||
      fchmod(file.get(), 0666) != 0 || chmod(directory.c_str(), 0711) != 0) {
    return system_failure(doing);
  }
  void* start =
      mmap(nullptr, sizeof(frontends::Tally), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return system_failure(doing);
  report->tally_ = static_cast<frontends::Tally*>(start);
  return report;
}

RunReport::~RunReport() {
  if (tally_ != nullptr) munmap(tally_, sizeof(*tally_));
  unlink(path_.c_str());
  rmdir(directory_.c_str());
}

std::unique_ptr<frontends::Tally> RunReport::copy_tally() const {
  const Descriptor file(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  auto copy = std::make_unique<frontends::Tally>();
  return pread(file.get(), copy.get(), sizeof(*copy), 0) == sizeof(*copy) ? std::move(copy)
                                                                          : nullptr;
}

std::string report_text(const frontends::Tally& tally) {
  std::vector<CountedLine> served;
  std::vector<CountedLine> fell_back;
  std::vector<CountedLine> refused;
  for (long number = 0; const frontends::Tally::Counts& counts : tally.calls) {
    const std::string name = call_name(number++);
    served.push_back({counts.served, name});
    fell_back.push_back({counts.fell_back, name});
    refused.push_back({counts.refused, name + ": " + std::strerror(counts.error)});
  }
  const uint64_t programs = tally.programs;
  return fmt::format("arckfs: report on {} preloaded program{}\n", programs,
                     programs == 1 ? "" : "s") +
         report_part("Served directly", served, SIZE_MAX) +
         report_part("Left to the mount", fell_back, SIZE_MAX) +
         report_part("Refused", refused, SIZE_MAX) +
         report_part("Run without the preload", ranked_lines(tally.out_of_reach, 1), kMostRanked) +
         report_part("Could not attach", ranked_lines(tally.unattached, 1), kMostRanked) +
         report_part("Moved to the mount", {{tally.moved, "of the open files"}}, 1) +
         report_part("Unprotected from stray writes", {{tally.unprotected, "of the programs"}}, 1) +
         report_part("Handed off most", ranked_lines(tally.handed_off, 2), kMostRanked);
}

}  // namespace arckfs_internal::tools
