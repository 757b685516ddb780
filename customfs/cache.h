// The table that KVFS and FPFS keep: a bounded cache from a name, within some scope, to a value.
//
// Nobody ever waits. Each slot has a version, which is odd while a writer has the slot: a reader
// that sees it move has missed, and a writer that finds it odd gives up. So the cache may be used
// in a signal handler, and in a forked child, which at worst never gets a slot back.
//
// The index only hints at a slot; a hit compares the whole key. Slots are handed out in order, so
// the memory that is touched grows with the keys that are used.
#pragma once

#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace arckfs_customfs {

// Value is plain bytes, in whole words. A scope is kScopeWords words.
template <size_t kScopeWords, typename Value, size_t kSlots>
class Cache {
  static constexpr size_t kSlotWords = 64;
  static constexpr size_t kValueWords = sizeof(Value) / 8;
  static constexpr size_t kNameWords = kSlotWords - 2 - kScopeWords - kValueWords;
  using ValueWords = std::array<uint64_t, kValueWords>;

 public:
  using Scope = std::array<uint64_t, kScopeWords>;
  // A longer name is never kept.
  static constexpr size_t kLongestName = 8 * kNameWords;

  struct Key {
    Key(const Scope& within, std::string_view text)
        : scope(within), name(text), hash(XXH3_64bits(text.data(), text.size())) {
      for (const uint64_t word : scope) hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 32);
    }

    Scope scope;
    std::string_view name;
    uint64_t hash;
  };

  // Zeroed memory is an empty cache. Null if there is none.
  static Cache* map() {
    void* memory = mmap(nullptr, sizeof(Cache), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    madvise(memory, sizeof(Cache), MADV_NOHUGEPAGE);  // or the first key would cost 2 MiB
    return static_cast<Cache*>(memory);
  }
  void unmap() { munmap(this, sizeof(Cache)); }

  // A miss may leave anything in `out`.
  bool find(const Key& key, Value& out) {
    Slot* slot = hinted(key);
    if (slot == nullptr || key.name.size() > kLongestName) return false;
    const uint64_t version = load(slot->version);
    uint64_t difference = (version & 1) | (load(slot->name_bytes) ^ key.name.size());
    for_each_word(key, *slot,
                  [&](uint64_t& kept, uint64_t word) { difference |= load(kept) ^ word; });
    for (size_t i = 0; i < kValueWords; ++i) {
      const uint64_t word = load(slot->value[i]);
      std::memcpy(reinterpret_cast<char*>(&out) + 8 * i, &word, 8);
    }
    return difference == 0 && load(slot->version) == version;
  }

  // Keeps the value if it can, perhaps in the place of another key's.
  void offer(const Key& key, const Value& value) {
    if (key.name.size() > kLongestName) return;
    Slot* slot = hinted(key);
    if (slot == nullptr) slot = &claim(key);
    uint64_t version = load(slot->version) & ~uint64_t{1};
    if (!std::atomic_ref(slot->version).compare_exchange_strong(version, version + 1)) return;
    store(slot->name_bytes, uint64_t{key.name.size()});
    for_each_word(key, *slot, store<uint64_t>);
    const auto words = std::bit_cast<ValueWords>(value);
    for (size_t i = 0; i < kValueWords; ++i) store(slot->value[i], words[i]);
    store(slot->version, version + 2);
  }

 private:
  struct Slot {
    uint64_t version;
    uint64_t name_bytes;
    ValueWords value;
    std::array<uint64_t, kScopeWords + kNameWords> key;
  };

  // Zero while unused; then a tag from the key's hash, which is never zero, above a slot's number.
  using Hint = uint32_t;
  static constexpr Hint kNumberMask = 0xffff;
  static constexpr size_t kWays = 8;
  using Set = std::array<Hint, kWays>;
  static_assert(std::has_single_bit(kSlots) && kSlots >= kWays && kSlots <= kNumberMask + 1);

  // Ordered, so that a reader that saw a writer's word also sees its odd version.
  template <typename Word>
  static Word load(Word& word) {
    return std::atomic_ref(word).load(std::memory_order_acquire);
  }
  template <typename Word>
  static void store(Word& word, Word value) {
    std::atomic_ref(word).store(value, std::memory_order_release);
  }

  // Pairs each word of a key with its place in a slot. The last word of a name may overlap the one
  // before it.
  template <typename Visit>
  static void for_each_word(const Key& key, Slot& slot, Visit visit) {
    for (size_t i = 0; i < kScopeWords; ++i) visit(slot.key[i], key.scope[i]);
    const std::string_view name = key.name;
    uint64_t word = 0;
    size_t i = 0;
    for (; 8 * i + 8 < name.size(); ++i) {
      std::memcpy(&word, name.data() + 8 * i, 8);
      visit(slot.key[kScopeWords + i], word);
    }
    if (name.size() >= 8) {
      std::memcpy(&word, name.data() + name.size() - 8, 8);
    } else {
      for (const unsigned char byte : name) word = word << 8 | byte;
    }
    visit(slot.key[kScopeWords + i], word);
  }

  static Hint tag_of(const Key& key) { return (key.hash >> 48 | 1) << 16; }
  Set& set_of(const Key& key) { return index_[key.hash % index_.size()]; }

  Slot* hinted(const Key& key) {
    for (Hint& way : set_of(key)) {
      const Hint hint = load(way);
      if ((hint & ~kNumberMask) == tag_of(key)) return &slots_[hint & kNumberMask];
    }
    return nullptr;
  }

  // Takes an unused way of the key's set, or else each way in turn. After a race two ways may share
  // a slot, which costs only misses.
  Slot& claim(const Key& key) {
    Set& set = set_of(key);
    const auto take = [&](Hint& way, Hint number) -> Slot& {
      store(way, tag_of(key) | number);
      return slots_[number];
    };
    for (Hint& way : set) {
      if (load(way) == 0) return take(way, std::atomic_ref(slots_used_)++ % kSlots);
    }
    Hint& victim = set[std::atomic_ref(evictions_)++ % kWays];
    return take(victim, load(victim) & kNumberMask);
  }

  std::array<Slot, kSlots> slots_;
  std::array<Set, kSlots / kWays> index_;
  alignas(64) uint32_t slots_used_;
  uint32_t evictions_;
};

}  // namespace arckfs_customfs
