// Records lines, then compares them.
#include "tests/library/differential/transcript.h"

#include <stdexcept>

namespace arckfs_test {
namespace {

constexpr int kContextLines = 40;

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

}  // namespace

void Transcript::add(std::string_view line) {
  if (repeating_) {
    const std::string_view expected = first_line(text().substr(position_));
    if (line != expected) {
      throw std::runtime_error("the two sides differ\n  tmpfs:  " + std::string(expected) +
                               "\n  ArckFS: " + std::string(line));
    }
  } else {
    text_.at(length_ + line.size()) = '\n';
    length_ += line.copy(&text_.at(length_), line.size()) + 1;
  }
  position_ += line.size() + 1;
}

void Transcript::rewind() {
  remembered_ = 0;
  position_ = 0;
  repeating_ = true;
}

std::string Transcript::context() const {
  size_t start = position_;
  for (int lines = 0; start > 0; --start) {
    if (text_.at(start - 1) == '\n' && ++lines > kContextLines) break;
  }
  return std::string(text().substr(start, position_ - start)) + "and next, on tmpfs:\n" +
         std::string(first_line(text().substr(position_)));
}

}  // namespace arckfs_test
