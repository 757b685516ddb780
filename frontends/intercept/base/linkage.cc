// dlsym() can search libc alone only after dlopen(), which this early would initialise libc without
// its arguments. So libc's hash table is searched here.
#include "frontends/intercept/base/linkage.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>
#include <string_view>

#include "frontends/intercept/base/system.h"

extern "C" const Elf64_Ehdr __ehdr_start;  // This library's, from the linker.

namespace arckfs_internal::preload {
namespace {

// glibc has already added the load address to most entries that are addresses.
template <typename T>
T dynamic_entry(const link_map& object, Elf64_Sxword tag) {
  const Elf64_Dyn* entry = object.l_ld;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return from_word<T>(entry->d_tag == tag ? to_word(entry->d_un.d_val) : 0);
}

std::string_view symbol_name(const link_map& object, size_t index) {
  return dynamic_entry<const char*>(object, DT_STRTAB) +
         dynamic_entry<const Elf64_Sym*>(object, DT_SYMTAB)[index].st_name;
}

// The default version of the object's symbol, or null.
const Elf64_Sym* find_symbol(const link_map& object, std::string_view name) {
  struct HashTable {
    uint32_t buckets;
    uint32_t first_symbol;
    uint32_t filter_words;
    uint32_t filter_shift;
  };
  constexpr Elf64_Versym kHidden = 0x8000;
  const auto* table = dynamic_entry<const HashTable*>(object, DT_GNU_HASH);
  const auto* versions = dynamic_entry<const Elf64_Versym*>(object, DT_VERSYM);
  if (table == nullptr || versions == nullptr) return nullptr;
  const uint32_t* buckets = reinterpret_cast<const uint32_t*>(table + 1) + 2 * table->filter_words;
  const uint32_t* chains = buckets + table->buckets - table->first_symbol;
  uint32_t hash = 5381;
  for (const unsigned char byte : name) hash = hash * 33 + byte;
  for (uint32_t index = buckets[hash % table->buckets]; index != 0; ++index) {
    if ((versions[index] & kHidden) == 0 && symbol_name(object, index) == name) {
      return &dynamic_entry<const Elf64_Sym*>(object, DT_SYMTAB)[index];
    }
    if ((chains[index] & 1) != 0) break;
  }
  return nullptr;
}

void bind_each(const link_map& own, const link_map& libc, Elf64_Sxword table, Elf64_Sxword bytes) {
  for (const Elf64_Rela& relocation :
       std::span(dynamic_entry<const Elf64_Rela*>(own, table),
                 dynamic_entry<size_t>(own, bytes) / sizeof(Elf64_Rela))) {
    const auto kind = ELF64_R_TYPE(relocation.r_info);
    if (kind != R_X86_64_JUMP_SLOT && kind != R_X86_64_GLOB_DAT) continue;
    const Elf64_Sym* symbol = find_symbol(libc, symbol_name(own, ELF64_R_SYM(relocation.r_info)));
    if (symbol == nullptr) continue;
    long& slot = *from_word<long*>(to_word(own.l_addr + relocation.r_offset));
    const long address = to_word(libc.l_addr + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) slot = address;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) slot = from_word<long (*)()>(address)();
  }
}

// The pages that the loader made read-only once it had relocated them.
void protect_relocated_pages(const link_map& own, int protection) {
  constexpr Elf64_Addr kPageMask = ~Elf64_Addr{4095};
  const auto* segments =
      from_word<const Elf64_Phdr*>(to_word(&__ehdr_start) + __ehdr_start.e_phoff);
  for (const Elf64_Phdr& segment : std::span(segments, __ehdr_start.e_phnum)) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const Elf64_Addr start = (own.l_addr + segment.p_vaddr) & kPageMask;
    const Elf64_Addr end = (own.l_addr + segment.p_vaddr + segment.p_memsz) & kPageMask;
    if (kernel(SYS_mprotect, start, end - start, protection) < 0) {
      give_up("cannot start", "mprotect() refuses to change the preload's own pages");
    }
  }
}

const link_map* libc_link_map() {
  dl_find_object libc{};
  return _dl_find_object(const_cast<char*>(gnu_get_libc_version()), &libc) == 0 ? libc.dlfo_link_map
                                                                                : nullptr;
}

}  // namespace

// dladdr() would also search the symbols.
link_map& own_link_map() {
  link_map* object = _r_debug.r_map;
  while (object->l_ld != _DYNAMIC) object = object->l_next;
  return *object;
}

// All that they do is set variables, and they may do it twice.
void run_libc_constructors(int count, char** arguments) {
  using Constructor = void (*)(int, char**, char**);
  const link_map* libc = libc_link_map();
  if (libc == nullptr) return;
  // glibc does not add the load address to this entry.
  const long first = to_word(libc->l_addr) + dynamic_entry<long>(*libc, DT_INIT_ARRAY);
  const size_t bytes = dynamic_entry<size_t>(*libc, DT_INIT_ARRAYSZ);
  for (const Constructor constructor :
       std::span(from_word<const Constructor*>(first), bytes / sizeof(Constructor))) {
    constructor(count, arguments, environ);
  }
}

void bind_to_libc() {
  const link_map* libc = libc_link_map();
  if (libc == nullptr) return;
  const link_map& own = own_link_map();
  protect_relocated_pages(own, PROT_READ | PROT_WRITE);
  bind_each(own, *libc, DT_RELA, DT_RELASZ);
  bind_each(own, *libc, DT_JMPREL, DT_PLTRELSZ);
  protect_relocated_pages(own, PROT_READ);
}

}  // namespace arckfs_internal::preload
