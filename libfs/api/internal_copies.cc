// The functions of libfs/internal.h that hold cached copies of files, and write them back.
#include "libfs/attachment/attachment.h"
#include "libfs/file/locked_file.h"
#include "libfs/file/mapped.h"
#include "libfs/internal.h"

namespace arckfs_internal::libfs {

std::optional<uint32_t> take_pin(arckfs* fs) {
  Pins::Slots slots;
  return fs->client()->pins.set_aside(slots) ? std::optional(slots[0]) : std::nullopt;
}

void free_pin(arckfs* fs, uint32_t pin) {
  Pins::Slots slots{pin};
  fs->client()->pins.unlist(slots);
}

arckfs_opened proof_of_access(const arckfs_file* file) {
  return file->fs->client()->control.opens[file->number];
}

int hold_copy(arckfs_file* file, uint32_t pin, const arckfs_opened& access, bool writable) {
  const uint32_t kind = writable ? ARCKFS_PIN_WRITABLE_COPY : ARCKFS_PIN_COPY;
  return with_node(file, [&](Call& call, Node& node) {
    return request_map(call, node, access, {{}, {}, kind, pin, 0});
  });
}

CopyState state_of_copy(arckfs* fs, uint32_t pin) {
  const uint64_t word = load_once(fs->client()->control.pins[pin]);
  return {word != 0, (word & ARCKFS_COPY_HELD) != 0, (word & ARCKFS_COPY_WANTED) != 0};
}

void release_copy(arckfs* fs, uint32_t pin) {
  __atomic_fetch_and(&fs->client()->control.pins[pin], ~(ARCKFS_COPY_HELD | ARCKFS_COPY_WANTED),
                     __ATOMIC_SEQ_CST);
  fs->client()->channel->nudge(ARCKFS_STEPPED_ASIDE);
}

int write_or_merge(arckfs_file* file, uint64_t offset, std::string_view bytes,
                   const std::function<bool()>& must_merge,
                   const std::function<bool(std::string& present)>& merge) {
  const auto attempt = [&](const FileScope& scope, uint64_t size) {
    const auto write = [&](std::string_view data) {
      const iovec part{const_cast<char*>(data.data()), data.size()};
      Buffers from(&part, data.size());
      return data.empty() ? kDone : write_range(scope, size, from, offset);
    };
    if (!must_merge()) return write(bytes);
    std::string present(std::min(bytes.size(), size - std::min(offset, size)), '\0');
    const iovec part{present.data(), present.size()};
    const bool readable = copy_out(scope.call.pool, scope.inode, {&part, present.size()}, offset,
                                   offset + present.size());
    return readable && merge(present) ? write(present) : fail(EIO);
  };
  return with_node(file, [&](Call& call, Node& node) {
    return with_file_locked(call, node, offset, offset + bytes.size(), Space::kWrites, attempt);
  });
}

}  // namespace arckfs_internal::libfs
