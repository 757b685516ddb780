// The calls made on tmpfs and their outcomes, a line each, for the run on the pool to repeat.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace arckfs_test {

// Lives in shared memory. One process uses it at a time.
class Transcript {
 public:
  // Records the line; or, after rewind(), throws unless it is the next one recorded.
  void add(std::string_view line);
  // Records what `look` finds; or, after rewind(), returns that without looking.
  template <typename Look>
  auto remember(const Look& look) {
    decltype(look()) found{};
    static_assert(std::is_trivially_copyable_v<decltype(found)>);
    char* kept = &memory_.at(remembered_ += sizeof(found)) - sizeof(found);
    if (!repeating_) std::memcpy(kept, &(found = look()), sizeof(found));
    std::memcpy(static_cast<void*>(&found), kept, sizeof(found));
    return found;
  }
  void rewind();

  std::string_view text() const { return {text_.data(), length_}; }
  bool at_end() const { return position_ == length_; }
  // The latest lines on which both sides agreed, and the one that tmpfs has next.
  std::string context() const;

 private:
  std::array<char, size_t{2} << 20> text_{};
  size_t length_ = 0;
  size_t position_ = 0;
  std::array<char, size_t{1} << 20> memory_{};
  size_t remembered_ = 0;
  bool repeating_ = false;
};

}  // namespace arckfs_test
