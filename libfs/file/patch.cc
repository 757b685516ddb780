// Buffers, and patches. A buffer is granted pages, pinned so that they outlast the grant. A patch
// completes its first and last page, and puts them all in the file's index.
#include "libfs/client/probes.h"
#include "libfs/file/loans.h"
#include "libfs/file/locked_file.h"

namespace arckfs_internal::libfs {
namespace {

// Ends the pin. Whatever pages the loan still lists are then free for other uses.
void unpin_buffer(Client& client, Loan& loan) {
  if (const std::span shown = std::exchange(loan.shown, {}); !shown.empty()) {
    client.pins.hide_buffer(shown.data(), shown.size());
  }
  client.pins.unlist(loan.slots);
}

// All but the first `used` pages go back to the worker, in order.
void end_buffer(const WriteScope& scope, Loan& loan, size_t used) {
  unpin_buffer(scope.call.client, loan);
  size_t left = 0;
  for (const arckfs_extent run : loan.runs) left += run.count;
  for (; left > used; --left) {
    if (loan.runs.back().count == 0) loan.runs.pop_back();
    scope.pages().give_back(PageNumber{loan.runs.back().first + --loan.runs.back().count});
  }
  loan.runs.clear();
}

// Copies the bytes instead, if the buffer's pages cannot become the file's.
Outcome patch_locked(const FileScope& scope, uint64_t size, Loan& loan, uint64_t offset,
                     size_t bytes, bool streamed) {
  const uint64_t end = offset + bytes;
  Write write(scope, size, std::max(size, end));
  if (loan.runs.empty() || (reinterpret_cast<uintptr_t>(loan.start) - offset) % kPageBytes != 0 ||
      !write.can_replace_pages()) {
    const iovec part{loan.start, bytes};
    Buffers from(&part, bytes);
    return write_range(scope, size, from, offset);
  }
  TRY(write.plan_replacing(offset, end));
  TRY(write.reserve());
  const arckfs_extent* run = loan.runs.data();
  uint32_t used = 0;
  write.for_each_page(
      offset, end, [&](arckfs_entry& entry, uint64_t start, size_t from, size_t to) {
        if (used == run->count) {
          ++run;
          used = 0;
        }
        const PageNumber page{run->first + used++};
        scope.medium().take_over(&scope.medium().at(page) + from, to - from, streamed);
        write.replace_page(entry, start, from, to, page);
      });
  TRY(write.commit());
  end_buffer(scope, loan, divide_up(end, kPageBytes) - offset / kPageBytes);
  return kDone;
}

// Takes `count` pages, in one run if it can.
Outcome take_pages(const WriteScope& scope, size_t count, Loan& loan) {
  PageSupply& supply = scope.pages();
  TRY(scope.need_pages(count));
  loan.runs.clear();
  if (const PageNumber first = supply.take_run(count)) {
    loan.runs.push_back({first, static_cast<uint32_t>(count)});
    return kDone;
  }
  // A new grant is mostly in one piece, so it asks for one, once.
  if (loan.setbacks++ == 0 && supply.count() < PageSupply::kRunSearch * count) {
    TRY(scope.need_pages(supply.count() + count));
  }
  for (size_t i = 0; i < count; ++i) extend(loan.runs, supply.take().number);
  return kDone;
}

}  // namespace

Outcome take_buffer(Call& call, uint64_t offset, size_t bytes, Loan& loan) {
  return WriteScope::of_grant(call, [&](const WriteScope& scope) {
    const size_t count = divide_up(offset % kPageBytes + bytes, kPageBytes);
    TRY(take_pages(scope, count, loan));
    loan.bytes = bytes;
    Pins& pins = call.client.pins;
    std::byte* memory =
        loan.runs.size() <= Pins::kMostRuns && pins.list(loan.runs, ARCKFS_PIN_BUFFER, loan.slots)
            ? pins.show(loan.runs, true, loan.own)
            : nullptr;
    if (memory == nullptr) {
      end_buffer(scope, loan, 0);
      loan.own = Mapping::of_zeros(count * kPageBytes);
      if (!seal(loan.own, true)) return fail(ENOMEM);
      memory = loan.own.base();
    } else {
      loan.shown = {memory, count * kPageBytes};
    }
    loan.start = memory + offset % kPageBytes;
    // After an eviction, the pin may have come too late to keep the pages.
    const Outcome kept = scope.confirm();
    if (!kept.ok()) unpin_buffer(call.client, loan);
    return kept;
  });
}

void return_buffer(Call& call, Loan& loan) {
  const Outcome returned = WriteScope::of_grant(call, [&](const WriteScope& scope) {
    end_buffer(scope, loan, 0);
    return kDone;
  });
  // Pages that are only unpinned are freed when the grant is next taken back.
  if (!returned.ok()) unpin_buffer(call.client, loan);
}

Outcome patch_data(Call& call, Node& node, Loan& loan, size_t bytes, uint64_t offset,
                   bool streamed) {
  TRY(with_file_locked(call, node, offset, offset + bytes, Space::kWrites,
                       [&](auto& scope, uint64_t size) {
                         return patch_locked(scope, size, loan, offset, bytes, streamed);
                       }));
  probe::write(call.client, bytes);
  return kDone;
}

}  // namespace arckfs_internal::libfs
