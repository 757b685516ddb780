// One instance of arckfs-verifier@.service, under the guest's systemd.
#pragma once

#include <cstdint>
#include <string>

#include "tests/support/command.h"

namespace arckfs_test {

inline constexpr const char* kDevice = "/dev/dax0.0";

// Writes to a file in sysfs or debugfs. Throws if the kernel refuses.
void tell_kernel(const std::string& path, const std::string& value);
// The lines in the kernel's log that contain `text`.
Names kernel_logged(const std::string& text);

class Service {
 public:
  // Stops the instance, formats `medium`, and leaves the instance ready to start, with `settings`
  // added to its [Service] section.
  Service(std::string medium, mode_t mode, const std::string& settings = "");
  // Stops it, and fails the test unless it ends well and fsck finds the pool clean.
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  Served start() const;
  void systemctl(const std::string& verb) const { run({"systemctl", verb, unit_}); }
  std::string property(const std::string& name) const;
  uint64_t number(const std::string& name) const { return std::stoull(property(name)); }
  void signal(int number) const;
  // Its lines in the journal that contain `text`.
  Names logged(const std::string& text) const;

 private:
  std::string medium_;
  std::string unit_;
};

struct Systemd : testing::Test {
  explicit Systemd(const std::string& settings = "") : service(kDevice, 0666, settings) {}

  Service service;
  TempPool pool{service.start()};
};

}  // namespace arckfs_test
