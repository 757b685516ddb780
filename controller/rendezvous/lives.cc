#include "controller/rendezvous/lives.h"

#include "controller/rendezvous/custodian.h"

namespace arckfs_internal::hosted {

Result<LifeTable> read_life_table(const Descriptor& control) {
  LifeTable table{};
  if (pread(control.get(), &table, sizeof table, offsetof(Header, lives)) != sizeof table ||
      table.count == 0 || table.count > kMostLifeFiles) {
    return Failure{EPROTO, kDamagedControl};
  }
  return table;
}

// A lock on any other file would leave a living client to be taken for dead.
Result<Descriptor> open_life_file(const PoolFile& pool, const LifeTable& table, uint32_t file,
                                  int access) {
  const std::string path = life_path(pool.identity(), file);
  Descriptor found(::open(path.c_str(), access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  if (!found.valid() && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
    return system_failure("cannot open " + path);
  }
  const auto is_named_by_table = [&] {
    struct stat info {};
    return found.valid() && fstat(found.get(), &info) == 0 && info.st_dev == table.device &&
           info.st_ino == table.inodes[file];
  };
  if (is_named_by_table()) return found;
  const Kept kept = access == O_RDWR ? Kept::kLifeToLock : Kept::kLifeToTest;
  found = VALUE_OR_RETURN(ask_custodian(pool.identity(), kept, pool.info, table.inodes[file]));
  if (is_named_by_table()) return found;
  return Failure{ENOENT, path + " is gone"};
}

Result<Lives> Lives::open(const PoolFile& pool, const LifeTable& table) {
  std::vector<Descriptor> files;
  while (files.size() < table.count) {
    files.push_back(VALUE_OR_RETURN(open_life_file(pool, table, files.size(), O_RDONLY)));
  }
  return Lives(std::move(files));
}

bool Lives::is_any_alive() const {
  return std::ranges::any_of(
      files_, [](const Descriptor& file) { return is_locked(file.get(), 0, ARCKFS_MAX_CLIENTS); });
}

Result<uint32_t> count_living(const PoolFile& pool, const LifeTable& table,
                              const ClaimedPlaces& claimed, uint32_t end) {
  uint32_t living = 0;
  for (uint32_t file = 0; file < table.count && file < end; ++file) {
    const Descriptor locks = VALUE_OR_RETURN(open_life_file(pool, table, file, O_RDONLY));
    for (uint32_t client = file; client < end; client += table.count) {
      living += claimed.has(client) && is_locked(locks.get(), client) ? 1 : 0;
    }
  }
  return living;
}

uint32_t count_living(const PoolFile& pool) {
  const auto count = [&]() -> Result<uint32_t> {
    const Descriptor control = VALUE_OR_RETURN(pool.open_control());
    const uint32_t places = VALUE_OR_RETURN(places_in(control));
    ClaimedPlaces claimed{};
    if (pread(control.get(), &claimed, sizeof claimed, offsetof(Header, claimed)) < 0) return 0;
    return count_living(pool, VALUE_OR_RETURN(read_life_table(control)), claimed, places);
  };
  Result<uint32_t> living = has_clients(pool.fd.get()) ? count() : Result<uint32_t>(0);
  return living.ok() ? *living : 0;
}

}  // namespace arckfs_internal::hosted
