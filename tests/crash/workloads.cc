// The starting trees, the moves, and the ways they are combined.
#include "tests/crash/workloads.h"

#include "tests/crash/operations.h"
#include "tests/crash/two_threads.h"
#include "tests/crash/verdicts.h"

namespace arckfs_test {
namespace {

using namespace op;  // NOLINT(google-build-using-namespace)

constexpr uint64_t kPage = kPageBytes;
// Where an inode's subtrees of each height begin.
constexpr uint64_t kHeight1 = ARCKFS_DIRECT_ENTRIES * kPage;
constexpr uint64_t kLeafBytes = ARCKFS_LEAF_ENTRIES * kPage;
constexpr uint64_t kHeight2 = kHeight1 + ARCKFS_SUBTREES_1 * kLeafBytes;
constexpr uint64_t kHeight3 = kHeight2 + kLeafBytes * ARCKFS_SUBTREES_2 * ARCKFS_BRANCH_ENTRIES;
// A log page holds the stores of a write to fewer pages than this.
constexpr uint64_t kOverflowBytes = (ARCKFS_LOG_WORDS / 2 + 2) * kPage;
// Of the longest kind, in a directory page.
constexpr size_t kNamesPerPage = 12;

std::string long_name(const std::string& start, size_t bytes = ARCKFS_NAME_MAX) {
  return start + std::string(bytes - start.size(), 'n');
}

Operations operator+(Operations first, const Operations& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Operations labelled(const std::string& label, Operations operations) {
  for (Operation& operation : operations) operation.label = label;
  return operations;
}

Operations fill(const std::string& directory, size_t names) {
  Operations operations{mkdir(directory)};
  for (size_t i = 0; i < names; ++i) {
    operations.push_back(mknod(directory + "/" + long_name(std::to_string(i))));
  }
  return operations;
}

Operations by_the_other(const Operations& operations) {
  return Operations{change_places()} + operations + Operations{change_places()};
}

// Nobody gets a permit for a file that another client reads.
Operations allow_permits() { return by_the_other({detach()}) + Operations{earn_permits()}; }

struct Start {
  std::string name;
  Operations setup;
};

// f has two pages of data, a hole, and a last page that it ends in the middle of a line of. Bytes
// that were cut off lie past that end. g has a leaf, and is mostly holes.
const std::vector<Start>& starts() {
  static const std::vector<Start> all = [] {
    const Operations tree = Operations{create("f"),
                                       write("f", 0, 2 * kPage),
                                       write("f", 3 * kPage, 2000),
                                       truncate("f", 3 * kPage + 1001),
                                       create("g"),
                                       write("g", 0, 300),
                                       write("g", kHeight1 + kPage, 100),
                                       truncate("g", 2 * kOverflowBytes + kPage),
                                       mkdir("d"),
                                       mkdir("d/sub"),
                                       create("d/x"),
                                       mkdir("empty"),
                                       hold("f", "held")} +
                            fill("full", kNamesPerPage);
    const Operations adopt{hand_off(), detach(), hold("f", "held")};
    const Operations recycle{use_fpfs(), dirty_the_grant("d")};
    const Operations in_group{trust_each_other(), write("f", 0, 10), append("g", 10),
                              change_places(), hold("f", "held")};
    return std::vector<Start>{
        {"new files", tree},
        {"files that another member is writing", tree + in_group},
        {"adopted files", tree + adopt},
        {"new files, no fast paths", tree + Operations{leave_the_fast_paths()}},
        {"new files, recycled pages, FPFS", tree + recycle},
        {"adopted files, recycled pages, FPFS, permits", tree + adopt + recycle + allow_permits()}};
  }();
  return all;
}

const std::vector<Operations>& moves() {
  static const std::vector<Operations> all{
      labelled("create", {create("new")}),
      labelled("create", {create("d/" + long_name("new", 57))}),
      labelled("create in a new page", {create("empty/new")}),
      labelled("create in a new page", {create("full/" + long_name("new"))}),
      labelled("mkdir", {mkdir("d/new")}),
      labelled("symlink", {symlink("symlink", 700)}),
      labelled("mknod", {mknod(long_name("device", 130))}),
      labelled("link", {link("f", "d/link")}),
      labelled("link", {link("f", "full/" + long_name("link"))}),
      labelled("unlink", {unlink("g")}),
      labelled("unlink", {unlink("d/x")}),
      labelled("unlink or close an open file", {unlink("f")}),
      labelled("rmdir", {rmdir("empty")}),
      labelled("rename", {rename("g", long_name("renamed", 200))}),
      labelled("rename over a file", {rename("f", "g")}),
      labelled("rename over a file", {rename("d/x", "f")}),
      labelled("rename across directories", {rename("g", "d/moved")}),
      labelled("rename across directories", {rename("d/x", "full/" + long_name("moved"))}),
      labelled("rename a directory", {rename("d", "renamed")}),
      labelled("rename over a directory", {rename("d", "empty")}),
      labelled("rename over a directory", {rename("d/sub", "empty")}),
      labelled("move a directory", {rename("d", "empty/moved")}),
      labelled("exchange", {exchange("g", "d/x")}),
      labelled("exchange", {exchange("d/sub", "g")}),
      labelled("overwrite", {write("f", 70, 100)}),
      labelled("overwrite", {write("held", 0, kPage)}),
      labelled("overwrite several pages", {write("f", 100, 3 * kPage)}),
      labelled("overwrite and extend", {write("f", 3 * kPage + 900, kPage)}),
      labelled("append", {append("f", 77)}),
      labelled("append", {append("held", 2 * kPage)}),
      labelled("write in a hole", {write("f", 2 * kPage + 1000, 130)}),
      labelled("write past the end", {write("f", 3 * kPage + 1500, 10)}),
      labelled("write past the end", {write("f", 5 * kPage + 33, 200)}),
      labelled("write with new index pages", {write("f", kHeight1 - 50, 100)}),
      labelled("write with new index pages", {write("d/x", kHeight3 + 5, 64)}),
      labelled("write with new index pages", {write("g", kHeight1 + kLeafBytes, 64)}),
      labelled("write with a long log", {write("g", 10, kOverflowBytes)}),
      labelled("truncate down", {truncate("f", kPage + 10)}),
      labelled("truncate down", {truncate("g", 0)}),
      labelled("truncate up", {truncate("f", 6 * kPage + 1)}),
      labelled("fallocate", {fallocate("f", kPage, 4 * kPage, false)}),
      labelled("fallocate", {fallocate("f", 2 * kPage, 4 * kPage, true)}),
      labelled("fallocate", {fallocate("d/x", kHeight1 - kPage, 2 * kPage, false)}),
      labelled("punch", {punch("f", 100, 3 * kPage)}),
      labelled("extended attributes", {set_xattr("f", "user.a", 100)}),
      labelled("batch", {batch("f", {{10, 20}, {50, 30}, {2 * kPage + 5, 70}, {4 * kPage, 9}})}),
      labelled("batch", {batch("f", {{100, 200}, {kPage - 9, 30}, {150, 20}}, kPage + 100)}),
      labelled("sync a view", {sync_view("f", {{70, 1}, {2 * kPage + 60, 10}, {3 * kPage, 64}})}),
      labelled("patch", {patch("f", kPage + 100, 2 * kPage + 50)}),
      labelled("patch", {patch("f", 4 * kPage + 33, 200, Buffer::kStreamed)}),
      labelled("KVFS set of a new key", {kv_set("d/value", kPage + 100)}),
      labelled("KVFS set of an old key", {kv_set("f", 500)}),
      labelled("peek", {peek("f")}),
      labelled("map", {map("f")}),
      labelled("chmod", {chmod("f", 04750)}),
      labelled("chmod", {chmod("d", 01777)}),
      labelled("chmod", {chmod("d/x", 0640)}),
      labelled("chown", {chown("f", 7, 8)}),
      labelled("utimens", {set_mtime("f", 12345)}),
      labelled("fsync", {write("f", 5, 1), fsync("f")}),
      labelled("unlink or close an open file", {release("held")}),
      labelled("commit", {commit("f")}),
      labelled("commit", {commit(".")}),
      labelled("hand-off", {hand_off()}),
      labelled("hand-off", {change_places(), append("f", 10)}),
      labelled("detach", {detach()}),
  };
  return all;
}

std::string describe(const Operations& operations) {
  std::string text;
  for (const Operation& operation : operations) text += "; " + operation.text;
  return text;
}

Workload from(const Start& start, const Operations& before, const Operations& explored) {
  return {start.name + describe(before + explored), start.setup + before, explored};
}

Operation random_operation(Random& random) {
  const auto path = [&] {
    return std::string(random.pick({"", "", "d/", "empty/", "full/", "d/sub/"})) +
           random.pick<std::string>({"f", "g", "x", "sub", long_name("a", 113), long_name("b")});
  };
  const std::string file = random.pick({"f", "f", "g", "d/x", "held"});
  const uint64_t region =
      random.pick<uint64_t>({0, 0, 0, 0, kHeight1 - 2 * kPage, kHeight2 - kPage});
  const uint64_t offset = region + random.below(5 * kPage);
  const uint64_t bytes = random.between(1, random.pick<uint64_t>({130, kPage, 3 * kPage}));
  const std::string first = path();
  const std::string second = path();
  const bool keep_size = random.one_in(2);
  const Range other{random.below(5 * kPage), random.between(1, 130)};
  const auto end = static_cast<off_t>(std::max(offset + bytes, other.offset + other.bytes));
  const off_t size = keep_size ? off_t{ARCKFS_KEEP_SIZE} : end;
  return random.pick({write(file, offset, bytes),
                      write(file, offset, bytes),
                      append(file, bytes),
                      truncate(file, offset),
                      fallocate(file, offset, bytes, keep_size),
                      create(first),
                      mkdir(first),
                      unlink(first),
                      rmdir(first),
                      link(file, first),
                      rename(first, second),
                      rename(file, first),
                      change_places(),
                      batch(file, {{offset, bytes}, other}, size),
                      patch(file, offset, bytes),
                      node_write(file, bytes),
                      kv_set(first, bytes),
                      peek(file),
                      unpeek(),
                      map(file),
                      unmap(file),
                      exchange(first, second),
                      punch(file, offset, bytes),
                      set_xattr(first, keep_size ? "user.a" : "user.b", bytes % 3 * 500)});
}

// Their plain forms are among the moves, and so in every pair. These are tried on new files with
// fresh pages and on adopted files with recycled ones.
std::vector<Workload> zero_copy_cases() {
  std::vector<Workload> workloads;
  const auto add = [&](const char* label, const Operations& before, const Operations& explored) {
    for (const Start& start : {starts().front(), starts().back()}) {
      workloads.push_back(from(start, before, labelled(label, explored)));
    }
  };
  add("batch", {}, {batch("f", {{0, 1}}, 5 * kPage), batch("d/x", {{kHeight1, 9}, {kHeight2, 9}})});
  add("patch", {write("f", 70, 100)},
      {patch("f", 0, kPage), patch("f", 10, 100, Buffer::kMisaligned),
       patch("f", 3 * kPage + 1500, 10, Buffer::kOlderThanTheGrant), hand_off()});
  add("patch", {}, {patch("d/x", kHeight1 - 50, 100), append("d/x", 10), patch("f", 0, 10)});
  for (const Operations& large :
       {labelled("patch", {patch("g", 10, kOverflowBytes)}),
        labelled("KVFS set of a new key", {kv_set("empty/value", kHeight1 + 10)})}) {
    workloads.push_back(from(starts().front(), {}, large));
  }
  add("KVFS set of an old key", {}, {kv_set("d/x", 100), kv_set("d/x", kPage + 1), hand_off()});
  add("KVFS remove", {kv_set("d/value", 100)}, {kv_remove("d/value"), kv_remove("g"), hand_off()});

  const char* const snapshotted = "change a file with a snapshot";
  const Operations peeked{peek("f"), dirty_the_grant("d")};
  for (const Operation& change :
       {write("f", 70, 100), append("f", 77), write("f", 3 * kPage + 1500, 10),
        truncate("f", kPage + 10), truncate("f", 4 * kPage), fallocate("f", 0, 4 * kPage, false),
        batch("f", {{10, 20}, {kPage, 9}}, kPage + 100), patch("f", 100, kPage),
        punch("f", 100, 2 * kPage)}) {
    workloads.push_back(
        from(starts().back(), peeked, labelled(snapshotted, {change, commit("f")})));
  }
  add(snapshotted, peeked + Operations{change_places(), release("held")},
      {write("f", 0, 100), write("f", 50, 100), unlink("f"), commit("."), unpeek()});
  add(snapshotted, peeked + Operations{truncate("f", 0), commit("f")}, {detach()});
  add("two threads", peeked, {append_overtaking_write("f", 3 * kPage - 10, 20)});
  return workloads;
}

std::vector<Workload> mapping_cases() {
  std::vector<Workload> workloads;
  const auto add = [&](const char* label, const Operations& before, const Operations& explored) {
    workloads.push_back(from(starts().back(), before, labelled(label, explored)));
  };
  const char* const changed = "change a mapped file";
  const Operations mapped{map("f"), change_places(), dirty_the_grant("d")};
  for (const Operation& change :
       {write("f", 70, 100), write("f", 3, 8), write("f", 100, 3 * kPage), append("f", 77),
        write("f", 3 * kPage + 900, kPage), truncate("f", kPage + 10), truncate("f", 5 * kPage),
        batch("f", {{10, 20}, {kPage, 9}}, kPage + 100), patch("f", 100, kPage),
        punch("f", 100, 3 * kPage)}) {
    add(changed, mapped, {change, commit("f")});
  }
  add(changed, mapped + Operations{truncate("f", 10)}, {append("f", 2 * kPage), unlink("f")});

  Operations scattered{create("s")};
  for (uint64_t page = 6; page-- != 0;) scattered.push_back(write("s", page * kPage, 10));
  add("map", scattered, {map("s")});
  add("map", {peek("f")}, {map("f"), write("f", 0, 10), unmap("f"), unpeek()});
  add("map", {truncate("d/x", kHeight1 + 10)}, {map("d/x", ARCKFS_DIRECT_ENTRIES + 1)});

  // Cutting it to the size that it has only takes a write lease.
  const Operations afterwards{unmap("f"), truncate("f", 3 * kPage + 1001), fsync("f")};
  for (const Operations& sync : {Operations{msync("f")},
                                 {change_places(), fsync("f")},
                                 {detach(), fsync("f")},
                                 {detach(), fsync("d/x", true)},
                                 afterwards}) {
    for (const Operations& before : {Operations{map("f")},
                                     {write("f", 70, kPage), map("f")},
                                     {map("f"), write("f", 70, kPage)},
                                     {peek("f"), map("f")}}) {
      add("store to a mapping", before, {store_mapped("f", sync)});
    }
  }
  add("store to a mapping", {map("f"), change_places()}, {write_over_a_store("f")});
  add("sync the pool", {}, {write("f", 0, 10), fsync("f", true)});
  for (const Start& start : starts()) {
    workloads.push_back(from(
        start, {},
        labelled("sync the pool", {write("f", 100, 4 * kPage), create("d/n"), fsync("f", true)})));
  }
  add("sync the pool", {create("n")}, {append("n", 10), fsync("n", true)});
  return workloads;
}

std::vector<Workload> trust_group_cases() {
  const Operations turns{write("f", 100, 3 * kPage), change_places(), write("f", 0, 2 * kPage),
                         append("f", kPage),         change_places(), truncate("f", 10),
                         append("f", 2 * kPage),     detach(),        append("f", 10)};
  std::vector<Workload> workloads;
  for (const Operations& before : {Operations{}, {map("f")}}) {
    workloads.push_back(from(starts()[1], before, labelled("members take turns", turns)));
  }
  return workloads;
}

// Each is large enough that its writer copies its metadata pages, and the directory has a name
// index.
std::vector<Workload> large_file_cases() {
  constexpr uint64_t kLeaves = ARCKFS_SMALL_METADATA_PAGES;
  constexpr uint64_t kDeep = kHeight2 + kLeafBytes;
  Operations sparse{create("f"), write("f", kDeep, kPage + 100)};
  for (uint64_t leaf = 0; leaf < kLeaves; ++leaf)
    sparse.push_back(write("f", kHeight1 + leaf * kLeafBytes, 100));
  const Operations adopt{hand_off(), detach(), dirty_the_grant(".")};
  const Start file{"a large file", sparse + adopt};
  std::vector<Workload> workloads;
  for (const Operations& changes :
       {Operations{write("f", kHeight1 + 10, 20), write("f", kHeight1 + 2 * kPage, 10)},
        {write("f", kDeep + 10, kPage), append("f", kPage)},
        {truncate("f", kDeep + 10)},
        {truncate("f", kHeight1 + kLeafBytes + 10), append("f", kPage)},
        {punch("f", kHeight1 + 50, 2 * kLeafBytes), write("f", kHeight1 + kLeafBytes, 10)},
        {punch("f", kDeep, 2 * kPage)},
        {fallocate("f", kDeep + kLeafBytes, kPage, true)},
        {patch("f", kDeep, kPage)}}) {
    workloads.push_back(
        from(file, {}, labelled("change a large file", changes + Operations{commit("f")})));
  }
  workloads.push_back(from(
      file, {fill_the_pool()},
      labelled("full pool", {write("f", kDeep, 10), truncate("f", kHeight1 + 10), commit("f")})));

  const size_t names = kNamesPerPage * ARCKFS_SMALL_METADATA_PAGES;
  const auto name = [](size_t number) { return "d/" + long_name(std::to_string(number)); };
  const Operations filled = fill("d", names) + Operations{create("f")};
  const Start directory{"a large directory", filled + adopt};
  const char* const changed = "change a large directory";
  for (const Operations& changes :
       {Operations{create("d/new"), create(name(names))},
        {unlink(name(0)), rename(name(20), name(names)), rename(name(40), name(60))},
        {link("f", "d/link"), link("f", name(names))}}) {
    workloads.push_back(from(directory, {}, labelled(changed, changes + Operations{commit("d")})));
  }
  workloads.push_back(
      from({"a large new directory", filled}, {}, labelled(changed, {commit(".")})));
  return workloads;
}

// Links and changes of mode that the client makes by itself.
std::vector<Workload> permit_cases() {
  std::vector<Workload> workloads;
  for (const Operations& changes :
       {Operations{link("f", "d/one"), link("f", "empty/two"), link("g", "d/three"), hand_off()},
        {link("d/x", "one"), unlink("d/x"), append("one", 10), hand_off()},
        {link("g", "d/one"), rename("d/one", "f"), unlink("g"), detach()},
        {chmod("f", 0600), chmod("g", 0444), link("g", "d/one"), detach()},
        {chmod("g", 0600), unlink("g"), commit(".")},
        {mkdir("new"), link("g", "new/one"), create("new/two"), link("new/two", "d/three"),
         commit("d")}}) {
    for (const Start& start : {starts().front(), starts().back()})
      workloads.push_back(from(start, {}, labelled("several links and modes", changes)));
  }
  // With no fresh page left, the file's inode page is the next to be taken as zeros.
  workloads.push_back(from(
      starts().back(), {dirty_the_grant("d"), create("d/o"), link("d/o", "d/p"), unlink("d/o")},
      labelled("several links and modes",
               {unlink("d/p"), fallocate("d/x", 0, 2 * kPage, false), hand_off()})));
  const Operations undone =
      Operations{checkpoint()} + allow_permits() + Operations{link("g", "d/one")};
  workloads.push_back(
      from(starts().back(), undone, labelled("rollback", {damage("d"), commit_damaged("d")})));
  return workloads;
}

// Adopted files, of which one has three names and one has two. Nobody holds a write lease.
Start linked_files() {
  return {"linked files",
          {mkdir("a"), mkdir("b"), create("a/f"), append("a/f", 100), create("b/g"),
           append("b/g", 100), create("thrice"), append("thrice", 100), link("thrice", "a/thrice"),
           link("thrice", "b/thrice"), create("a/twice"), append("a/twice", 100),
           link("a/twice", "b/twice"), hand_off(), detach()}};
}

// What one client does to have a job of that kind, and what it must have done before.
struct Errand {
  Operations before;
  Operation operation;
  arckfs_upcall_kind job;
  std::string changed{};  // a path, if the operation changes the tree
};

Errand settling(const Operations& before, const std::string& path) {
  return {before, commit(path), ARCKFS_UP_SETTLE};
}

// Cutting a file to the size that it has only takes a write lease.
Errand leasing(const std::string& file, uint64_t size) {
  return {{}, truncate(file, size), ARCKFS_UP_CHECKPOINT};
}

Errand changing_mode(const std::string& path) {
  return {{}, chmod(path, 0640), ARCKFS_UP_PRIVILEGED, path};
}

struct Pair {
  Errand one;
  Errand other;  // only this one may change the tree
};

// Those whose jobs may run at once.
std::vector<Pair> independent_errands() {
  const Errand names = settling({create("a/new"), append("a/new", 100), unlink("a/f")}, "a");
  const Errand data = settling({write("b/g", 10, kPage)}, "b/g");
  const Errand writing{{}, write("b/g", 10, 50), ARCKFS_UP_CHECKPOINT, "b/g"};
  const auto unlinking = [](const std::string& directory, const std::string& name) {
    return settling({unlink_unclaimed(directory + "/" + name)}, directory);
  };
  return {
      {names, data},
      {names, writing},
      {leasing("a/f", 100), writing},
      {leasing("a/f", 100), {{}, link("b/g", "b/link"), ARCKFS_UP_PRIVILEGED, "b/link"}},
      {unlinking("a", "thrice"), unlinking("b", "thrice")},
      {unlinking("a", "twice"), unlinking("b", "twice")},
      {unlinking("a", "thrice"), settling({append("thrice", kPage)}, "thrice")},
      {unlinking("a", "thrice"), changing_mode("thrice")},
      {unlinking("a", "twice"), {{}, link("b/twice", "b/link"), ARCKFS_UP_PRIVILEGED, "b/link"}}};
}

// Those of which the second must wait for the first's job to end.
std::vector<Pair> conflicting_errands() {
  const Errand claiming = settling({unlink("a/thrice")}, "a");
  return {{claiming, changing_mode("thrice")},
          {claiming, {{}, unlink("b/thrice"), ARCKFS_UP_CHECKPOINT, "b/thrice"}},
          {settling({write("thrice", 10, kPage)}, "thrice"), changing_mode("thrice")},
          {leasing("thrice", 100), changing_mode("thrice")}};
}

Workload both(const Start& start, const Pair& pair, const char* label, const Operation& operation) {
  Workload workload = from(start, {}, labelled(label, {operation, hand_off()}));
  workload.setup = workload.setup + pair.one.before + by_the_other(pair.other.before);
  return workload;
}

Workload paused(const Start& start, const Pair& pair, const char* label, Pause::Point first,
                Pause::Point second, Overlap overlap) {
  return both(
      start, pair, label,
      at_once({pair.one.operation, {pair.one.job, first}},
              {pair.other.operation, {pair.other.job, second}}, overlap, pair.other.changed));
}

}  // namespace

std::vector<Workload> parallel_cases() {
  const char* const label = "two jobs at once";
  std::vector<Workload> workloads;
  const auto add = [&](const Pair& pair, Pause::Point first, Pause::Point second, Overlap what) {
    workloads.push_back(paused(linked_files(), pair, label, first, second, what));
  };
  for (const Pair& pair : independent_errands()) {
    add(pair, Pause::kChecked, Pause::kNowhere, Overlap::kCommits);
    add(pair, Pause::kChecked, Pause::kChecked, Overlap::kStarts);
    if (pair.one.job != ARCKFS_UP_CHECKPOINT || pair.other.job != ARCKFS_UP_CHECKPOINT) continue;
    add(pair, Pause::kPromised, Pause::kNowhere, Overlap::kCommits);
    add(pair, Pause::kPromised, Pause::kPromised, Overlap::kStarts);
  }
  for (const Pair& pair : conflicting_errands()) {
    add(pair, Pause::kChecked, Pause::kNowhere, Overlap::kWaits);
  }

  const Operations large{create("large"), write("large", 0, 70 * kPage), hand_off()};
  for (const auto& [before, path] :
       {std::pair(truncate("large", 10), "large"), std::pair(unlink("large"), ".")}) {
    workloads.push_back(from({"a large file", large}, {before},
                             labelled("discard and zero", {discarding(commit(path))})));
  }
  return workloads;
}

Workload shuffled_jobs(Random& random) {
  const Pair pair = random.pick(random.one_in(4) ? conflicting_errands() : independent_errands());
  return both(
      linked_files(), pair, "two jobs at once",
      shuffled(pair.one.operation, pair.other.operation, random.next(), pair.other.changed));
}

std::vector<Workload> long_verdicts() {
  // Each page of these two is a run, and so a record, of its own.
  Operations woven{create("a/warp"), create("a/weft")};
  for (uint64_t page = 0; page < ARCKFS_STEP_RECORDS / 2 + 30; ++page) {
    for (const char* file : {"a/warp", "a/weft"}) {
      woven.push_back(fallocate(file, page * kPage, kPage, false));
    }
  }
  // Each write has a leaf of its own, which a trust group's checkpoint and rollback copy.
  constexpr uint64_t kLeaves = 260;
  constexpr uint64_t kSparseBytes = kHeight1 + kLeaves * kLeafBytes;
  const auto in_each_leaf = [](const std::string& file) {
    Operations writes;
    for (uint64_t leaf = 0; leaf < kLeaves; ++leaf) {
      writes.push_back(write(file, kHeight1 + leaf * kLeafBytes, 8));
    }
    return writes;
  };
  const auto sparse = [&](const std::string& file) {
    return Operations{trust_each_other(), create(file), truncate(file, kSparseBytes)} +
           in_each_leaf(file) + Operations{checkpoint()};
  };

  const Errand accept = settling(woven, "a");
  const Errand destroy{woven + Operations{commit("a"), unlink("a/warp"), unlink("a/weft")},
                       commit("a"), ARCKFS_UP_DESTROY};
  const Errand roll_back{sparse("a/s") + Operations{damage_file("a/s", in_each_leaf("a/s"))},
                         commit_damaged("a/s"), ARCKFS_UP_SETTLE};
  const Errand lease{sparse("a/s"), truncate("a/s", kSparseBytes), ARCKFS_UP_CHECKPOINT};
  const Errand other_lease{sparse("b/s"), truncate("b/s", kSparseBytes), ARCKFS_UP_CHECKPOINT};
  const Errand names = settling({create("b/new"), append("b/new", 100), unlink("b/g")}, "b");
  const Errand writing{{}, write("b/g", 10, 50), ARCKFS_UP_CHECKPOINT, "b/g"};

  std::vector<Workload> workloads;
  const auto add = [&](const char* label, const Pair& pair, Pause::Point point, Overlap what) {
    workloads.push_back(paused(linked_files(), pair, label, point, Pause::kNowhere, what));
    workloads.back().explored.pop_back();
  };
  add("a long acceptance", {accept, names}, Pause::kBetweenSteps, Overlap::kCommits);
  add("a long rollback", {roll_back, writing}, Pause::kBetweenSteps, Overlap::kCommits);
  add("a long destruction", {destroy, writing}, Pause::kBetweenSteps, Overlap::kCommits);
  add("a long checkpoint", {lease, writing}, Pause::kBetweenSteps, Overlap::kCommits);
  add("a long checkpoint", {lease, other_lease}, Pause::kBetweenSteps, Overlap::kStarts);
  return workloads;
}

std::vector<std::vector<Workload>> stuck_calls() {
  const Start start{"new files in an adopted directory",
                    {mkdir("d"), hand_off(), dirty_the_grant("d"), create("d/sibling"),
                     append("d/sibling", 100), create("d/f"), append("d/f", kPage + 100),
                     mkdir("d/n"), create("d/n/x"), append("d/n/x", 100), mkdir("d/m")}};
  const Start linked{start.name, start.setup + Operations{link("d/f", "d/second")}};
  const auto in_a = [&](const char* label, const Operation& call) {
    return from(start, {}, labelled(label, {call, hand_off()}));
  };
  const char* const file = "stuck in a new file";
  const char* const directory = "stuck in a new directory";
  Memory memory;
  std::vector<std::vector<Workload>> calls;
  for (const auto& [label, call] : {std::pair(file, write("d/f", 70, 100)),
                                    {file, write("d/f", 100, 2 * kPage)},
                                    {file, append("d/n/x", kPage)},
                                    {file, truncate("d/f", 10)},
                                    {directory, create("d/m/new")},
                                    {directory, mkdir("d/n/new")},
                                    {directory, unlink("d/n/x")},
                                    {directory, rename("d/n/x", "d/m/y")}}) {
    const size_t steps = confined_steps(memory, from(start, {}, {call}));
    if (steps == 0) throw Violation(call.text + " is not confined");
    calls.emplace_back();
    for (size_t step = 0; step < steps; ++step) {
      calls.back().push_back(in_a(label, stuck(call, step, "d/sibling")));
    }
  }
  calls.push_back(
      {from(linked, {}, labelled(file, {stuck(append("d/f", 100), 0, "d/sibling"), hand_off()}))});
  calls.push_back(
      {in_a(file, chmod_in_the_cache("d/f", 0640, stuck(append("d/f", 100), 0, "d/sibling")))});
  return calls;
}

std::vector<Workload> single_moves() {
  std::vector<Workload> workloads;
  for (const Start& start : starts()) {
    for (const Operations& move : moves()) workloads.push_back(from(start, {}, move));
  }
  return workloads;
}

size_t pair_count() { return starts().size() * moves().size() * moves().size(); }

Workload pair_of_moves(size_t number) {
  const size_t count = moves().size();
  return from(starts()[number / count / count], moves()[number / count % count],
              moves()[number % count]);
}

std::vector<Workload> special_cases() {
  std::vector<Workload> workloads;
  for (const auto& cases : {zero_copy_cases(), mapping_cases(), trust_group_cases(),
                            large_file_cases(), permit_cases()}) {
    workloads.insert(workloads.end(), cases.begin(), cases.end());
  }
  const auto add = [&](const char* label, const Operations& before, const Operations& explored) {
    for (const Start& start : starts()) {
      workloads.push_back(from(start, before, labelled(label, explored)));
    }
  };
  const Operations changes{checkpoint(), unlink("d/x"), rename("f", "d/moved"), create("d/new"),
                           append("d/new", 100)};
  add("rollback", changes, {damage("d"), commit_damaged("d"), create("d/after")});
  add("rollback", changes + Operations{damage("d")}, {detach()});
  add("rollback", {checkpoint(), create("full/" + long_name("new"))},
      {damage("full"), commit_damaged("full")});

  add("open unlinked file", {unlink("f")},
      {append("held", kPage), hand_off(), write("held", 10, 100), release("held"), commit(".")});
  add("two descriptors", {change_places(), hold("f", "second")},
      {write("held", 0, 200), write("second", 100, 200), append("held", 5), append("second", 5)});
  add("open unlinked file", {},
      {create_unnamed("temp"), append("temp", 100), link_unnamed("temp", "d/new"),
       append("temp", 10)});
  add("exchange", {}, {exchange("d", "g"), exchange("g/sub", "empty")});
  add("punch", {write("f", 10, 2 * kPage)},
      {punch("f", 0, kPage), punch("f", kPage, kPage), append("d/x", 2 * kPage)});
  add("extended attributes", {set_xattr("d/x", "user.a", 100), set_xattr("d", "user.a", 1)},
      {set_xattr("d/x", "user.b", 10), set_xattr("d", "user.a", 0), unlink("d/x"), create("d/y")});
  add("chown", {chmod("f", 04755)}, {chown("f", 7, 8)});
  const Operations set_id{detach(1000), create("tool"), append("tool", 100), chmod("tool", 04755)};
  for (const Operation& change : {write("tool", 0, 50), append("tool", 50),
                                  write("tool", 10, 2 * kPage), truncate("tool", 2 * kPage)}) {
    for (const Operations& before : {set_id, set_id + Operations{hand_off()}}) {
      add("write to a set-id file", before, {change});
    }
  }

  add("write to a set-id file", set_id, {patch("tool", 0, 50)});

  // The second log's overflow page is the first one's, still with a good checksum.
  add("write with a long log", {write("g", 0, kOverflowBytes), write("g", 0, kOverflowBytes)},
      {write("g", 0, kOverflowBytes)});
  add("write with a long log", {}, {write("g", 0, 2 * kOverflowBytes)});
  add("reuse of freed pages", {write("f", 0, 2 * kPage), write("f", kHeight1, 10)},
      {truncate("f", 10), append("d/x", 3 * kPage), unlink("g"), mkdir("new"), create("new/a")});
  add("hand-off", {write("f", 10, kPage + 100), write("f", 3 * kPage, 900)}, {hand_off()});

  add("full pool", {fill_the_pool()},
      {fail_to_grow("f", "empty"), write("f", 100, kPage), truncate("f", 10), unlink("g")});

  // A name, a size or a byte that any thread has seen survives a cut at that moment.
  const char* const racing = "two threads";
  add(racing, {}, {watched(create("d/new"), Look::kStat, "d/new")});
  add(racing, {}, {watched(create("empty/new"), Look::kList, "empty/new")});
  add(racing, {}, {watched(unlink("d/x"), Look::kStat, "d/x")});
  add(racing, {}, {watched(rename("d/x", "d/new"), Look::kList, "d/new")});
  add(racing, {}, {watched(rename("g", "d/x"), Look::kStat, "d/x")});
  add(racing, {}, {watched(append("f", 100), Look::kStat, "f")});
  add(racing, {}, {watched(append("f", 100), Look::kRead, "f")});
  add(racing, {}, {watched(write("f", 10, 100), Look::kRead, "f")});
  add(racing, {}, {watched(truncate("f", 10), Look::kStat, "f")});
  add(racing, set_id, {watched(truncate("tool", 100), Look::kStat, "tool")});
  add(racing, {rename("d/x", "d/y")}, {on_second_thread(unlink("d/y"))});
  add(racing, {fallocate("d/x", 0, kPage, true)}, {on_second_thread(append("d/x", 100))});
  add(racing, {}, {create_two_at_once("empty/first", "empty/second")});

  // It overwrites, fills a hole and appends, and starts and ends in the middle of a line.
  workloads.push_back(
      from(starts().back(), {}, labelled(racing, {delegated(write("f", 10, 65 * kPage))})));

  const std::string name = "wide/" + long_name("new");
  const Start wide{
      "a directory whose direct pages are full",
      fill("wide", kNamesPerPage * ARCKFS_DIRECT_ENTRIES) + Operations{create("f"), hand_off()}};
  workloads.push_back(from(wide, {}, labelled("create in a new page", {create(name)})));
  workloads.push_back(from(wide, {}, labelled("link", {link("f", name)})));
  return workloads;
}

std::vector<Workload> kill_cases() {
  const Start bare{"an adopted file", {create("old"), append("old", 100), hand_off()}};
  const Operations made{dirty_the_grant("."), create("f"), append("f", 100)};
  std::vector<Workload> workloads;
  for (const Operation& last : {append("old", 10), write("old", 0, 90), truncate("f", 10),
                                rename("old", long_name("renamed")), append("f", 10),
                                truncate("f", kPage), create("d/new"), hand_off()}) {
    workloads.push_back(
        from(bare, Operations{mkdir("d")} + made, labelled("calls that are also killed", {last})));
  }
  const Operations in_group{trust_each_other(), append("old", 10), change_places()};
  for (const Operations& before : {in_group, {map("old")}, {map("old"), change_places()}}) {
    workloads.push_back(
        from(bare, before, labelled("calls that are also killed", {write("old", 3, kPage)})));
  }
  return workloads;
}

Workload small_write(size_t number) {
  const uint64_t offset = number % kLineBytes;
  const uint64_t bytes = 1 + number / kLineBytes;
  const Start start{"small files",
                    {create("over"), append("over", 256), create("end"), append("end", offset + 1),
                     truncate("end", offset), create("past"), dirty_the_grant(".")}};
  return from(start, {},
              labelled("small write", {write("over", offset, bytes), append("end", bytes),
                                       write("past", offset, bytes)}));
}

Workload random_sequence(Random& random) {
  const Start& start = starts()[random.below(starts().size())];
  Operations operations;
  for (int i = 0; i < 12; ++i) {
    operations =
        operations + (random.one_in(2) ? random.pick(moves())
                                       : labelled("random arguments", {random_operation(random)}));
    if (random.one_in(5)) operations.back() = on_second_thread(operations.back());
  }
  return from(start, {}, operations);
}

}  // namespace arckfs_test
