// The text is a header (the pool, the process, the keeper) and then a record for each thing
// carried. A mark comes before all that if the process may have a FIFO open.
//
// A program without the preload may have run in between, and closed, moved or replaced anything.
// So each record has the identity of the host object that stood in, and is ignored if that differs.
// A stand-in that nobody takes up stays a descriptor whose every use fails.
#include "frontends/intercept/exec/inheritance.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstring>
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
// A name serves only to describe a removed file, and must not make the environment too long.
constexpr size_t kMostBytesWithNames = 4096;

constexpr std::string_view kMayHavePipes = "|";

using Record = Inheritance::Record;

std::vector<Record> gather(Process& process, std::vector<FileRef>& closing) {
  std::vector<Record> heirlooms;
  Descriptors& table = process.descriptors;
  table.release_spares();
  for (int descriptor = 0; descriptor < table.end(); ++descriptor) {
    FileRef file = table.get(descriptor);
    if (!file) continue;
    const bool closes = table.closes_on_exec(descriptor);
    kernel(SYS_fcntl, descriptor, F_SETFD, closes ? FD_CLOEXEC : 0);
    if (!closes) {
      // The new program may be unable to follow the file.
      if (libfs::has_moved(file.get())) make_real(descriptor, file);
      heirlooms.push_back({descriptor, identify(descriptor), std::move(file), {}});
    } else if (process.used_record_locks && !is_path_only(file)) {
      closing.push_back(std::move(file));
    }
  }
  // Locks that are not passed on end with this program.
  if (heirlooms.empty()) closing.clear();
  if (process.used_record_locks && !heirlooms.empty())
    heirlooms.push_back({kRecordLocks, {}, {}, {}});
  if (FileRef directory = process.directory.get()) {
    heirlooms.push_back({AT_FDCWD, identify(AT_FDCWD), std::move(directory), {}});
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

// Fills in the tickets. Returns their keeper, or a negative errno.
int export_records(std::vector<Record>& records) {
  std::vector<arckfs_file*> files;
  std::vector<size_t> file_index;
  for (const Record& record : records) {
    arckfs_file* file = record.file ? record.file.get() : nullptr;
    file_index.push_back(std::ranges::find(files, file) - files.begin());
    if (file_index.back() == files.size()) files.push_back(file);
  }
  std::vector<arckfs_ticket> tickets(files.size());
  const int keeper = arckfs_ticket_export(pool.fs(), files.data(), files.size(), tickets.data());
  if (keeper < 0) return keeper;
  for (size_t index = 0; index < records.size(); ++index) {
    records[index].ticket = tickets[file_index[index]];
  }
  return move_high(keeper);
}

// For a process that can no longer open the pool, as after dropping privileges. Its descriptors
// cross the exec as the mount's, or else as stand-ins whose every use fails. Record locks must not
// end in silence, so they stop the exec.
int leave_without_keeper(const std::vector<Record>& records, int error) {
  if (error == -EMFILE || error == -ENFILE || error == -ENOMEM) return error;
  const std::string cause = std::string("the pool cannot be opened: ") + strerrordesc_np(-error);
  if (std::ranges::count(records, kRecordLocks, &Record::holder) != 0) {
    complain(settings->at, "cannot pass record locks on to the next program, since " + cause);
    return error;
  }
  bool passed = is_mounted();
  for (const Record& record : records) {
    if (passed && record.holder >= 0) make_real(record.holder, record.file);
  }
  passed = passed && std::ranges::all_of(records, [](const Record& record) {
             return record.holder < 0 || identify(record.holder).device == device_of_mount();
           });
  // A search of PATH may try many programs.
  static constinit std::atomic<bool> explained{false};
  if (passed || explained.exchange(true)) return 0;
  complain(settings->at, "cannot pass open files on to the next program, since " + cause);
  report_unattached("could not pass its open files on", cause);
  return 0;
}

// The next program could not say so itself.
void report_if_out_of_sight() {
  if (tally == nullptr) return;
  if (kernel(SYS_access, settings->given(frontends::kReportVariable).c_str(), F_OK) == 0) return;
  report_unattached(
      "started a program that is not counted",
      "it cannot see the shared memory of this report, which a hosted pool needs too");
}

class Heir {
 public:
  Heir(bool same_process, bool may_attach) : same_process_(same_process), may_attach_(may_attach) {}

  void take(int holder, const Identity& stand_in, const arckfs_ticket& ticket,
            std::string_view name) {
    if (holder == kRecordLocks) return take_record_locks(ticket);
    if (!stand_in || identify(holder) != stand_in) return;
    if (attach() == kUseMount) return take_through_mount(holder, ticket);
    FileRef file = open(ticket);
    if (!file) return;
    if (!name.empty()) libfs::set_opened_name(file.get(), name);
    if (holder == AT_FDCWD) {
      main_process.directory.put(std::move(file));
    } else {
      main_process.descriptors.inherit(holder, std::move(file));
    }
  }

  // Whether only the keeper has the process's record locks.
  [[nodiscard]] bool needs_keeper() const { return needs_keeper_; }

 private:
  [[nodiscard]] int attach() const { return may_attach_ ? pool.attach(ARCKFS_HEIR) : kUseMount; }

  void take_record_locks(const arckfs_ticket& ticket) {
    if (!same_process_) return;
    arckfs_file* none = nullptr;
    needs_keeper_ = attach() < 0;
    main_process.used_record_locks =
        !needs_keeper_ && arckfs_ticket_import(pool.fs(), &ticket, &none) == 0;
  }

  // Duplicates share one file.
  FileRef open(const arckfs_ticket& ticket) {
    for (const auto& [earlier, file] : opened_) {
      if (std::ranges::equal(earlier.opaque, ticket.opaque)) return FileRef::share(file.shared());
    }
    arckfs_file* file = nullptr;
    if (pool.fs() == nullptr || arckfs_ticket_import(pool.fs(), &ticket, &file) < 0 ||
        file == nullptr) {
      return {};
    }
    return FileRef::share(opened_.emplace_back(ticket, FileRef::wrap(file)).second.shared());
  }

  bool same_process_;
  bool may_attach_;
  bool needs_keeper_ = false;
  std::vector<std::pair<arckfs_ticket, FileRef>> opened_;
};

void take_up(std::string_view text, bool may_attach) {
  if (text.starts_with(kMayHavePipes)) {
    text.remove_prefix(kMayHavePipes.size());
    may_hold_pipes = may_attach;
  }
  uint64_t pool_print = 0;
  long pid = 0;
  int keeper = -1;
  Identity keeper_identity;
  if (!frontends::read_fields(text, pool_print, pid, keeper, keeper_identity.device,
                              keeper_identity.inode)) {
    return;
  }
  if (pool_print == frontends::fingerprint(settings->pool)) {
    Heir heir(pid == kernel(SYS_getpid), may_attach);
    int holder = 0;
    Identity stand_in;
    arckfs_ticket ticket{};
    while (frontends::read_fields(text, holder, stand_in.device, stand_in.inode, ticket.opaque[0],
                                  ticket.opaque[1])) {
      heir.take(holder, stand_in, ticket, frontends::read_string(text));
    }
    if (heir.needs_keeper()) return;
  }
  if (keeper_identity && identify(keeper) == keeper_identity) kernel(SYS_close, keeper);
}

}  // namespace

int bequeath(Inheritance& out) {
  report_if_out_of_sight();
  std::vector<Record> records = gather(this_process(), out.closing);
  if (records.empty()) return 0;
  const int keeper = export_records(records);
  if (keeper < 0) return leave_without_keeper(records, keeper);
  out.keeper = keeper;
  out.records = std::move(records);
  for (const FileRef& file : out.closing) libfs::mark_to_unlock_at_exec(file.get(), true);
  // The new program will start without the preload if it cannot read that, as another user.
  if (pool.mount_device() != 0 && kernel(SYS_access, settings->preload.c_str(), R_OK) < 0) {
    out.move_to_mount();
  }
  return 0;
}

void Inheritance::withdraw() {
  for (const FileRef& file : closing) libfs::mark_to_unlock_at_exec(file.get(), false);
  if (keeper >= 0) kernel(SYS_close, keeper);
}

std::string Inheritance::text() const {
  std::string out(may_hold_pipes ? kMayHavePipes : "");
  if (records.empty()) return out;
  const Identity keeper_identity = identify(keeper);
  frontends::write_fields(out, frontends::fingerprint(settings->pool), kernel(SYS_getpid), keeper,
                          keeper_identity.device, keeper_identity.inode);
  for (const auto& [holder, stand_in, file, ticket] : records) {
    frontends::write_fields(out, static_cast<unsigned>(holder), stand_in.device, stand_in.inode,
                            ticket.opaque[0], ticket.opaque[1]);
    const bool is_named = file && out.size() < kMostBytesWithNames;
    frontends::write_string(out, is_named ? libfs::opened_name(file.get()) : "");
  }
  return out;
}

void Inheritance::move_to_mount() {
  std::erase_if(records, [](const Record& record) {
    return record.holder >= 0 && make_real(record.holder, record.file) == 0;
  });
  const int narrower = records.empty() ? -1 : export_records(records);
  if (narrower >= 0 || records.empty()) kernel(SYS_close, std::exchange(keeper, narrower));
}

void inherit(std::string_view text) { take_up(text, true); }

void inherit_through_mount(std::string_view text) { take_up(text, false); }

}  // namespace arckfs_internal::preload
