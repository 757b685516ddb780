// Fuzzes what reads a program's bytes: the reader of ELF files, and the rewriter of hot sites.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "corestate/base/result.h"
#include "frontends/common/program.h"
#include "frontends/intercept/rewrite/detour.h"

namespace arckfs_test {
namespace {

namespace frontends = arckfs_internal::frontends;
namespace preload = arckfs_internal::preload;

// A small program that has every part, for the input to damage.
std::string sound_program() {
  struct File {
    Elf64_Ehdr header;
    std::array<Elf64_Phdr, 5> segments;
    std::array<Elf64_Dyn, 5> dynamic;
    Elf64_Shdr section_names;
    std::array<char, 64> text;
  } file{};
  constexpr uint64_t kText = offsetof(File, text);
  constexpr uint64_t kDynamic = offsetof(File, dynamic);
  file.header = {{0x7f, 'E', 'L', 'F', ELFCLASS64},
                 ET_DYN,
                 EM_X86_64,
                 1,
                 kText,
                 offsetof(File, segments),
                 offsetof(File, section_names) - sizeof(Elf64_Shdr),
                 0,
                 sizeof(Elf64_Ehdr),
                 sizeof(Elf64_Phdr),
                 5,
                 sizeof(Elf64_Shdr),
                 2,
                 1};
  file.segments = {{{PT_INTERP, PF_R, kText, kText, 0, 28, 28, 1},
                    {PT_LOAD, PF_R | PF_X, 0, 0, 0, sizeof(File), sizeof(File), 4096},
                    {PT_LOAD, PF_R | PF_W, 0, 4096, 0, sizeof(File), 9000, 4096},
                    {PT_DYNAMIC, PF_R, kDynamic, kDynamic, 0, 80, 80, 8},
                    {PT_NOTE, PF_R, kText + 32, 0, 0, 32, 32, 4}}};
  file.dynamic = {{{DT_STRTAB, {kText}}, {DT_NEEDED, {0}}, {DT_RUNPATH, {6}}, {DT_DEBUG, {0}}}};
  file.section_names.sh_offset = kText;
  file.section_names.sh_size = file.text.size();
  file.text = {"/lib64/ld-linux-x86-64.so.2"};
  return {reinterpret_cast<const char*>(&file), sizeof(file)};
}

// Whatever is accepted must be what the loader takes it to be.
frontends::Format check_program(const std::string& file) {
  constexpr uint64_t kLimit = frontends::Program::kAddressLimit;
  const auto read = [&](std::span<char> to, uint64_t offset) {
    return static_cast<long>(file.copy(to.data(), to.size(), offset));
  };
  frontends::Program program;
  const frontends::Format format = read_program(read, file.size(), program);
  if (format != frontends::Format::kProgram) return format;
  ARCKFS_CHECK(!program.segments.empty() && program.entry < kLimit);
  ARCKFS_CHECK(std::ranges::is_sorted(program.segments, {}, &Elf64_Phdr::p_vaddr));
  for (const Elf64_Phdr& segment : program.segments) {
    ARCKFS_CHECK(segment.p_vaddr < kLimit && segment.p_memsz < kLimit - segment.p_vaddr);
    ARCKFS_CHECK(segment.p_filesz <= segment.p_memsz);
    if (segment.p_filesz == 0) continue;
    ARCKFS_CHECK(segment.p_offset < file.size() &&
                 segment.p_filesz <= file.size() - segment.p_offset);
    ARCKFS_CHECK(segment.p_offset % 4096 == segment.p_vaddr % 4096);
  }
  for (const uint64_t address : {program.headers, program.dynamic, program.debug_word}) {
    ARCKFS_CHECK(address == 0 || std::ranges::any_of(program.segments, [&](const auto& segment) {
                   return address - segment.p_vaddr < segment.p_memsz;
                 }));
  }
  return format;
}

// The one store must lie in a cache line, leave a jump to the stub, and change nothing else.
void check_detour(FuzzedDataProvider& input) {
  constexpr int kBefore = preload::HotSite::kBytesBefore;
  preload::HotSite site{input.ConsumeIntegralInRange<uintptr_t>(4096, (uintptr_t{1} << 47) - 1),
                        1,
                        {0, 0, 0, 0, 0, 0, 0, 0xb8, 1, 0, 0, 0, 0x0f, 0x05, 0x48, 0x3d}};
  input.ConsumeData(site.code.data(), input.ConsumeIntegralInRange(0, kBefore + 1));
  const size_t first = kBefore + input.PickValueInArray({2, 4});
  input.ConsumeData(&site.code[first], site.code.size() - first);
  const preload::Method method = preload::kMethods[input.ConsumeIntegralInRange(0, 2)];
  const std::optional<preload::StubRange> range = range_for_stub(site, method);
  if (!range) return;
  const uintptr_t stub = input.ConsumeIntegralInRange(range->first, range->last);
  const preload::Detour detour =
      make_detour(site, method, stub, {1, input.ConsumeIntegral<int32_t>(), input.ConsumeBool()});
  ARCKFS_CHECK(site[0] == 0x0f && site[1] == 0x05);
  ARCKFS_CHECK(detour.word_address / 64 == (detour.word_address + 7) / 64);
  ARCKFS_CHECK(detour.stub.site == site.address && detour.stub.call_end <= detour.stub.code.size());

  preload::HotSite after = site;
  const size_t offset = detour.word_address - site.address + kBefore;
  ARCKFS_CHECK(offset + sizeof(detour.word) <= after.code.size());
  std::memcpy(&after.code[offset], &detour.word, sizeof(detour.word));
  const auto [jump, from, to] = method == preload::Method::kTakeover ? std::array{3, 0, 8}
                                : method == preload::Method::kPun    ? std::array{0, 0, 2}
                                                                     : std::array{-5, -5, 0};
  int32_t distance = 0;
  std::memcpy(&distance, &after[jump + 1], sizeof(distance));
  ARCKFS_CHECK(after[jump] == 0xe9 && site.address + jump + 5 + distance == stub);
  for (int index = -kBefore; index < preload::HotSite::kBytesFrom; ++index) {
    ARCKFS_CHECK(after[index] == site[index] || (index >= from && index < to));
  }
}

}  // namespace
}  // namespace arckfs_test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using arckfs_test::check_program;
  static const std::string sound = arckfs_test::sound_program();
  static const auto kind = check_program(sound);
  ARCKFS_CHECK(kind == arckfs_internal::frontends::Format::kProgram);

  check_program({reinterpret_cast<const char*>(data), size});
  FuzzedDataProvider input(data, size);
  arckfs_test::check_detour(input);
  std::string file = sound;
  while (input.remaining_bytes() != 0) {
    const auto at = input.ConsumeIntegralInRange<size_t>(0, file.size() - 1);
    input.ConsumeData(
        &file[at], input.ConsumeIntegralInRange<size_t>(1, std::min<size_t>(8, file.size() - at)));
  }
  check_program(file);
  return 0;
}
