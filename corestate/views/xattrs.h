// A file's page of extended attributes. Its bytes are data, which nobody has verified.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstring>
#include <string_view>

#include "corestate/views/pool.h"

namespace arckfs_internal::inline corestate {

using XattrPage = std::array<char, kPageBytes>;

struct Xattr {
  std::string_view name;  // without "user."
  std::string_view value;

  size_t bytes() const { return sizeof(arckfs_xattr_head) + name.size() + value.size(); }
};

constexpr bool may_have_xattrs(mode_t mode) { return S_ISREG(mode) || S_ISDIR(mode); }

// Calls visit(attribute) for each, up to the first that is malformed.
template <typename Visit>
void for_each_xattr(const XattrPage& page, Visit visit) {
  arckfs_xattr_head head{};
  for (std::string_view rest(page.data(), page.size()); rest.size() > sizeof head;) {
    std::memcpy(&head, rest.data(), sizeof head);
    rest.remove_prefix(sizeof head);
    if (head.space != ARCKFS_USER_XATTR || head.name_bytes == 0 ||
        size_t{head.name_bytes} + head.value_bytes > rest.size()) {
      return;
    }
    const Xattr found{rest.substr(0, head.name_bytes),
                      rest.substr(head.name_bytes, head.value_bytes)};
    if (found.name.find('\0') != found.name.npos) return;
    visit(found);
    rest.remove_prefix(found.name.size() + found.value.size());
  }
}

// Adds one after the `used` bytes. False if it does not fit.
inline bool append_xattr(XattrPage& page, size_t& used, const Xattr& added) {
  if (added.bytes() > page.size() - used) return false;
  const arckfs_xattr_head head{ARCKFS_USER_XATTR, static_cast<uint8_t>(added.name.size()),
                               static_cast<uint16_t>(added.value.size())};
  std::memcpy(&page[used], &head, sizeof head);
  used += sizeof head;
  for (const std::string_view part : {added.name, added.value}) {
    used += part.copy(page.data() + used, part.size());
  }
  return true;
}

}  // namespace arckfs_internal::inline corestate
