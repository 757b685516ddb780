// Makes each call of a table on the running kernel's tmpfs and in the pool, and compares what they
// return and what they do.
#pragma once

#include <concepts>

#include "tests/preload/like_tmpfs/scene.h"

namespace arckfs_test {

// One value of an argument, which is made afresh for each call.
struct Value {
  Value(std::string name, std::function<long(Scene&)> maker)
      : label(std::move(name)), make(std::move(maker)) {}
  template <typename Number>
  requires std::integral<Number> || std::is_enum_v<Number> Value(Number number)
      : label(label_of(number)), make([number](Scene&) { return static_cast<long>(number); }) {}
  Value(const char* text);

  static std::string label_of(long number);

  std::string label;
  std::function<long(Scene&)> make;
};

// The values to try for one argument.
struct Values : std::vector<Value> {
  Values(std::initializer_list<Value> values) : std::vector<Value>(values) {}
  template <std::convertible_to<Value> One>
  Values(const One& one) : std::vector<Value>{Value(one)} {}
};
Values operator+(Values first, const Values& second);

// What a call returns when it works. Numbers of the last three kinds need not agree.
enum class Returns { kNumber, kDescriptor, kAddress, kByteCount };

// The call is made with every combination of its arguments' values.
struct Row {
  const char* name;
  long number;
  std::vector<Values> arguments;
  Returns returns = Returns::kNumber;
};

// Shows ten differences for each call, or with ARCKFS_SHOW_ALL set, all of them.
//
// For a PRELOADED_TEST. Root makes every call again as an ordinary user. Beside the scene lie
// ../theirs, a file, and ../their, a directory, which that user may only read.
void expect_like_tmpfs(const std::vector<Row>& table);

// In excuses.cc. A call reads as `name(label, label)`, and an outcome starts with its errno's name.
bool is_excused(const std::string& call, const std::string& on_tmpfs, const std::string& in_pool);

}  // namespace arckfs_test
