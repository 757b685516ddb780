// Attacks made from a stream of numbers, which comes from a seed in the suite and from libFuzzer in
// the fuzzers.
#pragma once

#include <vector>

#include "tests/attacks/damage.h"
#include "tests/attacks/scene.h"

namespace arckfs_test {

// Something that the attacker's leases and grant let it store to.
struct Field {
  std::string name;
  void* at;
  size_t bytes;  // 1, 4 or 8
};

class Arsenal {
 public:
  explicit Arsenal(Scene& scene);

  const std::vector<Field>& fields() const { return fields_; }
  static constexpr size_t kWays = 12;
  // Puts one kind of wrong value in a field.
  void corrupt(const Field& field, size_t way, const Choose& choose) const;

  void corrupt_some_fields(const Choose& choose) const;
  // Well-formed names and types, which get past I1 to the rules that random bytes seldom reach.
  void rearrange_names(const Choose& choose) const;
  void forge_log(const Choose& choose) const;
  // Requests, and a control area, that are part sense and part garbage.
  void send_requests(const Choose& choose) const;

 private:
  void add_inode(const std::string& path);
  void add_entry(const std::string& name, arckfs_entry& entry);
  void add_subtree(const std::string& name, uint32_t& pointer, int height);
  arckfs_request make_request(const Choose& choose) const;

  Scene& scene_;
  std::vector<Field> fields_;
  std::vector<PageNumber> victims_;  // pages
  std::vector<PageNumber> own_;
  std::vector<arckfs_handle> handles_;
};

}  // namespace arckfs_test
