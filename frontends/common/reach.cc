// A program's file is input: each part is read once, and every walk is bounded.
#include "frontends/common/reach.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "corestate/base/mapping.h"

namespace arckfs_internal::frontends {
namespace {

// The kernel's limits.
constexpr int kMostInterpreters = 5;
constexpr size_t kFirstLineBytes = 256;
// Of a program's segments, notes or dynamic entries.
constexpr unsigned kMostParts = 256;

class ProgramFile {
 public:
  ProgramFile(int directory, const char* path) {
    if (fstatat(directory, path, &status_, 0) != 0 || !S_ISREG(status_.st_mode)) {
      status_ = {};
      return;
    }
    file_ = Descriptor(openat(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  }

  // Empty unless it is a script.
  [[nodiscard]] std::string interpreter() const {
    std::string line = text_at(0, kFirstLineBytes);
    if (!line.starts_with("#!")) return {};
    line.erase(0, line.find_first_not_of(" \t", 2));
    return line.substr(0, line.find_first_of(" \t\n"));
  }

  // Whether the loader would run in secure mode, and so ignore LD_PRELOAD.
  [[nodiscard]] bool gains_privilege() const {
    struct statfs mount {};
    const bool honoured = fstatfs(file_.get(), &mount) != 0 || (mount.f_flags & ST_NOSUID) == 0;
    const auto has = [&](mode_t bits) { return honoured && (status_.st_mode & bits) == bits; };
    return (has(S_ISUID) ? status_.st_uid : geteuid()) != getuid() ||
           (has(S_ISGID | S_IXGRP) ? status_.st_gid : getegid()) != getgid() ||
           (honoured && getuid() != 0 &&
            fgetxattr(file_.get(), "security.capability", nullptr, 0) > 0);
  }

  [[nodiscard]] std::string_view why_code_is_out_of_reach() const {
    constexpr std::string_view kForeign = "built for another C library";
    Elf64_Ehdr header{};
    if (!read_at(0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64) return kForeign;
    std::string loader;
    Elf64_Phdr dynamic{};
    bool go = false;
    for (unsigned index = 0; index < std::min<unsigned>(header.e_phnum, kMostParts); ++index) {
      Elf64_Phdr segment{};
      if (!read_at(header.e_phoff + index * sizeof(segment), segment)) return {};
      if (segment.p_type == PT_INTERP) loader = text_at(segment.p_offset, kFirstLineBytes);
      if (segment.p_type == PT_DYNAMIC) dynamic = segment;
      if (segment.p_type == PT_NOTE) go = go || has_go_note(segment);
    }
    // The loader itself has no loader, but has a name as a library.
    if (loader.empty()) return has_library_name(dynamic) ? "" : "statically linked";
    if (!loader.ends_with("/ld-linux-x86-64.so.2")) return kForeign;
    return go ? "written in Go" : "";
  }

 private:
  template <typename T>
  bool read_at(uint64_t offset, T& out) const {
    return pread(file_.get(), &out, sizeof(out), static_cast<off_t>(offset)) == sizeof(out);
  }

  [[nodiscard]] std::string text_at(uint64_t offset, size_t most) const {
    std::string text(most, '\0');
    const ssize_t bytes = pread(file_.get(), text.data(), most, static_cast<off_t>(offset));
    text.resize(strnlen(text.data(), std::max<ssize_t>(bytes, 0)));
    return text;
  }

  [[nodiscard]] bool has_go_note(const Elf64_Phdr& segment) const {
    const uint64_t alignment = segment.p_align == 8 ? 8 : 4;
    const auto padded = [&](uint64_t bytes) { return (bytes + alignment - 1) & -alignment; };
    struct {
      Elf64_Nhdr header;
      std::array<char, 4> name;
    } note{};
    uint64_t at = 0;
    for (unsigned left = kMostParts;
         left > 0 && at < segment.p_filesz && read_at(segment.p_offset + at, note); --left) {
      if (note.name == std::array{'G', 'o', '\0', '\0'}) return true;
      at = padded(padded(at + sizeof(note.header) + note.header.n_namesz) + note.header.n_descsz);
    }
    return false;
  }

  [[nodiscard]] bool has_library_name(const Elf64_Phdr& dynamic) const {
    Elf64_Dyn entry{};
    const uint64_t bytes = std::min<uint64_t>(dynamic.p_filesz, kMostParts * sizeof(entry));
    for (uint64_t at = 0; at < bytes && read_at(dynamic.p_offset + at, entry);
         at += sizeof(entry)) {
      if (entry.d_tag == DT_SONAME) return true;
    }
    return false;
  }

  struct stat status_ {};
  Descriptor file_;
};

}  // namespace

std::string_view why_out_of_reach(int directory, const char* path) {
  std::string next = path;
  for (int depth = 0; depth <= kMostInterpreters; ++depth, directory = AT_FDCWD) {
    const ProgramFile program(directory, next.c_str());
    next = program.interpreter();
    if (next.empty())
      return program.gains_privilege() ? "set-ID" : program.why_code_is_out_of_reach();
  }
  return {};
}

}  // namespace arckfs_internal::frontends
