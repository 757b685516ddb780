#include "controller/hosted/control_file.h"

#include <sys/resource.h>

#include <algorithm>

namespace arckfs_internal::hosted {
namespace {

// A verifier that is started on demand has the limits of one client, and serves them all.
rlim_t lift_limit(__rlimit_resource resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(resource, &limit);
  return limit.rlim_max;
}

// The file is sparse, but all of it counts against both limits.
Result<uint32_t> affordable_places(uint32_t most) {
  const rlim_t file_bytes = lift_limit(RLIMIT_FSIZE);
  const rlim_t address_bytes = lift_limit(RLIMIT_AS);
  const auto least = static_cast<rlim_t>(control_bytes(1));
  if (file_bytes < least) {
    return Failure{
        EFBIG, "the verifier needs " + std::to_string(divide_up(least, 1 << 20)) +
                   " MiB of shared memory, which is over the limit on a file's size (ulimit -f)"};
  }
  const rlim_t bytes = std::min(file_bytes, std::max(address_bytes / 4, least));
  return static_cast<uint32_t>(std::min<rlim_t>(1 + (bytes - least) / sizeof(ControlPlace), most));
}

Result<Descriptor> create_shared(const std::string& path, int access) {
  Descriptor file(::open(path.c_str(), access | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid()) return system_failure("cannot create " + path);
  return file;
}

// Clients may have keepers of a file that is gone, so another is made only if there are no clients.
Result<Descriptor> find_or_make_keepers(const PoolFile& pool, bool is_new, bool has_clients) {
  Result<Descriptor> keepers = pool.open_keepers();
  const bool makes = !keepers.ok() && keepers.failure().code == ENOENT && !has_clients;
  if (makes) keepers = create_shared(pool.identity().keepers_path(), O_RDONLY);
  if (keepers.ok() && (makes || is_new) && !open_to_users_of(*keepers, pool.info)) {
    return system_failure("cannot use /dev/shm");
  }
  return keepers;
}

// The verifier has them all open, and may have the limit on descriptors of one client.
Result<Lives> make_lives(const PoolFile& pool, const Descriptor& control, uint32_t places) {
  pool.remove_life_files();
  const std::string path = pool.identity().lives_path();
  // An earlier verifier's directory stays, if that was another user's.
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST)
    return system_failure("cannot create " + path);
  const Descriptor directory(::open(path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat info {};
  if (fstat(directory.get(), &info) != 0 || !only_for_users_of(info, pool.info)) {
    return Failure{EPERM, path + " is open to users who may not use the pool"};
  }
  if (!open_to_users_of(directory, pool.info)) return system_failure("cannot use /dev/shm");
  const rlim_t most = std::min(places, kMostLifeFiles);
  LifeTable table{std::clamp<rlim_t>(lift_limit(RLIMIT_NOFILE) / 4, 1, most), info.st_dev, {}};
  std::vector<Descriptor> files;
  for (uint32_t i = 0; i < table.count; ++i) {
    const Descriptor& file = files.emplace_back(openat(
        directory.get(), std::to_string(i).c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file.valid() || !open_to_users_of(file, pool.info) || fstat(file.get(), &info) != 0) {
      return system_failure("cannot create " + life_path(pool.identity(), i));
    }
    table.inodes[i] = info.st_ino;
  }
  if (pwrite(control.get(), &table, sizeof table, offsetof(Header, lives)) != sizeof table) {
    return system_failure("cannot use /dev/shm");
  }
  return Lives(std::move(files));
}

// As with keepers, others are made only if no client may have locks on those that are gone.
Result<Lives> find_or_make_lives(const PoolFile& pool, const Descriptor& control, uint32_t places,
                                 bool has_clients) {
  Result<LifeTable> table = read_life_table(control);
  Result<Lives> lives = table.ok() ? Lives::open(pool, *table) : table.failure();
  return lives.ok() || has_clients ? std::move(lives) : make_lives(pool, control, places);
}

Result<uint32_t> make_empty(const Descriptor& control, const PoolFile& pool) {
  const uint32_t places =
      VALUE_OR_RETURN(affordable_places(arckfs_places_in(&pool.superblock->geometry)));
  const bool made = open_to_users_of(control, pool.info) && ftruncate(control.get(), 0) == 0 &&
                    ftruncate(control.get(), control_bytes(places)) == 0 &&
                    fallocate(control.get(), 0, 0, kHeaderBytes) == 0;
  return made ? Result<uint32_t>(places) : system_failure("cannot make room in /dev/shm");
}

}  // namespace

bool open_to_users_of(const Descriptor& file, const struct stat& pool) {
  const auto give_to = [&](uid_t owner) {
    return fchownat(file.get(), "", owner, pool.st_gid, AT_EMPTY_PATH) == 0;
  };
  mode_t writers = S_IWUSR | (pool.st_mode & (S_IWGRP | S_IWOTH));
  if (!give_to(pool.st_uid) && !give_to(-1) && (writers & S_IWOTH) == 0) writers = S_IWUSR;
  struct stat info {};
  if (fstat(file.get(), &info) != 0) return false;
  const mode_t mode = writers | writers << 1 | (S_ISDIR(info.st_mode) ? writers >> 1 : 0);
  // Another user's file has had its mode set, or this user could not have opened it.
  return fchmod(file.get(), mode) == 0 ||
         (errno == EBADF &&
          chmod(("/proc/self/fd/" + std::to_string(file.get())).c_str(), mode) == 0) ||
         errno == EPERM;
}

Result<ControlFile> ControlFile::open(const PoolFile& pool) {
  for (const auto resource : {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_NOFILE})
    lift_limit(resource);
  const bool has_clients = hosted::has_clients(pool.fd.get());
  const Failure unreachable{EBUSY,
                            "programs are attached through shared memory that is gone, is "
                            "in another /dev/shm, or is of another version of ArckFS"};
  Result<Descriptor> control = pool.open_control();
  if (!control.ok() && control.failure().code == ENOENT) {
    if (has_clients) return unreachable;
    unlink(pool.identity().keepers_path().c_str());  // its locks are for shares that are gone
    control = create_shared(pool.control_path(), O_RDWR);
  }
  if (!control.ok()) return control.failure();
  // A killed verifier may have left this one behind, while the clients have another.
  const ControlLocks locks = VALUE_OR_RETURN(ControlLocks::of(*control));
  if (!try_lock(pool.fd.get(), F_WRLCK, locks.verifier) || locks.others_are_held(pool.fd)) {
    return unreachable;
  }

  Result<uint32_t> places = places_in(*control);
  const bool is_new = !places.ok();
  if (is_new && has_clients)
    return places.failure().code == EPROTO ? unreachable : places.failure();
  if (is_new) places = make_empty(*control, pool);
  Result<Descriptor> keepers =
      places.ok() ? find_or_make_keepers(pool, is_new, has_clients) : places.failure();
  Result<Lives> lives =
      keepers.ok() ? find_or_make_lives(pool, *control, *places, has_clients) : keepers.failure();
  if (!lives.ok()) {
    if (is_new) pool.remove_shared_files();
    return lives.failure().code == ENOENT ? unreachable : lives.failure();
  }
  return ControlFile{std::move(*control), std::move(*keepers), std::move(*lives), *places, is_new,
                     has_clients};
}

}  // namespace arckfs_internal::hosted
