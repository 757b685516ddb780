#include "tests/rig/rig.h"

#include <algorithm>
#include <thread>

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
  void nudge(arckfs_nudge) override {}
  int keep(std::span<const uint32_t>) override { return -EOPNOTSUPP; }
  bool show(std::byte*, arckfs_extent, bool) override { return false; }
  void disown() override {}

  // Nobody else is running, so a request that still waits after a few passes waits for a holder's
  // slice to end, or for ever.
  void request(uint32_t worker, const arckfs_request& request, arckfs_reply& reply) override {
    const uint64_t call = facts_.control->workers[worker].call;
    arckfs_origin origin{seat_, worker, ++sequence_, call, call, /*long ago*/ 0, identity_, 0};
    constexpr int kPasses = 4 * ARCKFS_MAX_CLIENTS;
    for (int pass = 0; pass < 2 * kPasses; ++pass) {
      if (pass == kPasses)
        std::this_thread::sleep_for(std::chrono::nanoseconds(ARCKFS_MAX_SLICE_NS));
      arckfs_core_begin_pass(rig_.engine_->core());
      if (arckfs_core_serve(rig_.engine_->core(), &origin, &request, &reply) == 0) return;
    }
    reply.result = -EDEADLK;
  }

 private:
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

void Rig::client_reaped(uint32_t client) {
  if (client < seats_.size()) seats_[client] = {};
}

}  // namespace arckfs_test
