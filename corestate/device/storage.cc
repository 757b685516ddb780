#include "corestate/device/storage.h"

#include <filesystem>

#include "corestate/device/room.h"

namespace arckfs_internal::inline corestate {
namespace {

bool is_fenced(Persistence mode) {
  return mode == Persistence::kFlush || mode == Persistence::kEadr;
}

// Stores a label or a path, durably. It counts only once its first byte is there.
void put_first_byte_last(Medium& medium, PageNumber page, const void* from, size_t bytes) {
  std::byte* const to = medium.base() + page * kPageBytes;
  medium.copy(to + 1, static_cast<const std::byte*>(from) + 1, bytes - 1);
  medium.fence();
  medium.copy(to, from, 1);
  medium.fence();
}

}  // namespace

Failure write_failure(int error) {
  return {error, "cannot write to the pool: " + errno_failure(error).cause};
}

Failure failure_of(FileSync& sync) {
  if (!sync.met_unreadable_block()) return write_failure(sync.error());
  return {EIO,
          "its disk cannot read one of its blocks, or its file has been cut short; copy it with "
          "ddrescue, and run 'arckfs fsck --repair' on the copy"};
}

Status written(const Medium& medium) {
  return medium.failed() ? failure_of(*medium.file_sync()) : Status(kOk);
}

Status read_whole(const Medium& medium) {
  const FileSync* const sync = medium.file_sync();
  return sync != nullptr && sync->met_unreadable_block() ? written(medium) : Status(kOk);
}

Result<Storage> Storage::map(DeviceFiles files, const arckfs_superblock& superblock) {
  Storage storage;
  for (uint32_t number = 0; number < files.size(); ++number) {
    const auto refusal = [&](Failure why) { return about_device(files, number, std::move(why)); };
    Result<Device> device = Device::map(files[number].fd.get());
    if (!device.ok()) return refusal(device.failure());
    if (device->bytes() < device_bytes(superblock.geometry, number)) {
      return refusal({EUCLEAN, "the pool is truncated"});
    }
    if (device->is_raw() && superblock.persistence == static_cast<uint32_t>(Persistence::kMsync)) {
      return refusal({EMEDIUMTYPE, "it is formatted for msync, which a DAX device does not have"});
    }
    const Persistence native = device->native();
    Persistence& common = storage.native_;
    if (number != 0 && (device->synchronous() != storage.synchronous() ||
                        (native != common && !(is_fenced(native) && is_fenced(common))))) {
      return refusal({EMEDIUMTYPE, "it is another kind of memory than the first device"});
    }
    common = number == 0 || native == common ? native : Persistence::kFlush;
    storage.devices_.push_back(std::move(*device));
  }
  storage.memory_ = VALUE_OR_RETURN(map_regions(
      files, superblock.geometry, storage.synchronous() ? Mapping::kSynchronous : Mapping::kPlain));
  storage.files_ = std::move(files);
  storage.superblock_ = std::make_unique<arckfs_superblock>(superblock);
  for (uint32_t number = 0; number < storage.devices_.size(); ++number) {
    storage.healths_.push_back(
        health_of(storage.files_[number].fd.get(), storage.device(number), storage.persistence()));
  }
  if (storage.persistence() == Persistence::kMsync) {
    storage.file_sync_ = FileSync::for_owner(storage.windows());
  }
  return storage;
}

std::vector<Window> Storage::windows() const {
  std::vector<Window> windows;
  for (uint32_t i = 0; i < geometry().region_count; ++i) {
    const arckfs_region& region = geometry().regions[i];
    const PageNumber first{arckfs_region_start(&geometry(), i)};
    windows.push_back({base() + first * kPageBytes, (region.end - first) * kPageBytes,
                       files_[region.device].fd.get(), region.offset});
  }
  for (uint32_t number = 0; number < files_.size(); ++number) {
    windows.push_back({device(number).base(), kHugePageBytes, files_[number].fd.get(), 0});
  }
  return windows;
}

Status Storage::reserve_room() const {
  for (uint32_t number = 0; number < files_.size(); ++number) {
    const Status reserved = arckfs_internal::reserve_room(
        files_[number].fd.get(), device_bytes(geometry(), number), file_sync_ != nullptr);
    if (!reserved.ok()) return about_device(files_, number, reserved.failure());
  }
  return kOk;
}

bool Storage::may_need_room() const {
  for (uint32_t number = 0; number < files_.size(); ++number) {
    const uint64_t bytes = device_bytes(geometry(), number);
    if (arckfs_internal::may_need_room(files_[number].fd.get(), bytes)) return true;
  }
  return false;
}

Status Storage::make_private() const {
  if (file_sync_ != nullptr) file_sync_->note_private();
  for (const Window& window : windows()) {
    RETURN_IF_FAILED(make_private_without_holes(window));
  }
  return kOk;
}

Status Storage::sync_files() const {
  for (uint32_t number = 0; file_sync_ != nullptr && number < files_.size(); ++number) {
    if (fdatasync(files_[number].fd.get()) == 0) continue;
    const int error = errno;
    file_sync_->fail_to_write(error);
    return about_device(files_, number, write_failure(error));
  }
  return kOk;
}

std::array<int32_t, ARCKFS_MAX_REGIONS> Storage::nodes() const {
  std::array<int32_t, ARCKFS_MAX_REGIONS> nodes{};
  for (uint32_t i = 0; i < geometry().region_count; ++i) {
    nodes[i] = device(geometry().regions[i].device).node();
  }
  return nodes;
}

Persistence Storage::persistence() const {
  const auto asked = static_cast<Persistence>(superblock_->persistence);
  return asked == Persistence::kAuto ? native_ : asked;
}

bool Storage::emulated() const {
  const Persistence mode = persistence();
  return mode != native_ && mode != Persistence::kVolatile &&
         !(mode == Persistence::kFlush && native_ == Persistence::kEadr) &&
         !(mode == Persistence::kMsync && synchronous());
}

// Records the first device's path, durably after the next fence. A path that is torn or cut short
// leads nowhere, which is harmless.
void Storage::note_home(Medium& first) const {
  std::error_code error;
  const std::string path =
      std::filesystem::weakly_canonical(std::filesystem::absolute(files_[0].path, error), error);
  auto& home = reinterpret_cast<arckfs_home_page&>(label(0)).path;
  first.copy(home, path.c_str(), std::min(path.size() + 1, sizeof home));
}

// A device in the same directory as the first is recorded by name alone, so that their directory
// can move.
Status Storage::enrol(uint32_t number) const {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path path = fs::absolute(files_[number].path, error);
  const fs::path home =
      fs::weakly_canonical(fs::absolute(files_[0].path, error), error).parent_path();
  const std::string recorded =
      fs::equivalent(path.parent_path(), home, error) ? path.filename() : path;
  if (recorded.empty() || recorded.size() >= kPageBytes) {
    return about_device(files_, number, {ENAMETOOLONG, "its path is too long"});
  }
  Medium first = medium_of(0);
  if (number != 0) {
    note_home(first);
    for (const PageNumber page : {path_page(number), backup_of(path_page(number))}) {
      put_first_byte_last(first, page, recorded.c_str(), recorded.size() + 1);
    }
  }
  arckfs_label made = label(number).magic == ARCKFS_MAGIC ? label(number) : arckfs_label{};
  // With a label that was lost went the record of whether the pool was in use.
  if (const auto& count = health(number).shutdowns;
      count && made.magic == 0 && has_label(number, backup_of(kLabelPage))) {
    made.memory = count->memory;
    made.use = ARCKFS_SUSPECT;
  }
  made.magic = ARCKFS_MAGIC;
  made.device = number;
  std::ranges::copy(superblock_->uuid, made.uuid);
  for (uint32_t other = 0; other < devices_.size(); ++other) {
    if (has_label(other, kLabelPage)) made.session = std::max(made.session, label(other).session);
  }
  Medium own = medium_of(number);
  for (const PageNumber page : {kLabelPage, backup_of(kLabelPage)}) {
    put_first_byte_last(own, page, &made, sizeof made);
  }
  return first.failed() ? written(first) : written(own);
}

bool Storage::has_label(uint32_t number, PageNumber page) const {
  return reinterpret_cast<arckfs_label*>(device(number).base() + page * kPageBytes)->magic ==
         ARCKFS_MAGIC;
}

bool Storage::is_enrolled(uint32_t number) const {
  const auto has_path = [&](PageNumber page) {
    return device(0).base()[page * kPageBytes] != std::byte{};
  };
  return has_label(number, kLabelPage) && has_label(number, backup_of(kLabelPage)) &&
         (number == 0 || (has_path(path_page(number)) && has_path(backup_of(path_page(number)))));
}

// The first device goes last. A crash can leave it one behind, so it takes two steps.
Status Storage::begin_session() const {
  // Whoever was killed here or in `grow` may have left what follows relies on in the cache alone.
  Medium first = medium_of(0);
  first.write_back(first.base(), ARCKFS_PATH_PAGES * kPageBytes);
  if (devices_.size() > 1) note_home(first);
  first.fence();
  if (first.failed()) return written(first);
  for (uint32_t number = 0; number < devices_.size(); ++number) {
    if (!is_enrolled(number)) RETURN_IF_FAILED(enrol(number));
  }
  for (int step = 0; step < 2 && devices_.size() > 1; ++step) {
    const uint64_t session = label(0).session + 1;
    for (uint32_t number = devices_.size(); number-- != 0;) {
      Medium medium = medium_of(number);
      medium.store(label(number).session, session);
      medium.fence();
      if (medium.failed()) return written(medium);
    }
  }
  Medium pool = pool_medium();
  catch_up_superblocks(pool, superblock());
  return written(pool);
}

void put_superblock(Medium& pool, arckfs_superblock& copy, const arckfs_superblock& superblock) {
  pool.store(copy.magic, ARCKFS_REWRITING);
  pool.fence();
  pool.copy(&copy.checksum, &superblock.checksum, sizeof copy - sizeof copy.magic);
  pool.fence();
  pool.store(copy.magic, ARCKFS_MAGIC);
  pool.fence();
}

void replace_superblocks(Medium& pool, const arckfs_superblock& superblock) {
  // The copy that is replaced first must not be the only good one.
  Superblocks& copies = *reinterpret_cast<Superblocks*>(pool.base());
  put_superblock(pool, copies[is_intact(copies[0]) ? 1 : 0], superblock);
  catch_up_superblocks(pool, superblock);
}

void catch_up_superblocks(Medium& pool, const arckfs_superblock& superblock) {
  for (arckfs_superblock& copy : *reinterpret_cast<Superblocks*>(pool.base())) {
    if (copy.magic == ARCKFS_REWRITING ||
        (is_intact(copy) && copy.sequence < superblock.sequence)) {
      put_superblock(pool, copy, superblock);
    }
  }
}

}  // namespace arckfs_internal::inline corestate
