#include "frontends/intercept/rewrite/detour.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>

namespace arckfs_internal::preload {
namespace {

constexpr uintptr_t kCacheLineBytes = 64;
constexpr uintptr_t kLowestStub = 1 << 20;
constexpr uintptr_t kHighestStub = (uintptr_t{1} << 47) - kLowestStub;
constexpr uint8_t kJumpCode = 0xe9;

// Writes instructions that will run at `address`.
class Assembler {
 public:
  Assembler(uint8_t* to, uintptr_t address) : start_(to), next_(to), address_(address) {}

  void put(std::initializer_list<uint8_t> bytes) { next_ = std::ranges::copy(bytes, next_).out; }
  void put(std::initializer_list<uint8_t> opcode, uint32_t operand) {
    put(opcode);
    std::memcpy(next_, &operand, sizeof(operand));
    next_ += sizeof(operand);
  }
  void put_relative(std::initializer_list<uint8_t> opcode, uintptr_t target) {
    put(opcode, target - (address_ + size() + opcode.size() + sizeof(uint32_t)));
  }
  // A short jump, for land() to complete.
  uint8_t* put_forward(uint8_t opcode) {
    put({opcode, 0});
    return next_;
  }
  void land(uint8_t* jump) { jump[-1] = next_ - jump; }
  [[nodiscard]] size_t size() const { return next_ - start_; }

 private:
  uint8_t* start_;
  uint8_t* next_;
  uintptr_t address_;
};

// The bytes that a method changes, counted from the syscall.
struct Extent {
  int first;
  int end;
};

Extent changed_by(Method method) {
  return method == Method::kTakeover ? Extent{0, 8}
         : method == Method::kPun    ? Extent{0, 2}
                                     : Extent{-5, 0};
}

uint32_t operand_at(const HotSite& site, int index) {
  uint32_t operand = 0;
  std::memcpy(&operand, &site[index], sizeof(operand));
  return operand;
}

// Whether any of the bytes from `first` to `last` is one of those.
bool has_any(const HotSite& site, int first, int last, std::initializer_list<uint8_t> bytes) {
  const uint8_t* const end = &site[last] + 1;
  return std::find_first_of(&site[first], end, bytes.begin(), bytes.end()) != end;
}

// Code cannot be decoded backwards. So this also refuses whatever could be the end of a longer
// instruction: after a prefix that selects %r8, an lea, or an opcode with a wide constant.
bool follows_its_number(const HotSite& site) {
  const auto selects_r8 = [&](int index) { return (site[index] & 0xf1) == 0x41; };
  return site[-5] == 0xb8 && operand_at(site, -4) == static_cast<uint32_t>(site.number) &&
         !selects_r8(-6) && !selects_r8(-7) && site[-6] != 0x8d &&
         !has_any(site, -8, -7, {0x69, 0x81, 0xc7, 0xf7});
}

// A pun rests on bytes that it does not own. So those must not be a debugger's breakpoint, nor be
// changed later for another site.
bool suits(const HotSite& site, Method method) {
  switch (method) {
    case Method::kTakeover:
      return site[2] == 0x48 && site[3] == 0x3d;
    case Method::kPun:
      return site[2] != 0xcc && !(has_any(site, 2, 4, {0x0f}) && has_any(site, 3, 5, {0x05}));
    default:
      return follows_its_number(site) && !has_any(site, -9, -7, {kJumpCode});
  }
}

// No instruction here changes a flag.
void put_call(Assembler& out, Stub& made, uintptr_t stub, const Diversion& diversion) {
  const uintptr_t site = made.site;
  made.call_start = out.size();
  const auto to_hook = [&] {
    out.put_relative({0x48, 0x8d, 0x0d}, site + 2);                // lea next(%rip), %rcx
    out.put_relative({0xff, 0x25}, stub + offsetof(Stub, entry));  // jmp *entry(%rip)
  };
  const auto to_kernel = [&] {
    out.put({0x0f, 0x05});
    made.after_own_call = out.size();
    out.put_relative({kJumpCode}, site + 2);
  };
  out.put({0x8d, 0x88}, -static_cast<uint32_t>(diversion.number));  // lea -number(%rax), %ecx
  uint8_t* const if_equal = out.put_forward(0xe3);                  // jrcxz
  diversion.all_but ? to_hook() : to_kernel();
  out.land(if_equal);
  diversion.all_but ? to_kernel() : to_hook();
  made.call_end = out.size();
}

}  // namespace

// To repeat a takeover's cmp does no harm.
uintptr_t Stub::place_at_site(size_t offset, bool carry_flag) const {
  if (offset < call_start && method == Method::kLeadIn) return site + changed_by(method).first;
  const bool resumes = offset < call_start ? carry_flag : offset >= call_end;
  return resumes || offset == after_own_call ? site + 2 : site;
}

std::optional<StubRange> range_for_stub(const HotSite& site, Method method) {
  constexpr intptr_t kReach = INT32_MAX - 4096;
  const Extent changed = changed_by(method);
  // Processors fetch a line of code at once.
  if (site[0] != 0x0f || site[1] != 0x05 || !suits(site, method) ||
      (site.address + changed.first) / kCacheLineBytes !=
          (site.address + changed.end - 1) / kCacheLineBytes) {
    return std::nullopt;
  }
  const auto address = static_cast<intptr_t>(site.address);
  intptr_t first = std::max<intptr_t>(address - kReach, kLowestStub);
  intptr_t last = std::min<intptr_t>(address + kReach, kHighestStub);
  if (method == Method::kPun) {
    const intptr_t lowest = address + 5 + static_cast<int32_t>(operand_at(site, 1) & ~0xffU);
    first = std::max(first, lowest);
    last = std::min(last, lowest + 0xff);
  }
  if (first > last) return std::nullopt;
  return StubRange{static_cast<uintptr_t>(first), static_cast<uintptr_t>(last)};
}

Detour make_detour(const HotSite& site, Method method, uintptr_t stub, const Diversion& diversion) {
  Detour detour{{{}, method, 0, 0, 0, site.address, diversion.entry}, 0, 0};
  const int first = changed_by(method).first;
  auto code = site.code;
  Assembler at_site(&code[HotSite::kBytesBefore + first], site.address + first);
  Assembler out(detour.stub.code.data(), stub);
  uint8_t* if_resuming = nullptr;
  if (method == Method::kTakeover) {
    // `test %rdi, %rcx` clears the carry flag. Its last byte, where the cmp was, is `stc`.
    at_site.put({0x48, 0x85, 0xf9});
    if_resuming = out.put_forward(0x72);  // jc
  }
  if (method == Method::kLeadIn) out.put({0xb8}, site.number);
  at_site.put_relative({kJumpCode}, stub);
  put_call(out, detour.stub, stub, diversion);
  if (if_resuming != nullptr) {
    out.land(if_resuming);
    out.put({0x48, 0x3d}, operand_at(site, 4));
    out.put_relative({kJumpCode}, site.address + changed_by(method).end);
  }

  const uintptr_t line_end = ((site.address + first) | (kCacheLineBytes - 1)) + 1;
  detour.word_address = std::min(site.address + first, line_end - sizeof(detour.word));
  std::memcpy(&detour.word, &code[detour.word_address - site.address + HotSite::kBytesBefore],
              sizeof(detour.word));
  return detour;
}

}  // namespace arckfs_internal::preload
