#include "verifier/ops/verifier.h"

namespace arckfs_internal::verifier {

int Verifier::carry_out(Ledger& ledger, arckfs_upcall& up, const arckfs_credentials& who,
                        const uint32_t* numbers) {
  const std::span listed(numbers, up.number_count);
  switch (up.kind) {
    case ARCKFS_UP_CHECKPOINT:
      return checkpoint(ledger, up.checkpoint.record, up.checkpoint.lease, up.checkpoint.mode);
    case ARCKFS_UP_REPLAY:
      replay(up.client, {up.replay.logs, up.replay.count}, listed, up.replay.client_lives);
      return 0;
    case ARCKFS_UP_SETTLE:
      return settle(ledger, up.client, who, listed, up.settle.handoff, up.settle.unfinished);
    case ARCKFS_UP_ADOPT:
      adopt(ledger, up.client, who, up.file);
      return 0;
    case ARCKFS_UP_DESTROY:
      destroy(ledger, listed);
      return 0;
    case ARCKFS_UP_NAME_SALVAGE:
      return name_salvage(ledger, up.cleared);
    case ARCKFS_UP_FIND:
      return find(up.place);
    case ARCKFS_UP_PRIVILEGED:
      return privileged(ledger, who, up.privileged.op, up.privileged.id, up.privileged.reserve);
    case ARCKFS_UP_MAP:
      return map(ledger, up.map);
    case ARCKFS_UP_LOCATE:
      return locate(who, up.location);
    default:
      return -EOPNOTSUPP;
  }
}

}  // namespace arckfs_internal::verifier
