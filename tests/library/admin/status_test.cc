// `arckfs status` says who holds and who waits, to those who may know, and disturbs nobody.
#include <gmock/gmock.h>
#include <sys/file.h>

#include "tests/library/admin/scene.h"

namespace arckfs_test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Json row_of(const Json& rows, const Child& process) {
  const auto found = std::find_if(rows.begin(), rows.end(),
                                  [&](const Json& row) { return row["pid"] == process.pid(); });
  return found != rows.end() ? *found : Json::object();
}

TEST(Status, NamesAStuckHolderAndAllWhoWaitForIt) {
  const TempPool pool;
  Client(pool).create("busy\n", "old");
  Client(pool).create("locked");
  const Event opened;
  const Event stuck;
  Child locker([&] {
    const Client client(pool);
    const arck::File file = client.open("locked");
    opened.set();
    stuck.wait();
    ASSERT_OK(file.flock(LOCK_SH));
  });
  opened.wait(locker);
  Child holder([&] {
    const Client client(pool);
    const arck::File locked = client.open("locked");
    ASSERT_OK(locked.flock(LOCK_EX));
    ASSERT_OK(locked.lock(F_SETLK, range(F_RDLCK, 5, 10)));
    get_stuck_writing(client.open("busy\n"), stuck);
  });
  stuck.wait(holder);
  const auto read = [&] { EXPECT_EQ(Client(pool).read("busy\n"), "old"); };
  Child first(read);
  Child second(read);

  Json status;
  // The holder's slice comes first.
  wait_until([&] { return !(status = status_with_waits(pool, 3))["waiting_for_pid"].is_null(); });
  EXPECT_EQ(status["waiting_for_pid"], holder.pid());
  EXPECT_EQ(status["processes"].size(), 4U);
  EXPECT_EQ(row_of(status["processes"], holder)["write_leases"], 1);
  for (const Child* waiter : {&first, &second, &locker}) {
    Json wait = row_of(status["waits"], *waiter);
    EXPECT_EQ(wait["for"], waiter == &locker ? "lock" : "lease");
    EXPECT_EQ(wait["path"], waiter == &locker ? "/locked" : "/busy\\n");
    EXPECT_EQ(wait["holder"]["pid"], holder.pid());
    EXPECT_EQ(wait["holder"]["command"], "admin-test");
  }
  EXPECT_GT(row_of(status["write_leases"], holder)["recalled_seconds"], 0);
  const std::string text = arckfs_says({"status", pool.path()});
  EXPECT_THAT(text, ContainsRegex(R"(has waited .* for /busy\\n, held by process )" +
                                  std::to_string(holder.pid()) + R"( \(admin-test, )"));
  EXPECT_THAT(text, ContainsRegex("fcntl +shared +5-14 +/locked"));
  EXPECT_THAT(text, ContainsRegex("flock +exclusive +0-end +/locked"));

  holder.kill();
  for (Child* waiter : {&first, &second, &locker}) waiter->join();
}

TEST(Status, EndsNoLease) {
  constexpr int kFiles = 20;
  const TempPool pool;
  for (int i = 0; i < kFiles; ++i) Client(pool).create(std::to_string(i));
  const Client one(pool);
  const Client two(pool);
  for (int i = 0; i < kFiles; ++i) write_at((i < 2 ? one : two).open(std::to_string(i)), 0, "new");
  const Json before = status_of(pool);
  EXPECT_EQ(before["write_leases"].size(), 2U + 16);
  EXPECT_THAT(arckfs_says({"status", pool.path()}), HasSubstr("and 2 more"));
  EXPECT_EQ(status_of(pool), before);
}

TEST(Status, ShowsAUserNothingOfAnothersUnderTheModule) {
  if (!on_device()) GTEST_SKIP() << "whoever can open a hosted pool can read all of it";
  TempPool pool({.bytes = 64 * kMiB, .mode = 0666});
  const std::string shared = "/" + std::string(255, 's') + "/shared";
  const Event stuck;
  Child holder([&] {
    become(alice());
    const Client client(pool);
    client.pool().umask(0);
    client.root().mkdir("secret", 0711).value();
    client.mkdir("secret/vandalised");
    client.mkdir(shared.substr(0, 256));
    for (const std::string& path : {shared, {"secret/diary"}, {"secret/vandalised/x"}}) {
      client.create(path);
    }
    client.root().commit().value();
    write_at(client.open("secret/diary"), 0, "dear");
    const arck::File diary = client.open("secret/diary");
    ASSERT_OK(diary.flock(LOCK_EX));
    get_stuck_writing(client.open(shared), stuck);
  });
  stuck.wait(holder);
  run({built("arckfs-vandal"), pool.path(), "secret/vandalised"});
  pool.expect_rollbacks(1);
  Child waiter([&] {
    become(carol());
    Client(pool).read(shared);
  });
  EXPECT_EQ(status_with_waits(pool, 1)["recent_rollbacks"][0]["path"], "/secret/vandalised");

  Json seen = status_of(pool, as_user(carol()));
  EXPECT_THAT(seen.dump(), Not(HasSubstr("secret")));
  EXPECT_THAT(seen.dump(), Not(HasSubstr(std::to_string(alice().uid))));
  EXPECT_EQ(seen["clients"], 2);
  EXPECT_EQ(seen["processes"].size(), 1U);
  EXPECT_EQ(seen["write_leases"].size() + seen["locks"].size(), 0U);
  EXPECT_EQ(row_of(seen["waits"], waiter)["path"], shared);
  for (const Json& hidden :
       {seen["waiting_for_pid"], seen["waits"][0]["holder"]["pid"], seen["last_rollback"]["pid"],
        seen["last_rollback"]["uid"], seen["recent_rollbacks"][0]["pid"]}) {
    EXPECT_TRUE(hidden.is_null()) << seen;
  }
  EXPECT_THAT(arckfs_says({"status", pool.path()}, as_user(alice())),
              testing::AllOf(HasSubstr("another user's process has waited"),
                             HasSubstr("/secret/diary"), HasSubstr("and 1 client of other users")));
  holder.kill();
  waiter.join();
}

}  // namespace
}  // namespace arckfs_test
