// The part of NIXL's C ABI that this package calls. Every handle is opaque.
// https://github.com/ai-dynamo/nixl/blob/v1.4.0/src/bindings/rust/wrapper.h
#include "bind.h"

struct agent_config {
	bool progress_thread, listen_thread;
	int32_t port, sync_mode;
	uint32_t workers;
	uint64_t progress_delay_us, listen_delay_us;
	bool telemetry;
};
_Static_assert(sizeof(struct agent_config) == 40, "NIXL reads 40 bytes");

#define CAPI(F, T, P) \
	F(T, P, create_configured_agent, (const char *name, const struct agent_config *config, void **out), (name, config, out)) \
	F(T, P, destroy_agent, (void *agent), (agent)) \
	F(T, P, get_plugin_params, (void *agent, const char *plugin, void **memories, void **params), (agent, plugin, memories, params)) \
	F(T, P, destroy_mem_list, (void *list), (list)) \
	F(T, P, destroy_params, (void *params), (params)) \
	F(T, P, create_backend, (void *agent, const char *plugin, void *params, void **out), (agent, plugin, params, out)) \
	F(T, P, destroy_backend, (void *backend), (backend)) \
	F(T, P, create_reg_dlist, (int memory, void **out), (memory, out)) \
	F(T, P, reg_dlist_add_desc, (void *list, uintptr_t at, size_t n, uint64_t device, void *tag, size_t tag_n), (list, at, n, device, tag, tag_n)) \
	F(T, P, destroy_reg_dlist, (void *list), (list)) \
	F(T, P, register_mem, (void *agent, void *list, void *options), (agent, list, options)) \
	F(T, P, deregister_mem, (void *agent, void *list, void *options), (agent, list, options)) \
	F(T, P, get_local_md, (void *agent, void **out, size_t *n), (agent, out, n)) \
	F(T, P, load_remote_md, (void *agent, const void *blob, size_t n, char **name), (agent, blob, n, name)) \
	F(T, P, invalidate_remote_md, (void *agent, const char *name), (agent, name)) \
	F(T, P, create_xfer_dlist, (int memory, void **out), (memory, out)) \
	F(T, P, xfer_dlist_add_desc, (void *list, uintptr_t at, size_t n, uint64_t device), (list, at, n, device)) \
	F(T, P, destroy_xfer_dlist, (void *list), (list)) \
	F(T, P, create_opt_args, (void **out), (out)) \
	F(T, P, opt_args_set_notif_msg, (void *options, const void *text, size_t n), (options, text, n)) \
	F(T, P, opt_args_set_has_notif, (void *options, bool has), (options, has)) \
	F(T, P, destroy_opt_args, (void *options), (options)) \
	F(T, P, create_xfer_req, (void *agent, int op, void *local, void *remote, const char *peer, void **out, void *options), \
		(agent, op, local, remote, peer, out, options)) \
	F(T, P, post_xfer_req, (void *agent, void *request, void *options), (agent, request, options)) \
	F(T, P, get_xfer_status, (void *agent, void *request), (agent, request)) \
	F(T, P, release_xfer_req, (void *agent, void *request), (agent, request)) \
	F(T, P, destroy_xfer_req, (void *request), (request)) \
	F(T, P, create_notif_map, (void **out), (out)) \
	F(T, P, get_notifs, (void *agent, void *map, void *options), (agent, map, options)) \
	F(T, P, notif_map_size, (void *map, size_t *n), (map, n)) \
	F(T, P, notif_map_get_agent_at, (void *map, size_t i, char **name), (map, i, name)) \
	F(T, P, notif_map_get_notifs_size, (void *map, const char *name, size_t *n), (map, name, n)) \
	F(T, P, notif_map_get_notif, (void *map, const char *name, size_t i, void **text, size_t *n), (map, name, i, text, n)) \
	F(T, P, destroy_notif_map, (void *map), (map))

BIND(capi, nixl_capi_, CAPI)

static inline bool capi_is_stub(void *handle) {
	bool (*is_stub)(void) = dlsym(handle, "nixl_capi_is_stub");
	return is_stub && is_stub();
}
