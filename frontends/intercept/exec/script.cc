#include "frontends/intercept/exec/script.h"

#include <algorithm>

namespace arckfs_internal::preload {
namespace {

constexpr std::string_view kBlanks = " \t";

std::string_view without_leading_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

}  // namespace

// All that follows the interpreter is one argument. That may be cut short, but the interpreter not.
std::unique_ptr<Script> Script::parse(std::string_view head, std::string path,
                                      const char* const* given) {
  if (!head.starts_with("#!")) return nullptr;
  const size_t end = std::min(head.find_first_of(std::string_view("\n\0", 2)), head.size());
  std::string_view line = without_leading_blanks(head.substr(2, end - 2));
  if (end == kHeadBytes) {
    if (line.find_first_of(kBlanks) == line.npos) return nullptr;
    line.remove_suffix(1);
  }
  line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
  if (line.empty()) return nullptr;

  auto script = std::make_unique<Script>();
  script->interpreter_ = line.substr(0, line.find_first_of(kBlanks));
  script->option_ = without_leading_blanks(line.substr(script->interpreter_.size()));
  script->path_ = std::move(path);
  std::vector<const char*>& arguments = script->arguments_;
  arguments.push_back(script->interpreter_.c_str());
  if (!script->option_.empty()) arguments.push_back(script->option_.c_str());
  arguments.push_back(script->path_.c_str());
  if (given != nullptr && *given != nullptr) {
    while (*++given != nullptr) arguments.push_back(*given);
  }
  arguments.push_back(nullptr);
  return script;
}

}  // namespace arckfs_internal::preload
