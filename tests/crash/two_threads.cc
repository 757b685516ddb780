// The two threads take turns, and the turn also passes after each step of the first.
#include "tests/crash/two_threads.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include <thread>

#include "libfs/client/copy_threads.h"
#include "tests/crash/operations.h"
#include "tests/crash/turns.h"

namespace arckfs_test::op {
namespace {

void take_turns(World& world, const std::function<void()>& first,
                const std::function<void()>& second) {
  const auto stepwise = [&] {
    world.memory.interrupt(world.caller->recorder, [] { Turns::current->pass(); });
    const absl::Cleanup stop = [&] { world.memory.interrupt(nullptr, {}); };
    first();
  };
  Turns::run(stepwise, second);
}

std::string look_at(arckfs_file* root, Look look, const std::string& path) {
  if (look == Look::kStat) {
    struct stat info {};
    const int error = arckfs_stat(root, path.c_str(), &info, 0);
    return error != 0 ? "" : absl::StrCat(info.st_ino, " ", info.st_mode, " ", info.st_size);
  }
  std::string bytes(4 * kPageBytes, '\0');
  if (look == Look::kRead) {
    const OpenFile file = open_file(root, path, O_RDONLY);
    bytes.resize(must(arckfs_pread(file.get(), bytes.data(), bytes.size(), 0), "read", path));
    return bytes;
  }
  const size_t slash = path.rfind('/');
  const OpenFile directory = open_file(root, path.substr(0, slash), O_RDONLY | O_DIRECTORY);
  must(arckfs_readdir(directory.get(), bytes.data(), bytes.size()), "readdir", path);
  return bytes.find(path.substr(slash + 1)) != std::string::npos ? "listed" : "";
}

}  // namespace

Operation watched(const Operation& operation, Look look, const std::string& path) {
  return {operation.text + ", watched by a second thread", [=](World& world) {
            const auto see = [&] { return look_at(world.caller->root(), look, path); };
            const std::string before = see();
            std::string seen = before;
            bool returned = false;
            const auto change = [&] {
              const absl::Cleanup note = [&] { returned = true; };
              operation.run(world);
            };
            take_turns(world, change, [&] {
              while ((seen = see()) == before && !returned) Turns::current->pass();
              world.sighting = {world.memory.events_traced(), path};
            });
            if (seen != see()) throw Violation("the second thread saw part of the change");
          }};
}

Operation on_second_thread(const Operation& operation) {
  return {operation.text + ", on a second thread",
          [=](World& world) {
            take_turns(
                world, [] {}, [&] { operation.run(world); });
          },
          operation.label};
}

Operation delegated(const Operation& operation) {
  // The thread runs to its end as it is started, since its every wait times out at once.
  static constexpr arckfs_internal::libfs::ThreadKit kEager{
      [](void (*body)(void*), void* argument) {
        std::thread([=] {
          Memory::become_second_thread();
          body(argument);
        }).join();
        return argument;
      },
      [](void*) {}, [](long, const long*) -> long { return -ETIMEDOUT; }};
  return {operation.text + ", delegated", [=](World& world) {
            world.caller->fs()->client()->copy_threads =
                std::make_unique<arckfs_internal::libfs::CopyThreads>(
                    arckfs_internal::libfs::Teams{{{{}, 1}}}, kEager);
            operation.run(world);
          }};
}

Operation create_two_at_once(const std::string& first, const std::string& second) {
  return {"create " + first + " and " + second + " on two threads", [=](World& world) {
            take_turns(
                world, [&] { create(first).run(world); },
                [&] {
                  create(second).run(world);
                  world.sighting = {world.memory.events_traced(), second};
                });
            for (const std::string& missing : {first, second}) {
              world.also_allowed.push_back(world.model.tree());
              world.also_allowed.back().files.erase(missing);
            }
          }};
}

Operation append_overtaking_write(const std::string& file, uint64_t offset, size_t bytes) {
  const Operation overtaken = write(file, offset, bytes);
  return {overtaken.text + ", overtaken by an append", [=](World& world) {
            const std::string old =
                look_at(world.caller->root(), Look::kRead, file).substr(offset, bytes);
            take_turns(
                world, [&] { overtaken.run(world); }, [&] { append(file, 100).run(world); });
            Model::Inode& inode = *world.model.find(file);
            const Model::Inode both = inode;
            inode.write(offset, old);
            world.also_allowed.push_back(world.model.tree());
            inode = both;
          }};
}

}  // namespace arckfs_test::op
