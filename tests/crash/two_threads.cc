// Only one of the two threads runs at a time, so a seed still decides everything. The turn passes
// after each step of the first, and whenever either yields because it waits for a lock.
#include "tests/crash/two_threads.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <semaphore.h>

#include <thread>

#include "libfs/client/copy_threads.h"
#include "tests/crash/operations.h"

namespace arckfs_test::op {
namespace {

class Turns {
 public:
  static inline Turns* current = nullptr;

  // Runs both to their ends, and throws what either threw.
  static void run(World& world, const std::function<void()>& first,
                  const std::function<void()>& second) {
    Turns turns;
    current = &turns;
    std::thread thread([&] {
      Memory::become_second_thread();
      turns.second_.acquire();
      turns.keeping_failure(second);
      turns.second_ended_ = true;
      turns.first_.release();
    });
    world.memory.interrupt(world.caller->recorder, [&] { turns.pass(); });
    turns.keeping_failure(first);
    world.memory.interrupt(nullptr, {});
    while (!turns.second_ended_) turns.pass();
    thread.join();
    current = nullptr;
    if (turns.failure_) std::rethrow_exception(turns.failure_);
  }

  // Returns when it is the caller's turn again.
  void pass() {
    if (second_ended_) return;
    const bool first = std::this_thread::get_id() == first_id_;
    (first ? second_ : first_).release();
    (first ? first_ : second_).acquire();
  }

 private:
  // The standard semaphore itself yields as it waits.
  struct Semaphore {
    Semaphore() { sem_init(&count, 0, 0); }
    void release() { sem_post(&count); }
    void acquire() {
      while (sem_wait(&count) != 0) continue;
    }
    sem_t count{};
  };

  void keeping_failure(const std::function<void()>& work) {
    try {
      work();
    } catch (const Violation&) {
      failure_ = std::current_exception();
    }
  }

  const std::thread::id first_id_ = std::this_thread::get_id();
  Semaphore first_;
  Semaphore second_;
  bool second_ended_ = false;
  std::exception_ptr failure_;
};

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
            Turns::run(world, change, [&] {
              while ((seen = see()) == before && !returned) Turns::current->pass();
              world.sighting = {world.memory.events_traced(), path};
            });
            if (seen != see()) throw Violation("the second thread saw part of the change");
          }};
}

Operation on_second_thread(const Operation& operation) {
  return {operation.text + ", on a second thread",
          [=](World& world) {
            Turns::run(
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
            Turns::run(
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
            Turns::run(
                world, [&] { overtaken.run(world); }, [&] { append(file, 100).run(world); });
            Model::Inode& inode = *world.model.find(file);
            const Model::Inode both = inode;
            inode.write(offset, old);
            world.also_allowed.push_back(world.model.tree());
            inode = both;
          }};
}

}  // namespace arckfs_test::op

// The linker sends the product's calls here.
extern "C" int __real_sched_yield();
extern "C" int __wrap_sched_yield() {
  if (arckfs_test::op::Turns::current == nullptr) return __real_sched_yield();
  arckfs_test::op::Turns::current->pass();
  return 0;
}
