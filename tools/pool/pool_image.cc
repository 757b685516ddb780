#include "tools/pool/pool_image.h"

#include <sys/mman.h>

#include "controller/rendezvous/hosted.h"
#include "controller/rendezvous/node.h"
#include "tools/base/messages.h"
#include "verifier/ops/locate.h"

namespace arckfs_internal::tools {

Result<PoolImage> PoolImage::open(const std::string& pool) {
  ASSIGN_OR_RETURN(first, hosted::PoolFile::open(controller::medium_of(pool)));
  ASSIGN_OR_RETURN(devices, open_devices(first.path, first.fd.get(), *first.superblock));
  ASSIGN_OR_RETURN(memory, map_regions(devices, first.superblock->geometry, Mapping::kPlain));
  if (mprotect(memory.base(), memory.bytes(), PROT_READ) != 0) {
    return system_failure("cannot map the pool");
  }
  PoolImage image;
  image.devices_ = std::move(devices);
  image.memory_ = std::move(memory);
  image.superblock_ = std::move(first.superblock);
  return image;
}

std::optional<std::string> PoolImage::path_of(InodeNumber inode) const {
  const arckfs_geometry& geometry = superblock_->geometry;
  return verifier::locate(Pool(memory_.base(), geometry, Persistence::kVolatile), geometry, inode);
}

}  // namespace arckfs_internal::tools
