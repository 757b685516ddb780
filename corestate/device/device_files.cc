#include "corestate/device/device_files.h"

#include <fcntl.h>
#include <glob.h>

#include <climits>

namespace arckfs_internal::inline corestate {
namespace {

// Reads a label or a path. Says whether it came from the second copy, because the first is poisoned
// or a repair has yet to restore it.
Result<bool> read_either(const DeviceFile& device, PageNumber page, void* to, size_t bytes) {
  const Status first = read_pages(device.fd.get(), page, to, bytes);
  const bool written = page == kLabelPage ? static_cast<arckfs_label*>(to)->magic == ARCKFS_MAGIC
                                          : *static_cast<char*>(to) != 0;
  if (first.ok() && written) return false;
  const Status second = read_pages(device.fd.get(), backup_of(page), to, bytes);
  return second.ok() ? Result<bool>(true) : second.failure();
}

// A device whose recorded path is not absolute lies beside the first device.
Result<std::string> path_of(const DeviceFile& first, uint32_t number) {
  std::string path(PATH_MAX, '\0');
  RETURN_IF_FAILED(read_either(first, path_page(number), path.data(), PATH_MAX));
  path.resize(strnlen(path.data(), PATH_MAX));
  if (path.starts_with('/')) return path;
  std::string real(PATH_MAX, '\0');
  if (realpath(first.path.c_str(), real.data()) == nullptr) {
    return system_failure("cannot find the pool's directory");
  }
  real.resize(std::strlen(real.c_str()));
  return real.substr(0, real.rfind('/') + 1) + path;
}

bool is_same_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// If `first` is a copy of a first device that is still at its path, that device.
std::optional<DeviceFile> original_of(const DeviceFile& first) {
  const auto own = std::make_unique<arckfs_home_page>();
  if (!read_pages(first.fd.get(), kLabelPage, own.get(), sizeof *own).ok()) return {};
  own->path[sizeof own->path - 1] = '\0';
  struct stat here {};
  struct stat there {};
  if (fstat(first.fd.get(), &here) != 0 || stat(own->path, &there) != 0 ||
      !S_ISREG(there.st_mode) || is_same_file(here, there)) {
    return {};
  }
  Descriptor fd(open(own->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  arckfs_label label{};
  if (!read_pages(fd.get(), kLabelPage, &label, sizeof label).ok() || label.device != 0 ||
      !std::ranges::equal(label.uuid, own->label.uuid)) {
    return {};
  }
  return DeviceFile{own->path, std::move(fd)};
}

// Using the original's device would leave the original behind it, and refused.
Status check_own(const std::string& path, const DeviceFile& original, uint32_t number) {
  Result<std::string> theirs = path_of(original, number);
  struct stat one {};
  struct stat other {};
  if (!theirs.ok() || stat(path.c_str(), &one) != 0 || stat(theirs->c_str(), &other) != 0 ||
      !is_same_file(one, other)) {
    return kOk;
  }
  return Failure{EMEDIUMTYPE, "it belongs to " + original.path + ", of which this is a copy"};
}

// The path is input, and merely opening some devices has effects.
Status open_device(DeviceFile& device, uint64_t bytes) {
  struct stat info {};
  if (stat(device.path.c_str(), &info) != 0) {
    return errno != ENOENT ? system_failure("cannot open it")
                           : Failure{ENXIO, "it is missing; put it, or a link to it, back there"};
  }
  if (!S_ISREG(info.st_mode) && !is_dax_device(info)) {
    return Failure{EMEDIUMTYPE, "not a regular file or a DAX device"};
  }
  device.fd = Descriptor(open(device.path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (!device.fd.valid()) return system_failure("cannot open it");
  const bool whole = !S_ISREG(info.st_mode) || static_cast<uint64_t>(info.st_size) >= bytes;
  return whole ? Status(kOk) : Failure{EUCLEAN, "it is truncated"};
}

Status check_label(const DeviceFiles& devices, uint32_t number, const arckfs_superblock& pool) {
  // In this order, since the pool may be being opened meanwhile.
  arckfs_label before{};
  arckfs_label label{};
  arckfs_label after{};
  bool has_sessions = true;  // a second copy's is not kept up
  for (const auto& [device, to] : {std::pair(0U, &before), {number, &label}, {0U, &after}}) {
    bool is_backup = VALUE_OR_RETURN(read_either(devices[device], kLabelPage, to, sizeof *to));
    has_sessions = has_sessions && !is_backup;
  }
  if (label.magic != ARCKFS_MAGIC) return Failure{EMEDIUMTYPE, "it is not part of any pool"};
  if (!std::ranges::equal(label.uuid, pool.uuid)) {
    return Failure{EMEDIUMTYPE, "it belongs to another pool"};
  }
  if (label.device == 0) return Failure{ENXIO, "it is missing, and the first device is there"};
  if (label.device != number) {
    return Failure{EMEDIUMTYPE,
                   "it has been swapped with device " + std::to_string(label.device + 1)};
  }
  if (!has_sessions) return kOk;
  if (label.session < before.session) return Failure{ESTALE, "it is an older copy"};
  if (label.session > after.session + 1) {
    return Failure{ESTALE, "the first device is an older copy than it"};
  }
  return kOk;
}

// Opens the last of `devices` at that path.
Status open_member(DeviceFiles& devices, std::string path, const arckfs_superblock& pool) {
  const uint32_t number = devices.size() - 1;
  devices[number] = {std::move(path), Descriptor()};
  const Status opened = open_device(devices[number], device_bytes(pool.geometry, number));
  return opened.ok() ? check_label(devices, number, pool) : opened;
}

// The kernel may number DAX devices in another order at each boot.
bool find_renumbered(DeviceFiles& devices, const arckfs_superblock& pool) {
  struct stat first {};
  if (fstat(devices[0].fd.get(), &first) != 0 || !is_dax_device(first)) return false;
  glob_t found{};
  glob("/dev/dax*.*", 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): only for ~USER
  const bool there =
      std::any_of(found.gl_pathv, found.gl_pathv + found.gl_pathc,
                  [&](const char* path) { return open_member(devices, path, pool).ok(); });
  globfree(&found);
  return there;
}

}  // namespace

Failure about_device(const DeviceFiles& devices, size_t number, Failure failure) {
  if (number == 0) return failure;
  return {failure.code, "device " + std::to_string(number + 1) + ", " + devices[number].path +
                            ": " + failure.cause};
}

Result<DeviceFiles> open_devices(const std::string& path, int first,
                                 const arckfs_superblock& superblock) {
  DeviceFiles devices;
  devices.push_back({path, Descriptor(fcntl(first, F_DUPFD_CLOEXEC, 0))});
  if (!devices[0].fd.valid()) return system_failure("cannot open the pool");
  if (superblock.geometry.device_count == 1) return devices;
  const std::optional<DeviceFile> original = original_of(devices[0]);
  for (uint32_t number = 1; number < superblock.geometry.device_count; ++number) {
    std::string found = VALUE_OR_RETURN(path_of(devices[0], number));
    devices.emplace_back();
    Status opened = original ? check_own(found, *original, number) : kOk;
    if (opened.ok()) opened = open_member(devices, found, superblock);
    if (opened.ok() || find_renumbered(devices, superblock)) continue;
    devices[number].path = found;
    return about_device(devices, number, opened.failure());
  }
  return devices;
}

Result<Mapping> map_regions(const DeviceFiles& devices, const arckfs_geometry& geometry,
                            Mapping::Kind kind) {
  Mapping mapping = Mapping::reserve(geometry.pages * kPageBytes);
  for (uint32_t i = 0; i < geometry.region_count; ++i) {
    const arckfs_region& region = geometry.regions[i];
    const PageNumber first{arckfs_region_start(&geometry, i)};
    const Status mapped = mapping.map_at(first * kPageBytes, (region.end - first) * kPageBytes,
                                         devices[region.device].fd.get(), region.offset, kind);
    if (!mapped.ok()) return about_device(devices, region.device, mapped.failure());
  }
  return mapping;
}

}  // namespace arckfs_internal::inline corestate
