// Four fuzzers in one program; ARCKFS_FUZZ names which. The input steers the attack suite's
// generators, so that it reaches past the checksums and the first check of each structure.
#include <fuzzer/FuzzedDataProvider.h>

#include "tests/attacks/generated.h"

namespace arckfs_test {
namespace {

std::string attack(void (Arsenal::*generate)(const Choose&) const, const Choose& choose) {
  Scene scene;
  (Arsenal(scene).*generate)(choose);
  return scene.finish(Scene::kDeath).harm;
}

std::string find_harm(std::string_view target, const Choose& choose) {
  if (target == "verifier") return attack(&Arsenal::corrupt_some_fields, choose);
  if (target == "redo") return attack(&Arsenal::forge_log, choose);
  if (target == "requests") return attack(&Arsenal::send_requests, choose);
  std::string result;
  if (target == "pool") return damage_and_repair(choose, result);
  return "ARCKFS_FUZZ must be pool, verifier, redo or requests";
}

}  // namespace
}  // namespace arckfs_test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const char* target = std::getenv("ARCKFS_FUZZ");
  const std::string harm = arckfs_test::find_harm(
      target != nullptr ? target : "",
      [&](uint64_t bound) { return input.ConsumeIntegralInRange<uint64_t>(0, bound - 1); });
  if (harm.empty()) return 0;
  std::fprintf(stderr, "%s\n", harm.c_str());
  std::abort();
}
