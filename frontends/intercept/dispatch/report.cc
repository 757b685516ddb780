#include "frontends/intercept/dispatch/report.h"

#include "controller/rendezvous/truncation.h"
#include "frontends/intercept/dispatch/paths.h"
#include "frontends/intercept/process/pool.h"
#include "frontends/intercept/process/signals.h"

namespace arckfs_internal::preload {
namespace {

static_assert(std::tuple_size_v<decltype(frontends::Tally::calls)> == kCallNumbers);

// A file to be named once the call in which it was handed off has ended.
struct Unnamed {
  decltype(frontends::Tally::handed_off)::Entry* entry;
  arckfs_node id;
};

constinit thread_local Unnamed unnamed{};

// Finding a name searches a directory, so a file that is handed off only once is left unnamed.
void count_hand_off(arckfs_node id) {
  const std::array<uint64_t, 2> words{id.inode, id.generation};
  auto* entry = tally->handed_off.add(
      frontends::fingerprint({reinterpret_cast<const char*>(words.data()), sizeof(words)},
                             frontends::fingerprint(settings->pool)));
  if (entry == nullptr) return;
  entry->number = id.inode;
  if (entry->count > 1 && !entry->named()) unnamed = {entry, id};
}

FileRef find_open(arckfs_node id) {
  if (arckfs_file* directory = libfs::open_known_directory(pool.fs(), id))
    return FileRef::wrap(directory);
  for (int descriptor = 0; descriptor < descriptors().end(); ++descriptor) {
    FileRef file = descriptors().get(descriptor);
    const arckfs_handle handle = file ? libfs::handle_of(file.get()) : arckfs_handle{};
    if (handle.inode == id.inode && handle.generation == id.generation) return file;
  }
  return {};
}

void name_file() {
  const Section section;
  const auto [entry, id] = std::exchange(unnamed, {});
  if (entry == nullptr) return;
  std::string path;
  if (const FileRef file = find_open(id); file && visible_path(file.get(), path) == 0) {
    entry->set_name(path);
  }
}

// Whether the error means that the pool refused a call which a file system of the kernel's might
// serve.
bool is_refusal(long number, long error) {
  switch (number) {
    case SYS_execve:
    case SYS_execveat:
      return error == EACCES;
    case SYS_openat:
    case SYS_openat2:
      return error == EOPNOTSUPP;
    case SYS_tee:
      return error == EINVAL;
    default:
      return error == EOPNOTSUPP || error == ENODEV || error == EXDEV || error == ENOSYS;
  }
}

// The calls on signals are routed for the preload's own sake, and are not counted.
bool is_about_files(long number) {
  return number != SYS_rt_sigaction && number != SYS_rt_sigprocmask;
}

}  // namespace

void join_report(const std::string& path) {
  if (path.empty()) return;
  const Descriptor file(static_cast<int>(kernel(SYS_open, path.c_str(), O_RDWR | O_CLOEXEC)));
  if (!file.valid() || kernel(SYS_lseek, file.get(), 0, SEEK_END) != sizeof(frontends::Tally))
    return;
  Result<Mapping> mapping = Mapping::of_file(file.get(), sizeof(frontends::Tally), 0);
  if (!mapping.ok()) return;
  // If the file is truncated, this process goes on counting in memory of its own.
  static hosted::ControlMappings& guarded = *new hosted::ControlMappings;
  catch_faults();
  tally = reinterpret_cast<frontends::Tally*>(guarded.add(std::move(*mapping)).base());
  libfs::listen_for_hand_offs(count_hand_off);
}

void report_call(const Call& call, long result) {
  if (result == kPassFork) return;  // Every lock is held.
  if (unnamed.entry != nullptr) name_file();
  if (result == kPass || call.reported || !is_about_files(call.number)) return;
  frontends::Tally::Counts& counts = tally->calls[call.number];
  if (is_refusal(call.number, -result)) {
    counts.error = static_cast<int>(-result);
    ++counts.refused;
  } else {
    ++counts.served;
  }
}

void report_fall_back(Call& call) {
  if (tally != nullptr && !std::exchange(call.reported, true))
    ++tally->calls[call.number].fell_back;
}

}  // namespace arckfs_internal::preload
