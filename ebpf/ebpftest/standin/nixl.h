// A stand-in for the part of NIXL's C++ interface that the driver uses. It shares
// NIXL's names and layouts, which is all that a probe can see, and moves no data.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#define STAND_IN

enum nixl_xfer_op_t { NIXL_READ, NIXL_WRITE };
enum nixl_mem_t { DRAM_SEG };
enum nixl_status_t { NIXL_IN_PROG = 1, NIXL_SUCCESS = 0, NIXL_ERR_BACKEND = -3, NIXL_ERR_NOT_FOUND = -4, NIXL_ERR_REMOTE_DISCONNECT = -10 };
enum class nixl_thread_sync_t { NIXL_THREAD_SYNC_STRICT };

struct nixlBasicDesc {
    uintptr_t addr;
    size_t len;
    uint64_t devId;
};

struct nixlBlobDesc : nixlBasicDesc {
    nixlBlobDesc(uintptr_t addr, size_t len, uint64_t device, const std::string &) : nixlBasicDesc{addr, len, device} {}
};

struct nixlMetaDesc : nixlBasicDesc {
    void *metadata = nullptr;
#ifdef FUTURE_LAYOUT
    uint64_t stride = 0;
#endif
};

template <class T> struct nixlDescList {
    explicit nixlDescList(nixl_mem_t type) : type(type) {}
    virtual ~nixlDescList() = default;
    void addDesc(const T &desc) { descs.push_back(desc); }

    nixl_mem_t type;
    std::vector<T> descs;
};

using nixl_xfer_dlist_t = nixlDescList<nixlBasicDesc>;
using nixl_reg_dlist_t = nixlDescList<nixlBlobDesc>;
using nixl_meta_dlist_t = nixlDescList<nixlMetaDesc>;
using nixl_notifs_t = std::unordered_map<std::string, int>;

struct nixlXferTelemetry {
    std::chrono::steady_clock::time_point startTime;
    std::chrono::microseconds postDuration, xferDuration;
    size_t totalBytes, descCount;
};

struct nixlAgentConfig {
    nixlAgentConfig(bool, bool, int, nixl_thread_sync_t, int, int, int, bool) {}
};

struct nixlAgentOptionalArgs;
struct nixlBackendOptionalArgs;
struct nixlBackendH;
struct nixlBackendReqH;
struct nixlDlistH;
struct nixlXferReqH;

#define BACKEND_ARGUMENTS \
    const nixl_xfer_op_t &, const nixl_meta_dlist_t &, const nixl_meta_dlist_t &, const std::string &, nixlBackendReqH *&, const nixlBackendOptionalArgs *

struct nixlBackendEngine {
    virtual nixl_status_t prepXfer(BACKEND_ARGUMENTS) const = 0;
    virtual nixl_status_t postXfer(BACKEND_ARGUMENTS) const = 0;
};

struct nixlAgent {
    using Options = const nixlAgentOptionalArgs *;

    nixlAgent(const std::string &name, const nixlAgentConfig &) : name(name) {}
    nixl_status_t createBackend(const std::string &type, const nixl_notifs_t &, nixlBackendH *&);
    nixl_status_t registerMem(const nixl_reg_dlist_t &) { return NIXL_SUCCESS; }
    nixl_status_t getNotifs(nixl_notifs_t &) { return NIXL_SUCCESS; }
    nixl_status_t getLocalMD(std::string &blob) const { return blob = name, NIXL_SUCCESS; }
    nixl_status_t loadRemoteMD(const std::string &blob, std::string &peer);
    nixl_status_t prepXferDlist(const std::string &peer, const nixl_xfer_dlist_t &, nixlDlistH *&) const;
    nixl_status_t releasedDlistH(nixlDlistH *) const;

    nixl_status_t makeXferReq(const nixl_xfer_op_t &, const nixlDlistH *, const std::vector<int> &, const nixlDlistH *,
                              const std::vector<int> &, nixlXferReqH *&, Options = nullptr) const;
    nixl_status_t makeXferReq(nixl_xfer_op_t, const nixlDlistH &, std::span<const int>, const nixlDlistH &, std::span<const int>,
                              nixlXferReqH *&, Options = nullptr) const;
#ifdef FUTURE_OVERLOAD
    nixl_status_t makeXferReq(nixl_xfer_op_t, const nixlDlistH *, const nixlDlistH *, const std::vector<int> &, nixlXferReqH *&) const;
#endif
    nixl_status_t createXferReq(const nixl_xfer_op_t &, const nixl_xfer_dlist_t &, const nixl_xfer_dlist_t &, const std::string &peer,
                                nixlXferReqH *&, Options = nullptr) const;
    nixl_status_t postXferReq(nixlXferReqH *, Options = nullptr) const;
    nixl_status_t getXferStatus(nixlXferReqH *) const;
    nixl_status_t getXferTelemetry(const nixlXferReqH *, nixlXferTelemetry &) const;
    nixl_status_t releaseXferReq(nixlXferReqH *) const;

    std::string name;
    const nixlBackendEngine *engine = nullptr;
};

// How the stand-in is to behave. It is set while no transfer runs.
namespace standin {
extern std::string throwIn, transport;
extern int polls;
extern nixl_status_t makeStatus, endStatus;

// enter throws if the function is the one named by throwIn.
void enter(const char *function);
} // namespace standin
