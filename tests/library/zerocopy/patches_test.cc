// A patch is a write whose pages become the file's, and a buffer lasts until then.
#include <arckfs/process.h>
#include <emmintrin.h>

#include "tests/library/users.h"
#include "tests/library/zerocopy/scene.h"

namespace arckfs_test {
namespace {

static_assert(!std::is_copy_constructible_v<arck::Buffer> &&
              std::is_nothrow_move_assignable_v<arck::Buffer>);

struct Patches : Scene {
  // Two pages of data of which one has a shadow, two holes, and a page with cut-off bytes in it.
  std::string make_file(bool adopted) const {
    if (one.exists("f")) one.root().unlink("f").value();
    const arck::File file = one.create("f", pattern(1, 2 * kPage));
    write_at(file, 4 * kPage, pattern(2, kPage));
    file.truncate(4 * kPage + 1001).value();
    if (adopted) file.commit().value();
    write_at(file, kPage + 70, pattern(3, 1000));
    return contents(file);
  }

  // Fills half of a buffer, calls between(), and then finishes the job.
  static void expect_survives(const Client& client, const std::function<void()>& between) {
    const std::string data = pattern(1, 64 * kPage);
    const arck::File file = client.create("f", "old");
    arck::Buffer buffer = arck::Buffer::alloc(client.pool(), 0, data.size()).value();
    const size_t half = data.copy(buffer.data(), data.size() / 2);
    between();
    client.create("reuse", pattern(2, kMiB));
    data.copy(buffer.data() + half, half, half);
    ASSERT_OK(buffer.patch(file, data.size(), 0));
    ASSERT_OK(file.commit());
    EXPECT_BYTES(contents(file), data);
    EXPECT_BYTES(client.read("reuse"), pattern(2, kMiB));
  }
};

TEST_F(Patches, DoWhatAWriteWouldAnywhere) {
  for (const bool adopted : {false, true}) {
    for (const off_t offset : {0L, 1L, kPage + 100, 2 * kPage, 3 * kPage - 1, 4 * kPage + 1001,
                               4 * kPage + 2000, 7 * kPage + 64}) {
      for (const size_t bytes : {1L, kPage - 1, kPage, 3 * kPage + 7}) {
        SCOPED_TRACE(std::to_string(bytes) + " at " + std::to_string(offset));
        const Edit edit{offset, pattern(4, bytes)};
        const std::string expected = edited(make_file(adopted), {edit});
        const arck::File file = one.open("f");
        patch_at(one, file, offset, edit.data);
        EXPECT_BYTES(contents(file), expected);
        ASSERT_OK(file.truncate(12 * kPage));
        EXPECT_BYTES(adopted ? two.read("f") : contents(file), edited(expected, {}, 12 * kPage));
        EXPECT_EQ(file.lseek(0, SEEK_CUR).value(), 0);
      }
    }
  }
}

TEST_F(Patches, CrossLevelsOfTheIndexAndMixWithWrites) {
  const arck::File file = one.create("f");
  const Edits edits{{500 * kKiB + 1, pattern(1, 3 * kMiB)},
                    {kMiB + 10, pattern(2, 100)},
                    {kMiB - 10, pattern(3, 2 * kMiB)},
                    {kMiB, pattern(4, 5000)},
                    {0, pattern(5, 2 * kMiB)}};
  for (size_t i = 0; i < edits.size(); ++i) {
    const auto& [offset, data] = edits[i];
    i % 2 == 0 ? patch_at(one, file, offset, data) : write_at(file, offset, data);
  }
  EXPECT_BYTES(two.read("f"), edited("", edits));
  patch_at(one, file, 200 * kGiB - 5, edits[3].data);
  EXPECT_BYTES(read_at(two.open("f"), 200 * kGiB - 6, kMiB), '\0' + edits[3].data);
}

TEST_F(Patches, AreNoCopy) {
  const RawPool raw(pool);
  uint64_t seed = 10;
  for (const bool adopted : {false, true}) {
    // Over data, over a hole, and past the end.
    for (const off_t page : {kPage, 2 * kPage, 6 * kPage}) {
      make_file(adopted);
      const std::string data = pattern(++seed, kPage + 200);
      const std::string whole = data.substr(100);
      arck::Buffer buffer = buffer_of(one, page - 100, data);
      const std::vector<char*> before = raw.find(whole);
      ASSERT_EQ(before.size(), 1U);
      const arck::File file = one.open("f");
      ASSERT_OK(buffer.patch(file, data.size(), page - 100));
      EXPECT_FALSE(buffer);
      ASSERT_OK(file.commit());
      EXPECT_TRUE(raw.find(whole) == before) << "at " << page;
    }
  }
}

TEST_F(Patches, MayGoWhereTheBufferWasNotAllocatedFor) {
  for (const off_t offset : {0L, 99L, 101L, kPage + 100, 5 * kPage - 1}) {
    const Edit edit{offset, pattern(4, 2 * kPage)};
    const std::string expected = edited(make_file(true), {edit});
    arck::Buffer buffer = buffer_of(one, 100, edit.data);
    void* data = buffer.data();
    ASSERT_OK(buffer.patch(one.open("f"), edit.data.size(), offset));
    EXPECT_EQ(arckfs_buffer_free(data), -EINVAL);
    EXPECT_BYTES(two.read("f"), expected) << offset;
  }
}

TEST_F(Patches, OfPartOfABufferShowAndKeepNoMoreOfIt) {
  const int64_t empty = room(two);
  const std::string data = pattern(1, 4 * kMiB);
  const arck::File file = one.create("f");
  ASSERT_OK(buffer_of(one, 10, data).patch(file, kPage, 10));
  ASSERT_OK(buffer_of(one, 0, data).patch(file, 0, kMiB));
  EXPECT_EQ(file.stat()->st_size, kPage + 10);
  ASSERT_OK(file.truncate(3 * kPage));
  EXPECT_BYTES(two.read("f"), edited("", {{10, data.substr(0, kPage)}}, 3 * kPage));
  EXPECT_GT(room(two), empty - 256 * kKiB);
}

TEST_F(Patches, MayBeStreamed) {
  const Edit edit{kPage - 64, pattern(4, 3 * kPage)};
  const std::string expected = edited(make_file(true), {edit});
  arck::Buffer buffer = arck::Buffer::alloc(one.pool(), edit.offset, edit.data.size()).value();
  for (size_t at = 0; at < buffer.size(); at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(buffer.data() + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(&edit.data[at])));
  }
  ASSERT_OK(buffer.patch_streamed(one.open("f"), buffer.size(), edit.offset));
  EXPECT_BYTES(two.read("f"), expected);
}

TEST_F(Patches, MoveTheModificationTime) {
  const arck::File file = one.create("f", "text");
  ASSERT_OK(one.root().utimens("f", {1, 0}, {1, 0}));
  patch_at(one, file, 0, pattern(1, kPage));
  EXPECT_GT(two.stat("f").st_mtim.tv_sec, 1);
  EXPECT_EQ(two.stat("f").st_blocks, kPage / 512);
}

TEST_F(Patches, OneAfterAnotherLoseNoSpace) {
  const std::array files{one.create("f"), two.open("f")};
  for (int i = 0; i < 40; ++i) {
    patch_at(i < 30 ? one : two, files.at(i < 30 ? 0 : 1), 1, pattern(i, kMiB));
    EXPECT_OK(arck::Buffer::alloc(one.pool(), 0, kMiB));
  }
  EXPECT_BYTES(one.read("f"), '\0' + pattern(39, kMiB));
}

TEST_F(Patches, BuffersSurviveAHandOff) {
  expect_survives(one, [&] { two.create("f", two.read("f")); });
}

TEST_F(Patches, BuffersSurviveAnyonesLackOfSpace) {
  expect_survives(one, [&] { room(two); });
  expect_survives(one, [&] { room(one); });
}

TEST_F(Patches, BuffersSurviveARestartOfTheVerifier) {
  expect_survives(one, [&] {
    replace_verifier();
    room(two);
  });
}

TEST_F(Patches, BuffersSurviveARollback) {
  ASSERT_OK(one.create("spoilt", "text").commit());
  expect_survives(one, [&] {
    roll_back(one.open("spoilt"));
    room(two);
  });
}

TEST_F(Patches, BuffersSurviveAChangeOfUser) {
  if (!is_root()) GTEST_SKIP() << "needs root, to become another user";
  in_child([&] {
    const Client client(pool);
    expect_survives(client, [&] {
      become(alice());
      ASSERT_EQ(arckfs_refresh_credentials(client.pool().get()), 0);
    });
  });
}

TEST_F(Patches, BuffersSurviveAForkButAreNotTheChilds) {
  const arck::File file = one.create("g");
  arck::Buffer buffer = buffer_of(one, 0, "parent");
  expect_survives(one, [&] {
    in_child([&] {
      EXPECT_FAILS(buffer.patch(file, 6, 0), EINVAL);
      EXPECT_EQ(arckfs_buffer_free(buffer.release()), -EINVAL);
      patch_at(one, file, 0, "       child");
      room(one);
    });
  });
  ASSERT_OK(buffer.patch(file, 6, 0));
  EXPECT_EQ(two.read("g"), "parent child");
}

TEST_F(Patches, BuffersKeepTheirPagesUntilFreedOrDetachedOrKilled) {
  const int64_t empty = room(two);
  const std::string data = pattern(1, 4 * kMiB);
  const auto expect_kept_until = [&](const std::function<void()>& end) {
    EXPECT_LT(room(two), empty - 3 * kMiB);
    end();
    EXPECT_GT(room(two), empty - 256 * kKiB);
  };

  arck::Buffer buffer = buffer_of(one, 0, data);
  expect_kept_until([&] { buffer = {}; });

  std::optional<Client> holder(pool);
  void* ended = buffer_of(*holder, 0, data).release();
  expect_kept_until([&] { holder.reset(); });
  EXPECT_EQ(arckfs_buffer_free(ended), -EINVAL);

  const Event taken;
  Child child([&] {
    const arck::Buffer own = buffer_of(one, 0, data);
    taken.set();
    pause();
  });
  taken.wait(child);
  expect_kept_until([&] { child.kill(); });
}

TEST_F(Patches, AFreedBuffersBytesShowInNoFile) {
  for (int i = 0; i < 4; ++i) buffer_of(one, 0, pattern(1, 16 * kPage));
  const arck::File file = one.create("f");
  const Edits edits{{100, "written"}, {600 * kKiB + 100, "patched"}};
  write_at(file, edits[0].offset, edits[0].data);
  patch_at(one, file, edits[1].offset, edits[1].data);
  ASSERT_OK(file.fallocate(0, 0, kMiB));
  EXPECT_BYTES(two.read("f"), edited("", edits, kMiB));
}

TEST_F(Patches, BuffersCanBeHadFromScatteredFreePages) {
  const std::array files{one.create("kept"), one.create("removed")};
  const std::string page = pattern(1, kPage);
  for (size_t i = 0; files.at(i % 2).write(page.data(), page.size());) ++i;
  ASSERT_OK(files[1].truncate(0));
  patch_at(two, two.create("f"), 7, pattern(2, kMiB));
  EXPECT_BYTES(one.read("f"), std::string(7, '\0') + pattern(2, kMiB));
}

TEST_F(Patches, InAFullPoolFailCleanlyAndKeepTheBuffer) {
  const std::string data = pattern(1, kMiB);
  const arck::File file = one.create("f", "old");
  const arck::File ballast = two.create("ballast");
  arck::Buffer buffer = buffer_of(one, 0, data);
  fill(two, "ballast");
  EXPECT_FAILS(arck::Buffer::alloc(one.pool(), 0, 2 * kMiB), ENOSPC);
  EXPECT_FAILS(buffer.patch(file, data.size(), 200 * kGiB + 1), ENOSPC);
  EXPECT_EQ(two.read("f"), "old");
  ASSERT_OK(ballast.truncate(0));
  ASSERT_OK(buffer.patch(file, data.size(), 0));
  EXPECT_BYTES(two.read("f"), data);
}

TEST_F(Patches, RefuseBadArgumentsAndKeepTheBuffer) {
  const arck::File file = one.create("f", "old");
  const std::string data = pattern(1, 2 * kPage);
  arck::Buffer buffer = buffer_of(one, 0, data);
  EXPECT_FAILS(buffer.patch(one.open("f", O_RDONLY), 1, 0), EBADF);
  EXPECT_FAILS(buffer.patch(one.open("f", O_PATH), 1, 0), EBADF);
  EXPECT_FAILS(buffer.patch(one.root(), 1, 0), EBADF);
  EXPECT_FAILS(buffer.patch(arck::File(), 1, 0), EBADF);
  EXPECT_FAILS(buffer.patch(one.open("f", O_WRONLY | O_APPEND), 1, 0), EINVAL);
  EXPECT_FAILS(buffer.patch(two.open("f"), 1, 0), EXDEV);
  EXPECT_FAILS(buffer.patch(file, data.size() + 1, 0), EINVAL);
  EXPECT_FAILS(buffer.patch(file, SIZE_MAX, 0), EINVAL);
  EXPECT_FAILS(buffer.patch(file, 1, -kPage), EINVAL);
  EXPECT_FAILS(buffer.patch(file, data.size(), 16 * kKiB * kGiB - 2 * kPage), EFBIG);

  std::string ordinary = data;
  const arck::Snapshot snapshot = peek(file);
  for (char* other : {buffer.data() + 1, buffer.data() + kPage, ordinary.data(),
                      const_cast<char*>(snapshot.data())}) {
    EXPECT_EQ(arckfs_patch(file.get(), other, 1, 0), -EINVAL);
    EXPECT_EQ(arckfs_buffer_free(other), -EINVAL);
  }
  EXPECT_EQ(arckfs_patch(file.get(), nullptr, 1, 0), -EINVAL);
  EXPECT_EQ(arckfs_buffer_free(nullptr), 0);
  EXPECT_EQ(two.read("f"), "old");

  void* gone = buffer.data();
  ASSERT_OK(buffer.patch(file, data.size(), 0));
  EXPECT_EQ(arckfs_patch(file.get(), gone, 1, 0), -EINVAL);
  EXPECT_BYTES(two.read("f"), data);
}

TEST_F(Patches, BuffersOfImpossibleSizesAreRefused) {
  EXPECT_FAILS(arck::Buffer::alloc(one.pool(), -1, 1), EINVAL);
  EXPECT_FAILS(arck::Buffer::alloc(one.pool(), 0, 0), EINVAL);
  EXPECT_FAILS(arck::Buffer::alloc(one.pool(), 1, SIZE_MAX), EINVAL);
  EXPECT_FAILS(arck::Buffer::alloc(one.pool(), 0, 2 * kPoolBytes), ENOSPC);
  EXPECT_GT(room(two), 10 * kMiB);
}

}  // namespace
}  // namespace arckfs_test
