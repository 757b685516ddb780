"""Every row of the suite, and its target."""

from ..model import Plan, Section
from . import (
    applications,
    calls,
    clients,
    concurrency,
    costs,
    everyday,
    library,
    loader,
    module,
    patterns,
    stalls,
)


def sections(plan: Plan) -> list[Section]:
    makers = [
        everyday.everyday,
        calls.data,
        calls.metadata,
        calls.latency,
        concurrency.threads,
        concurrency.sharing,
        concurrency.hand_off,
        concurrency.large_directory,
        stalls.stalls,
        clients.clients,
        costs.amplification,
        costs.start_up,
        loader.loader,
        costs.growth,
        costs.ageing,
        applications.applications,
        patterns.fxmark,
        patterns.filebench,
        patterns.fio,
        library.customfs,
        library.zerocopy,
        library.options,
        costs.recovery,
        module.module,
    ]
    return [make(plan) for make in makers]
