#include "tests/rig/rig.h"

#include <algorithm>

#include "admin/mkfs/mkfs.h"
#include "libfs/api/parts.h"
#include "tests/support/geometry.h"

namespace arckfs_test {

using namespace arckfs_internal;              // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::admin;       // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::controller;  // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::libfs;       // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::verifier;    // NOLINT(google-build-using-namespace)

namespace {

// A recorder still sees every write-back and fence, and the processor is spared them.
constexpr Persistence kMode = Persistence::kVolatile;

}  // namespace

class Rig::DirectChannel : public Channel {
 public:
  DirectChannel(Rig& rig, uint32_t seat, const arckfs_credentials& who) : rig_(rig), seat_(seat) {
    rig.seats_[seat] = {Mapping::of_zeros(sizeof(arckfs_control)), true};
    facts_ = {"direct",
              rig.engine_->pool().base(),
              rig.superblock_,
              kMode,
              true,
              reinterpret_cast<arckfs_control*>(rig.seats_[seat].control.base()),
              reinterpret_cast<std::byte*>(rig.sharing().shares),
              sizeof(arckfs_share),
              {},
              Facts::kNothing};
    identity_ = {{who.uid, who.gid, 0, nullptr}, seat + 1, 0};
    ARCKFS_CHECK(arckfs_core_admit(rig.engine_->core(), seat, facts_.control, &identity_) == 0);
  }
  ~DirectChannel() override { rig_.seats_[seat_].alive = false; }

  const Facts& facts() const override { return facts_; }
  uint32_t daemon_pid() const override { return 0; }
  bool prepare(uint32_t) override { return true; }
  bool introduce(const arckfs_credentials& who) override {
    identity_.credentials = {who.uid, who.gid, 0, nullptr};
    return true;
  }
  arckfs_group* group(uint32_t number) override { return rig_.group(number); }
  void nudge(arckfs_nudge what) override { arckfs_core_nudge(rig_.engine_->core(), seat_, what); }
  int keep(std::span<const uint32_t>) override { return -EOPNOTSUPP; }
  bool show(std::byte*, arckfs_extent, bool) override { return false; }
  void disown() override {}

  void request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) override {
    if (rig_.on_request) rig_.on_request(false);
    serve(worker, request, reply);
    if (rig_.on_request) rig_.on_request(true);
  }

 private:
  void work() { rig_.crew != nullptr ? rig_.crew->work() : void(rig_.engine_->run_until_idle()); }

  // Without a crew nobody else is running, so a request that still waits after a slice waits for
  // ever.
  void serve(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) {
    const uint64_t call = facts_.control->workers[worker].call;
    arckfs_core* const core = rig_.engine_->core();
    arckfs_pending pending;
    pending.origin = {seat_, worker, ++sequence_, call, call, /*long ago*/ 0, identity_, 0};
    pending.request = request;
    arckfs_core_submit(core, &pending);
    const auto horizon = [&] { return arckfs_now_ns() + rig_.patience_ns; };
    uint64_t end_ns = horizon();
    for (work(); std::erase(rig_.answered_, &pending) == 0; work()) {
      if (arckfs_core_next_due(core) < end_ns) continue;
      if (rig_.crew != nullptr && rig_.crew->await()) {
        end_ns = horizon();
        continue;
      }
      arckfs_core_withdraw(core, &pending);
      pending.reply.result = -EDEADLK;
    }
    reply = pending.reply;
  }

  Rig& rig_;
  const uint32_t seat_;
  Facts facts_{};
  arckfs_identity identity_{};
  uint64_t sequence_ = 0;
};

class Rig::DirectConnector : public Connector {
 public:
  explicit DirectConnector(Rig& rig) : rig_(rig) {}

  Result<std::unique_ptr<Channel>> connect(const arckfs_credentials& who) override {
    std::vector<Seat>& seats = rig_.seats_;
    const size_t seat =
        std::ranges::find_if(seats, [](const Seat& s) { return s.control.base() == nullptr; }) -
        seats.begin();
    if (seat == seats.size()) seats.emplace_back();
    return std::unique_ptr<Channel>(std::make_unique<DirectChannel>(rig_, seat, who));
  }

 private:
  Rig& rig_;
};

Mapping formatted_memory(uint64_t bytes) {
  Mapping memory = Mapping::of_zeros(bytes);
  ARCKFS_CHECK(memory.base() != nullptr);
  format_memory(memory.base(), new_superblock(plan_geometry(kMinPoolBytes), Persistence::kAuto),
                kMode, 0666);
  return memory;
}

Result<std::unique_ptr<Rig>> Rig::open(std::span<std::byte> memory) {
  Result<arckfs_superblock> superblock =
      choose_superblock(*reinterpret_cast<const Superblocks*>(memory.data()), memory.size());
  if (!superblock.ok()) return superblock.failure();
  std::unique_ptr<Rig> rig(new Rig);
  rig->superblock_ = *superblock;
  Result<std::unique_ptr<Engine>> engine =
      Engine::open(memory.data(), superblock->geometry, kMode, rig.get());
  if (!engine.ok()) return engine.failure();
  rig->engine_ = std::move(*engine);
  if (Status recovered = rig->engine_->recover(); !recovered.ok()) return recovered.failure();
  return rig;
}

Rig::~Rig() = default;

arckfs* Rig::attach(uid_t uid, gid_t gid, const char* trust_group) {
  Result<arckfs*> fs =
      arckfs_internal::libfs::attach(std::make_unique<DirectConnector>(*this),
                                     ARCKFS_MANUAL_FORK | ARCKFS_NO_PROTECT, trust_group);
  ARCKFS_CHECK(fs.ok());
  auto credentials = std::make_unique<Credentials>();
  credentials->effective = credentials->real = {uid, gid, 0, nullptr};
  credentials->effective_uid = uid;
  credentials->effective_gid = gid;
  Call call(*(*fs)->client());
  ARCKFS_CHECK(call.client.identity.change(call, std::move(credentials)).ok());
  arckfs_umask(*fs, 0);
  return *fs;
}

FsckReport Rig::fsck() {
  reap();
  return check_settled(*engine_);
}

arckfs_sharing& Rig::sharing() { return *reinterpret_cast<arckfs_sharing*>(sharing_.base()); }

arckfs_group* Rig::group(uint32_t number) {
  return reinterpret_cast<arckfs_group*>(groups_.base()) + number;
}

void Rig::notice_deaths() {
  for (uint32_t seat = 0; seat < seats_.size(); ++seat) {
    if (!seats_[seat].alive) arckfs_core_died(engine_->core(), seat);
  }
}

void Rig::client_reaped(uint32_t client) {
  if (client < seats_.size()) seats_[client] = {};
}

}  // namespace arckfs_test
