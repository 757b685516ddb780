// Workloads on many empty files, five directories deep: in one directory, or one for each thread.
#include <dirent.h>
#include <sys/stat.h>

#include <numeric>

#include "bench/paths.h"
#include "bench/stamps.h"

namespace arckfs_internal::bench {
namespace {

ino_t inode_of(const char* path) {
  struct stat found;
  must(stat(path, &found), "stat");
  expect(S_ISREG(found.st_mode) && found.st_size == 0, "stat did not find an empty file");
  return found.st_ino;
}

// The files of a workload. Thread t makes those numbered from t * each_.
class Names {
 public:
  explicit Names(const Scale& scale)
      : scale_(scale), each_(scale.names / scale.threads), inodes_(each_ * scale.threads) {
    for (uint64_t thread = 0; thread < scale.threads; ++thread) {
      paths_.emplace_back(scale, scale.apart ? "five" + std::to_string(thread) : "five");
    }
  }

  Timing create() const { return create(scale_); }

  // Untimed, for the workloads that start with files.
  Names& made() {
    Scale untimed = scale_;
    untimed.latency = 0;
    if (scale_.foreign) {
      in_processes(1, [&](uint64_t) { create(untimed); });
    } else {
      create(untimed);
      note_inodes();
    }
    return *this;
  }

  void note_inodes() {
    for_each([&](const char* path, uint64_t number) { inodes_[number] = inode_of(path); });
  }

  Timing stat() const {
    return at_random([&](const char* path, uint64_t number) {
      expect(is_file(inode_of(path), number), "stat found the wrong file");
    });
  }

  Timing open() const {
    return at_random([](const char* path, uint64_t) { const OpenFile file(path, O_RDONLY); });
  }

  void check_opens() {
    for_each([](const char* path, uint64_t) {
      struct stat opened;
      must(fstat(OpenFile(path, O_RDONLY).fd(), &opened), "fstat");
      expect(opened.st_ino == inode_of(path), "open found the wrong file");
    });
  }

  // Into the directory `fifth`, or if that is null within each file's own.
  Timing rename(const char* fifth) {
    std::vector<Paths> renamed;
    for (const Paths& old : paths_) {
      const std::string own = std::filesystem::path(old.directory()).parent_path().filename();
      renamed.emplace_back(scale_, fifth != nullptr ? fifth : own, "moved-");
    }
    const Timing timing = timed_in_threads(scale_, each_, [&](uint64_t thread) {
      return [first = thread * each_, from = paths_[thread], to = renamed[thread]](
                 uint64_t i) mutable { must(::rename(from[first + i], to[first + i]), "rename"); };
    });
    paths_ = renamed;
    return timing;
  }

  Timing unlink() const {
    const Timing timing =
        once_each(scale_, [](const char* path, uint64_t) { must(::unlink(path), "unlink"); });
    check_listing(scale_, {});
    return timing;
  }

  Timing list() const {
    const uint64_t names = scale_.apart ? each_ : inodes_.size();
    const uint64_t passes = std::max<uint64_t>(scale_.calls / scale_.threads / names, 1);
    return timed_in_threads(scale_, passes * names, [&](uint64_t thread) {
      const ino_t* first = &inodes_[scale_.apart ? thread * each_ : 0];
      return Lister{paths_[thread].directory(), names,
                    std::accumulate(first, first + names, ino_t{0})};
    });
  }

  void check_names() {
    std::vector<std::string> expected;
    for_each([&](const char* path, uint64_t) { expected.emplace_back(path); });
    check_listing(scale_, std::move(expected));
  }

  void check_inodes() {
    for_each([&](const char* path, uint64_t number) {
      expect(is_file(inode_of(path), number), "a new name leads to the wrong file");
    });
  }

 private:
  // Takes one name at each call. The inode numbers of a pass must add up.
  struct Lister {
    void operator()(uint64_t) {
      if (seen == 0) stream = opendir(directory.c_str());
      if (stream == nullptr) err(1, "opendir");
      const dirent* entry = next();
      expect(entry != nullptr, "readdir left out a name");
      sum += entry->d_ino;
      if (++seen < names) return;
      expect(next() == nullptr && sum == expected_sum, "readdir listed the wrong files");
      must(closedir(stream), "closedir");
      seen = sum = 0;
    }
    const dirent* next() const {
      const dirent* entry = readdir(stream);
      while (entry != nullptr && entry->d_name[0] == '.') entry = readdir(stream);
      return entry;
    }

    std::string directory;
    uint64_t names;
    ino_t expected_sum;
    DIR* stream = nullptr;
    uint64_t seen = 0;
    ino_t sum = 0;
  };

  // Learning a foreign file's inode beforehand would take the first use out of the timing.
  bool is_file(ino_t inode, uint64_t number) const {
    return scale_.foreign || inode == inodes_[number];
  }

  void for_each(const std::function<void(const char*, uint64_t)>& visit) {
    for (uint64_t i = 0; i < inodes_.size(); ++i) visit(paths_[i / each_][i], i);
  }

  Timing create(const Scale& scale) const {
    return once_each(scale, [](const char* path, uint64_t) { create_empty(path); });
  }

  Timing once_each(const Scale& scale, auto call) const {
    return timed_in_threads(scale, each_, [&](uint64_t thread) {
      return [call, first = thread * each_, paths = paths_[thread]](uint64_t i) mutable {
        call(paths[first + i], first + i);
      };
    });
  }

  // Among the files in the thread's directory.
  Timing at_random(auto call) const {
    if (scale_.foreign) return once_each(scale_, call);
    const uint64_t calls = scale_.calls / scale_.threads;
    return timed_in_threads(scale_, calls, [&](uint64_t thread) {
      return [call, first = scale_.apart ? thread * each_ : 0, paths = paths_[thread],
              picks = random_picks(calls, scale_.apart ? each_ : inodes_.size(), thread)](
                 uint64_t i) mutable { call(paths[first + picks[i]], first + picks[i]); };
    });
  }

  const Scale scale_;
  const uint64_t each_;
  std::vector<Paths> paths_;  // for each thread
  std::vector<ino_t> inodes_;
};

Timing time_renames_into(const Scale& scale, const char* fifth) {
  Names names(scale);
  const Timing timing = names.made().rename(fifth);
  names.check_names();
  names.check_inodes();
  return timing;
}

Timing time_creates(const Scale& scale) {
  Names names(scale);
  const Timing timing = names.create();
  names.check_names();
  return timing;
}

Timing time_renames(const Scale& scale) { return time_renames_into(scale, nullptr); }

Timing time_moves(const Scale& scale) { return time_renames_into(scale, "shared"); }

Timing time_unlinks(const Scale& scale) { return Names(scale).made().unlink(); }

Timing time_opens(const Scale& scale) {
  Names names(scale);
  const Timing timing = names.made().open();
  names.check_opens();
  return timing;
}

Timing time_opens_of_one(const Scale& scale) {
  Paths shared(scale, "five");
  create_empty(shared[0]);
  const Timing timing = timed_in_threads(scale, scale.calls / scale.threads, [&](uint64_t) {
    return [paths = shared](uint64_t) mutable { const OpenFile file(paths[0], O_RDONLY); };
  });
  check_listing(scale, {shared[0]});
  return timing;
}

Timing time_stats(const Scale& scale) { return Names(scale).made().stat(); }

Timing time_listing(const Scale& scale) {
  expect(!scale.foreign, "readdir has no foreign form");
  return Names(scale).made().list();
}

Timing time_mail(const Scale& scale) {
  const Paths spool(scale, "five");
  const uint64_t each = scale.calls / scale.threads;
  const Timing timing = timed_in_threads(scale, each, [&](uint64_t thread) {
    return [first = thread * each, paths = spool, sent = Piece(scale),
            received = Piece(scale)](uint64_t i) mutable {
      const char* path = paths[first + i];
      sent.stamp(0, first + i);
      {
        const OpenFile file(path, O_WRONLY | O_CREAT | O_EXCL);
        file.append(sent);
        must(fsync(file.fd()), "fsync");
      }
      OpenFile(path, O_RDONLY).read(received, 0);
      received.check(0, first + i);
      must(unlink(path), "unlink");
    };
  });
  check_listing(scale, {});
  return timing;
}

Timing time_life_of_names(const Scale& scale) {
  Names names(scale);
  const double before = private_bytes();
  const Timing creating = names.create();
  report("create_ns", creating.per_call_ns());
  names.note_inodes();
  report("stat_ns", names.stat().per_call_ns());
  report("open_ns", names.open().per_call_ns());
  const double taken = private_bytes() - before;
  report("private_mib", taken / (1 << 20));
  report("bytes_per_name", taken / static_cast<double>(creating.calls));
  report("rename_ns", names.rename(nullptr).per_call_ns());
  names.check_inodes();
  report("unlink_ns", names.unlink().per_call_ns());
  return creating;
}

const Workloads kNamesWorkloads{
    // These make one call for each name.
    {"create", time_creates},
    {"rename", time_renames},
    {"move", time_moves},  // to another directory, which the threads share
    {"unlink", time_unlinks},

    // These pick names at random, or take each once if the files are `foreign`.
    {"open", time_opens},
    {"stat", time_stats},
    // Every thread opens and closes the same file.
    {"open_one", time_opens_of_one},

    // A call is one name that readdir() returns. At the end, the directory is opened again.
    {"readdir", time_listing},
    // A call creates a file, writes `io_bytes`, syncs and closes it; opens and reads it; and
    // unlinks it.
    {"mail", time_mail},
    // Reports `create_ns`, `stat_ns`, `open_ns`, `rename_ns`, `unlink_ns`, and the `private_mib`
    // and `bytes_per_name` that the first three took.
    {"life_of_names", time_life_of_names},
};

}  // namespace
}  // namespace arckfs_internal::bench
