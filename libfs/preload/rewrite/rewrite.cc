// Gets a plan, from an earlier process's note if it can, and has it carried out.
//
// A note is a seal, then the plan's fields. The seal covers those fields, libc's build ID and the
// set of calls, so a note that passes describes this very code.
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>

#include "libfs/preload/fields.h"
#include "libfs/preload/rewrite/plan.h"

namespace arckfs_internal::preload {
namespace {

uint64_t seal_of(std::string_view fields, const Image& libc, const CallSet& calls) {
  const std::string_view call_bytes(reinterpret_cast<const char*>(&calls), sizeof(calls));
  return fingerprint(fields, fingerprint(call_bytes, fingerprint(libc.build_id)));
}

// A site is one field: its distance from the last, and its two lengths.
constexpr uint64_t kLengths = kMostDisplaced + 1;

std::string write_note(const Image& libc, const CallSet& calls, const Plan& plan) {
  std::string fields;
  write_fields(fields, plan.wide_vectors);
  for (uint32_t last = 0; const Site& site : plan.sites()) {
    write_fields(fields, ((site.syscall - last) * kLengths + site.before) * kLengths + site.after);
    last = site.syscall;
  }
  std::string note;
  write_fields(note, seal_of(fields, libc, calls));
  return note + fields;
}

bool read_note(std::string_view note, const Image& libc, const CallSet& calls, Plan& plan) {
  uint64_t seal = 0;
  if (libc.build_id.empty() || !read_fields(note, seal) || seal != seal_of(note, libc, calls) ||
      !read_fields(note, plan.wide_vectors)) {
    return false;
  }
  plan.count = 0;
  for (uint64_t at = 0, field = 0; plan.count < plan.room.size() && read_fields(note, field);) {
    at += field / kLengths / kLengths;
    if (at + kMostDisplaced > libc.text.size()) return false;
    plan.room[plan.count++] = {static_cast<uint32_t>(at),
                               static_cast<uint8_t>(field / kLengths % kLengths),
                               static_cast<uint8_t>(field % kLengths)};
  }
  return note.empty();
}

// The planner needs dlopen(), which this early would initialise libc without its arguments, and
// which would leave Zydis in the program. So a child plans. It has no exit signal, and goes unseen.
void plan_in_child(const Image& libc, const CallSet& calls, Plan& plan) {
  const long shared = kernel(SYS_mmap, nullptr, sizeof(Plan), PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const long child = shared < 0 ? shared : kernel(SYS_clone, 0, nullptr);
  if (child < 0) cannot_rewrite("cannot start a process to disassemble libc");
  if (child == 0) {
    make_plan(libc, calls, *from_word<Plan*>(shared));
    kernel(SYS_exit_group, 0);
  }
  int status = -1;
  while (kernel(SYS_wait4, child, &status, __WALL, nullptr) == -EINTR) continue;
  if (!WIFEXITED(status)) cannot_rewrite("the disassembler was killed");
  if (status != 0) kernel(SYS_exit_group, WEXITSTATUS(status));  // It has said why.
  plan = *from_word<Plan*>(shared);
  kernel(SYS_munmap, shared, sizeof(Plan));
}

}  // namespace

std::string rewrite_libc(const CallSet& calls, std::string_view earlier_note) {
  const Image libc = find_libc();
  Plan plan;
  const bool inherited = read_note(earlier_note, libc, calls, plan);
  if (!inherited) plan_in_child(libc, calls, plan);
  patch(libc, plan);
  return inherited ? std::string(earlier_note) : write_note(libc, calls, plan);
}

}  // namespace arckfs_internal::preload
