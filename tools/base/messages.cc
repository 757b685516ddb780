// Turns bytes, such as file names, into lines that a terminal or a JSON reader can take.
#include "tools/base/messages.h"

#include <pwd.h>

#include <array>
#include <clocale>
#include <cstdio>
#include <cwchar>
#include <cwctype>

namespace arckfs_internal::tools {
namespace {

// libc calls the second lot printable, but they hide, or reorder what is near them.
bool shows_as_itself(wchar_t c) {
  return iswprint(c) != 0 && c != L'\\' &&
         !(c == 0x61c || c == 0x200b || c == 0x200e || c == 0x200f || c == 0xfeff ||
           (c >= 0x202a && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069));
}

std::string escape(unsigned char byte) {
  constexpr std::string_view kNamed = "\n\r\t\\";
  if (const size_t at = kNamed.find(static_cast<char>(byte)); at != kNamed.npos) {
    return {'\\', "nrt\\"[at]};
  }
  std::array<char, sizeof "\\xff"> text{};
  std::snprintf(text.data(), text.size(), "\\x%02x", byte);
  return text.data();
}

}  // namespace

std::string printable(std::string_view bytes) {
  // The output is UTF-8 whatever the user's locale, because JSON must be. Without this locale
  // only ASCII is printable, which is still correct.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(utf8);
  std::string text;
  while (!bytes.empty()) {
    wchar_t character = 0;
    mbstate_t state{};
    const size_t length = mbrtowc(&character, bytes.data(), bytes.size(), &state);
    if (length <= bytes.size() && shows_as_itself(character)) {
      text += bytes.substr(0, length);
      bytes.remove_prefix(length);
    } else {
      text += escape(bytes[0]);
      bytes.remove_prefix(1);
    }
  }
  uselocale(previous);
  return text;
}

void complain(std::string_view message) {
  std::fprintf(stderr, "arckfs: %s\n", printable(message).c_str());
}

Failure about(const std::string& subject, const Failure& failure) {
  return {failure.code, subject + ": " + failure.cause};
}

Failure with_path_advice(Failure failure, const std::string& path) {
  if (failure.code == ENOENT && (path + "/").starts_with("/arckfs/")) {
    failure.cause += "; here a path starts at the pool's root, without /arckfs";
  }
  return failure;
}

int fail(const Failure& failure, int exit_status) {
  complain(failure.cause);
  return exit_status;
}

std::string user_name(uid_t uid) {
  const passwd* account = getpwuid(uid);
  return account != nullptr ? account->pw_name : std::to_string(uid);
}

std::string describe_persistence(std::string_view mode, bool emulated) {
  return std::string(mode) +
         (emulated ? " (emulated: this medium will not survive a power cut)" : "");
}

}  // namespace arckfs_internal::tools
