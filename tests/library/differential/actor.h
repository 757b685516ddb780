// One client that makes random calls on one side and notes each outcome in the transcript.
//
// Its choices depend only on its seed and on outcomes, so both sides make the same calls for as
// long as they agree. It avoids what depends on the kernel's version or on the fs.protected_*
// settings.
#pragma once

#include <array>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "tests/library/differential/side.h"
#include "tests/library/differential/transcript.h"
#include "tests/support/seed.h"

namespace arckfs_test {

// What the actors of one run have in common.
struct Setting {
  std::vector<uid_t> uids;  // to give files to
  std::vector<gid_t> gids;
  bool executable;          // tmpfs is not mounted noexec
  bool write_without_read;  // the module cannot give that
  bool xattrs;              // tmpfs has them from Linux 6.6
};

class Actor {
 public:
  Actor(std::string name, uint64_t seed, Side side, Setting setting, Transcript& transcript);

  // Makes one random call, with any that prepare or check it.
  void step();
  // Notes the attributes and contents of everything in the tree.
  void survey();

  // The calls that a step may note, for checking that a run reached them all.
  static std::vector<std::string> call_names();

 private:
  enum class Kind { kFile, kDirectory, kLink, kAny };
  enum class Want { kPresent, kAbsent };

  // A path, and the open file at which it starts.
  struct Place {
    size_t slot;
    Handle dir;
    std::string path;
    int flags = 0;  // AT_*
  };
  friend std::ostream& operator<<(std::ostream& out, const Place& place);

  struct Call {
    const char* name;
    unsigned weight;
    void (Actor::*make)();
  };
  static const std::vector<Call>& calls();

  // The root comes first, then the slots for directories, then those for other files.
  static constexpr size_t kFirstFileSlot = 3;
  static constexpr size_t kSlots = 8;

  template <typename... Parts>
  static std::string join(const Parts&... parts) {
    std::ostringstream out;
    const char* gap = "";
    ((out << gap << parts, gap = " "), ...);
    return out.str();
  }
  static std::string octal(uint64_t bits);
  static std::string quote(const std::string& text);
  // Notes "call = outcome detail", the last only after a success, and says whether it was one.
  bool note(const std::string& call, int64_t returned, const std::string& detail = "");

  // choices.cc
  std::string some_name(Kind kind);
  std::string some_path(Kind kind);
  size_t some_slot(Kind kind);
  Place itself(size_t slot) const { return {slot, slots_.at(slot), "", AT_EMPTY_PATH}; }
  Place some_place(Kind kind, Want want);
  bool suits(const Place& place, Kind kind, Want want) const;
  Place some_subject();  // with the flags of a call on attributes
  mode_t some_mode(Kind kind);
  off_t some_offset();
  size_t some_length();
  int some_access();

  // open_calls.cc
  void attach();
  void open();
  void open_directory();
  void open_into(size_t slot, const Place& place, int flags);
  void open_unnamed();
  void reopen();
  void close();
  void keep(size_t slot, Handle opened);
  void get_flags();
  void set_flags();
  void path();
  void commit();
  void fsync();
  void lock();
  void flock();

  // data_calls.cc
  void read();
  void write();
  void lseek();
  void ftruncate();
  void fallocate();
  void digest();
  void note_digest(const std::string& subject, Handle file);
  std::vector<iovec> scatter(std::string& buffer);

  // name_calls.cc
  void mkdir();
  void mknod();
  void symlink();
  void readlink();
  void link();
  void unlink();
  void rmdir();
  void rename();
  bool hides_an_ancestor(const Place& place) const;
  void crowd();
  void readdir();
  std::vector<std::string> note_listing(const std::string& subject, Handle dir);

  // attribute_calls.cc
  void stat();
  void fstat();
  void access();
  void chmod();
  void chown();
  void utimens();
  void umask();
  void xattr();
  std::optional<struct stat> look_at(const Place& place) const;
  // What tmpfs had there. It makes no call on the pool, so the call that it steers may still be the
  // first to meet that file.
  std::optional<struct stat> foresee(const Place& place) const;
  static std::string describe(const struct stat& found);

  std::string name_;
  Random random_;
  Side side_;
  Setting setting_;
  Transcript& transcript_;
  std::array<Handle, kSlots> slots_{};
};

}  // namespace arckfs_test
