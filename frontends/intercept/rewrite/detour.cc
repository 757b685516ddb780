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

// Processors fetch a line of code at once.
bool is_in_one_line(uintptr_t site, size_t bytes) {
  return site % kCacheLineBytes + bytes <= kCacheLineBytes;
}

bool can_take_over(uintptr_t site, const SiteCode& code) {
  return code[2] == 0x48 && code[3] == 0x3d && is_in_one_line(site, code.size());
}

uint32_t operand_at(const SiteCode& code, size_t index) {
  uint32_t operand = 0;
  std::memcpy(&operand, &code[index], sizeof(operand));
  return operand;
}

// No instruction here changes a flag.
void put_call(Assembler& out, uintptr_t site, uintptr_t stub, const Diversion& diversion) {
  const auto to_hook = [&] {
    out.put_relative({0x48, 0x8d, 0x0d}, site + 2);                // lea next(%rip), %rcx
    out.put_relative({0xff, 0x25}, stub + offsetof(Stub, entry));  // jmp *entry(%rip)
  };
  const auto to_kernel = [&] {
    out.put({0x0f, 0x05});
    out.put_relative({kJumpCode}, site + 2);
  };
  out.put({0x8d, 0x88}, -static_cast<uint32_t>(diversion.number));  // lea -number(%rax), %ecx
  uint8_t* const if_equal = out.put_forward(0xe3);                  // jrcxz
  diversion.all_but ? to_hook() : to_kernel();
  out.land(if_equal);
  diversion.all_but ? to_kernel() : to_hook();
}

}  // namespace

std::optional<StubRange> range_for_stub(uintptr_t site, const SiteCode& code) {
  constexpr intptr_t kReach = INT32_MAX - 4096;
  if (code[0] != 0x0f || code[1] != 0x05 || !is_in_one_line(site, 2)) return std::nullopt;
  intptr_t first = static_cast<intptr_t>(site) - kReach;
  intptr_t last = static_cast<intptr_t>(site) + kReach;
  if (!can_take_over(site, code)) {
    // A pun must not rest on bytes that may be rewritten in their turn.
    if (std::ranges::count(&code[2], &code[5], 0x0f) != 0 &&
        std::ranges::count(&code[3], &code[6], 0x05) != 0) {
      return std::nullopt;
    }
    const intptr_t lowest =
        static_cast<intptr_t>(site) + 5 + static_cast<int32_t>(operand_at(code, 1) & ~0xffU);
    first = std::max(first, lowest);
    last = std::min(last, lowest + 0xff);
  }
  first = std::max<intptr_t>(first, kLowestStub);
  last = std::min<intptr_t>(last, kHighestStub);
  if (first > last) return std::nullopt;
  return StubRange{static_cast<uintptr_t>(first), static_cast<uintptr_t>(last)};
}

Detour make_detour(uintptr_t site, const SiteCode& code, uintptr_t stub,
                   const Diversion& diversion) {
  Detour detour{{{}, 0, site, diversion.entry}, code, 2};
  Assembler at_site(detour.code.data(), site);
  Assembler out(detour.stub.code.data(), stub);
  if (can_take_over(site, code)) {
    // `test %rdi, %rcx` clears the carry flag. Its last byte, where the cmp was, is `stc`.
    at_site.put({0x48, 0x85, 0xf9});
    detour.changed_bytes = code.size();
    uint8_t* const if_resuming = out.put_forward(0x72);  // jc
    put_call(out, site, stub, diversion);
    out.land(if_resuming);
    detour.stub.resumes = out.size();
    out.put({0x48, 0x3d}, operand_at(code, 4));
    out.put_relative({kJumpCode}, site + code.size());
  } else {
    out.put({0x66, 0x90});
    put_call(out, site, stub, diversion);
    detour.stub.resumes = out.size();
  }
  at_site.put_relative({kJumpCode}, stub);
  return detour;
}

}  // namespace arckfs_internal::preload
