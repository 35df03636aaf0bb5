// Makes transfers as vLLM does, on orders from standard input, and answers each with
// a line. It builds against the stand-in or a real NIXL. Peers are agents of this process.
#include <nixl.h>

#include <atomic>
#include <iostream>
#include <map>
#include <sys/mman.h>
#include <thread>

namespace {

constexpr size_t memorySize = 64 << 20;

void check(nixl_status_t status) {
    if (status < 0) throw std::logic_error("status " + std::to_string(status));
}

struct Agent {
    nixlAgent nixl;
    uintptr_t memory;

    Agent(const std::string &name, const std::string &backend)
        : nixl(name, nixlAgentConfig(false, false, 0, nixl_thread_sync_t::NIXL_THREAD_SYNC_STRICT, 1, 0, 100000, true)),
          memory(uintptr_t(mmap(nullptr, memorySize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
        nixlBackendH *handle;
        check(nixl.createBackend(backend, {}, handle));
        nixl_reg_dlist_t regions(DRAM_SEG);
        regions.addDesc(nixlBlobDesc(memory, memorySize, 0, ""));
        check(nixl.registerMem(regions));
    }
};

struct Order {
    std::string peer, operation, call, outcome, transport, throwIn;
    int count, threads, batch, descriptors, adjacent, polls;
    size_t size;
};

struct Request {
    nixlXferReqH *handle;
    Agent *peer;
};

std::string backend;
Agent *self;
std::map<std::string, Agent *> peers;
std::vector<Request> held;

Agent *connect(const std::string &name) {
    if (!peers.count(name)) {
        auto *peer = new Agent(name, backend);
        std::string blob, loaded;
        check(peer->nixl.getLocalMD(blob));
        check(self->nixl.loadRemoteMD(blob, loaded));
        peers[name] = peer;
    }
    return peers[name];
}

void finish(Request request, bool askTelemetry) {
    nixl_status_t status;
    nixl_notifs_t ignored;
    // Without a progress thread, the peer works only when it is called.
    while ((status = self->nixl.getXferStatus(request.handle)) == NIXL_IN_PROG) request.peer->nixl.getNotifs(ignored);
    nixlXferTelemetry telemetry;
    if (status == NIXL_SUCCESS && askTelemetry) check(self->nixl.getXferTelemetry(request.handle, telemetry));
    check(self->nixl.releaseXferReq(request.handle));
}

// Job is an order with its lists prepared.
struct Job {
    const Order &order;
    Agent *peer = connect(order.peer);
    nixl_xfer_dlist_t local{DRAM_SEG}, remote{DRAM_SEG};
    nixlDlistH *localSide, *remoteSide;
    std::vector<int> indexes;

    explicit Job(const Order &order) : order(order) {
        for (int i = 0; i < order.descriptors; i++) {
            size_t offset = (i + i / order.adjacent) * order.size;
            local.addDesc(nixlBasicDesc{self->memory + offset, order.size, 0});
            remote.addDesc(nixlBasicDesc{peer->memory + offset, order.size, 0});
            indexes.push_back(i);
        }
        check(self->nixl.prepXferDlist("", local, localSide));
        check(self->nixl.prepXferDlist(order.peer, remote, remoteSide));
    }

    ~Job() {
        self->nixl.releasedDlistH(localSide);
        self->nixl.releasedDlistH(remoteSide);
    }

    nixl_status_t make(nixlXferReqH *&handle) const {
        nixl_xfer_op_t operation = order.operation == "write" ? NIXL_WRITE : NIXL_READ;
        if (order.call == "create") return self->nixl.createXferReq(operation, local, remote, order.peer, handle);
#ifdef STAND_IN
        if (order.call == "span") return self->nixl.makeXferReq(operation, *localSide, indexes, *remoteSide, indexes, handle);
#endif
#ifdef FUTURE_OVERLOAD
        return self->nixl.makeXferReq(operation, localSide, remoteSide, indexes, handle);
#endif
        return self->nixl.makeXferReq(operation, localSide, indexes, remoteSide, indexes, handle);
    }

    void runBatch(int size) const {
        std::vector<Request> batch;
        for (nixlXferReqH *handle; size > 0; size--)
            if (make(handle) == NIXL_SUCCESS) batch.push_back({handle, peer});
        for (Request request : batch) check(self->nixl.postXferReq(request.handle));
        for (Request request : batch) {
            if (order.outcome == "hang")
                held.push_back(request);
            else
                finish(request, order.outcome != "silent");
        }
    }
};

void script([[maybe_unused]] const Order &order) {
#ifdef STAND_IN
    standin::throwIn = order.throwIn == "-" ? "" : order.throwIn;
    standin::transport = order.transport;
    standin::polls = order.polls;
    standin::makeStatus = order.outcome == "refuse" ? NIXL_ERR_NOT_FOUND : NIXL_SUCCESS;
    standin::endStatus = order.outcome == "disconnect" ? NIXL_ERR_REMOTE_DISCONNECT
                         : order.outcome == "vanish"   ? NIXL_ERR_NOT_FOUND
                         : order.outcome == "fail"     ? NIXL_ERR_BACKEND
                                                       : NIXL_SUCCESS;
#endif
}

long threadTime() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

// transfer returns the CPU time spent. It works off the main thread, as a kernel's PID filter may see only that.
long transfer(const Order &order) {
    script(order);
    Job job(order);
    std::atomic<int> left = order.count;
    std::atomic<long> spent = 0;
    std::vector<std::exception_ptr> thrown(order.threads);
    std::vector<std::thread> threads;
    for (auto &caught : thrown)
        threads.emplace_back([&] {
            long began = threadTime();
            try {
                for (int n; (n = left.fetch_sub(order.batch)) > 0;) job.runBatch(std::min(n, order.batch));
            } catch (...) {
                caught = std::current_exception();
            }
            spent += threadTime() - began;
        });
    for (auto &thread : threads) thread.join();
    for (auto &caught : thrown)
        if (caught) std::rethrow_exception(caught);
    return spent;
}

long obey(const std::string &verb) {
    if (verb == "load") {
        std::cin >> backend;
        self = new Agent("driver", backend);
    } else if (verb == "transfer") {
        Order o;
        std::cin >> o.peer >> o.operation >> o.call >> o.outcome >> o.transport >> o.throwIn;
        std::cin >> o.count >> o.threads >> o.batch >> o.descriptors >> o.adjacent >> o.polls >> o.size;
        return transfer(o);
    } else if (verb == "finish") {
        Order o{};
        std::cin >> o.outcome;
        script(o);
        for (Request request : held) finish(request, o.outcome != "silent");
        held.clear();
    }
    return 0;
}

} // namespace

int main() {
    for (std::string verb; std::cin >> verb;) {
        try {
            long spent = obey(verb);
            std::cout << "ok " << spent << std::endl;
        } catch (const std::exception &e) {
            std::cout << "caught " << e.what() << std::endl;
        }
    }
    _Exit(0);
}
