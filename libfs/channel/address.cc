#include "libfs/channel/address.h"

#include <charconv>
#include <climits>

#include "controller/rendezvous/custodian.h"
#include "corestate/base/hash.h"
#include "libfs/channel/channel.h"

namespace arckfs_internal::libfs {
namespace {

// The verifier looks ten times a second whether a custodian is needed.
constexpr int64_t kCustodianPollNs = 5'000'000;
constexpr int kCustodianPolls = 400;

std::string in_hex(uint64_t number) {
  std::array<char, 16> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr};
}

}  // namespace

Result<std::shared_ptr<const Address>> Address::of(const char* name) {
  auto address = std::make_shared<Address>();
  const uint64_t hash = hash_name(name);
  Result<hosted::PoolFile> pool = errno_failure(ENOENT);
  if (inherited_bookmark != nullptr && address->read_bookmark(inherited_bookmark) &&
      address->known_.name == hash) {
    pool = address->open();
  }
  if (!pool.ok()) {
    std::array<char, PATH_MAX> path{};
    if (realpath(name, path.data()) == nullptr) return system_failure("cannot open the pool");
    address->path_ = path.data();
    pool = hosted::PoolFile::open(address->path_);
  }
  if (!pool.ok()) return pool.failure();
  address->known_ = {hash, pool->identity(), pool->info.st_uid, pool->info.st_gid,
                     pool->info.st_mode};
  if (S_ISREG(pool->info.st_mode)) address->marker_ = Mapping::holding(pool->fd.get());
  return std::shared_ptr<const Address>(std::move(address));
}

std::string Address::bookmark() const {
  std::string text;
  for (const uint64_t word : std::bit_cast<std::array<uint64_t, sizeof known_ / 8>>(known_)) {
    text += in_hex(word) + ",";
  }
  return text + present_path();
}

bool Address::read_bookmark(std::string_view text) {
  std::array<uint64_t, sizeof known_ / 8> words{};
  for (uint64_t& word : words) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), word, 16);
    if (error != std::errc() || end == text.end()) return false;
    text = {end + 1, text.end()};
  }
  known_ = std::bit_cast<Known>(words);
  path_ = text;
  return true;
}

std::string Address::present_path() const {
  if (marker_.base() == nullptr) return path_;
  // A process's first look into its own part of /proc takes ten times as long as this.
  if (struct stat info{}; lstat(path_.c_str(), &info) == 0 &&
                          info.st_dev == known_.identity.device &&
                          info.st_ino == known_.identity.inode) {
    return path_;
  }
  const auto from = reinterpret_cast<uintptr_t>(marker_.base());
  const std::string link =
      "/proc/self/map_files/" + in_hex(from) + "-" + in_hex(from + marker_.bytes());
  std::string path(PATH_MAX, '\0');
  const ssize_t bytes = readlink(link.c_str(), path.data(), path.size());
  return bytes > 0 ? path.substr(0, bytes) : path_;
}

Result<hosted::PoolFile> Address::open_at(const std::string& path) const {
  Result<hosted::PoolFile> pool = hosted::PoolFile::open(path);
  if (pool.ok() && pool->identity() != known_.identity) {
    return Failure{ESTALE, "the pool has been replaced"};
  }
  return pool;
}

Result<hosted::PoolFile> Address::open_removed() const {
  struct stat ownership {};
  ownership.st_uid = known_.uid;
  ownership.st_gid = known_.gid;
  ownership.st_mode = known_.mode;
  Result<Descriptor> file = hosted::ask_custodian(known_.identity, hosted::Kept::kPool, ownership);
  for (int polls = 0; polls < kCustodianPolls && !file.ok() && file.failure().code == ENOENT;
       ++polls) {
    sleep_ns(kCustodianPollNs);
    file = hosted::ask_custodian(known_.identity, hosted::Kept::kPool, ownership);
  }
  if (!file.ok()) return file.failure();
  std::array<char, 16> pid{};  // as that /proc numbers this process
  if (readlink("/proc/self", pid.data(), pid.size() - 1) < 0)
    return system_failure("cannot read /proc");
  const std::string path =
      "/proc/" + std::string(pid.data()) + "/fd/" + std::to_string(file->get());
  Result<hosted::PoolFile> pool = hosted::PoolFile::of(path, std::move(*file));
  if (pool.ok() && pool->identity() != known_.identity) return errno_failure(ESTALE);
  return pool;
}

Result<hosted::PoolFile> Address::open() const {
  Result<hosted::PoolFile> pool = open_at(path_);
  if (pool.ok() || pool.failure().code == EMFILE) return pool;
  const std::string present = present_path();
  if (present.ends_with(" (deleted)")) {
    Result<hosted::PoolFile> kept = open_removed();
    if (kept.ok() || kept.failure().code == EMFILE) return kept;
  }
  return present != path_ ? open_at(present) : std::move(pool);
}

}  // namespace arckfs_internal::libfs
