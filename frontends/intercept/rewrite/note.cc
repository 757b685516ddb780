// A plan as text, which one process hands down to the next.
//
// A note is a seal, then the plan's fields. The seal covers those fields, the set of calls, and the
// build IDs of libc and of the planner. It catches accidents only, so the sites are checked as
// well.
#include "frontends/common/fields.h"
#include "frontends/intercept/rewrite/plan.h"

namespace arckfs_internal::preload {
namespace {

uint64_t seal_of(std::string_view fields, const Image& libc, const CallSet& calls) {
  const std::string_view call_bytes(reinterpret_cast<const char*>(&calls), sizeof(calls));
  const uint64_t builds =
      frontends::fingerprint(libc.build_id, frontends::fingerprint(own_build_id()));
  return frontends::fingerprint(fields, frontends::fingerprint(call_bytes, builds));
}

// A site is one field: its distance from the last, and its two lengths.
constexpr uint64_t kLengths = kMostDisplaced + 1;

// Whether a jump fits in the site, and the site in what is left of libc's code.
bool fits(const Site& site, uint32_t taken_until, const Image& libc) {
  return site.before + site.after >= int{kJumpBytes} && site.after != 1 &&
         site.syscall >= taken_until + site.before && site.end() <= libc.text.size();
}

}  // namespace

std::string write_note(const Image& libc, const CallSet& calls, const Plan& plan) {
  std::string fields;
  frontends::write_fields(fields, plan.wide_vectors, plan.code);
  for (uint32_t last = 0; const Site& site : plan.sites()) {
    frontends::write_fields(
        fields, ((site.syscall - last) * kLengths + site.before) * kLengths + site.after);
    last = site.syscall;
  }
  std::string note;
  frontends::write_fields(note, seal_of(fields, libc, calls));
  return note + fields;
}

bool read_note(std::string_view note, const Image& libc, const CallSet& calls, Plan& plan) {
  uint64_t seal = 0;
  if (libc.build_id.empty() || !frontends::read_fields(note, seal) ||
      seal != seal_of(note, libc, calls) ||
      !frontends::read_fields(note, plan.wide_vectors, plan.code)) {
    return false;
  }
  plan.count = 0;
  uint32_t taken_until = 0;
  for (uint64_t at = 0, field = 0;
       plan.count < plan.room.size() && frontends::read_fields(note, field);) {
    at += field / kLengths / kLengths;
    const Site site{static_cast<uint32_t>(at), static_cast<uint8_t>(field / kLengths % kLengths),
                    static_cast<uint8_t>(field % kLengths)};
    if (at >= libc.text.size() || !fits(site, taken_until, libc)) return false;
    plan.room[plan.count++] = site;
    taken_until = site.end();
  }
  return note.empty() && plan.count > 0;
}

}  // namespace arckfs_internal::preload
