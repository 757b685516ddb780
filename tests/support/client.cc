// The tests' shorthand over the C++ API.
#include "tests/support/client.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace arckfs_test {
namespace {

template <typename T>
T must(arck::Result<T> result, const char* call, const std::string& subject) {
  if (!result) throw std::runtime_error(call + (' ' + subject) + ": " + error_name(result.error()));
  return std::move(result).value();
}

arck::Pool attach(const std::string& path, uint64_t flags, const char* trust_group) {
  auto pool = arck::Pool::attach(path, flags, trust_group);
  if (!pool) throw std::runtime_error("attach " + path + ": " + arck::Pool::attach_error());
  return std::move(pool).value();
}

void must_write(arck::Result<size_t> written, size_t bytes) {
  if (must(written, "write of", std::to_string(bytes)) != bytes) {
    throw std::runtime_error("a write was short");
  }
}

}  // namespace

std::string error_name(int code) {
  if (code == 0) return "OK";
  const char* name = strerrorname_np(code);
  return name != nullptr ? name : "errno " + std::to_string(code);
}

std::string pattern(uint64_t seed, size_t bytes) {
  constexpr uint64_t kOddMixer = 0x9e3779b97f4a7c15;
  constexpr uint64_t kLowBitOfEachByte = 0x0101010101010101;
  std::string data(bytes + sizeof(uint64_t), '\0');
  uint64_t state = (seed + 1) * kOddMixer;
  for (size_t at = 0; at < bytes; at += sizeof(state)) {
    state = (state ^ (state >> 29)) * kOddMixer + 1;
    const uint64_t word = state | kLowBitOfEachByte;
    std::memcpy(&data[at], &word, sizeof(word));
  }
  data.resize(bytes);
  return data;
}

std::string read_at(const arck::File& file, off_t offset, size_t bytes) {
  std::string data(bytes, '?');
  data.resize(must(file.pread(data.data(), bytes, offset), "read at", std::to_string(offset)));
  return data;
}

std::string contents(const arck::File& file) {
  return read_at(file, 0, static_cast<size_t>(file.stat().value().st_size) + 1);
}

Names names_in(const arck::File& directory) {
  const arck::File reader = must(directory.reopen(O_RDONLY | O_DIRECTORY), "open", "a directory");
  Names names;
  for (;;) {
    const std::vector<arck::Entry> batch = must(reader.readdir(), "read", "a directory");
    if (batch.empty()) break;
    for (const arck::Entry& entry : batch) {
      if (entry.name != "." && entry.name != "..") names.push_back(entry.name);
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

void write_at(const arck::File& file, off_t offset, std::string_view data) {
  must_write(file.pwrite(data.data(), data.size(), offset), data.size());
}

void write_next(const arck::File& file, std::string_view data) {
  must_write(file.write(data.data(), data.size()), data.size());
}

Client::Client(const TempPool& pool, uint64_t flags, const char* trust_group)
    : pool_(attach(pool.path(), flags, trust_group)), root_(must(pool_.root(), "open", "/")) {}

arck::File Client::open(const std::string& path, int flags) const {
  return must(root_.open(path, flags), "open", path);
}

arck::File Client::create(const std::string& path, std::string_view data) const {
  arck::File file = open(path, O_RDWR | O_CREAT | O_TRUNC);
  if (!data.empty()) write_at(file, 0, data);
  return file;
}

void Client::mkdir(const std::string& path) const { must(root_.mkdir(path), "mkdir", path); }

std::string Client::read(const std::string& path) const { return contents(open(path, O_RDONLY)); }

struct stat Client::stat(const std::string& path) const {
  return must(root_.stat(path, AT_SYMLINK_NOFOLLOW), "stat", path);
}

bool Client::exists(const std::string& path) const {
  const auto found = root_.stat(path, AT_SYMLINK_NOFOLLOW);
  if (found.error() == ENOENT) return false;
  must(found, "stat", path);
  return true;
}

Client client_on(const char* libfs, const TempPool& pool, uint64_t flags, const char* trust_group) {
  setenv("ARCKFS_LIBFS", libfs, 1);
  Client client(pool, flags, trust_group);
  unsetenv("ARCKFS_LIBFS");
  return client;
}

}  // namespace arckfs_test
