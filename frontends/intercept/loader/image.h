// Maps a program or its ld.so, as the kernel would.
#pragma once

#include "corestate/base/result.h"
#include "frontends/common/program.h"

namespace arckfs_internal::preload {

struct MappedImage {
  // Where an address that the file names has come to be.
  [[nodiscard]] long at(uint64_t address) const { return static_cast<long>(bias + address); }

  uint64_t bias;
};

// The descriptor may be the pool's or the host's. Not inside a Section.
Result<MappedImage> map_image(int descriptor, const frontends::Program& program);

}  // namespace arckfs_internal::preload
