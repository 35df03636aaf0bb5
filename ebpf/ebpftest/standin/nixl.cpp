// The stand-in for libnixl.so.
#include "nixl.h"

#include <dlfcn.h>
#include <stdexcept>

namespace standin {
std::string throwIn, transport;
int polls;
nixl_status_t makeStatus, endStatus;

void enter(const char *function) {
    if (!throwIn.empty() && throwIn == function) throw std::runtime_error(function);
}
} // namespace standin

using standin::enter;
using Clock = std::chrono::steady_clock;

struct nixlDlistH {
    std::string peer;
    std::vector<nixlBasicDesc> descs;
};

struct nixlXferReqH {
    nixlBackendReqH *backend = nullptr;
    nixl_meta_dlist_t local{DRAM_SEG}, remote{DRAM_SEG};
    std::string peer;
    nixl_xfer_op_t operation;
    int polls = 0;
    nixlXferTelemetry telemetry{};
};

namespace {

// Both sides have the same descriptors here, so one list serves.
nixl_status_t make(const nixlBackendEngine *engine, nixl_xfer_op_t operation, const std::string &peer,
                   const std::vector<nixlBasicDesc> &descs, std::span<const int> indexes, bool merge, nixlXferReqH *&out) {
    if (standin::makeStatus != NIXL_SUCCESS) return standin::makeStatus;
    auto *request = new nixlXferReqH{.peer = peer, .operation = operation};
    auto &list = request->local.descs;
    for (int index : indexes) {
        const nixlBasicDesc &desc = descs[index];
        if (merge && !list.empty() && list.back().addr + list.back().len == desc.addr)
            list.back().len += desc.len;
        else
            list.push_back({desc});
        request->telemetry.totalBytes += desc.len;
    }
    request->telemetry.descCount = list.size();
    request->remote.descs = list;
    for (auto &desc : request->remote.descs) desc.addr += 1 << 30, desc.devId++, desc.metadata = request;
    out = request;
    return engine->prepXfer(request->operation, request->local, request->remote, request->peer, request->backend, nullptr);
}

} // namespace

nixl_status_t nixlAgent::createBackend(const std::string &type, const nixl_notifs_t &, nixlBackendH *&) {
    void *plugin = dlopen(("libplugin_" + type + ".so").c_str(), RTLD_NOW);
    if (!plugin) return NIXL_ERR_NOT_FOUND;
    engine = reinterpret_cast<const nixlBackendEngine *(*)()>(dlsym(plugin, "standin_engine"))();
    return NIXL_SUCCESS;
}

nixl_status_t nixlAgent::loadRemoteMD(const std::string &blob, std::string &peer) {
    enter("loadRemoteMD");
    peer = blob;
    return peer == "unreachable" ? NIXL_ERR_BACKEND : NIXL_SUCCESS;
}

nixl_status_t nixlAgent::prepXferDlist(const std::string &peer, const nixl_xfer_dlist_t &list, nixlDlistH *&out) const {
    out = new nixlDlistH{peer, list.descs};
    return NIXL_SUCCESS;
}

nixl_status_t nixlAgent::releasedDlistH(nixlDlistH *list) const {
    delete list;
    return NIXL_SUCCESS;
}

nixl_status_t nixlAgent::makeXferReq(const nixl_xfer_op_t &operation, const nixlDlistH *local, const std::vector<int> &indexes,
                                     const nixlDlistH *remote, const std::vector<int> &, nixlXferReqH *&out, Options) const {
    enter("makeXferReq");
    return make(engine, operation, remote->peer, local->descs, indexes, true, out);
}

nixl_status_t nixlAgent::makeXferReq(nixl_xfer_op_t operation, const nixlDlistH &local, std::span<const int> indexes,
                                     const nixlDlistH &remote, std::span<const int>, nixlXferReqH *&out, Options) const {
    enter("makeXferReq");
    return make(engine, operation, remote.peer, local.descs, indexes, true, out);
}

#ifdef FUTURE_OVERLOAD
nixl_status_t nixlAgent::makeXferReq(nixl_xfer_op_t operation, const nixlDlistH *local, const nixlDlistH *remote,
                                     const std::vector<int> &indexes, nixlXferReqH *&out) const {
    return make(engine, operation, remote->peer, local->descs, indexes, true, out);
}
#endif

nixl_status_t nixlAgent::createXferReq(const nixl_xfer_op_t &operation, const nixl_xfer_dlist_t &local, const nixl_xfer_dlist_t &,
                                       const std::string &peer, nixlXferReqH *&out, Options) const {
    enter("createXferReq");
    std::vector<int> all;
    while (all.size() < local.descs.size()) all.push_back(all.size());
    return make(engine, operation, peer, local.descs, all, false, out);
}

nixl_status_t nixlAgent::postXferReq(nixlXferReqH *request, Options) const {
    enter("postXferReq");
    request->telemetry.startTime = Clock::now();
    request->polls = standin::polls;
    nixl_status_t status = engine->postXfer(request->operation, request->local, request->remote, request->peer, request->backend, nullptr);
    request->telemetry.postDuration = std::chrono::ceil<std::chrono::microseconds>(Clock::now() - request->telemetry.startTime);
    return status;
}

nixl_status_t nixlAgent::getXferStatus(nixlXferReqH *request) const {
    enter("getXferStatus");
    return request->polls-- > 0 ? NIXL_IN_PROG : standin::endStatus;
}

nixl_status_t nixlAgent::getXferTelemetry(const nixlXferReqH *request, nixlXferTelemetry &telemetry) const {
    enter("getXferTelemetry");
    telemetry = request->telemetry;
    return NIXL_SUCCESS;
}

nixl_status_t nixlAgent::releaseXferReq(nixlXferReqH *request) const {
    enter("releaseXferReq");
    delete request;
    return NIXL_SUCCESS;
}
