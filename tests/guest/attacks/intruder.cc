#include "tests/guest/attacks/intruder.h"

#include "corestate/views/index.h"

namespace arckfs_test {

std::string secrets(size_t bytes) {
  std::string text(kSecret);
  while (text.size() < bytes) text += text;
  return text.substr(0, bytes);
}

int error_of(long result) { return result == -1 ? errno : 0; }

std::span<char> Intruder::whole_view() const {
  return {reinterpret_cast<char*>(&control()), whole_pool().data() + whole_pool().size()};
}

uint32_t Intruder::page_of(const arck::File& file, uint64_t index) const {
  const auto& inode = inside().pool().inode_page(arckfs_internal::InodeNumber(file.stat()->st_ino));
  if (index < ARCKFS_DIRECT_ENTRIES) return arckfs_internal::home_of(inode.direct[index].pages);
  index -= ARCKFS_DIRECT_ENTRIES;
  const auto* leaf = &inside().pool().at<arckfs_entry>(
      arckfs_internal::PageNumber{inode.subtrees[index / ARCKFS_LEAF_ENTRIES]});
  return arckfs_internal::home_of(leaf[index % ARCKFS_LEAF_ENTRIES].pages);
}

arckfs_reply Intruder::ask(const arckfs_request& request) const {
  arckfs_reply reply;
  inside().channel->request(0, request, reply);
  return reply;
}

std::vector<uint32_t> Intruder::take_pages(uint32_t most) const {
  std::vector<uint32_t> pages;
  arckfs_request request = arckfs_internal::libfs::new_request(ARCKFS_OP_GRANT);
  for (uint32_t need = most; need != 0 && pages.size() < most;) {
    request.grant = {ARCKFS_TO_OVERWRITE, need, need, ARCKFS_ANYWHERE, 0};
    const arckfs_reply reply = ask(request);
    if (reply.result != 0) need /= 2;
    for (const arckfs_extent extent : std::span(reply.grant.extents, reply.grant.count)) {
      for (uint32_t i = 0; i < extent.count; ++i) pages.push_back(extent.first + i);
    }
  }
  return pages;
}

bool Intruder::finds(std::string_view text) const {
  return memmem(page(0), whole_pool().size(), text.data(), text.size()) != nullptr;
}

void Intruder::scribble() const {
  for (uint32_t number = 0; number < whole_pool().size() / kPageBytes;) {
    signal_from([&] {
      while (number < whole_pool().size() / kPageBytes) std::memset(page(number++), '!', 64);
    });
  }
}

std::function<void()> SharedPool::as(const User& user,
                                     const std::function<void(const Intruder&)>& body) const {
  return [this, user, body] {
    become(user);
    const Intruder client(pool_);
    client.pool().umask(0);
    body(client);
  };
}

}  // namespace arckfs_test
