#include "frontends/intercept/loader/debugger.h"

#include <link.h>

#include <utility>

#include "frontends/intercept/base/system.h"

namespace arckfs_internal::preload {
namespace {

constexpr int kVersionWithNextList = 2;

constinit link_map listed_program{};
constinit r_debug_extended programs_list{};
// Where the program's ld.so will say that its list is. Null once it has.
constinit r_debug_extended* const* awaited_list = nullptr;

r_debug_extended* own_list() {
  const Elf64_Dyn* entry = _DYNAMIC;
  while (entry->d_tag != DT_NULL && entry->d_tag != DT_DEBUG) ++entry;
  return from_word<r_debug_extended*>(to_word(entry->d_un.d_ptr));
}

// A debugger has a breakpoint in this function of ld.so's, and reads the lists again there.
void announce_change() { from_word<void (*)()>(to_word(own_list()->base.r_brk))(); }

}  // namespace

void show_program_to_debugger(const char* path, const frontends::Program& program,
                              const MappedImage& image) {
  r_debug_extended* const first = own_list();
  if (first == nullptr) return;
  listed_program.l_addr = image.bias;
  listed_program.l_name = const_cast<char*>(path);
  listed_program.l_ld = from_word<Elf64_Dyn*>(program.dynamic != 0 ? image.at(program.dynamic) : 0);
  programs_list.base = first->base;
  programs_list.base.r_version = kVersionWithNextList;
  programs_list.base.r_map = &listed_program;
  first->r_next = &programs_list;
  first->base.r_version = kVersionWithNextList;
  if (program.debug_word != 0 && !program.interpreter.empty()) {
    awaited_list = from_word<r_debug_extended* const*>(image.at(program.debug_word));
  }
  announce_change();
}

void show_libraries_to_debugger() {
  if (awaited_list == nullptr || *awaited_list == nullptr) return;
  programs_list.r_next = *std::exchange(awaited_list, nullptr);
}

}  // namespace arckfs_internal::preload
