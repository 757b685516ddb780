"""Databases, each of which should be as fast as on tmpfs."""

from ..databases import Pgbench, Redis, RocksDb, Sqlite
from ..model import DISK, KIB, Plan, Section
from ..workload import Workload
from .common import beside_kernel


def applications(plan: Plan) -> Section:
    keys = plan.count(100_000, 100)
    leveldb = Workload("leveldb", program="arckfs-leveldb-workload", more_room=keys * KIB)
    rows = []
    cases = ["fill 100K", "fill seq", "fill sync", "fill random", "read random", "delete random"]
    for case in cases:
        figure = case.lower().replace(" ", "_")
        speed = 2 if case == "fill sync" else 1
        job = leveldb(calls=keys)
        rows.append(beside_kernel(f"leveldb_{figure}", f"LevelDB {case}", job, speed, figure))
    for case in ["fillseq", "filluniquerandom", "sync", "overwrite", "readrandom"]:
        title = "RocksDB filluniquerandom, synced" if case == "sync" else f"RocksDB {case}"
        rows.append(beside_kernel(f"rocksdb_{case}", title, RocksDb(keys // 2), 1, case))
    for mode in ["delete", "truncate", "persist", "memory", "wal", "off"]:
        sqlite = Sqlite(mode, plan.count(5000, 10))
        rows.append(beside_kernel(f"sqlite_{mode}", f"SQLite, journal {mode.upper()}", sqlite, 1))
    redis = Redis(plan.count(10_000, 100))
    rows.append(beside_kernel("redis", "Redis, `appendfsync always`", redis, 1))
    pgbench = Pgbench(max(plan.threads), plan.count(750, 10))
    rows.append(beside_kernel("pgbench", "pgbench, in a trust group", pgbench, 1))
    return Section("applications", rows, turns=3, on_request=frozenset([DISK]))
