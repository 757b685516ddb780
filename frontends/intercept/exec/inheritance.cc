// The text is a header (the pool, the process, the keeper) and then a record for each thing
// carried.
//
// A program without the preload may have run in between, and closed, moved or replaced anything.
// So each record has the identity of the host object that stood in, and is ignored if that differs.
// A stand-in that nobody takes up stays a descriptor whose every use fails.
#include "frontends/intercept/exec/inheritance.h"

#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "frontends/common/fields.h"
#include "frontends/intercept/dispatch/call.h"
#include "frontends/intercept/dispatch/mount.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/settings.h"

namespace arckfs_internal::preload {
namespace {

// What a record is for, if not a descriptor or (AT_FDCWD) the working directory.
constexpr int kRecordLocks = -1;
// Shells take numbers up to 255, and a much higher one would make the kernel's table grow.
constexpr rlim_t kKeeperFloor = 300;

struct Heirloom {
  int holder;
  FileRef file;
};

std::vector<Heirloom> gather(Process& process, std::vector<FileRef>& closing) {
  std::vector<Heirloom> heirlooms;
  Descriptors& table = process.descriptors;
  table.release_spares();
  for (int descriptor = 0; descriptor < table.end(); ++descriptor) {
    FileRef file = table.get(descriptor);
    if (!file) continue;
    const bool closes = table.closes_on_exec(descriptor);
    kernel(SYS_fcntl, descriptor, F_SETFD, closes ? FD_CLOEXEC : 0);
    if (!closes) {
      heirlooms.push_back({descriptor, std::move(file)});
    } else if (process.used_record_locks && !is_path_only(file)) {
      closing.push_back(std::move(file));
    }
  }
  // Locks that are not passed on end with this program.
  if (heirlooms.empty()) closing.clear();
  if (process.used_record_locks && !heirlooms.empty()) heirlooms.push_back({kRecordLocks, {}});
  if (FileRef directory = process.directory.get()) {
    heirlooms.push_back({AT_FDCWD, std::move(directory)});
  }
  return heirlooms;
}

// Moves the keeper out of the program's way, and lets it survive the exec.
int move_high(int keeper) {
  rlimit limit{};
  kernel(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  const long moved = kernel(SYS_fcntl, keeper, F_DUPFD, std::min(kKeeperFloor, limit.rlim_cur - 1));
  if (moved < 0) {
    kernel(SYS_fcntl, keeper, F_SETFD, 0);
    return keeper;
  }
  kernel(SYS_close, keeper);
  return static_cast<int>(moved);
}

class Heir {
 public:
  explicit Heir(bool same_process) : same_process_(same_process) {}

  void take(int holder, const Identity& stand_in, const arckfs_ticket& ticket) {
    if (holder == kRecordLocks) {
      arckfs_file* none = nullptr;
      main_process.used_record_locks = same_process_ && pool.attach() == 0 &&
                                       arckfs_ticket_import(pool.fs(), &ticket, &none) == 0;
      return;
    }
    const Identity found = identify(holder);
    if (!stand_in || found != stand_in) {
      has_real_ |= holder != AT_FDCWD &&
                   found.device == identify(AT_FDCWD, settings->at.c_str()).device && is_mounted();
      return;
    }
    FileRef file = open(ticket);
    if (!file) return;
    if (holder == AT_FDCWD) {
      main_process.directory.put(std::move(file));
    } else {
      main_process.descriptors.inherit(holder, std::move(file));
    }
  }

  // Whether a descriptor of the mount has replaced a stand-in. Only the keeper then has its locks.
  [[nodiscard]] bool has_real() const { return has_real_; }

 private:
  // Duplicates share one file.
  FileRef open(const arckfs_ticket& ticket) {
    for (const auto& [earlier, file] : opened_) {
      if (std::ranges::equal(earlier.opaque, ticket.opaque)) return FileRef::share(file.shared());
    }
    arckfs_file* file = nullptr;
    if (pool.attach() < 0 || arckfs_ticket_import(pool.fs(), &ticket, &file) < 0 ||
        file == nullptr) {
      return {};
    }
    return FileRef::share(opened_.emplace_back(ticket, FileRef::wrap(file)).second.shared());
  }

  bool same_process_;
  bool has_real_ = false;
  std::vector<std::pair<arckfs_ticket, FileRef>> opened_;
};

// Returns the keeper if it is needed no longer, or -1.
int take_up(std::string_view text, bool with_record_locks) {
  uint64_t pool_print = 0;
  long pid = 0;
  int keeper = -1;
  Identity keeper_identity;
  if (!frontends::read_fields(text, pool_print, pid, keeper, keeper_identity.device,
                              keeper_identity.inode)) {
    return -1;
  }
  if (pool_print == frontends::fingerprint(settings->pool)) {
    Heir heir(with_record_locks && pid == kernel(SYS_getpid));
    int holder = 0;
    Identity stand_in;
    arckfs_ticket ticket{};
    while (frontends::read_fields(text, holder, stand_in.device, stand_in.inode, ticket.opaque[0],
                                  ticket.opaque[1])) {
      heir.take(holder, stand_in, ticket);
    }
    if (heir.has_real()) return -1;
  }
  return keeper_identity && identify(keeper) == keeper_identity ? keeper : -1;
}

}  // namespace

int bequeath(Inheritance& out) {
  const std::vector<Heirloom> heirlooms = gather(this_process(), out.closing);
  if (heirlooms.empty()) return 0;
  std::vector<arckfs_file*> files;
  std::vector<size_t> file_index;
  for (const Heirloom& heirloom : heirlooms) {
    arckfs_file* file = heirloom.file ? heirloom.file.get() : nullptr;
    file_index.push_back(std::ranges::find(files, file) - files.begin());
    if (file_index.back() == files.size()) files.push_back(file);
  }
  std::vector<arckfs_ticket> tickets(files.size());
  const int keeper = arckfs_ticket_export(pool.fs(), files.data(), files.size(), tickets.data());
  if (keeper < 0) return keeper;
  out.keeper = move_high(keeper);
  for (const FileRef& file : out.closing) libfs::mark_to_unlock_at_exec(file.get(), true);
  for (size_t index = 0; index < heirlooms.size(); ++index) {
    const int holder = heirlooms[index].holder;
    out.records.push_back({holder, holder != kRecordLocks ? identify(holder) : Identity(),
                           tickets[file_index[index]]});
  }
  return 0;
}

void Inheritance::withdraw() {
  for (const FileRef& file : closing) libfs::mark_to_unlock_at_exec(file.get(), false);
  if (keeper >= 0) kernel(SYS_close, keeper);
}

std::string Inheritance::text(const std::vector<Replaced>& replaced) const {
  std::string out;
  if (records.empty()) return out;
  const Identity keeper_identity = identify(keeper);
  frontends::write_fields(out, frontends::fingerprint(settings->pool), kernel(SYS_getpid), keeper,
                          keeper_identity.device, keeper_identity.inode);
  for (auto [holder, stand_in, ticket] : records) {
    if (std::ranges::count(replaced, holder, &Replaced::descriptor) != 0) ticket = {};
    frontends::write_fields(out, static_cast<unsigned>(holder), stand_in.device, stand_in.inode,
                            ticket.opaque[0], ticket.opaque[1]);
  }
  return out;
}

void inherit(std::string_view text) {
  if (const int keeper = take_up(text, true); keeper >= 0) kernel(SYS_close, keeper);
}

void inherit_through_mount(std::string_view text) {
  take_up(text, false);
  if (pool.fs() == nullptr) return;
  for (const Replaced& each : make_descriptors_real()) kernel(SYS_close, each.stand_in);
  arckfs_detach(pool.fs());
}

}  // namespace arckfs_internal::preload
