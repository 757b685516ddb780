#include "tests/attacks/damage.h"

#include "tests/attacks/scene.h"

namespace arckfs_test {
namespace {

// A pool as a power cut would leave it: with leases, checkpoints, shadows and new files.
std::span<const std::byte> unsettled() {
  static const std::vector<std::byte> kImage = [] {
    Scene scene;
    return std::vector(scene.memory().begin(), scene.memory().end());
  }();
  return kImage;
}

// Most of a pool is zeros, where damage is dull.
std::vector<size_t> words_in_use(std::span<const std::byte> image) {
  const arckfs_geometry& plan = reinterpret_cast<const arckfs_superblock*>(image.data())->geometry;
  const auto* owners = reinterpret_cast<const arckfs_owner*>(&image[plan.owners * kPageBytes]);
  std::vector<size_t> found;
  for (size_t at = 0; at < image.size(); at += 8) {
    const bool dull = owners[at / kPageBytes].role == ARCKFS_DATA ||
                      (at / kPageBytes - plan.journal < plan.journal_pages && at % 512 != 0);
    if (!dull && *reinterpret_cast<const uint64_t*>(&image[at]) != 0) found.push_back(at);
  }
  found.push_back(plan.state * kPageBytes + offsetof(arckfs_state, journal));
  found.push_back(plan.state * kPageBytes + offsetof(arckfs_state, pending_salvage));
  return found;
}

void damage(std::span<std::byte> memory, const std::vector<size_t>& words, const Choose& choose) {
  const auto somewhere = [&] {
    return choose(8) != 0 ? words[choose(words.size())] : choose(memory.size());
  };
  const size_t at = somewhere();
  const size_t unit = std::array<size_t, 6>{1, 4, 8, 8, kLineBytes, kPageBytes}[choose(6)];
  const std::span part = memory.subspan((at + choose(8)) % memory.size() / unit * unit, unit);
  switch (choose(5)) {
    case 0:
      std::ranges::fill(part, std::byte{0});
      break;
    case 1:
      std::ranges::fill(part, std::byte{0xff});
      break;
    case 2:
      std::memmove(part.data(), &memory[somewhere() / unit * unit], unit);
      break;
    case 3:
      part[0] ^= static_cast<std::byte>(1 << choose(8));
      break;
    default:
      for (uint64_t noise = choose(0); std::byte & byte : part) {
        byte = static_cast<std::byte>((noise = noise * 6364136223846793005 + 1) >> 56);
      }
  }
}

// Whatever the calls return, they must return.
void use_blindly(std::span<std::byte> memory) {
  Result<std::unique_ptr<Rig>> rig = Rig::open(memory);
  if (!rig.ok()) return;
  arckfs* fs = (*rig)->attach();
  arckfs_file* opened = nullptr;
  if (arckfs_root(fs, &opened) == 0) {
    const arck::File root(opened);
    for (const char* path : {"mine/small", "mine/sparse", "victim/secret", "mine/link", "fresh"}) {
      if (arck::Result<arck::File> file = root.open(path, O_RDWR | O_CREAT)) {
        std::array<char, 9000> data{};
        static_cast<void>(file->pread(data.data(), data.size(), 0));
        static_cast<void>(file->pwrite(data.data(), data.size(), 100));
      }
    }
    if (arck::Result<arck::File> mine = root.open("mine", O_RDONLY))
      static_cast<void>(mine->readdir());
    static_cast<void>(root.unlink("mine/sparse"));
    static_cast<void>(root.rename("mine/full", root, "other/full"));
    static_cast<void>(root.unlink("mine/empty", AT_REMOVEDIR));
  }
  arckfs_detach(fs);
  (*rig)->reap();
}

}  // namespace

std::span<std::byte> damaged_pool(const Choose& choose) {
  static const std::array kImages{Scene::pristine(), unsettled()};
  static const std::array kWords{words_in_use(kImages[0]), words_in_use(kImages[1])};
  static const Mapping kMemory = Mapping::of_zeros(kMinPoolBytes);
  const std::span memory(kMemory.base(), kMemory.bytes());
  const size_t which = choose(2);
  std::memcpy(memory.data(), kImages.at(which).data(), memory.size());
  for (uint64_t left = 1 + choose(choose(4) == 0 ? 40 : 3); left != 0; --left) {
    damage(memory, kWords.at(which), choose);
  }
  return memory;
}

std::string damage_and_repair(const Choose& choose, std::string& result) {
  const std::span memory = damaged_pool(choose);
  Result<arckfs_superblock> superblock =
      choose_superblock(*reinterpret_cast<const Superblocks*>(memory.data()), memory.size());
  result = "refused";
  if (!superblock.ok()) return superblock.failure().cause.empty() ? "no cause was given" : "";
  if (choose(2) != 0) use_blindly(memory);
  Result<FsckReport> report =
      check_memory(memory.data(), *superblock, Persistence::kVolatile, {true, nullptr});
  if (!report.ok()) return report.failure().cause;
  result = report->repaired ? "repaired" : "clean";

  Result<std::unique_ptr<Rig>> rig = Rig::open(memory);
  if (!rig.ok()) return "it does not open: " + rig.failure().cause;
  const uint64_t rollbacks = (*rig)->state().rollbacks;
  {
    const Visitor administrator(**rig, 0);
    administrator.write("afterwards", kNewText);
    if (!administrator.tree()["/afterwards"].ends_with(kNewText)) return "it cannot be written";
  }
  const FsckReport last = (*rig)->fsck();
  if (last.problem_count != 0) return "it does not stay clean: " + last.problems[0];
  return (*rig)->state().rollbacks != rollbacks ? "an honest client was rolled back" : "";
}

}  // namespace arckfs_test
