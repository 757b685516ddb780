// Buffers, and patches. A buffer is granted pages, pinned so that they outlast the grant. A patch
// completes its first and last page, and puts them all in the file's index.
#include "libfs/client/probes.h"
#include "libfs/file/loans.h"
#include "libfs/file/write.h"

namespace arckfs_internal {
namespace {

// An evicted client's stores to its buffers may have been lost.
bool is_spoilt(const Client& client, const Loan& loan) {
  return !loan.runs.empty() && load_once(client.control.evicted) >= loan.grant;
}

// Under an announcement: all but the first `used` pages go back to the worker, in order.
void end_buffer(Call& call, Loan& loan, size_t used) {
  if (const std::span shown = std::exchange(loan.shown, {}); !shown.empty()) {
    call.client.pins.hide_buffer(shown.data(), shown.size());
  }
  size_t left = 0;
  for (const arckfs_extent run : loan.runs) left += run.count;
  for (; left > used; --left) {
    if (loan.runs.back().count == 0) loan.runs.pop_back();
    call.worker.pages.give_back(loan.runs.back().first + --loan.runs.back().count);
  }
  loan.runs.clear();
  call.client.pins.unlist(loan.slots);
}

class Patch {
 public:
  Patch(Call& call, Node& node, const Locked& file, uint64_t offset, uint64_t end)
      : call_(call),
        node_(node),
        file_(file),
        offset_(offset),
        end_(end),
        write_(call, node, file.token, file.size, std::max(file.size, end)) {}

  int run(Loan& loan, bool streamed) {
    const size_t pages = divide_up(end_, kPageBytes) - offset_ / kPageBytes;
    if (file_.frozen && offset_ > file_.size &&
        !thaw(call_, node_, file_.token, file_.size, offset_)) {
      return kRetry;
    }
    if (!write_.survey(offset_, end_)) return -EIO;
    if (!write_.has_pages_besides(pages)) return kRetry;
    if (offset_ > file_.size) zero_gap(call_, node_, file_.size, offset_);

    call_.worker.scratch.clear();
    const arckfs_extent* run = loan.runs.data();
    uint32_t used = 0;
    write_.for_each_page(offset_, end_,
                         [&](arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
                           if (used == run->count) {
                             ++run;
                             used = 0;
                           }
                           const PageNumber page = run->first + used++;
                           complete(&call_.pool.at(page), start, from, to, streamed);
                           link(entry, start, page);
                         });
    write_.commit();
    end_buffer(call_, loan, pages);
    for (size_t i = call_.worker.scratch.size(); i-- != 0;) {
      call_.release(file_.token, call_.worker.scratch[i]);
    }
    return 0;
  }

 private:
  // The program has filled in [from, to).
  void complete(std::byte* page, uint64_t start, size_t from, size_t to, bool streamed) {
    call_.pool.take_over(page + from, to - from, streamed);
    for (const auto& [begin, end] : {std::pair(size_t{0}, from), {to, write_.used_after(start)}}) {
      if (begin >= end) continue;
      std::array<std::byte, kPageBytes> old;
      const iovec part{old.data(), end - begin};
      std::fill_n(old.begin(), end - begin, std::byte{0});
      copy_out(call_.pool, call_.client.inode_page(node_), {&part, part.iov_len}, start + begin,
               std::min(start + end, file_.size));
      call_.pool.copy(page + begin, old.data(), end - begin);
    }
  }

  // A home page that the checkpoint names could not be reused yet, and so stays, under a shadow.
  void link(arckfs_entry& entry, uint64_t start, PageNumber page) {
    const uint64_t before = load_once(entry.pages);
    const bool under = before != 0 && before != ARCKFS_LOST_PAGE && !file_.frozen &&
                       !call_.is_added(file_.token, home_of(before));
    const uint64_t map = under ? ~uint64_t{0} : 0;
    call_.note_added(file_.token, page);
    if (before == 0) return write_.link(entry, start, page);
    call_.worker.change.store(entry.pages, under ? join_halves(home_of(before), page) : page);
    if (load_once(entry.map) != map) call_.worker.change.store(entry.map, map);
    if (!under) call_.worker.scratch.push_back(home_of(before));
    if (shadow_of(before) != 0) call_.worker.scratch.push_back(shadow_of(before));
  }

  Call& call_;
  Node& node_;
  const Locked& file_;
  const uint64_t offset_;
  const uint64_t end_;
  Write write_;
};

}  // namespace

int take_buffer(Call& call, uint64_t offset, size_t bytes, Loan& loan) {
  const size_t count = divide_up(offset % kPageBytes + bytes, kPageBytes);
  PageCache& cache = call.worker.pages;
  const Announcement announcement(call, call.client.grant_token());
  if (!announcement || !call.has_pages(count, ARCKFS_TO_GROW)) return kRetry;
  loan.runs.clear();
  if (const PageNumber first = cache.take_run(count)) {
    loan.runs.push_back({first, static_cast<uint32_t>(count)});
  } else if (loan.setbacks++ == 0 && cache.count() < PageCache::kRunSearch * count &&
             !call.has_pages(cache.count() + count, ARCKFS_TO_GROW)) {
    return kRetry;  // a new grant is mostly in one piece
  } else {
    for (size_t i = 0; i < count; ++i) extend(loan.runs, cache.take().number);
  }
  loan.grant = cache.serial();
  loan.bytes = bytes;

  Pins& pins = call.client.pins;
  std::byte* memory =
      loan.runs.size() <= Pins::kMostRuns && pins.list(loan.runs, ARCKFS_PIN_BUFFER, loan.slots)
          ? pins.show(loan.runs, true, loan.own)
          : nullptr;
  if (memory == nullptr) {
    end_buffer(call, loan, 0);
    loan.own = Mapping::of_zeros(count * kPageBytes);
    if (!seal(loan.own, true)) return -ENOMEM;
    memory = loan.own.base();
  } else {
    loan.shown = {memory, count * kPageBytes};
  }
  loan.start = memory + offset % kPageBytes;
  return 0;
}

// Pages that are only unlisted are freed when the grant is next taken back.
void return_buffer(Call& call, Loan& loan) {
  const Announcement announcement(call, call.client.grant_token());
  if (!announcement || is_spoilt(call.client, loan)) loan.runs.clear();
  end_buffer(call, loan, 0);
}

int patch_data(Call& call, Node& node, Loan& loan, size_t bytes, uint64_t offset, bool streamed) {
  const bool fits =
      !loan.runs.empty() && (reinterpret_cast<uintptr_t>(loan.start) - offset) % kPageBytes == 0;
  const iovec part{loan.start, bytes};
  const int error =
      with_file_locked(call, node, offset, offset + bytes, Space::kWrites, [&](const Locked& file) {
        if (is_spoilt(call.client, loan)) return -EIO;
        return fits && !call.is_mapped()
                   ? Patch(call, node, file, offset, offset + bytes).run(loan, streamed)
                   : write_locked(call, node, file, {&part, bytes}, offset);
      });
  if (error == 0) probe::write(call.client, bytes);
  return error;
}

}  // namespace arckfs_internal
