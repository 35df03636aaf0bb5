// The stand-in for UCX's transports.
namespace standin {
void enter(const char *function);
}

extern "C" void uct_tcp_ep_am_bcopy() { standin::enter("tcp"); }
extern "C" void uct_rc_mlx5_base_ep_get_zcopy() { standin::enter("rdma"); }
