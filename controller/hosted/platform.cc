#include "controller/hosted/platform.h"

#include <sys/random.h>

#include <bit>

#include "corestate/base/hash.h"
#include "corestate/base/mapping.h"
#include "corestate/views/pool.h"

namespace {

arckfs_internal::Medium& from(arckfs_medium* medium) {
  return *reinterpret_cast<arckfs_internal::Medium*>(medium);
}

}  // namespace

void* arckfs_alloc(size_t bytes) { return std::calloc(1, bytes); }
void* arckfs_must_alloc(size_t bytes) {
  void* const memory = arckfs_alloc(bytes);
  ARCKFS_CHECK(memory != nullptr);
  return memory;
}
void arckfs_free(void* memory) { std::free(memory); }
uint64_t arckfs_now_ns() { return arckfs_internal::now_ns(CLOCK_MONOTONIC); }
void arckfs_full_fence() { arckfs_internal::cpu::full_fence(); }

// Whoever can open a hosted pool can read the key, so this catches mistakes, not forgeries.
uint64_t arckfs_keyed_hash(const uint64_t key[2], const void* from, size_t bytes) {
  return XXH3_64bits_withSeed(from, bytes, key[0] ^ key[1]);
}

uint64_t arckfs_random() {
  uint64_t value = 0;
  ARCKFS_CHECK(getentropy(&value, sizeof value) == 0);
  return value;
}

bool arckfs_load_untrusted(void* to, const void* source, size_t bytes) {
  arckfs_internal::cpu::copy(to, source, bytes);
  return true;
}

void arckfs_medium_put(arckfs_medium* medium, void* to, const void* source, size_t bytes) {
  from(medium).put(to, source, bytes);
}

void arckfs_medium_put_owner(arckfs_medium* medium, arckfs_owner* to, arckfs_owner owner) {
  const auto words = std::bit_cast<std::array<uint64_t, 2>>(owner);
  auto* const stored = reinterpret_cast<uint64_t*>(to);
  if (stored[1] != 0) from(medium).put(stored[1], 0);
  from(medium).put(stored[0], words[0]);
  from(medium).put(stored[1], words[1]);
}

void arckfs_medium_put_word(arckfs_medium* medium, uint64_t* to, uint64_t value) {
  from(medium).put(*to, value);
}

void arckfs_medium_write_back(arckfs_medium* medium, const void* source, size_t bytes,
                              const char* file, int line) {
  from(medium).write_back(source, bytes, {file, line});
}

void arckfs_medium_copy(arckfs_medium* medium, void* to, const void* source, size_t bytes,
                        const char* file, int line) {
  from(medium).copy(to, source, bytes, {file, line});
}

void arckfs_medium_zero(arckfs_medium* medium, void* to, size_t bytes, const char* file, int line) {
  from(medium).zero(to, bytes, {file, line});
}

void arckfs_medium_fence(arckfs_medium* medium, const char* file, int line) {
  from(medium).fence({file, line});
}

bool arckfs_may_block(arckfs_platform*) { return true; }

bool arckfs_client_alive(arckfs_platform* platform, uint32_t client) {
  return platform->host != nullptr && platform->host->client_alive(client);
}

void arckfs_notice_deaths(arckfs_platform* platform) {
  if (platform->host != nullptr) platform->host->notice_deaths();
}

void arckfs_client_reaped(arckfs_platform* platform, uint32_t client) {
  if (platform->host != nullptr) platform->host->client_reaped(client);
}

// Every client maps the whole pool, and every share.
void arckfs_set_reach(arckfs_platform*, uint32_t, uint32_t, arckfs_reach) {}
void arckfs_set_mapped(arckfs_platform*, uint32_t, uint32_t, arckfs_reach) {}
void arckfs_pause_grant(arckfs_platform*, uint32_t, bool) {}
void arckfs_set_pin(arckfs_platform*, uint32_t, uint32_t, arckfs_extent) {}
void arckfs_cut_off(arckfs_platform*, uint32_t) {}
void arckfs_note_eviction(arckfs_platform*, uint32_t, uint32_t) {}
bool arckfs_share_give(arckfs_platform*, uint32_t, uint32_t) { return true; }
bool arckfs_share_given(arckfs_platform*, uint32_t, uint32_t) { return true; }
void arckfs_share_freed(arckfs_platform*, uint32_t) {}

arckfs_group* arckfs_set_group(arckfs_platform* platform, uint32_t, uint32_t group) {
  arckfs_group* memory =
      platform->host != nullptr && group != 0 ? platform->host->group(group) : nullptr;
  return memory != nullptr && arckfs_back(memory, sizeof *memory) ? memory : nullptr;
}

bool arckfs_share_kept(arckfs_platform* platform, uint32_t share) {
  return platform->host != nullptr && platform->host->share_kept(share);
}

bool arckfs_back(const void* from, size_t bytes) { return arckfs_internal::populate(from, bytes); }

// Only a host submits requests.
int arckfs_take_up(arckfs_platform* platform, arckfs_pending* pending) {
  return platform->host->take_up(*pending);
}
void arckfs_put_down(arckfs_platform* platform, arckfs_pending* pending) {
  platform->host->put_down(*pending);
}
void arckfs_answer(arckfs_platform* platform, arckfs_pending* pending) {
  platform->host->answer(*pending);
}

// Whichever thread has run the core looks for jobs next.
bool arckfs_verifier_present(arckfs_platform*) { return true; }
void arckfs_offer_job(arckfs_platform*) {}
