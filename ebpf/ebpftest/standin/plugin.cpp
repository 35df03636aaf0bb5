// The stand-in for a backend. ENGINE names its class.
#include "nixl.h"

extern "C" void uct_tcp_ep_am_bcopy(), uct_rc_mlx5_base_ep_get_zcopy();

struct ENGINE : nixlBackendEngine {
    nixl_status_t prepXfer(BACKEND_ARGUMENTS) const override;
    nixl_status_t postXfer(BACKEND_ARGUMENTS) const override;
};

nixl_status_t ENGINE::prepXfer(BACKEND_ARGUMENTS) const {
    standin::enter("prepXfer");
    return NIXL_SUCCESS;
}

nixl_status_t ENGINE::postXfer(const nixl_xfer_op_t &, const nixl_meta_dlist_t &local, const nixl_meta_dlist_t &, const std::string &,
                               nixlBackendReqH *&, const nixlBackendOptionalArgs *) const {
    standin::enter("postXfer");
    if (standin::transport == "tcp" || standin::transport == "rdma") {
        auto send = standin::transport == "tcp" ? uct_tcp_ep_am_bcopy : uct_rc_mlx5_base_ep_get_zcopy;
        for (size_t i = 0; i < local.descs.size(); i++) send();
        // The notification.
        uct_tcp_ep_am_bcopy();
    }
    return NIXL_IN_PROG;
}

extern "C" const nixlBackendEngine *standin_engine() {
    static ENGINE engine;
    return &engine;
}
