#include "tests/crash/wrecks.h"

#include "tests/attacks/scene.h"
#include "tests/crash/memory.h"

namespace arckfs_test {
namespace {

struct Wreck {
  const char* name;
  void (*damage)(Scene&);
};

void wipe(Scene& scene, PageNumber page) { std::memset(&scene.pool().at(page), 0xff, kPageBytes); }

// Recovery then gives up, so the attacker's shadows and new files are taken as they stand.
void damage_a_lease(Scene& scene) { scene.tables().leases[0].client = ARCKFS_MAX_CLIENTS; }

// Those that need the most fences come first, which shortens the hunt for mutants.
constexpr std::array<Wreck, 13> kWrecks{{
    {"a page that two files claim, and its owner's inode",
     [](Scene& scene) {
       arckfs_inode_page& file = scene.inode("public/notice");
       file.direct[0].pages = scene.inode("victim/secret").subtrees[0];
       file.head.size = kPageBytes;
       scene.tables().owners[scene.number("victim/secret")] = {};
     }},
    {"a page that only another's file points to",
     [](Scene& scene) {
       scene.inode("public/notice").direct[0] =
           std::exchange(scene.inode("victim/secret").direct[0], {});
     }},
    {"a directory's record, and a false name for it",
     [](Scene& scene) {
       const InodeNumber directory = scene.number("victim/inner");
       scene.add_name("public", "false", directory, S_IFREG);
       scene.tables().inodes[directory] = {};
       scene.tables().owners[directory] = {};
     }},
    {"the root's generation and its entry among the owners",
     [](Scene& scene) {
       const InodeNumber root = scene.pool().root();
       scene.pool().inode_page(root).head.generation = 1;
       scene.tables().owners[root] = {};
     }},
    {"a superblock", [](Scene& scene) { wipe(scene, PageNumber{0}); }},
    {"the journal", [](Scene& scene) { scene.tables().state->journal = ~uint64_t{0}; }},
    {"a lease", damage_a_lease},
    {"a lease, and a new file's page once was another's inode",
     [](Scene& scene) {
       damage_a_lease(scene);
       const arckfs_tables& tables = scene.tables();
       tables.inodes[scene.number("mine/new")] = tables.inodes[scene.number("victim/inner")];
     }},
    {"a directory's page", [](Scene& scene) { wipe(scene, scene.first_page("victim")); }},
    {"a hole before a directory's page",
     [](Scene& scene) {
       arckfs_inode_page& directory = scene.inode("victim");
       std::swap(directory.direct[0], directory.direct[9]);
     }},
    {"a missing leaf before a directory's page",
     [](Scene& scene) {
       arckfs_inode_page& directory = scene.inode("victim");
       directory.subtrees[1] = scene.pool().end() - 1;
       std::swap(directory.direct[0],
                 scene.pool().at<arckfs_entry>(PageNumber{directory.subtrees[1]}));
     }},
    {"a file's type and its entry among the owners",
     [](Scene& scene) {
       const InodeNumber file = scene.number("public/notice");
       scene.tables().inodes[file].mode = S_IFIFO;
       scene.tables().owners[file] = {};
     }},
    {"the table of owners",
     [](Scene& scene) { std::fill_n(scene.tables().owners, scene.pool().end(), arckfs_owner{}); }},
}};

}  // namespace

void for_each_wreck(const std::function<void(const char*, std::span<const std::byte>)>& visit) {
  for (const Wreck& wreck : kWrecks) {
    Memory::record_nothing();
    Scene scene;
    wreck.damage(scene);
    visit(wreck.name, scene.memory());
  }
}

}  // namespace arckfs_test
