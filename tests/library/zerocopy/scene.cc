// Ways to disturb a pool, and to look behind its API.
#include "tests/library/zerocopy/scene.h"

#include <csetjmp>
#include <csignal>

#include "corestate/format/format.h"

namespace arckfs_test {
namespace {

sigjmp_buf after_fault;

}  // namespace

std::string difference(std::string_view found, std::string_view expected) {
  if (found == expected) return "";
  const auto at = std::ranges::mismatch(found, expected).in1 - found.begin();
  return std::to_string(found.size()) + " bytes differ from the expected " +
         std::to_string(expected.size()) + " at " + std::to_string(at);
}

int signal_from_store(const void* at) {
  const auto jump = [](int number) { siglongjmp(after_fault, number); };
  const sighandler_t on_segv = signal(SIGSEGV, jump);
  const sighandler_t on_bus = signal(SIGBUS, jump);
  const int raised = sigsetjmp(after_fault, 1);
  if (raised == 0) *static_cast<volatile char*>(const_cast<void*>(at)) = 0;
  signal(SIGSEGV, on_segv);
  signal(SIGBUS, on_bus);
  return raised;
}

RawPool::RawPool(const TempPool& pool) {
  const int fd = open(pool.medium().c_str(), O_RDWR | O_CLOEXEC);
  require(fd >= 0, "open " + pool.medium());
  void* base = mmap(nullptr, Scene::kPoolBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  require(base != MAP_FAILED, "map " + pool.medium());
  base_ = static_cast<char*>(base);
}

RawPool::~RawPool() { munmap(base_, Scene::kPoolBytes); }

std::vector<char*> RawPool::find(std::string_view data) const {
  std::vector<char*> found;
  for (uint64_t number = 0; number < Scene::kPoolBytes / kPage; ++number) {
    if (data.starts_with({page(number), kPage})) found.push_back(page(number));
  }
  return found;
}

std::vector<Change> changes_of_data() {
  const auto size = [](const Client& client) { return client.stat("f").st_size; };
  return {
      {"overwrite a byte",
       [](const Client& c) {
         write_at(c.open("f"), kPage + 1, {"\0", 1});
       }},
      {"overwrite twice",
       [=](const Client& c) {
         for (const int seed : {101, 102}) write_at(c.open("f"), 0, pattern(seed, size(c)));
       }},
      {"overwrite the same line thrice",
       [](const Client& c) {
         for (const int seed : {101, 102, 103}) write_at(c.open("f"), 130, pattern(seed, 20));
       }},
      {"append", [](const Client& c) { write_next(c.open("f", O_WRONLY | O_APPEND), "more"); }},
      {"cut and append",
       [](const Client& c) {
         c.open("f").truncate(kPage + 100).value();
         write_next(c.open("f", O_WRONLY | O_APPEND), pattern(101, 2 * kPage));
       }},
      {"cut and regrow",
       [](const Client& c) {
         for (const off_t end : {kPage + 100, 5 * kPage}) c.open("f").truncate(end).value();
       }},
      {"cut and write past the end",
       [](const Client& c) {
         c.open("f").truncate(100).value();
         write_at(c.open("f"), 1000, "past");
       }},
      {"cut and allocate",
       [](const Client& c) {
         c.open("f").truncate(100).value();
         c.open("f").fallocate(0, 0, 3 * kPage).value();
       }},
      {"open with O_TRUNC", [](const Client& c) { c.create("f", pattern(101, 3 * kPage)); }},
      {"patch and overwrite",
       [](const Client& c) {
         patch_at(c, c.open("f"), 100, pattern(101, 2 * kPage));
         write_at(c.open("f"), 0, pattern(102, 3 * kPage));
       }},
      {"patch", [](const Client& c) { patch_at(c, c.open("f"), kPage, pattern(101, kPage)); }},
      {"cut and patch past the end",
       [](const Client& c) {
         c.open("f").truncate(100).value();
         patch_at(c, c.open("f"), 1000, pattern(101, 2 * kPage));
       }},
      {"batch that shrinks, then one that grows",
       [](const Client& c) {
         c.open("f").write_batch({{5, "one", 3}, {kPage, "two", 3}}, kPage + 100).value();
         c.open("f").write_batch({{7, "three", 5}, {kPage + 200, "four", 4}}, 4 * kPage).value();
       }},
      {"sync a view twice",
       [](const Client& c) {
         const arck::File file = c.open("f");
         arck::View view = file.view(0, 3 * kPage).value();
         for (const char byte : {'\0', '\2'}) {
           view.data()[10] = view.data()[2 * kPage] = byte;
           view.msync().value();
         }
       }},
      {"set the value twice",
       [](const Client& c) {
         const arck::File file = c.open("f");
         for (const int bytes : {500, 9000})
           set_value(c, node_of(file), pattern(101, bytes)).value();
       }},
  };
}

std::vector<Change> changes_of_name() {
  return {
      {"unlink", [](const Client& c) { c.root().unlink("f").value(); }},
      {"remove by node",
       [](const Client& c) {
         outcome(arckfs_node_remove(c.pool().get(), node_of(c.root()), "f")).value();
       }},
      {"unlink and create",
       [](const Client& c) {
         c.root().unlink("f").value();
         c.create("f", pattern(101, 3 * kPage));
       }},
      {"rename away", [](const Client& c) { c.root().rename("f", c.root(), "away").value(); }},
      {"rename over",
       [](const Client& c) {
         c.create("draft", pattern(101, 3 * kPage));
         c.root().rename("draft", c.root(), "f").value();
       }},
      {"unlink while open, and write",
       [](const Client& c) {
         const arck::File file = c.open("f");
         c.root().unlink("f").value();
         for (const int seed : {101, 102}) write_at(file, 0, pattern(seed, 3 * kPage));
       }},
  };
}

int64_t Scene::room(const Client& client) {
  const int64_t bytes = fill(client, "filler");
  client.root().unlink("filler").value();
  return bytes;
}

void Scene::roll_back(const arck::File& writer) {
  const RawPool raw(pool);
  const ino_t inode = writer.stat()->st_ino;
  write_at(writer, 0, "so that it holds the write lease");
  auto* page = reinterpret_cast<arckfs_inode_page*>(raw.page(inode));
  page->direct[ARCKFS_DIRECT_ENTRIES - 1].pages = 1;  // a superblock
  EXPECT_FAILS(writer.commit(), EUCLEAN);
  pool.expect_rollbacks(++rollbacks_);
}

void Scene::replace_verifier() const {
  const uint64_t old = one.pool().status()->daemon_pid;
  if (in_kernel()) {
    pool.verifier().kill();
    pool.restart_verifier();
  } else {
    require(kill(static_cast<pid_t>(old), SIGKILL) == 0, "kill the verifier");
  }
  wait_until([&] { return one.pool().status()->daemon_pid != old; });
}

}  // namespace arckfs_test
