#include "libfs/mmap/mapped_file.h"

namespace arckfs_internal::libfs {

// A write lease that outlasted the pin would go on writing in place, and keep what it truncates.
MappedFile::~MappedFile() {
  const Uninterruptible scope;
  {
    const Guard lock(file->offset_lock);
    file->own.holds = 0;
  }
  if (file->node() != nullptr && !slots_.empty()) {
    Client& client = *file->fs->client();
    client.pins.unlist(slots_);
    note_stores();
    if (client.leases.of(file->node()->token).mode() == ARCKFS_WRITE) {
      Call(client).settle_quietly(file->node()->token);
    }
  }
  close_quietly(file);
}

int MappedFile::request(PageIndex first, PageIndex end, bool fill, uint32_t kind,
                        uint32_t slot) const {
  const arckfs_extent pages{static_cast<uint32_t>(first), static_cast<uint32_t>(end - first)};
  return with_node(file, [&](Call& call, Node& node) {
    return request_map(call, node, call.client.control.opens[file->number],
                       {{}, pages, kind, slot, fill ? 1U : 0U});
  });
}

// Pages can move only while nobody has the file pinned, so that comes last.
int MappedFile::pin(arckfs_pin_kind kind, PageIndex first, PageIndex end,
                    bool fill) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  std::unique_lock<RequestMutex> lock;
  if (const int error = mutex_.lock_into(lock).result()) return error;
  if (kind <= kind_) return 0;
  if (file->node() == nullptr) return -EIO;
  if (slots_.empty() && !file->fs->client()->pins.set_aside(slots_)) return -ENOMEM;
  for (; first + ARCKFS_MAX_MAP_PAGES < end; first += ARCKFS_MAX_MAP_PAGES) {
    const int error = request(first, first + ARCKFS_MAX_MAP_PAGES, fill, kind, ARCKFS_MAX_PINS);
    if (error != 0) return error;
  }
  const int error = request(first, std::max(first, end), fill, kind, slots_[0]);
  if (error == 0) kind_ = kind;
  return error;
}

// A fork gives the file a share, which takes its holds from here.
bool MappedFile::pin_for_children() {
  const Guard lock(file->offset_lock);
  if (!can_pin_for_children()) return false;
  store_once(file->own.holds, ARCKFS_KEEPS_PAGES);
  return true;
}

int MappedFile::locate(PageIndex first, PageIndex end, bool fill,
                       std::vector<arckfs_extent>& runs) {
  // Only a writer that breaks the rules can keep making holes in a mapped file.
  constexpr int kMostFillings = 16;
  end = std::min(end, first + ARCKFS_MAX_MAP_PAGES);
  for (int fillings = 0; fillings < kMostFillings; ++fillings) {
    int error = with_node(
        file, [&](Call& call, Node& node) { return find_mapped(call, node, first, end, runs); });
    if (error != 0) return error;
    if (!fill || std::ranges::count(runs, 0, &arckfs_extent::first) == 0) {
      const arckfs_geometry& geometry = file->fs->client()->channel->facts().superblock.geometry;
      for (const arckfs_extent run : std::exchange(runs, {})) {
        const auto keep = [&](arckfs_extent part) { runs.push_back(part); };
        run.first == 0 ? keep(run) : for_each_part(geometry, run, keep);
      }
      return 0;
    }
    end = first;
    for (const arckfs_extent run : runs) end += run.count;
    error = request(first, end, true, ARCKFS_PIN_VIEW, ARCKFS_MAX_PINS);
    if (error != 0) return error;
  }
  return -EIO;
}

int MappedFile::sync(PageIndex first, PageIndex end) const {
  return with_node(file,
                   [&](Call& call, Node& node) { return sync_mapped(call, node, first, end); });
}

// A failure leaves the times to be moved when the controller finds the pin gone.
void MappedFile::note_stores() const {
  if (kind_ != ARCKFS_PIN_WRITABLE_MAPPING || file->node() == nullptr) return;
  Call call(*file->fs->client());
  std::ignore =
      update_times(call, handle_in(call.client.control.opens[file->number]), ARCKFS_SYNC_FILE);
}

void MappedFile::forget_pin() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  std::construct_at(&mutex_);
  std::construct_at(&slots_);
  kind_ = 0;
}

}  // namespace arckfs_internal::libfs
