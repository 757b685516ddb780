#include "tools/pool/processes.h"

#include <filesystem>
#include <fstream>

#include "controller/rendezvous/hosted.h"
#include "controller/rendezvous/proc_files.h"

namespace arckfs_internal::tools {

Processes::Processes() : own_space_(hosted::own_pid_space()) {
  std::error_code ignored;
  proc_is_ours_ = std::filesystem::read_symlink("/proc/self", ignored) == std::to_string(getpid());
}

uint32_t Processes::pid_of(const arckfs_process& process) {
  if (arckfs_pid_in(process, own_space_) == process.pid) return process.pid;
  const auto [known, is_new] = found_.try_emplace({process.pid_space, process.pid});
  if (is_new) known->second = controller::find_pid(process.pid_space, process.pid);
  return known->second;
}

std::optional<std::string> Processes::command_of(uint32_t pid) const {
  std::ifstream file("/proc/" + std::to_string(pid) + "/comm");
  std::string line;
  if (!proc_is_ours_ || !std::getline(file, line, '\0')) return {};
  return line.substr(0, line.size() - 1);
}

}  // namespace arckfs_internal::tools
