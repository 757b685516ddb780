// Each operation makes its call, and the same change to the model.
#include "tests/crash/operations.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>
#include <arckfs/libfs.h>
#include <linux/falloc.h>
#include <sys/sysmacros.h>

#include <arckfs/kvfs.hpp>
#include <cstring>
#include <deque>

#include "corestate/views/directory.h"
#include "tests/rig/insides.h"
#include "tests/support/seed.h"

namespace arckfs_test::op {
namespace {

using Inode = Model::Inode;

std::string word(const std::string& path) { return brief(path); }
std::string word(uint64_t number) { return std::to_string(number); }
std::string word(const Ranges& ranges) {
  std::string words;
  for (const Range& range : ranges) words += absl::StrFormat("%d+%d,", range.offset, range.bytes);
  return words;
}

template <typename... Arguments>
std::string text(const char* call, const Arguments&... arguments) {
  return (std::string(call) + ... + (" " + word(arguments)));
}

arckfs_file* root(const World& world) { return world.caller->root(); }

bool add(World& world, const std::string& path, Inode inode) {
  inode.uid = inode.gid = world.caller->uid;
  return world.model.add(path, std::make_shared<Inode>(std::move(inode)));
}

// A long write is zeros but for a word in each page. Images then cost little, and still show
// which pages arrived.
std::string fresh_bytes(World& world, size_t count) {
  Random random(++world.writes);
  std::string bytes(count, '\0');
  const size_t stride = count > 16 * kPageBytes ? kPageBytes : sizeof(uint64_t);
  for (size_t at = 0; at < count; at += stride) {
    const uint64_t value = random.next() | 0x0101010101010101;
    std::memcpy(&bytes[at], &value, std::min(sizeof value, count - at));
  }
  return bytes;
}

// Calls change(file, inode), which returns the call's result, if there is such a regular file.
template <typename Change>
Operation on_file(std::string description, const std::string& file, Change change) {
  return {std::move(description), [=](World& world) {
            if (const auto held = world.held.find(file); held != world.held.end()) {
              World::agree(true, change(world, held->second.file.get(), *held->second.inode));
            } else if (const auto inode = world.model.find(file); inode && S_ISREG(inode->mode)) {
              World::agree(true, change(world, open_file(root(world), file, O_RDWR).get(), *inode));
            }
          }};
}

// The set-user-id bit goes first, in a step of its own, so new bytes never have the privilege.
void drop_privilege(World& world, Inode& inode) {
  if (world.caller->uid == 0 || (inode.mode & S_ISUID) == 0) return;
  inode.mode &= ~S_ISUID;
  world.also_allowed.push_back(world.model.tree());
}

ssize_t write_to(World& world, arckfs_file* file, Inode& inode, std::optional<uint64_t> offset,
                 size_t count) {
  drop_privilege(world, inode);
  std::string bytes = fresh_bytes(world, count);
  inode.write(offset.value_or(inode.size), bytes);
  if (offset) return arckfs_pwrite(file, bytes.data(), count, *offset);
  // One buffer at the file's own offset may take the fast path, and two may not.
  const iovec whole{bytes.data(), count};
  if (count % 2 == 0) return arckfs_pwritev(file, &whole, 1, -1, RWF_APPEND);
  const std::array<iovec, 2> parts{
      {{bytes.data(), count / 3}, {&bytes[count / 3], count - count / 3}}};
  return arckfs_pwritev(file, parts.data(), parts.size(), 0, RWF_APPEND);
}

// Calls commit(ranges, count, size), with new bytes that the model has too.
template <typename Commit>
int write_ranges(World& world, Inode& inode, const Ranges& ranges, off_t size, Commit commit) {
  drop_privilege(world, inode);
  std::deque<std::string> bytes;
  std::vector<arckfs_range> filled;
  for (const auto& [offset, count] : ranges) {
    inode.write(offset, bytes.emplace_back(fresh_bytes(world, count)));
    filled.push_back({static_cast<off_t>(offset), bytes.back().data(), count});
  }
  if (size != ARCKFS_KEEP_SIZE) inode.resize(size);
  return commit(filled.data(), filled.size(), size);
}

// The rest of the buffer is dirt. Where it is in the pool, the recorder hears of these stores.
void* filled_buffer(World& world, arckfs* fs, uint64_t offset, const std::string& bytes) {
  const std::string all = bytes + std::string(200, kDirt);
  void* buffer = nullptr;
  must(arckfs_buffer_alloc(fs, offset, all.size(), &buffer), "allocate a buffer");
  const uint64_t place = reinterpret_cast<uintptr_t>(buffer) -
                         reinterpret_cast<uintptr_t>(world.memory.bytes().data());
  if (place < world.memory.bytes().size()) {
    medium_of(fs).put(buffer, all.data(), all.size());
  } else {
    std::memcpy(buffer, all.data(), all.size());
  }
  return buffer;
}

arckfs_node node_of(arckfs_file* file) {
  arckfs_node node{};
  must(arckfs_node_of(file, &node), "find the node");
  return node;
}

// That of the directory in which the path ends.
arck::Kv store_of(World& world, const std::string& path) {
  const std::string directory = path.substr(0, path.rfind('/') + 1) + '.';
  return arck::Kv::open(arck::File(open_file(root(world), directory, O_PATH).release())).value();
}

arckfs_internal::libfs::Outcome put_slash_in_a_name(arckfs_internal::libfs::Call& call,
                                                    arckfs_internal::libfs::Node& directory) {
  using namespace arckfs_internal;              // NOLINT(google-build-using-namespace)
  using namespace arckfs_internal::admin;       // NOLINT(google-build-using-namespace)
  using namespace arckfs_internal::controller;  // NOLINT(google-build-using-namespace)
  using namespace arckfs_internal::libfs;       // NOLINT(google-build-using-namespace)
  using namespace arckfs_internal::verifier;    // NOLINT(google-build-using-namespace)
  return FileScope::of(call, directory, [&](const FileScope& scope) {
    const Record victim =
        DirectoryView(call.pool, directory.inode).find_if([](Record) { return true; });
    if (!victim) return fail(ENOENT);
    scope.medium().store(victim.line->name[0], '/');
    scope.medium().fence();
    return kDone;
  });
}

// Calls change(scope) under the file's write lease.
template <typename Change>
void change_directly(World& world, const std::string& path, Change change) {
  using namespace arckfs_internal::libfs;  // NOLINT(google-build-using-namespace)
  const bool is_directory = S_ISDIR(world.model.find(path)->mode);
  const OpenFile open = open_file(root(world), path, is_directory ? O_RDONLY : O_RDWR);
  World::agree(true, with_node(open.get(), [&](Call& call, Node& node) {
                 return FileScope::of(call, node, [&](const FileScope& scope) {
                   change(scope);
                   return kDone;
                 });
               }));
}

int commit_path(World& world, const std::string& path) {
  return arckfs_commit(open_file(root(world), path, O_PATH | O_NOFOLLOW).get());
}

}  // namespace

Operation create(const std::string& path) {
  return {text("create", path), [=](World& world) {
            arckfs_file* file = nullptr;
            const int result =
                arckfs_open(root(world), path.c_str(), O_CREAT | O_EXCL | O_RDWR, 0666, &file);
            const OpenFile closer(file);
            World::agree(add(world, path, {.mode = S_IFREG | 0666}), result);
          }};
}

Operation mkdir(const std::string& path) {
  return {text("mkdir", path), [=](World& world) {
            World::agree(add(world, path, {.mode = S_IFDIR | 0777}),
                         arckfs_mkdir(root(world), path.c_str(), 0777));
          }};
}

Operation mknod(const std::string& path) {
  return {text("mknod", path), [=](World& world) {
            const Inode inode{.mode = S_IFCHR | 0600, .device = makedev(1, 3)};
            World::agree(add(world, path, inode),
                         arckfs_mknod(root(world), path.c_str(), inode.mode, inode.device));
          }};
}

Operation symlink(const std::string& path, size_t target_bytes) {
  return {text("symlink", path, target_bytes), [=](World& world) {
            const std::string target(target_bytes, 't');
            Inode inode{.mode = S_IFLNK | 0777};
            inode.write(0, target);
            World::agree(add(world, path, inode),
                         arckfs_symlink(target.c_str(), root(world), path.c_str()));
          }};
}

Operation link(const std::string& from, const std::string& to) {
  return {text("link", from, to), [=](World& world) {
            World::agree(world.model.link(from, to),
                         arckfs_link(root(world), from.c_str(), root(world), to.c_str(), 0));
          }};
}

Operation unlink(const std::string& path) {
  return {text("unlink", path), [=](World& world) {
            World::agree(world.model.remove(path, false),
                         arckfs_unlink(root(world), path.c_str(), 0));
          }};
}

Operation rmdir(const std::string& path) {
  return {text("rmdir", path), [=](World& world) {
            World::agree(world.model.remove(path, true),
                         arckfs_unlink(root(world), path.c_str(), AT_REMOVEDIR));
          }};
}

Operation rename(const std::string& from, const std::string& to) {
  return {text("rename", from, to), [=](World& world) {
            World::agree(world.model.rename(from, to),
                         arckfs_rename(root(world), from.c_str(), root(world), to.c_str(), 0));
          }};
}

Operation exchange(const std::string& one, const std::string& other) {
  return {text("exchange", one, other), [=](World& world) {
            World::agree(world.model.exchange(one, other),
                         arckfs_rename(root(world), one.c_str(), root(world), other.c_str(),
                                       RENAME_EXCHANGE));
          }};
}

Operation create_unnamed(const std::string& name) {
  return {text("create unnamed", name), [=](World& world) {
            const Inode inode{
                .mode = S_IFREG | 0666, .uid = world.caller->uid, .gid = world.caller->uid};
            world.held[name] = {open_file(root(world), ".", O_TMPFILE | O_RDWR, 0666),
                                std::make_shared<Inode>(inode)};
          }};
}

Operation link_unnamed(const std::string& name, const std::string& path) {
  return {text("link unnamed", name, path), [=](World& world) {
            const World::Held& held = world.held.at(name);
            World::agree(
                world.model.add(path, held.inode),
                arckfs_link(held.file.get(), "", root(world), path.c_str(), AT_EMPTY_PATH));
          }};
}

Operation hold(const std::string& path, const std::string& name) {
  return {text("hold", path, name), [=](World& world) {
            const auto inode = world.model.find(path);
            if (!inode || !S_ISREG(inode->mode)) return;
            world.held[name] = {open_file(root(world), path, O_RDWR), inode};
          }};
}

Operation release(const std::string& name) {
  return {text("release", name), [=](World& world) { world.held.erase(name); }};
}

Operation write(const std::string& file, uint64_t offset, size_t bytes) {
  return on_file(text("write", file, offset, bytes), file,
                 [=](World& world, arckfs_file* open, Inode& inode) {
                   return write_to(world, open, inode, offset, bytes);
                 });
}

Operation append(const std::string& file, size_t bytes) {
  return on_file(text("append", file, bytes), file,
                 [=](World& world, arckfs_file* open, Inode& inode) {
                   return write_to(world, open, inode, std::nullopt, bytes);
                 });
}

Operation truncate(const std::string& file, uint64_t size) {
  return on_file(text("truncate", file, size), file,
                 [=](World& world, arckfs_file* open, Inode& inode) {
                   drop_privilege(world, inode);
                   inode.resize(size);
                   return arckfs_ftruncate(open, size);
                 });
}

Operation fallocate(const std::string& file, uint64_t offset, uint64_t bytes, bool keep_size) {
  return on_file(
      text(keep_size ? "fallocate, keeping the size," : "fallocate", file, offset, bytes), file,
      [=](World&, arckfs_file* open, Inode& inode) {
        inode.resize(std::max(inode.size, keep_size ? 0 : offset + bytes));
        return arckfs_fallocate(open, keep_size ? FALLOC_FL_KEEP_SIZE : 0, offset, bytes);
      });
}

Operation punch(const std::string& file, uint64_t offset, uint64_t bytes) {
  return on_file(
      text("punch", file, offset, bytes), file, [=](World& world, arckfs_file* open, Inode& inode) {
        drop_privilege(world, inode);
        inode.punch(offset, bytes);
        return arckfs_fallocate(open, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, offset, bytes);
      });
}

Operation fsync(const std::string& file, bool whole_pool) {
  return on_file(text(whole_pool ? "syncfs" : "fsync", file), file,
                 [=](World& world, arckfs_file* open, Inode& inode) {
                   struct stat info {};
                   must(arckfs_fstat(open, &info), "fstat");
                   const int result = whole_pool ? arckfs_sync(open->fs) : arckfs_fsync(open);
                   // The call itself moves the time if it finds stores through a mapping.
                   if (!world.mapped.empty()) must(arckfs_fstat(open, &info), "fstat");
                   inode.durable_mtime = info.st_mtim.tv_sec;
                   return result;
                 });
}

Operation batch(const std::string& file, const Ranges& ranges, off_t size) {
  return on_file(text("batch", file, ranges) + " size " + std::to_string(size), file,
                 [=](World& world, arckfs_file* open, Inode& inode) {
                   return write_ranges(world, inode, ranges, size, [&](auto... arguments) {
                     return arckfs_write_batch(open, arguments...);
                   });
                 });
}

Operation sync_view(const std::string& file, const Ranges& ranges) {
  uint64_t end = 0;
  for (const Range& range : ranges) end = std::max(end, range.offset + range.bytes);
  return on_file(text("sync a view of", file, ranges), file,
                 [=](World& world, arckfs_file* open, Inode& inode) {
                   if (inode.size < end) return 0;
                   arckfs_view* view = nullptr;
                   must(arckfs_view_map(open, 0, end, &view), "map a view");
                   const absl::Cleanup unmap = [&] { arckfs_view_unmap(view); };
                   const auto sync = [&](const arckfs_range* filled, size_t count, off_t) {
                     for (const arckfs_range& range : std::span(filled, count)) {
                       std::memcpy(static_cast<char*>(arckfs_view_data(view)) + range.offset,
                                   range.from, range.bytes);
                     }
                     return arckfs_view_msync(view);
                   };
                   return write_ranges(world, inode, ranges, ARCKFS_KEEP_SIZE, sync);
                 });
}

Operation patch(const std::string& file, uint64_t offset, size_t bytes, Buffer kind) {
  constexpr std::array kCalls{"patch", "patch, streamed,", "patch, misaligned,",
                              "patch, after a surrender,"};
  return on_file(
      text(kCalls.at(static_cast<size_t>(kind)), file, offset, bytes), file,
      [=](World& world, arckfs_file* open, Inode& inode) {
        drop_privilege(world, inode);
        const std::string data = fresh_bytes(world, bytes);
        inode.write(offset, data);
        void* buffer =
            filled_buffer(world, open->fs, offset + (kind == Buffer::kMisaligned ? 1 : 0), data);
        if (kind == Buffer::kOlderThanTheGrant) {
          must(arckfs_internal::libfs::Call(*open->fs->client()).surrender().result(), "surrender");
        }
        const auto call = kind == Buffer::kStreamed ? arckfs_patch_streamed : arckfs_patch;
        return call(open, buffer, bytes, offset);
      });
}

Operation kv_set(const std::string& key, size_t bytes) {
  return {text("KVFS set", key, bytes), [=](World& world) {
            auto inode = world.model.find(key);
            if (inode && !S_ISREG(inode->mode)) return;
            if (!inode && !add(world, key, {.mode = S_IFREG | 0666})) return;
            const arck::Kv store = store_of(world, key);
            const std::string name = key.substr(key.rfind('/') + 1);
            const auto set = [&](const arckfs_range* range, size_t, off_t) {
              const std::string_view value(static_cast<const char*>(range->from), bytes);
              must(-store.set(name, value).error(), "set", key);
              if (store.get(name).value() != value) throw Violation("a get gives another value");
              return 0;
            };
            write_ranges(world, *world.model.find(key), {{0, bytes}}, bytes, set);
          }};
}

Operation kv_remove(const std::string& key) {
  return {text("KVFS remove", key), [=](World& world) {
            World::agree(world.model.remove(key, false),
                         -store_of(world, key).remove(key.substr(key.rfind('/') + 1)).error());
          }};
}

Operation node_write(const std::string& file, size_t bytes) {
  return on_file(text("write a node", file, bytes), file,
                 [=](World& world, arckfs_file* open, Inode& inode) {
                   return write_ranges(world, inode, {{0, bytes}}, bytes, [&](auto... arguments) {
                     return arckfs_node_write(open->fs, node_of(open), arguments...);
                   });
                 });
}

// One of each page, since the rig cannot map pages side by side and would copy them.
Operation peek(const std::string& file) {
  return {text("peek", file), [=](World& world) {
            const auto inode = world.model.find(file);
            if (!inode || !S_ISREG(inode->mode)) return;
            const arck::File open(open_file(root(world), file, O_RDONLY).release());
            for (uint64_t page = 0; page < 6 && page * kPageBytes < inode->size; ++page) {
              auto taken = arck::Snapshot::peek(open, page * kPageBytes, kPageBytes);
              must(-taken.error(), "peek", file);
              std::string bytes = inode->pages.contains(page) ? inode->pages.at(page) : "";
              bytes.resize(std::min(kPageBytes, inode->size - page * kPageBytes));
              world.snapshots.push_back({world.caller.get(), std::move(taken).value(), bytes});
            }
          }};
}

Operation unpeek() {
  return {"unpeek", [](World& world) {
            world.snapshots.clear();
            struct statvfs space {};
            must(arckfs_statvfs(world.caller->fs(), &space), "statvfs");
          }};
}

Operation map(const std::string& file, uint64_t pages) {
  return {text("map", file, pages), [=](World& world) {
            const auto inode = world.model.find(file);
            if (!inode || !S_ISREG(inode->mode) || world.mapped.contains(file)) return;
            drop_privilege(world, *inode);
            inode->durable_mtime.reset();
            World::Mapped& mapped =
                world.mapped[file] = {std::make_unique<arckfs_internal::libfs::MappedFile>(
                                          open_file(root(world), file, O_RDWR).release()),
                                      inode,
                                      {}};
            std::vector<arckfs_extent> runs;
            must(mapped.file->pin(ARCKFS_PIN_WRITABLE_MAPPING, 0, pages, true), "pin", file);
            must(mapped.file->locate(0, pages, true, runs), "locate", file);
            for (const auto [first, count] : runs) {
              for (uint32_t page = first; page < first + count; ++page) {
                mapped.pages.push_back(&medium_of(world.caller->fs()).at<char>(PageNumber{page}));
              }
            }
          }};
}

Operation unmap(const std::string& file) {
  return {text("unmap", file), [=](World& world) { world.mapped.erase(file); }};
}

Operation store_mapped(const std::string& file, const Operations& then) {
  std::string description = text("store to the mapping of", file);
  for (const Operation& operation : then) description += ", " + operation.text;
  return {description, [=](World& world) {
            const World::Mapped& mapped = world.mapped.at(file);
            world.stored_to_a_mapping = true;
            for (const size_t page : {0, 1}) {
              const Inode before = *mapped.inode;
              mapped.inode->write(page * kPageBytes + 9, "m");
              world.also_allowed.push_back(world.model.tree());
              *mapped.inode = before;
            }
            for (const size_t page : {0, 1}) {
              mapped.inode->write(page * kPageBytes + 9, "m");
              medium_of(mapped.file->file->fs).put(mapped.pages[page] + 9, "m", 1);
            }
            for (const Operation& operation : then) operation.run(world);
          }};
}

Operation write_over_a_store(const std::string& file) {
  return {text("write over a store to", file), [=](World& world) {
            const World::Mapped& mapped = world.mapped.at(file);
            world.stored_to_a_mapping = true;
            mapped.inode->write(0, "m");
            world.also_allowed.push_back(world.model.tree());
            medium_of(mapped.file->file->fs).put(mapped.pages[0], "m", 1);
            write(file, 0, 2 * kLineBytes).run(world);
          }};
}

Operation msync(const std::string& file) {
  return {text("msync", file), [=](World& world) {
            const World::Mapped& mapped = world.mapped.at(file);
            must(mapped.file->sync(0, mapped.pages.size()), "msync", file);
          }};
}

Operation chmod(const std::string& path, mode_t mode) {
  return {text("chmod", path) + absl::StrFormat(" %o", mode), [=](World& world) {
            const auto inode = world.model.find(path);
            if (inode && S_ISLNK(inode->mode)) return;
            if (inode) inode->mode = (inode->mode & S_IFMT) | mode;
            World::agree(inode != nullptr, arckfs_chmod(root(world), path.c_str(), mode, 0));
          }};
}

Operation chown(const std::string& path, uid_t uid, gid_t gid) {
  return {text("chown", path, uid, gid), [=](World& world) {
            const auto inode = world.model.find(path);
            if (inode) {
              inode->uid = uid;
              inode->gid = gid;
              if (!S_ISDIR(inode->mode)) inode->mode &= ~S_ISUID;
            }
            World::agree(inode != nullptr,
                         arckfs_chown(root(world), path.c_str(), uid, gid, AT_SYMLINK_NOFOLLOW));
          }};
}

Operation set_mtime(const std::string& file, int64_t seconds) {
  return on_file(text("utimens", file, seconds), file,
                 [=](World&, arckfs_file* open, Inode& inode) {
                   const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {seconds, 0}}};
                   inode.durable_mtime = seconds;
                   return arckfs_utimens(open, "", times.data(), AT_EMPTY_PATH);
                 });
}

Operation set_xattr(const std::string& path, const std::string& name, size_t bytes) {
  return {text("set the attribute", name, "of", path, bytes), [=](World& world) {
            const auto inode = world.model.find(path);
            if (!inode || (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode))) return;
            if (bytes == 0) {
              return World::agree(inode->xattrs.erase(name) != 0,
                                  arckfs_removexattr(root(world), path.c_str(), name.c_str(), 0));
            }
            const std::string& value = inode->xattrs[name] = fresh_bytes(world, bytes);
            World::agree(true, arckfs_setxattr(root(world), path.c_str(), name.c_str(),
                                               value.data(), bytes, 0, 0));
          }};
}

Operation commit(const std::string& path) {
  return {text("commit", path), [=](World& world) {
            if (path == "." || world.model.find(path)) World::agree(true, commit_path(world, path));
          }};
}

Operation hand_off() {
  return {"hand off", [](World& world) {
            const std::string wrong = differences(world.model.tree(), world.other->read_tree());
            if (!wrong.empty()) throw Violation("the other client sees another tree:\n" + wrong);
          }};
}

Operation change_places() {
  return {"change places", [](World& world) { std::swap(world.caller, world.other); }};
}

Operation use_fpfs() {
  return {"use FPFS", [](World& world) {
            const arckfs_libfs* plugin = nullptr;
            must(arckfs_load_libfs("fpfs", &plugin), "load FPFS");
            if (!world.caller->fs()->resolver.start(plugin).ok()) throw Violation("no FPFS");
          }};
}

Operation detach(uid_t successor) {
  return {text("detach, then attach as", successor), [=](World& world) {
            std::erase_if(world.held,
                          [&](auto& entry) { return entry.second.file->fs == world.caller->fs(); });
            std::erase_if(world.snapshots,
                          [&](auto& peeked) { return peeked.holder == world.caller.get(); });
            std::erase_if(world.mapped, [&](auto& entry) {
              return entry.second.file->file->fs == world.caller->fs();
            });
            world.caller.reset();
            world.rig->reap();
            world.caller =
                std::make_unique<Process>(world.memory, *world.rig, successor, world.trust_group);
          }};
}

Operation trust_each_other() {
  return {"trust each other", [](World& world) {
            world.trust_group = "both";
            for (int client = 0; client < 2; ++client) {
              detach().run(world);
              change_places().run(world);
            }
          }};
}

Operation earn_permits() {
  return {"earn permits", [](World& world) { world.caller->fs()->client()->permit_credit = 64; }};
}

Operation leave_the_fast_paths() {
  return {"leave the fast paths",
          [](World& world) { world.caller->fs()->client()->has_fast_paths = false; }};
}

Operation dirty_the_grant(const std::string& directory) {
  return {"dirty the grant", [=](World& world) {
            constexpr size_t kFewestPages = 12;
            const std::string path = directory + "/dirt";
            const std::string dirt(kPageBytes, kDirt);
            const OpenFile file = open_file(root(world), path, O_CREAT | O_WRONLY, 0600);
            must(arckfs_unlink(root(world), path.c_str(), 0), "unlink", path);
            const arckfs_internal::libfs::Client& client = *world.caller->fs()->client();
            for (size_t pages = 0;
                 pages < kFewestPages || client.workers.unused_pages(client.leases.grant()) != 0;
                 ++pages) {
              must(arckfs_write(file.get(), dirt.data(), dirt.size()), "write", path);
            }
          }};
}

// The ballast's own checkpoint takes room, which a second, small file then uses up.
Operation fill_the_pool() {
  return {"fill the pool", [](World& world) {
            const std::array paths{kBallast, "topping"};
            for (const char* path : paths) create(path).run(world);
            for (const char* path : paths) {
              const OpenFile file = open_file(root(world), path, O_WRONLY);
              off_t end = 0;
              for (const off_t bytes : {256 * kPageBytes, 16 * kPageBytes, kPageBytes}) {
                while (arckfs_fallocate(file.get(), FALLOC_FL_KEEP_SIZE, end, bytes) == 0) {
                  end += bytes;
                }
              }
            }
          }};
}

Operation fail_to_grow(const std::string& file, const std::string& empty_directory) {
  return {text("fail to grow", file, empty_directory), [=](World& world) {
            const OpenFile open = open_file(root(world), file, O_WRONLY);
            const std::string bytes = fresh_bytes(world, 16 * kPageBytes);
            const std::string name = empty_directory + "/new";
            for (const int64_t result :
                 {arckfs_pwrite(open.get(), bytes.data(), bytes.size(), 0),
                  int64_t{arckfs_symlink("target", root(world), name.c_str())}}) {
              if (result != -ENOSPC) throw Violation("expected ENOSPC");
            }
          }};
}

Operation checkpoint() {
  return {"checkpoint", [](World& world) {
            hand_off().run(world);
            world.model.checkpoint();
          }};
}

Operation damage(const std::string& directory) {
  return {text("damage", directory), [=](World& world) {
            const OpenFile open = open_file(root(world), directory, O_RDONLY | O_DIRECTORY);
            World::agree(true, arckfs_internal::libfs::with_node(open.get(), put_slash_in_a_name));
            world.model.roll_back();
          }};
}

Operation damage_file(const std::string& file, const Operations& changes) {
  return {text("change and damage", file), [=](World& world) {
            Inode& inode = *world.model.find(file);
            const Inode before = inode;
            for (const Operation& change : changes) change.run(world);
            change_directly(world, file, [](const auto& scope) {
              scope.medium().store(scope.inode.head.mode, scope.inode.head.mode | S_ISUID);
              scope.medium().fence();
            });
            inode = before;
            world.model.roll_back();
          }};
}

Operation commit_damaged(const std::string& path) {
  return {text("commit the damaged", path), [=](World& world) {
            if (commit_path(world, path) != -EUCLEAN) throw Violation("expected EUCLEAN");
          }};
}

Operation unlink_unclaimed(const std::string& path) {
  return {text("unlink, with no claim,", path), [=](World& world) {
            const size_t slash = path.rfind('/');
            const std::string name = path.substr(slash + 1);
            change_directly(world, path.substr(0, slash), [&](const auto& scope) {
              const arckfs_internal::DirectoryView view(scope.medium(), scope.node.inode);
              scope.medium().store(view.find(arckfs_internal::Name(name)).line->word, 0);
              scope.medium().fence();
            });
            world.model.remove(path, false);
          }};
}

Operation chmod_in_the_cache(const std::string& file, mode_t mode, const Operation& then) {
  return {text("chmod, in the cache,", file) + ", " + then.text, [=](World& world) {
            change_directly(world, file, [&](const auto& scope) {
              scope.medium().put(scope.inode.head.mode, S_IFREG | mode);
            });
            world.model.find(file)->mode = S_IFREG | mode;
            world.also_allowed.push_back(world.model.tree());
            then.run(world);
          }};
}

}  // namespace arckfs_test::op
