#include "tests/attacks/generated.h"

#include <algorithm>

namespace arckfs_test {
namespace {

template <typename List>
auto pick(const Choose& choose, const List& list) {
  return *std::next(std::begin(list), choose(std::size(list)));
}

}  // namespace

Arsenal::Arsenal(Scene& scene) : scene_(scene) {
  for (const char* path : {"mine", "mine/small", "mine/sparse", "mine/full", "other", "shared",
                           "mine/new", "mine/newdir", "mine/newdir/inner", "mine/newlink"}) {
    add_inode(path);
    own_.insert(own_.end(), {page_of(scene.number(path)), scene.first_page(path)});
  }
  own_.insert(own_.end(),
              {scene.granted_page(), scene.granted_page(), page_of(scene.number("mine/empty"))});
  for (const char* path : {"", "victim", "victim/secret", "victim/inner", "public/notice"}) {
    victims_.insert(victims_.end(), {page_of(scene.number(path)), scene.first_page(path)});
  }
  victims_.push_back(PageNumber{scene.known("victim/secret").subtrees[0]});
  for (const char* path : {".", "victim", "public", "public/notice", "shared", "shared/theirs",
                           "mine", "mine/small", "mine/full", "mine/empty", "mine/new", "other"}) {
    handles_.push_back(scene.handle(path));
  }
  handles_.push_back(
      {scene.number("victim/secret"), 7, scene.known("victim/secret").head.generation, 0});
  handles_.push_back({});
}

void Arsenal::add_entry(const std::string& name, arckfs_entry& entry) {
  auto* halves = reinterpret_cast<uint32_t*>(&entry.pages);
  fields_.push_back({name + ".home", halves, 4});
  fields_.push_back({name + ".shadow", halves + 1, 4});
  fields_.push_back({name + ".map", &entry.map, 8});
}

// Of each index page, the pointers in use and the last one.
void Arsenal::add_subtree(const std::string& name, uint32_t& pointer, int height) {
  fields_.push_back({name, &pointer, 4});
  if (pointer == 0) return;
  const size_t count = height == 1 ? size_t{ARCKFS_LEAF_ENTRIES} : size_t{ARCKFS_BRANCH_ENTRIES};
  for (size_t i = 0; i < count; ++i) {
    const std::string part = name + "[" + std::to_string(i) + "]";
    if (height == 1) {
      arckfs_entry& entry = (&scene_.pool().at<arckfs_entry>(PageNumber{pointer}))[i];
      if (entry.pages != 0 || i + 1 == count) add_entry(part, entry);
    } else if (uint32_t& child = (&scene_.pool().at<uint32_t>(PageNumber{pointer}))[i];
               child != 0 || i + 1 == count) {
      add_subtree(part, child, height - 1);
    }
  }
}

void Arsenal::add_inode(const std::string& path) {
  arckfs_inode_page& inode = scene_.inode(path);
  auto* word = reinterpret_cast<uint64_t*>(&inode.head);
  for (const char* name : {"size", "atime", "mtime", "ctime", "generation", "owner", "mode",
                           "device", "xattrs", "tally", "name_index", "is_linked", "new_modes"}) {
    fields_.push_back({path + ":" + name, word++, 8});
  }
  for (const size_t i : {0, 1}) add_entry(path + ":direct" + std::to_string(i), inode.direct[i]);
  for (PageIndex first = ARCKFS_DIRECT_ENTRIES; first < kMaxFilePages;) {
    const Subtree tree = subtree_of(first);
    if (inode.subtrees[tree.number] != 0 || tree.number + 1 == ARCKFS_SUBTREES) {
      add_subtree(path + ":subtree" + std::to_string(tree.number), inode.subtrees[tree.number],
                  tree.height);
    }
    first += span_of(tree.height);
  }
  if (!S_ISDIR(inode.head.mode)) return;

  DirectoryPage& page = scene_.pool().at<DirectoryPage>(scene_.first_page(path));
  const size_t lines = std::countr_zero(free_lines(page)) + 1;
  for (size_t i = 0; i < lines; ++i) {
    const std::string name = path + ":line" + std::to_string(i);
    auto* bytes = reinterpret_cast<char*>(&page[i].word);
    fields_.push_back({name + ".inode", bytes, 4});
    fields_.push_back({name + ".length", bytes + 4, 1});
    fields_.push_back({name + ".type", bytes + 5, 1});
    fields_.push_back({name + ".hash", bytes + 7, 1});
    fields_.push_back({name + ".name", page[i].name, 1});
  }
}

void Arsenal::corrupt(const Field& field, size_t way, const Choose& choose) const {
  uint64_t value = 0;
  std::memcpy(&value, field.at, field.bytes);
  uint64_t other = 0;
  const Field source = pick(choose, fields_);
  std::memcpy(&other, source.at, source.bytes);
  const std::array<uint64_t, kWays> values{0,
                                           ~uint64_t{0},
                                           value + 1,
                                           value - 1,
                                           value ^ uint64_t{1} << choose(field.bytes * 8),
                                           pick(choose, victims_),
                                           pick(choose, own_),
                                           choose(scene_.pool().first()),
                                           scene_.pool().end() - choose(2),
                                           '/',
                                           other,
                                           choose(0)};
  std::memcpy(field.at, &values.at(way), field.bytes);
}

void Arsenal::corrupt_some_fields(const Choose& choose) const {
  for (uint64_t left = 2 + choose(4); left != 0; --left) {
    const Field field = pick(choose, fields_);
    corrupt(field, choose(kWays), choose);
  }
}

void Arsenal::rearrange_names(const Choose& choose) const {
  constexpr std::array kDirectories{"mine", "mine/full", "mine/newdir", "other", "shared"};
  constexpr std::array kHeld{"mine/small",  "mine/full", "mine/empty", "mine/full/file", "mine/new",
                             "mine/newdir", "mine/link", "other/file", "shared/theirs"};
  constexpr std::array kOthers{"victim", "victim/secret", "public/notice", "mine"};
  constexpr std::array<mode_t, 4> kTypes{S_IFREG, S_IFDIR, S_IFBLK, S_IFMT};
  const bool held = choose(4) != 0;
  const Record record = scene_.record(held ? pick(choose, kHeld) : pick(choose, kOthers));
  const InodeNumber inode = record.word.inode();
  const char* name = pick(choose, std::array{"fresh", "fresh", "fresh", "file", "small"});
  if (choose(6) == 0) {
    const PageNumber page = scene_.granted_page();
    arckfs_inode_head& head = scene_.pool().at<arckfs_inode_head>(page);
    head = scene_.inode("mine/newdir").head;
    head.mode = pick(choose, kTypes) | 0600;
    scene_.add_name(pick(choose, kDirectories), name, inode_in(page), head.mode);
    return;
  }
  if (choose(4) != 0) scene_.add_name(pick(choose, kDirectories), name, inode, record.word.type());
  if (held && choose(3) != 0) record.line->word = 0;
}

void Arsenal::forge_log(const Choose& choose) const {
  std::vector<uint64_t> words;
  for (uint64_t left = 1 + choose(4); left != 0; --left) {
    const Field field = pick(choose, fields_);
    const uint64_t offset = choose(4) != 0   ? scene_.pool().offset_of(field.at)
                            : choose(2) != 0 ? pick(choose, victims_) * kPageBytes + choose(64)
                                             : choose(2 * kMinPoolBytes);
    words.push_back((choose(8) != 0 ? field.bytes : choose(1 << 16)) << 48 | offset);
    words.push_back(choose(2) != 0 ? uint64_t{pick(choose, victims_)} : choose(0));
  }
  const std::array<uint32_t, 7> next{
      0U, 0U, 0U, 0U, 1U, pick(choose, own_), pick(choose, victims_)};
  scene_.forge_log(words, PageNumber{pick(choose, next)});
}

arckfs_request Arsenal::make_request(const Choose& choose) const {
  const auto handle = [&] { return pick(choose, handles_); };
  const auto token = [&] {
    const uint32_t slot = choose(16);
    const uint64_t word = scene_.attacker->fs->client()->control.leases[slot];
    return choose(3) == 0 ? 0 : arckfs_lease_word(word >> ARCKFS_SERIAL_SHIFT, slot, 0);
  };
  const auto page = [&] { return pick(choose, choose(2) != 0 ? victims_ : own_); };
  const auto small = [&](uint32_t bound) { return static_cast<uint32_t>(choose(bound)); };
  const auto place = [&](arckfs_place& out) {
    constexpr std::array<std::string_view, 9> kNames{"theirs", "victim", "public", "notice", "full",
                                                     "empty",  "mine",   "..",     "fresh"};
    out.directory = handle();
    out.inode = choose(2) != 0 ? 0 : handle().inode;
    out.name_bytes = pick(choose, kNames).copy(out.name, sizeof out.name);
  };

  arckfs_request request = new_request(static_cast<arckfs_op>(
      choose(2) != 0
          ? choose(ARCKFS_OP_AHEAD + 2)
          : pick(choose, std::array<uint64_t, 2>{ARCKFS_OP_LEASE, ARCKFS_OP_PRIVILEGED})));
  if (request.op == ARCKFS_OP_LEASE) {
    request.lease = {handle(),
                     choose(3) == 0 ? token() : 0,
                     page(),
                     small(70),
                     token(),
                     small(5),
                     static_cast<uint16_t>(small(8) / 7),
                     static_cast<uint16_t>(small(8) == 0 ? small(16) : 0)};
  } else if (request.op == ARCKFS_OP_AHEAD) {
    request.ahead = {token(), page(), small(70), token(), small(ARCKFS_AHEAD_PERMITS + 2)};
  } else if (request.op == ARCKFS_OP_SURVEY) {
    request.survey = {small(ARCKFS_ABOUT_ROLLBACKS + 2), small(70)};
  } else if (request.op == ARCKFS_OP_LOCATE) {
    request.location = {handle().inode, small(20), small(300), {}};
  } else if (request.op == ARCKFS_OP_MAP) {
    request.map = {handle(),
                   {small(3) * small(200), small(300)},
                   small(ARCKFS_PIN_WRITABLE_COPY + 2),
                   small(5),
                   small(2)};
  } else if (request.op == ARCKFS_OP_SYNC) {
    request.sync = {handle(), small(ARCKFS_SYNC_POOL + 2)};
  } else if (request.op == ARCKFS_OP_RUN) {
    request.run = {handle(), small(ARCKFS_DENY_WRITES + 2), {small(70), 0, {}}};
  } else if (request.op == ARCKFS_OP_CUT) {
    request.cut = {token(), small(4), small(300), small(ARCKFS_CUT_CANCEL + 2)};
  } else if (request.op == ARCKFS_OP_PRIVILEGED) {
    request.privileged.kind = small(ARCKFS_PRIV_FIRST_LINK + 2);
    request.privileged.owner = pick(choose, std::array{kVictim, kAttacker}) * join_halves(1, 1);
    request.privileged.file = handle();
    request.privileged.change = {small(32),
                                 small(010000) | 0700,
                                 pick(choose, std::array{0U, kAttacker, ~0U}),
                                 pick(choose, std::array{kVictim, kAttacker, ~0U}),
                                 0,
                                 0};
    place(request.privileged.from);
    place(request.privileged.to);
    if (choose(4) == 0) request.privileged.to.inode = request.privileged.file.inode;
  } else if (request.op == ARCKFS_OP_LOOKUP || request.op == ARCKFS_OP_NAME) {
    request.finding.file = handle();
    place(request.finding.place);
  } else if (request.op == ARCKFS_OP_GRANT) {
    request.grant = {small(4), small(5000), small(5000), small(4), small(2)};
  } else if (request.op == ARCKFS_OP_SHARE || request.op == ARCKFS_OP_IMPORT) {
    request.share = {small(70), small(4), {}};
    request.share.contents.directory = handle();
  } else if (request.op == ARCKFS_OP_LOCK) {
    const uint32_t share = small(3);
    request.lock = {handle(),
                    {share, 0, 0, small(9), small(9), 0, 0, static_cast<uint8_t>(small(4)), 0},
                    scene_.attacker->fs->client()->channel->facts().share(share).key,
                    static_cast<uint16_t>(small(2)),
                    static_cast<uint16_t>(small(2)),
                    static_cast<uint16_t>(small(2)),
                    static_cast<uint16_t>(small(2))};
  } else {
    request.tokens[0] = token();
    request.tokens[1] = token();
  }
  for (uint64_t left = choose(3); left != 0; --left) {
    reinterpret_cast<uint8_t*>(&request)[choose(choose(2) != 0 ? 64 : sizeof request)] =
        choose(256);
  }
  return request;
}

void Arsenal::send_requests(const Choose& choose) const {
  arckfs_control& control = scene_.attacker->fs->client()->control;
  for (uint64_t left = 1 + choose(24); left != 0; --left) {
    if (choose(4) == 0) {
      const uint32_t slot = choose(16);
      control.stamps[slot] = {
          arckfs_lease_word(control.leases[slot] >> ARCKFS_SERIAL_SHIFT, slot, 0), INT64_MAX};
      control.stamps_used = choose(2 * ARCKFS_MAX_STAMPS);
    }
    if (choose(4) == 0) {
      const PageNumber page = pick(choose, choose(2) != 0 ? victims_ : own_);
      const arckfs_handle handle = pick(choose, handles_);
      control.opens[8 + choose(8)] = {scene_.seen().at<arckfs_inode_head>(page).generation,
                                      page,
                                      static_cast<uint16_t>(choose(choose(2) != 0 ? 4 : 0)),
                                      static_cast<uint8_t>(choose(2) != 0 ? handle.access : 7),
                                      static_cast<uint8_t>(choose(8)),
                                      handle.proof};
    }
    if (choose(4) == 0) {
      const arckfs_extent pages{pick(choose, choose(2) != 0 ? victims_ : own_),
                                static_cast<uint32_t>(choose(4))};
      control.pins[choose(4)] =
          choose(8) == 0 ? choose(0) : arckfs_pin_word(choose(ARCKFS_PIN_WRITABLE_COPY + 2), pages);
      control.pins_used = choose(16) != 0 ? 4 : choose(0);
    }
    if (choose(4) == 0) {
      arckfs_lock_log& lock_log = control.lock_logs[choose(ARCKFS_MAX_LOCK_LOGS)];
      lock_log.sides[0][choose(2)] = {static_cast<int64_t>(choose(choose(2) != 0 ? 9 : 0)),
                                      static_cast<int64_t>(choose(choose(2) != 0 ? 9 : 0)),
                                      choose(4)};
      lock_log.written = choose(2) != 0 ? 4 : choose(0);
    }
    const uint32_t used = std::exchange(control.opens_used, choose(16) != 0 ? 64 : choose(0));
    scene_.ask(make_request(choose));
    control.opens_used = used;
  }
}

}  // namespace arckfs_test
