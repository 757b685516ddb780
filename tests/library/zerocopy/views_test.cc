// A view is private until it is synced, and then writes the lines that changed and no others.
#include "tests/library/zerocopy/scene.h"

namespace arckfs_test {
namespace {

template <typename T>
constexpr bool kGivesView = requires {
  std::declval<T>().view(0, 1);
};
static_assert(kGivesView<arck::File&> && !kGivesView<arck::File>);
static_assert(!std::is_copy_constructible_v<arck::View> &&
              std::is_nothrow_move_assignable_v<arck::View>);

struct Views : Scene {
  static std::string_view text_of(const arck::View& view) { return {view.data(), view.size()}; }

  // The offsets are the file's, and the view starts at `start`.
  static void store(const arck::View& view, const Edits& edits, off_t start = 0) {
    for (const auto& [offset, data] : edits) data.copy(view.data() + offset - start, data.size());
  }

  const std::string original = pattern(1, 5 * kPage + 1001);
  const arck::File file = one.create("f", original);
};

TEST_F(Views, StartAsTheFileAndArePrivateUntilSynced) {
  arck::View view = file.view(0, original.size()).value();
  EXPECT_BYTES(text_of(view), original);
  const Edits edits{{0, "first"}, {kPage - 9, pattern(2, 2 * kPage)}, {5 * kPage + 997, "last"}};
  store(view, edits);
  EXPECT_BYTES(contents(file), original);
  ASSERT_OK(view.msync());
  EXPECT_BYTES(two.read("f"), edited(original, edits));
  EXPECT_BYTES(text_of(view), edited(original, edits));
}

TEST_F(Views, MayStartAndEndAnywhere) {
  for (const off_t start : {1L, 63L, 64L, kPage - 1, kPage + 70}) {
    for (const size_t bytes : {1L, 64L, 2 * kPage + 1}) {
      write_at(file, 0, original);
      arck::View view = file.view(start, bytes).value();
      EXPECT_BYTES(text_of(view), original.substr(start, bytes));
      const auto end = static_cast<off_t>(start + bytes);
      const Edits inside{{start, {'\0'}}, {end - 1, {'\0'}}};
      const Edits outside{{start - 1, {'\2'}}, {end, {'\2'}}};
      store(view, inside, start);
      ASSERT_OK(file.write_batch(ranges_of(outside)));
      ASSERT_OK(view.msync());
      EXPECT_BYTES(contents(file), edited(edited(original, inside), outside))
          << bytes << " at " << start;
    }
  }
}

TEST_F(Views, WriteWholeLinesOfTheFileAndLeaveOthersChangesElsewhere) {
  arck::View view = file.view(10, 2 * kPage).value();
  const Edits kept{{127, {'\0'}}, {192, {'\0'}}, {kPage + 5, "theirs"}};
  const arck::File theirs = two.open("f");
  ASSERT_OK(theirs.write_batch(ranges_of(kept)));
  ASSERT_OK(theirs.write_batch({{128, "", 1}, {191, "", 1}}));
  const Edits ours{{150, "ours"}};
  store(view, ours, 10);
  ASSERT_OK(view.msync());
  EXPECT_BYTES(contents(theirs), edited(edited(original, kept), ours));
  EXPECT_BYTES(text_of(view), edited(original, ours).substr(10, 2 * kPage));
}

TEST_F(Views, WriteOnlyWhatChangedSinceTheLastSync) {
  arck::View view = file.view(0, original.size()).value();
  store(view, {{0, "once"}, {kPage, "undone later"}});
  ASSERT_OK(view.msync());
  write_at(two.open("f"), 0, "theirs");
  store(view, {{kPage, original.substr(kPage, 64)}});
  ASSERT_OK(view.msync());
  ASSERT_OK(view.msync());
  EXPECT_BYTES(two.read("f"), edited(original, {{0, "theirs"}}));
}

TEST_F(Views, DiscardWhatWasNotSynced) {
  arck::View view = file.view(0, 100).value();
  store(view, {{0, "lost"}});
  view = {};
  EXPECT_EQ(view.size(), 0U);
  arckfs_view_unmap(nullptr);
  EXPECT_BYTES(two.read("f"), original);
}

TEST_F(Views, RegrowAFileThatWasCutMeanwhile) {
  arck::View view = file.view(0, 2 * kPage).value();
  const Edit line{kPage, pattern(2, 64)};
  store(view, {line});
  ASSERT_OK(two.open("f").truncate(10));
  ASSERT_OK(view.msync());
  EXPECT_BYTES(two.read("f"), edited(original.substr(0, 10), {line}));
}

TEST_F(Views, KeepTheirChangesThroughAFailedSync) {
  ASSERT_OK(file.truncate(3 * kMiB));
  arck::View view = file.view(0, 3 * kMiB).value();
  const Edits edits{{0, "fits"}, {kMiB, pattern(2, 2 * kMiB)}};
  store(view, edits);
  fill(two, "ballast");
  EXPECT_FAILS(view.msync(), ENOSPC);
  EXPECT_BYTES(two.read("f"), edited(original, {}, 3 * kMiB));
  ASSERT_OK(two.root().unlink("ballast"));
  ASSERT_OK(view.msync());
  EXPECT_BYTES(two.read("f"), edited(original, edits));
}

TEST_F(Views, AreCopiedByAFork) {
  arck::View view = file.view(0, 2 * kPage).value();
  in_child([&] {
    store(view, {{0, "child"}});
    ASSERT_OK(view.msync());
  });
  EXPECT_BYTES(text_of(view), original.substr(0, 2 * kPage));
  store(view, {{kPage, "parent"}});
  ASSERT_OK(view.msync());
  EXPECT_BYTES(two.read("f"), edited(original, {{0, "child"}, {kPage, "parent"}}));
}

TEST_F(Views, RefuseBadArguments) {
  EXPECT_FAILS(file.view(1, original.size()), ENXIO);
  EXPECT_FAILS(file.view(kGiB, 1), ENXIO);
  EXPECT_FAILS(file.view(-1, 1), EINVAL);
  EXPECT_FAILS(file.view(0, 0), EINVAL);
  EXPECT_FALSE(file.view(1, SIZE_MAX));
  for (const int flags : {O_RDONLY, O_WRONLY, O_PATH}) {
    const arck::File other = one.open("f", flags);
    EXPECT_FAILS(other.view(0, 1), EBADF) << flags;
  }
  const arck::File none;
  EXPECT_FAILS(none.view(0, 1), EBADF);
}

}  // namespace
}  // namespace arckfs_test
