"""Stands in for an SGLang scheduler: objects of the same shape, reached through threads of the same names, and nothing else."""

import threading
import time
from types import SimpleNamespace
from typing import Any

forever = threading.Event()


def start(target: Any) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


class Request:
    def __init__(self, room: int, host: str = "10.0.0.1", **ages: float) -> None:
        self.bootstrap_room = room
        self.bootstrap_host = host
        self.bootstrap_port = 8998
        self.time_stats = SimpleNamespace(**{stamp: time.perf_counter() - age for stamp, age in ages.items()})
        # A real request has too many attributes to share keys with its class.
        for i in range(150):
            setattr(self, f"unrelated_{i}", i)


class DecodeRequest:
    def __init__(self, req: Request, waiting_for_input: bool = False) -> None:
        self.req = req
        self.waiting_for_input = waiting_for_input


class Manager:
    def __init__(self, role: str, listener: str | None) -> None:
        self.attn_tp_size = 2
        self.kv_cache_dtype_str = "fp8_e4m3"
        self.engine = SimpleNamespace(session_id="10.0.0.9:15001")
        self.bad_message = threading.Event()
        if role == "prefill":
            self.failed_sessions: set[str] = set()
            start(self.transfer_worker)

        def listen() -> None:
            self.bad_message.wait()

        if listener:
            listen.__name__ = listener
            self.listener = start(listen)

    def transfer_worker(self) -> None:
        forever.wait()

    def kill_listener(self) -> None:
        self.bad_message.set()
        self.listener.join()


class Queue:
    def __init__(self, manager: Manager) -> None:
        self.kv_manager = manager
        self.queue: list[Any] = []


class Watchdog:
    def __init__(self, get_counter: Any) -> None:
        self.get_counter = get_counter
        start(self._watchdog_thread)

    def _watchdog_thread(self) -> None:
        forever.wait()


class Scheduler:
    def __init__(self, role: str, listener: str | None = "bootstrap_thread", old: bool = False) -> None:
        self.page_size = 64
        self.forward_ct = 0
        self.is_initializing = False
        self.waiting_queue: list[Request] = []
        self.manager = Manager(role, listener)
        self.disagg_prefill_bootstrap_queue = Queue(self.manager) if role == "prefill" else None
        self.disagg_prefill_inflight_queue = [] if role == "prefill" else None
        self.disagg_decode_prealloc_queue = Queue(self.manager) if role == "decode" else None
        self.disagg_decode_transfer_queue = Queue(self.manager) if role == "decode" else None
        Watchdog(lambda: 0)  # another component's
        if old:
            start(self.watchdog_thread)
        else:
            Watchdog(lambda: self.forward_ct)

    def watchdog_thread(self) -> None:
        forever.wait()

    def spin(self) -> None:
        """Polls a stalled queue as the real loop does: with lists that come and go, and a new queue at each turn."""
        owner = self.disagg_prefill_bootstrap_queue
        while True:
            ready: list[Request] = []
            rooms = [req.bootstrap_room for req in owner.queue]
            sum(range(1000))
            owner.queue = [req for req in owner.queue if req not in ready]
            del ready, rooms
