// Drives systemctl and journalctl.
#include "tests/guest/service.h"

#include <filesystem>
#include <fstream>

namespace arckfs_test {
namespace {

Names containing(const std::string& text, Names lines) {
  std::erase_if(lines, [&](const auto& line) { return line.find(text) == std::string::npos; });
  return lines;
}

}  // namespace

void tell_kernel(const std::string& path, const std::string& value) {
  require(static_cast<bool>(std::ofstream(path) << value + "\n" << std::flush), "writing " + path);
}

Names kernel_logged(const std::string& text) { return containing(text, run({"dmesg"})); }

Service::Service(std::string medium, mode_t mode, const std::string& settings)
    : medium_(std::move(medium)),
      unit_(
          run({"systemd-escape", "--path", "--template=arckfs-verifier@.service", medium_}).at(0)) {
  systemctl("stop");
  format(medium_, {.bytes = 64 * kMiB, .mode = mode});

  const std::string drop_ins = "/run/systemd/system/" + unit_ + ".d";
  std::filesystem::create_directory(drop_ins);
  const Arguments options = evict_nobody();
  std::ofstream(drop_ins + "/test.conf")
      << "[Service]\nEnvironment=\"OPTIONS=" << options.at(0) << ' ' << options.at(1) << "\"\n"
      << settings << '\n';
  run({"systemctl", "daemon-reload"});
}

Service::~Service() {
  systemctl("stop");
  EXPECT_EQ(property("Result"), "success");
  expect_clean(medium_);
  if (!testing::Test::HasFailure()) return;
  for (const std::string& line : logged("")) std::cout << "journal: " << line << '\n';
}

Served Service::start() const {
  systemctl("start");
  return {std::filesystem::is_character_file(medium_) ? node_of(medium_) : medium_};
}

std::string Service::property(const std::string& name) const {
  return run({"systemctl", "show", "--value", "--property", name, unit_}).at(0);
}

void Service::signal(int number) const {
  run({"systemctl", "kill", "--kill-whom=main", "--signal", std::to_string(number), unit_});
}

Names Service::logged(const std::string& text) const {
  run({"journalctl", "--sync"});
  return containing(text, run({"journalctl", "--output=cat", "--unit", unit_}));
}

}  // namespace arckfs_test
