// A client tells the controller of each thing that another may be asleep for, and of nothing else.
#include <sys/file.h>

#include "libfs/attachment/attachment.h"
#include "libfs/internal.h"
#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

namespace libfs = arckfs_internal::libfs;

// Stands in front of a client's channel, and notes what passes.
class Tap : public libfs::Channel {
 public:
  explicit Tap(std::unique_ptr<Channel> real) : real_(std::move(real)) {}

  void request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) override {
    real_->request(worker, request, reply);
    on_reply(request);
  }
  void nudge(arckfs_nudge what) override {
    on_nudge(what);
    real_->nudge(what);
  }

  const Facts& facts() const override { return real_->facts(); }
  uint32_t daemon_pid() const override { return real_->daemon_pid(); }
  bool prepare(uint32_t worker) override { return real_->prepare(worker); }
  bool introduce(const arckfs_credentials& who) override { return real_->introduce(who); }
  arckfs_group* group(uint32_t number) override { return real_->group(number); }
  int keep(std::span<const uint32_t> shares) override { return real_->keep(shares); }
  bool show(std::byte* to, arckfs_extent pages, bool mapped) override {
    return real_->show(to, pages, mapped);
  }
  void disown() override { real_->disown(); }

  std::function<void(const arckfs_request&)> on_reply = [](const arckfs_request&) {};
  std::function<void(arckfs_nudge)> on_nudge;

 private:
  const std::unique_ptr<Channel> real_;
};

struct Nudges : testing::Test {
  using Sent = std::vector<arckfs_nudge>;

  Nudges() {
    auto made = std::make_unique<Tap>(std::move(inside.channel));
    tap = made.get();
    tap->on_nudge = [this](arckfs_nudge what) {
      sent.push_back(what);
      at_nudge = worker;
    };
    inside.channel = std::move(made);
  }

  Sent sent;
  arckfs_worker at_nudge{};
  const TempPool pool;
  const Client client{pool};
  libfs::Client& inside = *client.pool().get()->client();
  arckfs_worker& worker = inside.control.workers[0];
  Tap* tap = nullptr;
};

TEST_F(Nudges, AnAwaitedWorkerSendsOneOnceItsChangeHasEnded) {
  const arck::File file = client.create("f", pattern(0, 16 * kKiB));
  const std::vector<std::function<void()>> changes{
      [&] { write_at(file, 0, "by the fast path"); },
      [&] { write_at(file, 1, pattern(1, 12 * kKiB)); },
      [&] { file.truncate(1).value(); },
      [&] { client.mkdir("d"); },
      [&] { client.root().unlink("d", AT_REMOVEDIR).value(); },
  };
  EXPECT_EQ(sent, Sent{});
  for (const auto& change : changes) {
    worker.awaited = 1;
    change();
    EXPECT_EQ(std::exchange(sent, {}), Sent{ARCKFS_STEPPED_ASIDE});
    EXPECT_EQ(at_nudge.announced, 0U);
    EXPECT_EQ(at_nudge.awaited, 0U);
  }
}

TEST_F(Nudges, AnAwaitedWorkerSendsOneOnceItsCallHasEnded) {
  tap->on_reply = [&](const arckfs_request&) { worker.awaited = 1; };
  ASSERT_OK(client.pool().status());
  EXPECT_EQ(sent, Sent{ARCKFS_STEPPED_ASIDE});
  EXPECT_EQ(at_nudge.call, 0U);
  EXPECT_EQ(at_nudge.awaited, 0U);
}

TEST_F(Nudges, GivingUpACopySendsOne) {
  arckfs* const fs = client.pool().get();
  const arck::File file = client.create("f", "text");
  const uint32_t pin = libfs::take_pin(fs).value();
  ASSERT_EQ(libfs::hold_copy(file.get(), pin, inside.control.opens[file.get()->number], false), 0);
  sent = {};
  tap->on_nudge = [this, fs, pin](arckfs_nudge what) {
    if (!libfs::state_of_copy(fs, pin).held) sent.push_back(what);
  };
  libfs::release_copy(fs, pin);
  EXPECT_EQ(sent, Sent{ARCKFS_STEPPED_ASIDE});
  libfs::free_pin(fs, pin);
}

TEST_F(Nudges, ClosingAFileSendsOneOnlyIfItHadAShare) {
  client.create("f");
  EXPECT_EQ(sent, Sent{});
  arck::File file = client.open("f");
  ASSERT_OK(file.flock(LOCK_EX));
  const arckfs_opened& entry = inside.control.opens[file.get()->number];
  ASSERT_NE(entry.share, 0);
  tap->on_nudge = [this, &entry](arckfs_nudge what) {
    if (entry.share == 0) sent.push_back(what);
  };
  file = {};
  EXPECT_EQ(sent, Sent{ARCKFS_CLOSED_SHARE});
}

}  // namespace
}  // namespace arckfs_test
