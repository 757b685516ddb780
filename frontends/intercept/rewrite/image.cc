// Finds the parts of the loaded libc that the rewriter reads and changes.
#include <gnu/libc-version.h>
#include <link.h>

#include "frontends/intercept/rewrite/plan.h"

extern "C" const Elf64_Ehdr __ehdr_start;  // This library's, from the linker.

namespace arckfs_internal::preload {
namespace {

std::string_view find_build_id(std::span<const uint8_t> notes, size_t alignment) {
  const auto padded = [alignment](size_t bytes) { return (bytes + alignment - 1) & -alignment; };
  for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
    const auto* note = reinterpret_cast<const Elf64_Nhdr*>(&notes[at]);
    const size_t content = padded(at + sizeof(Elf64_Nhdr) + note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID) {
      return {reinterpret_cast<const char*>(notes.data() + content), note->n_descsz};
    }
    at = padded(content + note->n_descsz);
  }
  return {};
}

int visit_object(dl_phdr_info* object, size_t /*size*/, void* result) {
  // Unlike the address of a function, this string cannot be in the program's PLT.
  const uintptr_t version = to_word(gnu_get_libc_version());
  Image image;
  int text_segments = 0;
  for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    const std::span bytes(from_word<uint8_t*>(to_word(start)), segment.p_memsz);
    if (segment.p_type == PT_LOAD) {
      if (version - start < bytes.size()) image.constants = bytes;
      if ((segment.p_flags & PF_X) != 0) {
        image.text = bytes;
        ++text_segments;
      }
    } else if (segment.p_type == PT_GNU_EH_FRAME) {
      image.unwind_index = bytes.data();
    } else if (segment.p_type == PT_NOTE && image.build_id.empty()) {
      image.build_id = find_build_id(bytes, segment.p_align == 8 ? 8 : 4);
    }
  }
  if (image.constants.empty() || text_segments != 1 || image.unwind_index == nullptr) return 0;
  *static_cast<Image*>(result) = image;
  return 1;
}

}  // namespace

std::string_view own_build_id() {
  // The notes follow the header, in the first segment.
  const long base = to_word(&__ehdr_start);
  const auto* const segments = from_word<const Elf64_Phdr*>(base + to_word(__ehdr_start.e_phoff));
  for (const Elf64_Phdr& segment : std::span(segments, __ehdr_start.e_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const std::span notes(from_word<const uint8_t*>(base + to_word(segment.p_offset)),
                          segment.p_filesz);
    const std::string_view id = find_build_id(notes, segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return id;
  }
  return {};
}

Image find_libc() {
  Image image;
  dl_iterate_phdr(visit_object, &image);
  return image;
}

}  // namespace arckfs_internal::preload
