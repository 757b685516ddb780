// Processes that a test starts, and the memory and events that it shares with them.
#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <atomic>
#include <functional>
#include <new>
#include <string>
#include <vector>

namespace arckfs_test {

// Throws errno, and so fails the test, if a system call that sets the scene did not succeed.
void require(bool succeeded, const std::string& doing);

// Polls until `condition` holds. CTest's time limit ends a wait that never does.
void wait_until(const std::function<bool()>& condition);

using Arguments = std::vector<std::string>;

// The path of one of the build's programs.
std::string built(const std::string& name);

// Runs a function in a forked process, where assertions and exceptions work as in the test itself.
// The process exits without detaching from anything that the function did not, and dies with the
// thread that started it.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  // Runs a program instead, and leaves the library out of it: a fork() would hand over new files,
  // and so wait for the verifier.
  Child(const Arguments& command, int output);
  ~Child();  // kills it, if it is still there
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  pid_t pid() const { return pid_; }
  bool running();
  // Waits for its end, and fails the test unless it ran to completion without a failure.
  void join();
  // Sends SIGKILL and waits. Fails the test if it had already failed or crashed.
  void kill();
  // Sends SIGSTOP and waits until that has taken effect.
  void stop();
  void resume();

 private:
  void wait(int options);

  pid_t pid_;
  bool ended_ = false;
  int status_ = 0;
};

inline void in_child(const std::function<void()>& body) { Child(body).join(); }

struct User {
  uid_t uid;
  gid_t gid;
  std::vector<gid_t> groups;
};

// For a Child of root: gives up root for good. The numbers need no accounts.
void become(const User& user);

// A value-initialised T that later children share with the test.
template <typename T>
class Shared {
 public:
  Shared() {
    void* memory =
        mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    value_ = new (memory) T();
  }
  ~Shared() { munmap(value_, sizeof(T)); }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  T* value_;
};

// Something that happens once, in any thread or process of the test.
class Event {
 public:
  void set() const { *happened_ = true; }
  bool is_set() const { return *happened_; }
  void wait() const {
    wait_until([this] { return is_set(); });
  }
  // Throws if `setter` ends without setting it.
  void wait(Child& setter) const;

 private:
  Shared<std::atomic<bool>> happened_;
};

}  // namespace arckfs_test
