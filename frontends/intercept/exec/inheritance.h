// Carries open files, record locks and the working directory across exec. Inside a Section.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontends/intercept/dispatch/real_descriptors.h"
#include "frontends/intercept/exec/environment.h"
#include "frontends/intercept/process/open_file.h"

namespace arckfs_internal::preload {

struct Inheritance {
  struct Record {
    int holder;
    Identity stand_in;
    FileRef file;  // Empty for the record locks.
    arckfs_ticket ticket;
  };

  // For the new program's environment. Empty if there is nothing to carry.
  [[nodiscard]] std::string text() const;
  // Makes the descriptors real, and leaves out those that then are. The new program would pass
  // their tickets on to all its children, and the keeper would keep their locks after it had closed
  // them.
  void move_to_mount();
  // Undoes bequeath(), after an exec that failed. A move cannot be undone, and need not be.
  void withdraw();

  std::vector<Record> records;
  std::vector<FileRef> closing;  // The files whose record locks end if the exec succeeds.
  int keeper = -1;               // A descriptor that must survive the exec.
};

// What an exec needs until it is made. A vfork child leaves it for its parent to free.
struct Departure {
  Inheritance inheritance;
  Environment environment;
};

// Readies the stand-ins for an exec, and describes what survives it. Returns 0 or a negative errno.
int bequeath(Inheritance& out);

// Takes up as much of `text` as still describes this process: in the pool, or else in the mount.
void inherit(std::string_view text);

// In place of that, for a process that goes on without the preload, and never attaches.
void inherit_through_mount(std::string_view text);

}  // namespace arckfs_internal::preload
