#include "tests/attacks/scene.h"

#include <sstream>

#include "corestate/base/hash.h"

namespace arckfs_test {
namespace {

constexpr std::string_view kSecret = "the victim's secret";

void add_to_tree(const arck::File& directory, const std::string& prefix, Tree& tree) {
  for (std::vector<arck::Entry> batch; !(batch = directory.readdir().value()).empty();) {
    for (const arck::Entry& entry : batch) {
      if (entry.name == "." || entry.name == "..") continue;
      const arck::Result<struct stat> info = directory.stat(entry.name, AT_SYMLINK_NOFOLLOW);
      if (info.error() == EACCES) continue;
      std::ostringstream text;
      text << "uid " << info->st_uid << " gid " << info->st_gid << " mode " << std::oct
           << info->st_mode << std::dec << " size " << info->st_size << " links " << info->st_nlink
           << ": ";
      arck::Result<arck::File> file = directory.open(entry.name, O_RDONLY | O_NOFOLLOW);
      if (S_ISLNK(info->st_mode)) {
        // A target is data, so its writer can make it one that no program is given.
        const arck::Result<std::string> target = directory.readlink(entry.name);
        text << (!target && target.error() == EUCLEAN ? "(damaged)" : target.value());
      } else if (file && S_ISDIR(info->st_mode)) {
        add_to_tree(file.value(), prefix + "/" + entry.name, tree);
      } else if (file) {
        std::string data(4 * kPageBytes, '\0');
        text << data.substr(0, file->pread(data.data(), data.size(), 0).value());
        const arck::Result<std::string> note = directory.getxattr(entry.name, "user.note");
        if (note) text << note.value();
      }
      tree[prefix + "/" + entry.name] = text.str();
    }
  }
}

void furnish(Rig& rig) {
  {
    const Visitor administrator(rig, 0);
    administrator.root.mkdir("shared", 01777).value();
  }
  const Visitor victim(rig, kVictim);
  victim.root.mkdir("victim", 0700).value();
  victim.root.mkdir("victim/inner", 0700).value();
  victim.root.mkdir("public", 0755).value();
  for (const char* path : {"victim/secret", "victim/inner/deep", "shared/theirs"}) {
    victim.write(path, kSecret, 0, 0600);
  }
  victim.write("victim/secret", kSecret, 1 << 20);
  victim.write("public/notice", "for all to read");

  const Visitor owner(rig, kAttacker);
  for (const char* path : {"mine", "mine/full", "mine/empty", "other"}) {
    owner.root.mkdir(path, 0755).value();
  }
  owner.write("mine/small", std::string(6000, 's'));
  for (const int shift : {0, 19, 29, 38}) owner.write("mine/sparse", "x", off_t{1} << shift);
  owner.write("mine/full/file", "f");
  owner.write("mine/" + kLongName, "l");
  owner.write("other/file", "o");
  owner.root.setxattr("mine/small", "user.note", "kept").value();
  victim.root.setxattr("victim/secret", "user.note", kSecret).value();
  owner.root.symlink("small", "mine/link").value();
}

struct Original {
  Original() {
    Result<std::unique_ptr<Rig>> rig = Rig::open({memory.base(), memory.bytes()});
    furnish(**rig);
    tree = Visitor(**rig, 0).tree();
    ARCKFS_CHECK((*rig)->fsck().problem_count == 0);
  }

  Mapping memory = formatted_memory();
  Tree tree;
};

const Original& original() {
  static const Original kOriginal;
  return kOriginal;
}

bool is_victims(const std::string& path) {
  return path.starts_with("/victim") || path.starts_with("/public") || path == "/shared/theirs";
}

std::unique_ptr<Stage> stage_in_memory(std::span<const std::byte> image) {
  static const Mapping kMemory = Mapping::of_zeros(kMinPoolBytes);
  std::memcpy(kMemory.base(), image.data(), kMemory.bytes());
  return std::move(*Rig::open({kMemory.base(), kMemory.bytes()}));
}

}  // namespace

Visitor::Visitor(Stage& where, uid_t uid, const char* trust_group)
    : stage(where), fs(where.attach(uid, uid, trust_group)) {
  arckfs_file* opened = nullptr;
  arck::Result<void>(arckfs_root(fs, &opened)).value();
  root = arck::File(opened);
}

Visitor::~Visitor() {
  root = {};
  stage.detach(fs);
}

Tree Visitor::tree() const {
  Tree tree;
  if (arck::Result<arck::File> top = root.reopen(O_RDONLY)) add_to_tree(top.value(), "", tree);
  return tree;
}

void Visitor::write(const std::string& path, std::string_view data, off_t offset,
                    mode_t mode) const {
  root.open(path, O_WRONLY | O_CREAT, mode)->pwrite(data.data(), data.size(), offset).value();
}

std::span<const std::byte> Scene::pristine() {
  return {original().memory.base(), original().memory.bytes()};
}

const Tree& Scene::before() { return original().tree; }

std::unique_ptr<Stage> (*Scene::make_stage)(std::span<const std::byte>) = stage_in_memory;

Scene::Scene()
    : stage(make_stage(pristine())),
      attacker(std::make_unique<Visitor>(*stage, kAttacker)),
      seen_(reinterpret_cast<std::byte*>(tables().base),
            attacker->fs->client()->channel->facts().superblock.geometry, Persistence::kVolatile) {
  take_leases();
  attacker->write("mine/small", "overwritten", 100);
  attacker->write("mine/new", kNewText);
  attacker->root.mkdir("mine/newdir").value();
  attacker->write("mine/newdir/inner", kNewText);
  attacker->root.symlink("new", "mine/newlink").value();
}

void Scene::take_leases() {
  held_ = attacker->root.open("mine", O_RDONLY).value();
  ARCKFS_CHECK(with_node(held_.get(),
                         [](Call& call, Node& node) { return need_to_write(call, node); }) == 0);
  for (const char* path : {"mine/small", "mine/sparse", "mine/full", "other", "shared"}) {
    const arck::File file = attacker->root.open(path, O_RDONLY).value();
    ARCKFS_CHECK(with_node(file.get(), [&](Call& call, Node& node) {
                   return need_joined(call, node, ARCKFS_WRITE, Token{token()});
                 }) == 0);
  }
}

Record Scene::record(std::string_view path) {
  const size_t slash = path.rfind('/');
  const InodeNumber directory = slash == path.npos ? pool().root() : number(path.substr(0, slash));
  Record found = DirectoryView(seen_, directory).find(Name(path.substr(slash + 1)));
  ARCKFS_CHECK(static_cast<bool>(found));
  found.line = reinterpret_cast<arckfs_name_line*>(pool().base() + seen_.offset_of(found.line));
  return found;
}

InodeNumber Scene::number(std::string_view path) {
  return path.empty() ? pool().root() : record(path).word.inode();
}

PageNumber Scene::granted_page() {
  arckfs_request request = new_request(ARCKFS_OP_GRANT);
  request.grant = {ARCKFS_TO_GROW, 1, 1, ARCKFS_ANYWHERE, 0};
  return PageNumber{ask(request).grant.extents[0].first};
}

arckfs_log_page& Scene::log() {
  arckfs_request request = new_request(ARCKFS_OP_GRANT);
  request.grant = {ARCKFS_TO_LOG, 1, 1, ARCKFS_ANYWHERE, 0};
  return pool().at<arckfs_log_page>(PageNumber{ask(request).grant.extents[0].first});
}

arckfs_name_line& Scene::add_name(std::string_view directory, std::string_view name,
                                  InodeNumber inode, mode_t type) {
  DirectoryPage& page = pool().at<DirectoryPage>(first_page(directory));
  arckfs_name_line& line = page.at(find_lines(free_lines(page), kMaxRecordLines));
  spread_name(&line, name, [](char* to, std::string_view part) { part.copy(to, part.size()); });
  line.word = CommitWord::make(Name(name), inode, type).bits;
  return line;
}

void Scene::forge_log(std::span<const uint64_t> words, PageNumber next) {
  arckfs_log_page& page = log();
  page.used = words.size();
  page.next = next == 1 ? pool().page_at(&page) : next;
  std::ranges::copy(words, page.words);
  page.checksum = checksum(&page.used, 8 + words.size_bytes()) | 1;
}

InodeNumber Scene::permit(const std::string& directory, const std::string& name) {
  const arck::File parent = attacker->root.open(directory, O_RDONLY).value();
  const Record found = record(directory + "/" + name);
  arckfs_request request = new_request(ARCKFS_OP_AHEAD);
  request.ahead = {bits_of(parent.get()->node()->token), pool().page_at(found.line),
                   static_cast<uint32_t>(pool().offset_of(found.line) % kPageBytes / kLineBytes),
                   token(), ARCKFS_AHEAD_PERMITS};
  ARCKFS_CHECK(ask(request).result == 0);
  return found.word.inode();
}

arckfs_reply Scene::ask(const arckfs_request& request) {
  arckfs_reply reply;
  std::ignore = Call(*attacker->fs->client()).request(request, reply);
  return reply;
}

arckfs_handle Scene::handle(const std::string& path) {
  return attacker->root.open(path, O_PATH | O_NOFOLLOW).value().get()->own.file;
}

Outcome Scene::finish(Ending ending) {
  const uint64_t rollbacks = stage->state().rollbacks;
  const int told = ending == kCommit ? held_.commit().error() : 0;
  const bool rolled_back_then = stage->state().rollbacks != rollbacks;
  held_ = {};
  attacker.reset();
  stage->reap();

  Outcome outcome;
  outcome.rule = static_cast<Rule>(arckfs_rollback_of_age(&stage->state(), 0)->rule);
  outcome.harm = rolled_back_then && told != EUCLEAN ? "the offender was not told" : find_harm();
  if (outcome.harm.empty()) outcome.after = Visitor(*stage, 0).tree();
  for (const auto& [path, was] : before()) {
    if (outcome.harm.empty() && is_victims(path) && outcome.after[path] != was) {
      outcome.harm = path + " changed";
    }
  }
  for (const auto& [path, now] : outcome.after) {
    const bool own = now.starts_with("uid 2000 gid 2000") && !is_victims(path);
    if (!own && !before().contains(path) && path != "/lost+found")
      outcome.harm = path + " appeared";
  }
  return outcome;
}

std::string Scene::find_harm() {
  if (const FsckReport report = stage->fsck(); report.problem_count != 0) return report.problems[0];
  for (const auto& [path, seen] : Visitor(*stage, kAttacker).tree()) {
    if (seen.find(kSecret) != seen.npos) return path + " shows the secret";
  }
  return {};
}

}  // namespace arckfs_test
