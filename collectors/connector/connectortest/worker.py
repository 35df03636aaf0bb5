"""Stands in for a vLLM worker: objects of the same shape in the same place, and nothing else."""

import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from types import ModuleType
from typing import Any

STATE_MODULE = "vllm.distributed.kv_transfer.kv_transfer_state"

Options = dict[str, Any]


@dataclass
class TransferConfig:
    kv_role: str
    kv_connector_extra_config: dict[str, Any]


@dataclass
class ParallelConfig:
    rank: int
    pipeline_parallel_size: int
    data_parallel_size: int
    data_parallel_rank: int


@dataclass
class Config:
    kv_transfer_config: TransferConfig
    parallel_config: ParallelConfig


def make_config(options: Options, policy: str) -> Config:
    transfer = TransferConfig(options["Role"], {"backends": ["UCX"]})
    parallel = ParallelConfig(
        rank=options["PipelineRank"] * options["TensorSize"] + options["TensorRank"],
        pipeline_parallel_size=options["PipelineSize"],
        data_parallel_size=options["DataSize"],
        data_parallel_rank=options["DataRank"],
    )
    if options["Shape"] != "old":
        transfer.kv_load_failure_policy = policy
        parallel.data_parallel_index = options["DataRank"]
    if options["Lease"]:
        transfer.kv_connector_extra_config["kv_lease_duration"] = options["Lease"] / 1e9
    return Config(transfer, parallel)


class OldWorker:
    def __init__(self, options: Options) -> None:
        self.vllm_config = make_config(options, "fail")
        self.nixl_wrapper = object()
        self.engine_id: str = options["EngineID"]
        self.tp_rank: int = options["TensorRank"]
        self.world_size: int = options["TensorSize"]
        self.block_size = 16
        self.num_blocks = 4096
        self.backend_name = "FLASH_ATTN"
        self.kv_cache_layout = "HND"
        self.kv_buffer_device = "cuda"
        self._remote_agents: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._handshake_futures: dict[str, object] = {}
        self._recving_transfers: defaultdict[str, list[int]] = defaultdict(list)
        self._reqs_to_send: dict[str, float] = {}
        self._reqs_to_process: set[str] = set()
        # A real worker has too many attributes to share keys with its class.
        for i in range(50):
            setattr(self, f"unrelated_{i}", i)


class PullWorker(OldWorker):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        extra = self.vllm_config.kv_transfer_config.kv_connector_extra_config
        self._lease_extension = extra.get("kv_lease_duration", 30) * 2 // 3
        self._bidirectional_kv_xfer_enabled = False
        self.compat_hash = "c0ffee00" * 8
        self.enforce_compat_hash = True


class PushWorker(PullWorker):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._sending_transfers: defaultdict[str, list[int]] = defaultdict(list)


@dataclass
class SendBlockMeta:
    p_req_id: str
    expire_time: float = float("inf")
    sending: int = 0


class MooncakeWorker:
    def __init__(self, options: Options) -> None:
        self.vllm_config = make_config(options, "fail")
        self.engine_id: str = options["EngineID"]
        self.tp_rank: int = options["TensorRank"]
        self.tp_size: int = options["TensorSize"]
        self.block_size = 16
        self._remote_agents = {"peer": {0: {0: "tcp://10.0.0.1:15000"}}}
        self.reqs_need_send: dict[str, SendBlockMeta] = {}


class OtherWorker:
    """Like MoRIIO's, it has the dict without being NIXL's."""

    def __init__(self) -> None:
        self._reqs_to_send = {"not-nixl": 1.0}


class Connector:
    def __init__(self, connector_worker: object) -> None:
        self.connector_worker = connector_worker


class MultiConnector:
    def __init__(self, config: Config | None, *children: object) -> None:
        self._vllm_config = config
        self._connectors = list(children)


state = ModuleType(STATE_MODULE)
worker: OldWorker


def load(options: Options) -> None:
    global worker
    shape = options["Shape"]
    worker = {"old": OldWorker, "push": PushWorker, "mooncake": MooncakeWorker}.get(shape, PullWorker)(options)
    agent: object = Connector(worker)
    if shape == "multi":
        inner = MultiConnector(None, Connector(None), agent)
        agent = MultiConnector(make_config(options, "recompute"), Connector(OtherWorker()), inner)
    state._KV_CONNECTOR_AGENT = None if shape == "none" else agent
    if shape != "importing":
        sys.modules[STATE_MODULE] = state


def hold(ids: list[str], seconds: float) -> None:
    for request in ids:
        worker._reqs_to_process.add(request)
        worker._reqs_to_send[request] = time.perf_counter() + seconds


def renew(ids: list[str], seconds: float) -> None:
    deadline = time.perf_counter() + seconds
    for request in ids:
        worker._reqs_to_send[request] = max(worker._reqs_to_send[request], deadline)


def release(ids: list[str]) -> None:
    for request in ids:
        worker._reqs_to_process.discard(request)
        del worker._reqs_to_send[request]
