#include "frontends/common/program.h"

#include <linux/limits.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <string_view>

namespace arckfs_internal::frontends {
namespace {

// Linux's limit.
constexpr size_t kMostHeaders = 65536 / sizeof(Elf64_Phdr);
// The most that is looked at of a program's notes, dynamic entries and names of sections.
constexpr uint64_t kMostNotes = 64;
constexpr uint64_t kMostDynamicEntries = 4096;
constexpr uint64_t kMostTextBytes = 65536;

// Reads through a block, since the parts of interest lie close together.
class ElfFile {
 public:
  ElfFile(const ReadAt& read, uint64_t bytes) : read_(read), bytes_(bytes) {}

  [[nodiscard]] bool holds(uint64_t offset, uint64_t bytes) const {
    return offset <= bytes_ && bytes <= bytes_ - offset;
  }

  // Stops at the end of the file.
  std::string bytes_at(uint64_t offset, uint64_t most) {
    std::string out;
    while (out.size() < most) {
      const std::string_view part = rest_of_block(offset + out.size());
      if (part.empty()) break;
      out += part.substr(0, most - out.size());
    }
    return out;
  }

  // Up to a NUL.
  std::string text_at(uint64_t offset) {
    std::string out;
    while (out.size() < kMostTextBytes) {
      const std::string_view part = rest_of_block(offset + out.size());
      const size_t end = part.find('\0');
      out += part.substr(0, end);
      if (part.empty() || end != part.npos) break;
    }
    return out;
  }

  template <typename T>
  std::optional<T> get(uint64_t offset) {
    const std::string bytes = bytes_at(offset, sizeof(T));
    if (bytes.size() != sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, bytes.data(), sizeof(value));
    return value;
  }

 private:
  static constexpr uint64_t kBlockBytes = 4096;

  std::string_view rest_of_block(uint64_t offset) {
    if (offset >= bytes_) return {};
    if (const uint64_t start = offset & -kBlockBytes; start != start_) {
      block_.resize(kBlockBytes);
      block_.resize(std::max(read_(block_, start), 0L));
      start_ = start;
    }
    return std::string_view(block_).substr(std::min(offset - start_, block_.size()));
  }

  const ReadAt& read_;
  uint64_t bytes_;
  uint64_t start_ = UINT64_MAX;
  std::string block_;
};

bool add_segment(const ElfFile& file, const Elf64_Phdr& segment, Program& program) {
  constexpr uint64_t kLargestAlignment = uint64_t{1} << 30;
  if (segment.p_filesz > segment.p_memsz) return false;
  if (segment.p_memsz == 0) return true;
  const uint64_t lowest = program.segments.empty() ? 0 : program.segments.back().p_vaddr;
  if (segment.p_vaddr < lowest || segment.p_vaddr >= Program::kAddressLimit ||
      segment.p_memsz >= Program::kAddressLimit - segment.p_vaddr) {
    return false;
  }
  if (segment.p_filesz != 0 && (!file.holds(segment.p_offset, segment.p_filesz) ||
                                (segment.p_vaddr - segment.p_offset) % Program::kPageBytes != 0)) {
    return false;
  }
  if (std::has_single_bit(segment.p_align) && segment.p_align <= kLargestAlignment) {
    program.alignment = std::max(program.alignment, segment.p_align);
  }
  program.segments.push_back(segment);
  return true;
}

// Where the file has the bytes that are loaded at that address.
std::optional<uint64_t> offset_of(const Program& program, uint64_t address, uint64_t bytes) {
  for (const Elf64_Phdr& segment : program.segments) {
    const uint64_t distance = address - segment.p_vaddr;
    if (distance < segment.p_filesz && bytes <= segment.p_filesz - distance) {
      return segment.p_offset + distance;
    }
  }
  return std::nullopt;
}

bool read_interpreter(ElfFile& file, const Elf64_Phdr& segment, Program& program) {
  if (segment.p_filesz < 2 || segment.p_filesz > PATH_MAX) return false;
  const std::string path = file.bytes_at(segment.p_offset, segment.p_filesz);
  if (path.size() != segment.p_filesz || path.back() != '\0') return false;
  program.interpreter = path.substr(0, path.find('\0'));
  return !program.interpreter.empty();
}

// What is wrong here is for ld.so to find.
void read_dynamic(ElfFile& file, uint64_t address, Program& program) {
  std::vector<Elf64_Dyn> named;
  std::optional<uint64_t> names;
  for (uint64_t index = 0; index < kMostDynamicEntries; ++index) {
    const uint64_t at = address + index * sizeof(Elf64_Dyn);
    const std::optional<uint64_t> offset = offset_of(program, at, sizeof(Elf64_Dyn));
    const std::optional<Elf64_Dyn> entry = offset ? file.get<Elf64_Dyn>(*offset) : std::nullopt;
    if (!entry || entry->d_tag == DT_NULL) break;
    program.dynamic = address;
    if (entry->d_tag == DT_DEBUG) program.debug_word = at + offsetof(Elf64_Dyn, d_un);
    if (entry->d_tag == DT_STRTAB) names = offset_of(program, entry->d_un.d_ptr, 1);
    if (entry->d_tag == DT_NEEDED || entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH) {
      named.push_back(*entry);
    }
  }
  uint64_t total = 0;
  for (const Elf64_Dyn& entry : named) {
    if (!names || total > kMostTextBytes) return;
    std::string text = file.text_at(*names + entry.d_un.d_val);
    total += text.size();
    if (entry.d_tag != DT_NEEDED || text.find('/') != text.npos) {
      program.library_paths.push_back(std::move(text));
    }
  }
}

bool has_go_note(ElfFile& file, const Elf64_Phdr& segment) {
  struct Note {
    Elf64_Nhdr header;
    std::array<char, 4> name;
  };
  const uint64_t alignment = segment.p_align == 8 ? 8 : 4;
  const auto padded = [&](uint64_t bytes) { return (bytes + alignment - 1) & -alignment; };
  for (uint64_t at = 0, count = 0; count < kMostNotes && at < segment.p_filesz; ++count) {
    const std::optional<Note> note = file.get<Note>(segment.p_offset + at);
    if (!note) break;
    if (note->name == std::array{'G', 'o', '\0', '\0'}) return true;
    at = padded(padded(at + sizeof(Elf64_Nhdr) + note->header.n_namesz) + note->header.n_descsz);
  }
  return false;
}

// A Go program that is linked with no build ID has no note.
bool has_go_section(ElfFile& file, const Elf64_Ehdr& header) {
  const std::optional<Elf64_Shdr> names =
      file.get<Elf64_Shdr>(header.e_shoff + header.e_shstrndx * sizeof(Elf64_Shdr));
  if (header.e_shstrndx == SHN_UNDEF || !names) return false;
  const std::string text =
      file.bytes_at(names->sh_offset, std::min(names->sh_size, kMostTextBytes));
  return text.find(".go.buildinfo") != text.npos;
}

bool read_headers(ElfFile& file, const Elf64_Ehdr& header, Program& program) {
  if (header.e_phentsize != sizeof(Elf64_Phdr) || header.e_phnum > kMostHeaders) return false;
  const size_t bytes = header.e_phnum * sizeof(Elf64_Phdr);
  const std::string table = file.bytes_at(header.e_phoff, bytes);
  if (bytes == 0 || table.size() != bytes) return false;
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  std::memcpy(segments.data(), table.data(), bytes);

  std::optional<uint64_t> dynamic;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && !add_segment(file, segment, program)) return false;
    if (segment.p_type == PT_INTERP && program.interpreter.empty() &&
        !read_interpreter(file, segment, program)) {
      return false;
    }
    if (segment.p_type == PT_NOTE) program.is_go = program.is_go || has_go_note(file, segment);
    if (segment.p_type == PT_DYNAMIC) dynamic = segment.p_vaddr;
    if (segment.p_type == PT_GNU_STACK) program.runs_stack = (segment.p_flags & PF_X) != 0;
  }
  for (const Elf64_Phdr& segment : program.segments) {
    const uint64_t distance = header.e_phoff - segment.p_offset;
    if (distance < segment.p_filesz) program.headers = segment.p_vaddr + distance;
  }
  if (dynamic) read_dynamic(file, *dynamic, program);
  return !program.segments.empty();
}

}  // namespace

Format read_program(const ReadAt& read, uint64_t file_bytes, Program& out) {
  ElfFile file(read, file_bytes);
  const std::optional<Elf64_Ehdr> header = file.get<Elf64_Ehdr>(0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return Format::kUnknown;
  if (header->e_machine != EM_X86_64 || header->e_ident[EI_CLASS] == ELFCLASS32) {
    return Format::kOtherMachine;
  }
  out = {};
  out.can_move = header->e_type == ET_DYN;
  out.entry = header->e_entry;
  out.header_count = header->e_phnum;
  if ((header->e_type != ET_EXEC && !out.can_move) || out.entry >= Program::kAddressLimit ||
      !read_headers(file, *header, out)) {
    return Format::kUnknown;
  }
  out.is_go = out.is_go || (out.takes_preload() && has_go_section(file, *header));
  return Format::kProgram;
}

}  // namespace arckfs_internal::frontends
