// What an ELF file says about how to run it. The file is input: each part is read once and checked,
// and every walk is bounded.
#pragma once

#include <elf.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace arckfs_internal::frontends {

// Reads bytes of a file. Returns how many, or a negative number.
using ReadAt = std::function<long(std::span<char> to, uint64_t offset)>;

// An x86-64 program or ELF interpreter. Addresses are as linked.
struct Program {
  static constexpr uint64_t kPageBytes = 4096;
  // No address is as high as this, so sums of two cannot overflow.
  static constexpr uint64_t kAddressLimit = uint64_t{1} << 47;

  // Whether LD_PRELOAD reaches all its calls: it uses glibc, and its stacks are ordinary ones.
  [[nodiscard]] bool takes_preload() const {
    return interpreter.ends_with("/ld-linux-x86-64.so.2") && !is_go;
  }

  bool can_move = false;
  bool is_go = false;
  bool runs_stack = false;
  uint64_t entry = 0;
  uint64_t alignment = kPageBytes;
  // The loadable ones. There is at least one; they ascend, and lie in the file.
  std::vector<Elf64_Phdr> segments;
  uint16_t header_count = 0;
  // Each is zero, or the start of something that lies in a segment.
  uint64_t headers = 0;
  uint64_t dynamic = 0;
  uint64_t debug_word = 0;  // Where ld.so leaves its list of libraries, for debuggers.

  std::string interpreter;  // Empty if it is linked statically.
  // Its own lists of places for libraries, and the libraries that it names by a path.
  std::vector<std::string> library_paths;
};

enum class Format {
  kProgram,
  kOtherMachine,  // ELF, which the kernel may yet know how to run
  kUnknown,       // not ELF, or malformed
};

// `out` is complete only for kProgram.
Format read_program(const ReadAt& read, uint64_t file_bytes, Program& out);

}  // namespace arckfs_internal::frontends
