// Attaching to pools, their status, and each way of making stores durable.
#include <filesystem>
#include <fstream>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

void expect_refused(const std::string& path) {
  EXPECT_FALSE(arck::Pool::attach(path)) << path;
  const std::string cause = arck::Pool::attach_error();
  EXPECT_NE(cause, "") << path;
  EXPECT_EQ(cause.find('\n'), std::string::npos) << cause;
}

TEST(Attach, RefusesWhatIsNoPoolAndSaysWhy) {
  if (on_device()) GTEST_SKIP() << "copies the pool's file";
  const TempPool pool({.bytes = 32 * kMiB});
  const std::string other = pool.directory() + "/other";
  EXPECT_FAILS(arck::Pool::attach(other), ENOENT);
  expect_refused(other);
  expect_refused(pool.directory());

  std::ofstream(other) << "some text";
  expect_refused(other);
  std::filesystem::resize_file(other, 32 * kMiB);
  expect_refused(other);

  std::filesystem::copy_file(pool.path(), other, std::filesystem::copy_options::overwrite_existing);
  std::filesystem::resize_file(other, 16 * kMiB);
  expect_refused(other);
}

TEST(Attach, RefusesOptionsThatItDoesNotKnow) {
  const TempPool pool;
  EXPECT_FAILS(arck::Pool::attach(pool.path(), uint64_t{1} << 40), EINVAL);
  const arckfs_options unsized{};
  arckfs* fs = nullptr;
  EXPECT_EQ(arckfs_attach(pool.path().c_str(), &unsized, &fs), -EINVAL);
}

TEST(Attach, KeepsTwoPoolsApart) {
  const TempPool first_pool;
  const TempPool second_pool;
  const Client first(first_pool);
  const Client second(second_pool);
  first.create("f", "first");
  second.create("f", "second");
  EXPECT_FAILS(first.root().rename("f", second.root(), "g"), EXDEV);
  EXPECT_FAILS(first.root().link("f", second.root(), "g"), EXDEV);
  EXPECT_NE(first.stat("f").st_dev, second.stat("f").st_dev);
  EXPECT_EQ(first.read("f") + second.read("f"), "firstsecond");
}

TEST(Attach, FindsOnePoolUnderAnyOfItsNames) {
  const TempPool pool;
  const Client client(pool);
  const std::string alias = on_device() ? pool.medium() : pool.directory() + "/alias";
  if (!on_device()) std::filesystem::create_hard_link(pool.path(), alias);
  const arck::Pool same = arck::Pool::attach(alias).value();
  EXPECT_EQ(same.status()->daemon_pid, client.pool().status()->daemon_pid);
}

TEST(Attach, ClientsStayWhenAServiceTakesOverFromAVerifierOnDemand) {
  if (in_kernel()) GTEST_SKIP() << "only a hosted pool has a verifier on demand";
  const TempPool pool;
  const Client holder(pool);
  const arck::File file = holder.create("f", "before");
  {
    Verifier service(pool.medium(), {"--hosted"});
    EXPECT_EQ(holder.pool().status()->daemon_pid, static_cast<uint64_t>(service.process().pid()));
    write_at(file, 6, ", during");
    EXPECT_EQ(Client(pool).read("f"), "before, during");
  }
  write_at(file, 14, ", after");
  EXPECT_EQ(Client(pool).read("f"), "before, during, after");
}

using Status = TwoClients;

TEST_F(Status, DescribesThePool) {
  const arckfs_status status = one.pool().status().value();
  EXPECT_STREQ(status.controller, in_kernel() ? "kernel" : "hosted");
  EXPECT_STREQ(status.persistence, on_device() ? "flush" : "volatile");
  EXPECT_EQ(status.clients, 1U);
  EXPECT_EQ(status.waiting_for_pid, 0U);
  EXPECT_GE(getpgid(static_cast<pid_t>(status.daemon_pid)), 0) << "no such process";
  EXPECT_LE(status.bytes_total, 64U * kMiB);
  EXPECT_LE(status.bytes_free, status.bytes_total);
  EXPECT_GT(status.bytes_free, 48U * kMiB);
}

TEST_F(Status, IsRefusedIfTheCallerHasTooLittleRoom) {
  arckfs_status status{};
  status.size = offsetof(arckfs_status, clients);
  EXPECT_EQ(arckfs_get_status(one.pool().get(), &status), -EINVAL);
  EXPECT_EQ(status.clients, 0U);
}

TEST_F(Status, FreeSpaceFallsWithAWrite) {
  const int64_t before = free_bytes(one);
  one.create("f", pattern(1, 8 * kMiB));
  EXPECT_LE(free_bytes(one), before - 8 * kMiB);
  EXPECT_GE(free_bytes(one), before - 9 * kMiB);
}

using EachPersistence = testing::TestWithParam<Persistence>;

INSTANTIATE_TEST_SUITE_P(Pool, EachPersistence,
                         testing::Values(Persistence::kFlush, Persistence::kEadr,
                                         Persistence::kMsync, Persistence::kVolatile),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(EachPersistence, KeepsEveryByteAcrossARestart) {
  if (GetParam() == Persistence::kMsync && variable("ARCKFS_TEST_DEVICE").starts_with("/dev/")) {
    GTEST_SKIP() << "a DAX device has no msync";
  }
  const TempPool pool({.bytes = 16 * kMiB, .persistence = GetParam()});
  std::string expected = pattern(0, kMiB);
  {
    const Client client(pool);
    const arckfs_status status = client.pool().status().value();
    EXPECT_STREQ(status.persistence, name_of(GetParam()));
    const bool native = on_device() && GetParam() != Persistence::kEadr;
    EXPECT_EQ(status.emulated != 0, !native && GetParam() != Persistence::kVolatile);
    client.mkdir("d");
    const arck::File file = client.create("draft", expected);
    // Every short length at every place in a line, around a page's end.
    for (size_t bytes = 1; bytes <= 130; ++bytes) {
      for (size_t shift = 0; shift < 64; ++shift) {
        const size_t offset = bytes * 4 * kKiB - 64 + shift;
        const std::string data = pattern(offset, bytes);
        write_at(file, static_cast<off_t>(offset), data);
        expected.replace(offset, bytes, data);
      }
    }
    EXPECT_TRUE(contents(file) == expected);
    ASSERT_OK(client.root().rename("draft", client.root(), "d/final"));
  }
  pool.restart_verifier();
  const Client client(pool);
  EXPECT_EQ(client.list("/"), Names{"d"});
  EXPECT_TRUE(client.read("d/final") == expected);
}

}  // namespace
}  // namespace arckfs_test
