// Changes a writer's own names and files, and compares them with the ledger.
#include "tests/storm/estate.h"

#include <algorithm>

#include "tests/support/edits.h"

namespace arckfs_test {
namespace {

constexpr size_t kLargestFile = 40'000;

std::string box_of(size_t writer) { return "box" + std::to_string(writer); }

Holdings::Name entry_for(uint64_t file, const std::string& data) {
  return {file, data.size(), std::hash<std::string>()(data)};
}

void change_through_view(const arck::File& file, size_t bytes, const Edits& edits) {
  arck::View view = file.view(0, bytes).value();
  for (const Edit& edit : edits) edit.data.copy(view.data() + edit.offset, edit.data.size());
  view.msync().value();
}

// Equal for equal holdings, however their files are numbered.
std::string describe(const Holdings& holdings) {
  std::string text = "box in " + std::to_string(holdings.box_parent);
  if (holdings.has_spare_directory) text += ", spare";
  for (size_t i = 0; i < kNames; ++i) {
    const Holdings::Name& name = holdings.names.at(i);
    if (name.file == 0) continue;
    const auto* first = std::ranges::find(holdings.names, name.file, &Holdings::Name::file);
    text += ", " + std::to_string(i) + "=(file " + std::to_string(first - holdings.names.begin()) +
            ", " + std::to_string(name.bytes) + " bytes, " + std::to_string(name.hash) + ')';
  }
  return text;
}

}  // namespace

void make_directories(const Client& client) {
  for (size_t i = 0; i < kFixedDirectories; ++i) client.mkdir(std::to_string(i));
  for (size_t writer = 0; writer < kWriters; ++writer) client.mkdir("0/" + box_of(writer));
}

std::vector<arck::File> open_directories(const Client& client) {
  std::vector<arck::File> opened;
  for (size_t i = 0; i < kFixedDirectories; ++i) {
    opened.push_back(client.open(std::to_string(i), O_RDONLY));
  }
  // A box may move just ahead of the search, but not for ever.
  for (size_t tries = 0; opened.size() < kDirectories; ++tries) {
    const std::string box = box_of(opened.size() - kFixedDirectories);
    promise(tries < 100'000, box + " is lost");
    auto found = opened.at(tries % kFixedDirectories).open(box, O_RDONLY);
    if (found.error() != ENOENT) opened.push_back(std::move(found).value());
  }
  return opened;
}

Estate::Estate(const std::vector<arck::File>& directories, Ledger& ledger, size_t writer)
    : directories_(directories),
      ledger_(ledger),
      writer_(writer),
      own_(ledger.writers.at(writer)) {}

const arck::File& Estate::directory_of(size_t name) const {
  return directories_.at(name / kNamesInDirectory);
}

// Every other name is long enough to need several lines of a directory.
std::string Estate::text_of(size_t name) const {
  return 'w' + std::to_string(writer_) + std::string(1 + name % kNamesInDirectory * 150, '-');
}

std::string Estate::box() const { return box_of(writer_); }

std::string Estate::spare() const { return "spare" + std::to_string(writer_); }

Holdings Estate::observe() const {
  Holdings seen{};
  std::array<nlink_t, kNames> links{};
  std::vector<Names> listings;
  for (const arck::File& directory : directories_) listings.push_back(names_in(directory));
  const auto listed = [&](size_t directory, const std::string& name) {
    return std::ranges::count(listings.at(directory), name);
  };

  for (size_t i = 0; i < kNames; ++i) {
    const auto file = directory_of(i).open(text_of(i), O_RDONLY);
    promise(listed(i / kNamesInDirectory, text_of(i)) == (file.error() == ENOENT ? 0 : 1),
            "listing and opening disagree on name " + std::to_string(i));
    if (file.error() == ENOENT) continue;
    const struct stat found = file->stat().value();
    seen.names.at(i) = entry_for(found.st_ino, contents(file.value()));
    links.at(i) = found.st_nlink;
  }
  for (size_t i = 0; i < kNames; ++i) {
    const uint64_t file = seen.names.at(i).file;
    const auto names = std::ranges::count(seen.names, file, &Holdings::Name::file);
    promise(file == 0 || links.at(i) == static_cast<nlink_t>(names), "a link count is wrong");
  }

  ptrdiff_t boxes = 0;
  for (size_t parent = 0; parent < kFixedDirectories; ++parent) {
    boxes += listed(parent, box());
    if (listed(parent, box()) > 0) seen.box_parent = parent;
    const std::string through = "../" + std::to_string(parent) + '/' + box() + "/.";
    promise(directories_.front().stat(through).error() == (listed(parent, box()) > 0 ? 0 : ENOENT),
            "listing and following disagree on " + through);
  }
  promise(boxes == 1, box() + " has " + std::to_string(boxes) + " names");
  promise(directories_.at(kFixedDirectories + writer_).stat("..")->st_ino ==
              directories_.at(seen.box_parent).stat()->st_ino,
          box() + " has the wrong parent");
  seen.has_spare_directory = listed(0, spare()) > 0;
  return seen;
}

void Estate::check() {
  const std::string seen = describe(observe());
  const std::string before = describe(acknowledged());
  const bool interrupted = own_.phase % 2 == 1;
  const std::string after = interrupted ? describe(own_.holdings.at((own_.phase / 2 + 1) % 2)) : "";
  promise(seen == before || seen == after, "writer " + std::to_string(writer_) + " finds\n  " +
                                               seen + "\nbut was promised\n  " + before +
                                               (interrupted ? "\nor\n  " + after : ""));
  if (!interrupted) return;
  ledger_.count(seen == before ? Count::kCutAndNotDone : Count::kCutButDone);
  own_.phase = seen == before ? own_.phase - 1 : own_.phase + 1;
}

void Estate::apply(Count what, const Holdings& result, const std::function<void()>& call) {
  own_.holdings.at((own_.phase / 2 + 1) % 2) = result;
  ++own_.phase;
  call();
  ++own_.phase;
  ledger_.count(what);
}

void Estate::change(Random& random) {
  const size_t name = random.below(kNames);
  const size_t other = random.one_in(3) ? name ^ 1 : random.below(kNames);
  const uint64_t choice = random.below(16);
  if (choice == 0) return move_box(random.below(kFixedDirectories));
  if (choice == 1) return make_or_remove_spare();
  if (acknowledged().names.at(name).file == 0) return create(name);
  if (choice < 8) return edit(name, random);
  if (choice < 12) return rename(name, other);
  if (choice < 14) return link(name, other);
  unlink(name);
}

void Estate::create(size_t name) {
  Holdings result = acknowledged();
  result.names.at(name) = entry_for(own_.phase + 1, "");
  apply(Count::kCreate, result,
        [&] { directory_of(name).open(text_of(name), O_WRONLY | O_CREAT | O_EXCL).value(); });
}

void Estate::edit(size_t name, Random& random) {
  Holdings result = acknowledged();
  const Holdings::Name old = result.names.at(name);
  const arck::File file = directory_of(name).open(text_of(name), O_RDWR).value();
  const std::string data = contents(file);
  promise(entry_for(old.file, data).hash == old.hash, "a file changed behind its writer's back");

  const Count what = random.pick({Count::kTruncate, Count::kWrite, Count::kWrite, Count::kBatch,
                                  data.empty() ? Count::kWrite : Count::kView});
  Edits edits(what == Count::kTruncate ? 0 : what == Count::kWrite ? 1 : 3);
  auto size = static_cast<off_t>(random.below(kLargestFile / 2));
  for (Edit& edit : edits) {
    edit.offset = static_cast<off_t>(random.below(kLargestFile / 2));
    edit.data = pattern(random.next(), random.between(1, kLargestFile / 2 / edits.size()));
    if (what == Count::kView) {
      edit.offset %= std::ssize(data);
      edit.data = edit.data.substr(0, data.size() - edit.offset);
    }
    size = std::max(size, edit.offset + std::ssize(edit.data));
  }
  if (what == Count::kWrite || what == Count::kView) size = ARCKFS_KEEP_SIZE;
  const Holdings::Name after = entry_for(old.file, edited(data, edits, size));
  for (Holdings::Name& link : result.names) {
    if (link.file == old.file) link = after;
  }
  apply(what, result, [&] {
    if (what == Count::kWrite) return write_at(file, edits[0].offset, edits[0].data);
    if (what == Count::kView) return change_through_view(file, data.size(), edits);
    (what == Count::kBatch ? file.write_batch(ranges_of(edits), size) : file.truncate(size))
        .value();
  });
}

void Estate::rename(size_t from, size_t to) {
  Holdings result = acknowledged();
  if (result.names.at(from).file != result.names.at(to).file) {
    result.names.at(to) = std::exchange(result.names.at(from), {});
  }
  const bool within = &directory_of(from) == &directory_of(to);
  apply(within ? Count::kRenameWithin : Count::kRenameAcross, result,
        [&] { directory_of(from).rename(text_of(from), directory_of(to), text_of(to)).value(); });
}

void Estate::link(size_t from, size_t to) {
  Holdings result = acknowledged();
  if (result.names.at(to).file != 0) return;
  result.names.at(to) = result.names.at(from);
  apply(Count::kLink, result,
        [&] { directory_of(from).link(text_of(from), directory_of(to), text_of(to)).value(); });
}

void Estate::unlink(size_t name) {
  Holdings result = acknowledged();
  result.names.at(name) = {};
  apply(Count::kUnlink, result, [&] { directory_of(name).unlink(text_of(name)).value(); });
}

void Estate::move_box(size_t parent) {
  Holdings result = acknowledged();
  const arck::File& from = directories_.at(std::exchange(result.box_parent, parent));
  apply(Count::kMoveDirectory, result,
        [&] { from.rename(box(), directories_.at(parent), box()).value(); });
}

void Estate::make_or_remove_spare() {
  Holdings result = acknowledged();
  result.has_spare_directory = !result.has_spare_directory;
  const arck::File& parent = directories_.front();
  apply(Count::kMakeOrRemoveDirectory, result, [&] {
    (result.has_spare_directory ? parent.mkdir(spare()) : parent.unlink(spare(), AT_REMOVEDIR))
        .value();
  });
}

}  // namespace arckfs_test
