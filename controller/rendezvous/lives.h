// Tells which clients of a hosted pool are alive.
//
// Client N is alive while it holds a lock on byte N of a life file. The kernel keeps a file's locks
// in one list, which it walks at every lock, test and close. So the clients are dealt among up to
// 64 such files, which are empty, and lie in a directory beside the control file. A client opens
// its file for writing and everyone else only for reading, so a close for writing may be a death.
#pragma once

#include <vector>

#include "controller/rendezvous/hosted.h"

namespace arckfs_internal::hosted {

inline std::string life_path(const PoolIdentity& pool, uint32_t file) {
  return pool.lives_path() + "/" + std::to_string(file);
}

// Copies the table from a control file. EPROTO if it is damaged or unwritten.
Result<LifeTable> read_life_table(const Descriptor& control);

// Opens the very file that the table names, through the custodian if it has lost its name. ENOENT
// if there is no way to it. `access` is O_RDONLY or O_RDWR.
Result<Descriptor> open_life_file(const PoolFile& pool, const LifeTable& table, uint32_t file,
                                  int access);

// All of a pool's life files, open for reading.
class Lives {
 public:
  explicit Lives(std::vector<Descriptor> files) : files_(std::move(files)) {}
  static Result<Lives> open(const PoolFile& pool, const LifeTable& table);

  // File F has the clients F, F + size(), and so on.
  const std::vector<Descriptor>& files() const { return files_; }
  bool is_alive(uint32_t client) const {
    return is_locked(files_[client % files_.size()].get(), client);
  }
  bool is_any_alive() const;

 private:
  std::vector<Descriptor> files_;
};

// How many of the clients below `end` have claimed their places and are alive. It tests each, with
// one file open at a time.
Result<uint32_t> count_living(const PoolFile& pool, const LifeTable& table,
                              const ClaimedPlaces& claimed, uint32_t end);
// The same of all its clients, for a process that is none. Zero if they cannot be seen from here.
uint32_t count_living(const PoolFile& pool);

}  // namespace arckfs_internal::hosted
