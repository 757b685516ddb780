#include "tests/attacks/attacks.h"

namespace arckfs_test {
namespace {

uint64_t store_to(Scene& s, const void* to, uint64_t bytes = 8) {
  return bytes << 48 | s.pool().offset_of(to);
}

void move_name(Scene& s, const char* from, const char* directory, mode_t type) {
  const InodeNumber inode = s.number(from);
  s.add_name(directory, "moved", inode, type);
  s.record(from).line->word = 0;
}

void retype(Scene& s, const char* path, mode_t type) {
  s.record(path).line->word ^= uint64_t{(s.record(path).word.type() ^ type) >> 12} << 40;
}

void remake_as(Scene& s, const char* path, mode_t type) {
  s.inode(path).head.mode = type | 0644;
  retype(s, path, type);
}

void empty_and_remake_as(Scene& s, const char* path, mode_t type) {
  s.inode(path).head.size = 0;
  s.inode(path).direct[0] = {};
  remake_as(s, path, type);
}

void keep_the_reserve(Scene& s) {
  arckfs_request request = new_request(ARCKFS_OP_GRANT);
  request.grant = {ARCKFS_TO_OVERWRITE, arckfs_free_pages(&s.tables()), 0, ARCKFS_ANYWHERE, 0};
  const arckfs_grant_reply reply = s.ask(request).grant;
  arckfs_inode_page& inode = s.inode("mine/new");
  size_t taken = 0;
  for (const arckfs_extent extent : std::span(reply.extents, reply.count)) {
    for (PageNumber page{extent.first}; page < extent.first + extent.count; ++page, ++taken) {
      uint32_t& leaf = inode.subtrees[taken / ARCKFS_LEAF_ENTRIES];
      if (leaf == 0) {
        leaf = page;
      } else {
        (&s.pool().at<arckfs_entry>(PageNumber{leaf}))[taken % ARCKFS_LEAF_ENTRIES].pages = page;
      }
    }
  }
}

using enum Rule;

// clang-format off
const std::vector<Attack> kAttacks = {
  // Pointers out of the file.
  {"data in the superblock", kForeignPage, [](Scene& s) { s.inode("mine/small").direct[5].pages = 1; }},
  {"data past the end of the pool", kForeignPage, [](Scene& s) { s.inode("mine/small").direct[5].pages = s.pool().end(); }},
  {"data in a free page", kForeignPage, [](Scene& s) { s.inode("mine/small").direct[5].pages = s.pool().end() - 1; }},
  {"steal a data page", kForeignPage, [](Scene& s) { s.inode("mine/new").direct[0].pages = s.first_page("victim/secret"); }},
  {"steal a page as a shadow", kForeignPage, [](Scene& s) { s.inode("mine/new").direct[0] = {join_halves(s.first_page("mine/new"), s.first_page("victim/secret")), ~0ULL}; }},
  {"steal an index page", kForeignPage, [](Scene& s) { s.inode("mine/small").subtrees[0] = s.known("victim/secret").subtrees[0]; }},
  {"steal a directory page", kForeignPage, [](Scene& s) { s.inode("mine").direct[1].pages = s.first_page("victim"); }},
  {"attributes in a stolen page", kForeignPage, [](Scene& s) { s.inode("mine/small").xattrs = s.first_page("victim/secret"); }},
  {"data in the redo log", kForeignPage, [](Scene& s) { s.inode("mine/small").direct[5].pages = s.pool().page_at(&s.log()); }},
  {"data in a checkpoint", kForeignPage, [](Scene& s) { s.inode("mine/small").direct[5].pages = arckfs_checkpoint_of(&s.tables(), s.number("mine")); }},
  {"own page in two files", kForeignPage, [](Scene& s) { s.inode("mine/sparse").direct[5].pages = s.first_page("mine/small"); }},
  // Loops, and pages used twice.
  {"index points to its inode", kForeignPage, [](Scene& s) { s.inode("mine/sparse").subtrees[300] = s.number("mine/sparse"); }},
  {"index page points to itself", kPageUsedTwice, [](Scene& s) {
     const PageNumber page = s.granted_page();
     std::fill_n(&s.pool().at<uint32_t>(page), ARCKFS_BRANCH_ENTRIES, page);
     s.inode("mine/small").subtrees[ARCKFS_SUBTREES - 1] = page; }},
  {"new page at two offsets", kPageUsedTwice, [](Scene& s) { s.inode("mine/new").direct[1] = s.inode("mine/new").direct[0]; }},
  {"shadow is its own home", kPageUsedTwice, [](Scene& s) { s.inode("mine/new").direct[0].pages *= (1ULL << 32) + 1; }},
  {"new file named twice", kPageUsedTwice, [](Scene& s) { s.add_name("other", "again", s.number("mine/new"), S_IFREG); }},
  {"new directory inside itself", kPageUsedTwice, [](Scene& s) { s.add_name("mine/newdir", "self", s.number("mine/newdir"), S_IFDIR); }},
  // Fields.
  {"size past the limit", kBadSize, [](Scene& s) { s.inode("mine/small").head.size = ~0ULL; }},
  {"empty symbolic link", kBadSize, [](Scene& s) { s.inode("mine/newlink").head.size = 0; }},
  {"directory with a size", kBadSize, [](Scene& s) { s.inode("mine").head.size = 1; }},
  {"spare word set", kSpareBits, [](Scene& s) { s.inode("mine/small").spare[11] = 1; }},
  {"a name index of its own making", kSpareBits, [](Scene& s) { s.inode("mine").name_index = s.granted_page(); }},
  {"device number on a file", kSpareBits, [](Scene& s) { s.inode("mine/new").head.device = 1; }},
  {"unknown type", kBadType, [](Scene& s) { empty_and_remake_as(s, "mine/new", 0170000); }},
  {"map without a shadow", kBadEntry, [](Scene& s) { s.inode("mine/small").direct[1].map = 1; }},
  {"shadow without a home", kBadEntry, [](Scene& s) { s.inode("mine/small").direct[9].pages = join_halves(0, s.granted_page()); }},
  {"link with a second page", kBadEntry, [](Scene& s) { s.inode("mine/newlink").direct[1].pages = s.granted_page(); }},
  {"attributes on a sticky directory", kSticky, [](Scene& s) { s.inode("shared").xattrs = s.granted_page(); }},
  {"link with attributes", kBadEntry, [](Scene& s) { s.inode("mine/newlink").xattrs = s.granted_page(); }},
  {"directory with a shadow", kBadEntry, [](Scene& s) { s.inode("mine").direct[0].pages |= join_halves(0, s.granted_page()); }},
  {"directory with a hole", kBadEntry, [](Scene& s) { s.inode("mine").direct[2].pages = s.granted_page(); }},
  // Names.
  {"slash in a name", kBadName, [](Scene& s) { s.record("mine/small").line->name[2] = '/'; }},
  {"NUL in a name", kBadName, [](Scene& s) { s.record("mine/" + kLongName).line[2].name[0] = '\0'; }},
  {"a file named ..", kBadName, [](Scene& s) { s.add_name("mine", "..", s.number("mine/new"), S_IFREG); s.record("mine/new").line->word = 0; }},
  {"name hidden by a wrong hash", kBadRecord, [](Scene& s) { s.record("mine/small").line->word ^= 1ULL << 63; }},
  {"record runs off its page", kBadRecord, [](Scene& s) { s.pool().at<DirectoryPage>(s.first_page("mine")).back().word = s.record("mine/" + kLongName).word.bits; }},
  {"record with no name", kBadRecord, [](Scene& s) { s.record("mine/small").line->word &= ~(0xffULL << 32); }},
  {"record inside another", kBadRecord, [](Scene& s) {
     const Record file = s.record("mine/new");
     s.record("mine/" + kLongName).line[1].word = CommitWord::make(Name("nnn"), file.word.inode(), S_IFREG).bits;
     file.line->word = 0; }},
  {"duplicate of an old name", kDuplicateName, [](Scene& s) { s.add_name("mine", "small", s.number("mine/new"), S_IFREG); s.record("mine/new").line->word = 0; }},
  {"two new names alike", kDuplicateName, [](Scene& s) { const Record inner = s.record("mine/newdir/inner"); s.add_name("mine", "new", inner.word.inode(), S_IFREG); inner.line->word = 0; }},
  {"name for a data page", kForeignInode, [](Scene& s) { s.add_name("mine", "x", inode_in(s.first_page("victim/secret")), S_IFREG); }},
  {"name for no page", kForeignInode, [](Scene& s) { s.add_name("mine", "x", InodeNumber{~0U}, S_IFREG); }},
  // The tree.
  {"steal an inode", kExtraName, [](Scene& s) { s.add_name("mine", "x", s.number("victim/secret"), S_IFREG); }},
  {"link without asking", kExtraName, [](Scene& s) { s.add_name("other", "x", s.number("mine/small"), S_IFREG); }},
  {"directory with two names", kExtraName, [](Scene& s) { s.add_name("mine", "x", s.number("mine/full"), S_IFDIR); }},
  {"steal a directory", kDirectoryMoved, [](Scene& s) { s.add_name("mine", "x", s.number("victim/inner"), S_IFDIR); }},
  {"directory beneath itself", kDirectoryMoved, [](Scene& s) { move_name(s, "mine/full", "mine/full", S_IFDIR); }},
  {"cycle through the root", kDirectoryMoved, [](Scene& s) { s.add_name("mine", "x", s.number(""), S_IFDIR); }},
  {"remove a full directory", kDirectoryRemoved, [](Scene& s) { s.record("mine/full").line->word = 0; }},
  {"drop a directory's pages", kDirectoryRemoved, [](Scene& s) { s.inode("mine").direct[0] = {}; }},
  {"old file named as a link", kWrongType, [](Scene& s) { retype(s, "mine/small", S_IFLNK); }},
  {"new file named as a link", kWrongType, [](Scene& s) { retype(s, "mine/new", S_IFLNK); }},
  // Ownership.
  {"set-user-ID file of root's", kForgedOwner, [](Scene& s) { s.inode("mine/new").head.owner = join_halves(0, kAttacker); s.inode("mine/new").head.mode |= S_ISUID; }},
  {"file in the victim's group", kForgedOwner, [](Scene& s) { s.inode("mine/new").head.owner = join_halves(kAttacker, kVictim); }},
  {"another client's generation", kForgedGeneration, [](Scene& s) { s.inode("mine/new").head.generation = s.known("victim/secret").head.generation; }},
  {"device node", kForgedDevice, [](Scene& s) { empty_and_remake_as(s, "mine/new", S_IFBLK); }},
  {"rewrite a mode", kFixedField, [](Scene& s) { s.inode("shared").head.mode &= ~S_ISVTX; }},
  {"rewrite an owner", kFixedField, [](Scene& s) { s.inode("shared").head.owner = kAttacker; }},
  {"rewrite a generation", kFixedField, [](Scene& s) { ++s.inode("mine/small").head.generation; }},
  {"delete from a sticky directory", kSticky, [](Scene& s) { s.record("shared/theirs").line->word = 0; }},
  {"move from a sticky directory", kSticky, [](Scene& s) { move_name(s, "shared/theirs", "mine", S_IFREG); }},
  {"change a mode with no permit", kNoPermit, [](Scene& s) { s.inode("mine").new_modes[0] = join_halves(s.number("victim/secret"), 0666); }},
  {"new modes in a file", kSpareBits, [](Scene& s) { s.inode("mine/small").new_modes[0] = join_halves(s.number("mine/small"), 0666); }},
  {"set-group-ID by a permit", kSpareBits, [](Scene& s) { s.inode("mine").new_modes[0] = join_halves(s.permit("other", "file"), 02777); }},
  {"use a permit twice", kNoPermit, [](Scene& s) { s.inode("other").new_modes[0] = s.inode("mine").new_modes[3] = join_halves(s.permit("other", "file"), 0600); }},
  {"link under a permit that was refused", kExtraName, [](Scene& s) { s.add_name("mine", "x", s.permit("public", "notice"), S_IFREG); }},
  {"linked new directory", kPageUsedTwice, [](Scene& s) { s.inode("mine/newdir").is_linked = 1; s.add_name("other", "again", s.number("mine/newdir"), S_IFDIR); }},
  {"second name of another type", kWrongType, [](Scene& s) { s.inode("mine/new").is_linked = 1; s.add_name("mine/newdir", "again", s.number("mine/new"), S_IFDIR); }},
  {"keep the reserve", kReserveSpent, keep_the_reserve},
  // Redo logs, which are replayed when their owner dies.
  {"log writes the victim's data", kNone, [](Scene& s) { s.forge_log({{store_to(s, &s.pool().at(s.first_page("victim/secret"))), 0}}); }, true},
  {"log writes an inode record", kNone, [](Scene& s) { s.forge_log({{store_to(s, s.pool().base() + s.seen().offset_of(&s.tables().inodes[s.number("victim/secret")].mode)), 0100666}}); }, true},
  {"log writes a checkpoint", kBadSize, [](Scene& s) {
     s.forge_log({{store_to(s, &s.pool().at(PageNumber{arckfs_checkpoint_of(&s.tables(), s.number("mine"))})), 7}});
     s.inode("mine").head.size = 7; }, true},
  {"log writes a read-leased file", kNone, [](Scene& s) { s.handle("public/notice"); s.forge_log({{store_to(s, &s.inode("public/notice")), 0}}); }, true},
  {"log writes a file under a permit", kNone, [](Scene& s) { s.forge_log({{store_to(s, &s.pool().inode_page(s.permit("other", "file"))), ~0ULL}}); }, true},
  {"log runs off its own page", kNone, [](Scene& s) { s.forge_log({{store_to(s, &s.inode("mine/small").subtrees[399], 8), ~0ULL}}); }, true},
  {"log is longer than its words", kNone, [](Scene& s) { s.forge_log({{store_to(s, &s.inode("mine/small"), 4000), ~0ULL}}); }, true},
  {"log continues in itself", kNone, [](Scene& s) { s.forge_log({{store_to(s, &s.inode("mine/small")), ~0ULL}}, PageNumber(1)); }, true},
  {"log continues in the victim's page", kNone, [](Scene& s) { s.forge_log({{store_to(s, &s.inode("mine/small")), ~0ULL}}, s.first_page("victim/secret")); }, true},
  {"log steals a page", kForeignPage, [](Scene& s) { s.forge_log({{store_to(s, &s.inode("mine/small").direct[3]), s.first_page("victim/secret")}}); }, true},
};
// clang-format on

}  // namespace

const std::vector<Attack>& hand_written_attacks() { return kAttacks; }

}  // namespace arckfs_test
