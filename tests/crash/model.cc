// The model is a map from whole paths to inodes.
#include "tests/crash/model.h"

#include <algorithm>

#include "tests/crash/memory.h"

namespace arckfs_test {
namespace {

std::string parent_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string::npos ? 0 : slash);
}

}  // namespace

void Model::Inode::write(uint64_t offset, std::string_view bytes) {
  resize(std::max(size, offset + bytes.size()));
  while (!bytes.empty()) {
    std::string& page = pages[offset / kPageBytes];
    page.resize(kPageBytes);
    const size_t count = bytes.copy(&page[offset % kPageBytes], kPageBytes - offset % kPageBytes);
    bytes.remove_prefix(count);
    offset += count;
  }
}

void Model::Inode::resize(uint64_t new_size) {
  size = new_size;
  durable_mtime.reset();
  pages.erase(pages.lower_bound(arckfs_internal::divide_up(size, kPageBytes)), pages.end());
  if (const auto last = pages.find(size / kPageBytes); last != pages.end()) {
    last->second.resize(size % kPageBytes);
    last->second.resize(kPageBytes);
  }
}

void Model::Inode::punch(uint64_t offset, uint64_t bytes) {
  durable_mtime.reset();
  for (auto& [index, page] : pages) {
    const auto within = [start = index * kPageBytes](uint64_t at) {
      return std::clamp(at, start, start + kPageBytes) - start;
    };
    std::fill(page.data() + within(offset), page.data() + within(offset + bytes), '\0');
  }
}

std::shared_ptr<Model::Inode> Model::find(const std::string& path) const {
  const auto found = names_.find(path);
  return found != names_.end() ? found->second : nullptr;
}

bool Model::can_hold(const std::string& path) const {
  const std::string parent = parent_of(path);
  return parent.empty() || (find(parent) && S_ISDIR(find(parent)->mode));
}

bool Model::has_children(const std::string& path) const {
  const auto next = names_.lower_bound(path + "/");
  return next != names_.end() && next->first.starts_with(path + "/");
}

bool Model::add(const std::string& path, std::shared_ptr<Inode> inode) {
  return can_hold(path) && names_.emplace(path, std::move(inode)).second;
}

bool Model::link(const std::string& from, const std::string& to) {
  return find(from) && !S_ISDIR(find(from)->mode) && add(to, find(from));
}

bool Model::remove(const std::string& path, bool directory) {
  return find(path) && S_ISDIR(find(path)->mode) == directory && !has_children(path) &&
         names_.erase(path) != 0;
}

bool Model::rename(const std::string& from, const std::string& to) {
  const std::shared_ptr<Inode> moved = find(from);
  if (!moved || !can_hold(to) || to.starts_with(from + "/")) return false;
  if (moved == find(to)) return true;
  if (find(to) && !remove(to, S_ISDIR(moved->mode))) return false;
  Names after;
  for (const auto& [path, inode] : names_) {
    const bool moves = path == from || path.starts_with(from + "/");
    after[moves ? to + path.substr(from.size()) : path] = inode;
  }
  names_ = std::move(after);
  return true;
}

bool Model::exchange(const std::string& one, const std::string& other) {
  if (!find(one) || !find(other) || one.starts_with(other + "/") || other.starts_with(one + "/")) {
    return false;
  }
  return find(one) == find(other) ||
         (rename(one, "aside") && rename(other, one) && rename("aside", other));
}

void Model::roll_back() {
  for (auto [path, file] : tree().files) {
    const auto is_it = [inode = find(path)](const auto& name) { return name.second == inode; };
    file.first_name.clear();
    if (!S_ISDIR(file.mode) && std::ranges::none_of(checkpoint_, is_it)) salvage_.push_back(file);
  }
  names_ = checkpoint_;
  ++rollbacks_;
}

Tree Model::tree() const {
  Tree tree;
  tree.rollbacks = rollbacks_;
  tree.salvage = salvage_;
  std::map<const Inode*, std::vector<std::string>> names_of;
  for (const auto& [path, inode] : names_) names_of[inode.get()].push_back(path);
  for (const auto& [path, inode] : names_) {
    const std::vector<std::string>& names = names_of[inode.get()];
    Tree::File& file = tree.files[path];
    file = {inode->mode, inode->uid,    inode->gid, names.size(),
            inode->size, inode->device, 0,          names.front()};
    for (const auto& [index, page] : inode->pages) {
      const size_t bytes = std::min(kPageBytes, inode->size - index * kPageBytes);
      file.content += hash_page(index, {page.data(), bytes});
    }
    for (const auto& [name, value] : inode->xattrs) file.content += hash_xattr(name, value);
    if (inode->durable_mtime) tree.mtimes[path] = *inode->durable_mtime;
    if (!S_ISDIR(inode->mode)) continue;
    ++file.links;
    if (!parent_of(path).empty()) ++tree.files[parent_of(path)].links;
  }
  return tree;
}

}  // namespace arckfs_test
