// Carries open files, record locks and the working directory across exec. Inside a Section.
#pragma once

#include <string>
#include <string_view>

#include "frontends/intercept/exec/environment.h"
#include "frontends/intercept/exec/real_descriptors.h"
#include "frontends/intercept/process/open_file.h"

namespace arckfs_internal::preload {

struct Inheritance {
  struct Record {
    int holder;
    Identity stand_in;
    arckfs_ticket ticket;
  };

  // For the new program's environment. Empty if there is nothing to carry. It has no ticket for a
  // descriptor that was replaced, since that program would pass it on to all its children.
  [[nodiscard]] std::string text(const std::vector<Replaced>& replaced = {}) const;
  // Undoes bequeath(), after an exec that failed.
  void withdraw();

  std::vector<Record> records;
  std::vector<FileRef> closing;  // The files whose record locks end if the exec succeeds.
  int keeper = -1;               // A descriptor that must survive the exec.
};

// What an exec needs until it is made. A vfork child leaves it for its parent to free.
struct Departure {
  Inheritance inheritance;
  Environment environment;
  std::vector<Replaced> replaced;
};

// Readies the stand-ins for an exec, and describes what survives it. Returns 0 or a negative errno.
int bequeath(Inheritance& out);

// Takes up as much of `text` as still describes this process.
void inherit(std::string_view text);

// In place of that, for a process that goes on without the preload: makes the descriptors real, and
// leaves the pool. Inherited locks last until the process ends.
void inherit_through_mount(std::string_view text);

}  // namespace arckfs_internal::preload
