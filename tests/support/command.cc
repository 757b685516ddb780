#include "tests/support/command.h"

#include <fstream>

#include "corestate/base/mapping.h"

namespace arckfs_test {

Names run(const Arguments& command) {
  const TempDirectory directory;
  const std::string output = directory.path() + "/output";
  const arckfs_internal::Descriptor file(creat(output.c_str(), 0600));
  Child(command, file.get()).join();
  Names lines;
  std::ifstream in(output);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

}  // namespace arckfs_test
