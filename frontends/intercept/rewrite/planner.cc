// Decides what to displace at each of libc's system calls.
//
// Only functions that hold the bytes of a syscall are disassembled, each from the start that the
// unwind tables give, so bytes inside another instruction are never taken for one. A site is left
// alone only if its number is certain and unwanted. If any other has no room, there is no plan.
#include <Zydis/Zydis.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "frontends/intercept/rewrite/plan.h"

namespace arckfs_internal::preload {
namespace {

int32_t load_int32(const uint8_t* at) {
  int32_t value = 0;
  std::memcpy(&value, at, sizeof(value));
  return value;
}

struct Decoded {
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;

  [[nodiscard]] bool writes(std::initializer_list<ZydisRegister> registers) const {
    return std::any_of(&operands[0], &operands[instruction.operand_count],
                       [&](const auto& operand) {
                         return operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
                                (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0 &&
                                std::ranges::count(registers, operand.reg.value) != 0;
                       });
  }

  [[nodiscard]] bool branches() const {
    return writes({ZYDIS_REGISTER_RIP}) || instruction.mnemonic == ZYDIS_MNEMONIC_HLT;
  }

  [[nodiscard]] bool movable() const {
    return (instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE) == 0 && !branches() &&
           !writes({ZYDIS_REGISTER_RSP}) && instruction.mnemonic != ZYDIS_MNEMONIC_ENDBR64;
  }
};

// Zydis is loaded here rather than linked, because most processes inherit a plan.
class Disassembler {
 public:
  explicit Disassembler(std::span<const uint8_t> text) : text_(text) {
    void* zydis = dlopen(ARCKFS_ZYDIS_SONAME, RTLD_LAZY);
    const auto find = [zydis](const char* name) {
      void* function = zydis != nullptr ? dlsym(zydis, name) : nullptr;
      if (function == nullptr) cannot_rewrite("cannot load " ARCKFS_ZYDIS_SONAME);
      return function;
    };
    outline_ = reinterpret_cast<decltype(outline_)>(find("ZydisDecoderDecodeInstruction"));
    decode_ = reinterpret_cast<decltype(decode_)>(find("ZydisDecoderDecodeFull"));
    reinterpret_cast<decltype(&ZydisDecoderInit)>(find("ZydisDecoderInit"))(
        &decoder_, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  }

  // Without operands, which is several times as fast.
  [[nodiscard]] ZydisDecodedInstruction outline(uint32_t at) const {
    ZydisDecodedInstruction instruction;
    check(outline_(&decoder_, nullptr, &text_[at], text_.size() - at, &instruction));
    return instruction;
  }

  [[nodiscard]] Decoded decode(uint32_t at) const {
    Decoded decoded;
    check(decode_(&decoder_, &text_[at], text_.size() - at, &decoded.instruction,
                  decoded.operands.data()));
    return decoded;
  }

 private:
  static void check(ZyanStatus status) {
    if (!ZYAN_SUCCESS(status)) cannot_rewrite("libc holds an unknown instruction");
  }

  std::span<const uint8_t> text_;
  ZydisDecoder decoder_{};
  decltype(&ZydisDecoderDecodeInstruction) outline_;
  decltype(&ZydisDecoderDecodeFull) decode_;
};

struct Function {
  uint32_t start;
  uint32_t end;  // Where the next one starts: clone's own unwind entry stops short of its syscall.
  bool returns_from_signal;  // Then `start` is a byte early, and the syscall is rt_sigreturn.
};

Function function_at(const Image& libc, uint32_t offset) {
  struct Entry {
    int32_t start;
    int32_t description;
  };
  const uint8_t* index = libc.unwind_index;
  // Version 1, with a sorted table of 32-bit offsets.
  if (std::memcmp(index, "\x01\x1b\x03\x3b", 4) != 0) cannot_rewrite("libc has no unwind index");
  const std::span entries(reinterpret_cast<const Entry*>(index + 12), load_int32(index + 8));
  const auto start_of = [&](const Entry& entry) {
    return static_cast<uint32_t>(index + entry.start - libc.text.data());
  };
  const auto next = std::ranges::upper_bound(entries, offset, {}, start_of);
  if (next == entries.begin()) cannot_rewrite("libc has code before its first function");
  const uint8_t* link = index + next[-1].description + 4;
  const auto* augmentation = reinterpret_cast<const char*>(link - load_int32(link) + 9);
  return {start_of(next[-1]),
          next == entries.end() ? static_cast<uint32_t>(libc.text.size()) : start_of(*next),
          std::strchr(augmentation, 'S') != nullptr};
}

class Planner {
 public:
  Planner(const Image& libc, const CallSet& calls, Plan& plan)
      : libc_(libc), calls_(calls), plan_(plan), zydis_(libc.text), targets_(libc.text.size()) {}

  void run() {
    mark_far_targets();
    const std::string_view text(reinterpret_cast<char*>(libc_.text.data()), libc_.text.size());
    for (size_t at = text.find(kSyscall); at != std::string_view::npos;) {
      const Function function = function_at(libc_, at);
      if (!function.returns_from_signal) plan_function(function);
      at = text.find(kSyscall, function.end);
    }
    if (plan_.count == 0) cannot_rewrite("libc makes no system calls of its own");
  }

 private:
  void mark(int64_t target) {
    if (static_cast<uint64_t>(target) < targets_.size()) targets_[target] = true;
  }

  // A function's cold part lies elsewhere and jumps back into it. Whatever looks like a long jump
  // counts as one; a false alarm only narrows the choice of what to displace.
  void mark_far_targets() {
    const std::span<const uint8_t> text = libc_.text;
    for (uint32_t at = 1; at + kJumpBytes <= text.size(); ++at) {
      if (text[at] == 0xe9 || (text[at - 1] == 0x0f && (text[at] & 0xf0) == 0x80)) {
        mark(int64_t{at} + kJumpBytes + load_int32(&text[at + 1]));
      }
    }
  }

  // Likewise any constant whose address the function takes counts as a switch's table of offsets,
  // for as long as its entries lead to code. Some may lead to the function's cold part.
  void mark_table_targets(int64_t table, const Function& function) {
    for (int64_t at = table + (libc_.text.data() - libc_.constants.data());
         at >= 0 && at + 4 <= std::ssize(libc_.constants); at += 4) {
      const int64_t target = table + load_int32(&libc_.constants[at]);
      if (target < 0 || target >= std::ssize(libc_.text)) return;
      if (target >= function.start && target < function.end) mark(target);
    }
  }

  // A branch may also lead into an instruction: glibc skips a lock prefix that way.
  [[nodiscard]] bool any_target(uint32_t from, uint32_t until) const {
    const auto end = targets_.begin() + until;
    return std::find(targets_.begin() + from, end, true) != end;
  }

  // Whether the only way to an instruction is through the whole of the one before.
  [[nodiscard]] bool only_follows(size_t index) const {
    return index > 0 && !any_target(starts_[index - 1] + 1, starts_[index] + 1);
  }

  void plan_function(const Function& function) {
    std::vector<size_t> syscalls;
    bool uses_avx = false;
    starts_.clear();
    uint32_t at = function.start;
    while (at < function.end) {
      const ZydisDecodedInstruction instruction = zydis_.outline(at);
      if (instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL) syscalls.push_back(starts_.size());
      starts_.push_back(at);
      at += instruction.length;
      if (instruction.raw.imm[0].is_relative != 0) {
        mark(at + instruction.raw.imm[0].value.s);
      } else if (instruction.mnemonic == ZYDIS_MNEMONIC_LEA && instruction.raw.modrm.mod == 0 &&
                 instruction.raw.modrm.rm == 5) {
        mark(at + instruction.raw.disp.value);
        mark_table_targets(at + instruction.raw.disp.value, function);
      }
      uses_avx |= instruction.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    }
    starts_.push_back(at);
    plan_.wide_vectors |= uses_avx && !syscalls.empty();

    for (const size_t syscall : syscalls) {
      const std::optional<uint64_t> number = number_at(syscall);
      if (number && (*number >= calls_.size() || !calls_[*number])) continue;
      const std::optional<Site> site = find_room(syscall);
      if (!site) cannot_rewrite("one of libc's leaves no room for a jump");
      if (plan_.count == plan_.room.size()) cannot_rewrite("libc has too many");
      plan_.room[plan_.count++] = *site;
      taken_until_ = site->end();
    }
  }

  // The call's number, if the only way to it loads a constant.
  [[nodiscard]] std::optional<uint64_t> number_at(size_t index) const {
    for (; only_follows(index); --index) {
      const Decoded earlier = zydis_.decode(starts_[index - 1]);
      if (earlier.branches()) break;
      if (earlier.writes({ZYDIS_REGISTER_AL, ZYDIS_REGISTER_AH, ZYDIS_REGISTER_AX})) break;
      if (!earlier.writes({ZYDIS_REGISTER_EAX, ZYDIS_REGISTER_RAX})) continue;
      if (earlier.instruction.mnemonic != ZYDIS_MNEMONIC_MOV ||
          earlier.operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        break;
      }
      return earlier.operands[1].imm.value.u;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Site> find_room(size_t syscall) const {
    const uint32_t at = starts_[syscall];
    size_t first = syscall;
    while (at - starts_[first] < kJumpBytes && only_follows(first) &&
           starts_[first - 1] >= taken_until_ && at - starts_[first - 1] <= kMostDisplaced &&
           zydis_.decode(starts_[first - 1]).movable()) {
      --first;
    }
    const auto before = static_cast<uint8_t>(at - starts_[first]);
    if (before >= kJumpBytes) return Site{at, before, 0};

    size_t end = syscall + 1;
    for (; starts_[end] - starts_[first] < kJumpBytes; ++end) {
      if (end + 1 == starts_.size() || any_target(starts_[end], starts_[end + 1]) ||
          starts_[end + 1] - at > kMostDisplaced || !zydis_.decode(starts_[end]).movable()) {
        return std::nullopt;
      }
    }
    return Site{at, before, static_cast<uint8_t>(starts_[end] - at)};
  }

  const Image& libc_;
  const CallSet& calls_;
  Plan& plan_;
  Disassembler zydis_;
  std::vector<bool> targets_;     // For each byte, whether a branch may lead there.
  std::vector<uint32_t> starts_;  // Of the present function's instructions, and then its end.
  uint32_t taken_until_ = 0;
};

}  // namespace

void make_plan(const Image& libc, const CallSet& calls, Plan& plan) {
  plan.wide_vectors = false;
  plan.count = 0;
  Planner(libc, calls, plan).run();
  plan.code = code_at_sites(libc, plan);
}

}  // namespace arckfs_internal::preload
