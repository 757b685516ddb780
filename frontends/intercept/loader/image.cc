#include "frontends/intercept/loader/image.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;

long page_start(long address) { return address & -kPageBytes; }
long page_end(long address) { return page_start(address + kPageBytes - 1); }

int protection_of(const Elf64_Phdr& segment) {
  return ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) |
         ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

// Sets the program's addresses aside, so that no segment can land on the loader.
Result<MappedImage> reserve(const frontends::Program& program) {
  const long first = page_start(to_word(program.segments.front().p_vaddr));
  long end = first;
  for (const Elf64_Phdr& segment : program.segments) {
    end = std::max(end, page_end(to_word(segment.p_vaddr + segment.p_memsz)));
  }
  const long alignment = to_word(program.alignment);
  const long start = program.can_move
                         ? kernel(SYS_mmap, 0, end - first + alignment - kPageBytes, PROT_NONE,
                                  kAnonymous | MAP_NORESERVE, -1, 0)
                         : kernel(SYS_mmap, first, end - first, PROT_NONE,
                                  kAnonymous | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  if (start < 0) return errno_failure(static_cast<int>(-start));
  return MappedImage{static_cast<uint64_t>((start - first + alignment - 1) & -alignment)};
}

long map_segment(int descriptor, const Elf64_Phdr& segment, const MappedImage& image) {
  const int protection = protection_of(segment);
  const long start = image.at(segment.p_vaddr);
  const long data_end = start + to_word(segment.p_filesz);
  const long end = page_end(start + to_word(segment.p_memsz));
  long zeros = page_start(start);
  if (segment.p_filesz != 0) {
    zeros = page_end(data_end);
    const long mapped =
        perform(SYS_mmap, page_start(start), zeros - page_start(start), protection,
                MAP_PRIVATE | MAP_FIXED, descriptor, page_start(to_word(segment.p_offset)));
    if (mapped < 0) return mapped;
    if (segment.p_memsz > segment.p_filesz && (protection & PROT_WRITE) != 0) {
      std::memset(from_word<void*>(data_end), 0, zeros - data_end);
    }
  }
  if (zeros == end) return 0;
  return perform(SYS_mmap, zeros, end - zeros, protection, kAnonymous | MAP_FIXED, -1, 0);
}

}  // namespace

Result<MappedImage> map_image(int descriptor, const frontends::Program& program) {
  const MappedImage image = VALUE_OR_RETURN(reserve(program));
  for (const Elf64_Phdr& segment : program.segments) {
    const long error = map_segment(descriptor, segment, image);
    if (error < 0) return errno_failure(static_cast<int>(-error));
  }
  return image;
}

}  // namespace arckfs_internal::preload
