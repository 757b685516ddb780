// Keeps settings in a pool, a file for each: replaces one, then lists them all. A reader sees the
// old value or the new one, whatever happens to the writer.
//
// Build it with the shared library, or with the static one:
//   c++ -std=c++20 settings.cc -o settings $(pkg-config --cflags --libs arckfs)
//   c++ -std=c++20 settings.cc -o settings -Wl,--as-needed -l:libarckfs.a $(
//       pkg-config --cflags --libs --static arckfs)
// Run it:
//   arckfs mkfs /dev/shm/pool --size 64M
//   ./settings /dev/shm/pool colour green

#include <unistd.h>

#include <arckfs/arckfs.hpp>
#include <iostream>
#include <map>
#include <string>

namespace {

// value() throws std::system_error if the call failed.
void replace(const arck::File& dir, const std::string& name, const std::string& value) {
  const std::string draft = ".draft-" + std::to_string(getpid());
  const arck::File file = dir.open(draft, O_WRONLY | O_CREAT | O_TRUNC).value();
  file.write(value.data(), value.size()).value();
  dir.rename(draft, dir, name).value();  // no fsync: the write is already durable
}

std::map<std::string, std::string> load(const arck::File& dir) {
  std::map<std::string, std::string> settings;
  for (auto batch = dir.readdir(); !batch->empty(); batch = dir.readdir()) {
    for (const arck::Entry& entry : batch.value()) {
      if (entry.name.starts_with('.')) continue;
      const arck::File file = dir.open(entry.name, O_RDONLY).value();
      std::string& value = settings[entry.name];
      value.resize(static_cast<size_t>(file.stat()->st_size));
      file.read(value.data(), value.size()).value();
    }
  }
  return settings;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: settings POOL NAME VALUE\n";
    return 2;
  }
  const auto pool = arck::Pool::attach(argv[1]);
  if (!pool) {
    std::cerr << arck::Pool::attach_error() << '\n';
    return 1;
  }
  const arck::File root = pool->root().value();
  if (const auto made = root.mkdir("settings"); made.error() != EEXIST) made.value();
  const arck::File dir = root.open("settings", O_RDONLY | O_DIRECTORY).value();

  replace(dir, argv[2], argv[3]);
  for (const auto& [name, value] : load(dir)) std::cout << name << '=' << value << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "settings: " << error.what() << '\n';
  return 1;
}
