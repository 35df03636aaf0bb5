// Stands in front of a NIXL, the stand-in or a real one, and breaks it on request.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

#include "standin.h"

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static uint8_t *buffer;
static int operation;

static bool on(const char *key) { return load_state(), number("%s", key); }

// flip changes the byte of this agent's buffer that the key names.
static void flip(const char *key) {
	if (on(key)) buffer[number("%s", key)] ^= 1;
}

// A read is spoilt once it has arrived. A write is spoilt on its way, and the source restored.
static int finish(int status) {
	if (status == 0) flip(operation == 0 ? "flip_read" : "flip_write");
	return status;
}

bool nixl_capi_is_stub(void) { return on("stub"); }

int nixl_capi_reg_dlist_add_desc(void *list, uintptr_t at, size_t n, uint64_t device, void *tag, size_t tag_n) {
	record("register %d", getpid());
	for (char **variable = environ; on("show_environment") && *variable; variable++) record("environment %s", *variable);
	hang_while("hang_at_start");
	buffer = (uint8_t *)at;
	return NEXT(nixl_capi_reg_dlist_add_desc)(list, at, n, device, tag, tag_n);
}

int nixl_capi_load_remote_md(void *agent, const void *blob, size_t n, char **name) {
	return NEXT(nixl_capi_load_remote_md)(agent, blob, on("cut_metadata") ? n / 2 : n, name);
}

int nixl_capi_opt_args_set_has_notif(void *options, bool has) {
	return NEXT(nixl_capi_opt_args_set_has_notif)(options, has && !on("lose_notification"));
}

int nixl_capi_opt_args_set_notif_msg(void *options, const void *text, size_t n) {
	return NEXT(nixl_capi_opt_args_set_notif_msg)(options, text, n - on("cut_notification"));
}

int nixl_capi_create_xfer_req(void *agent, int op, void *local, void *remote, const char *peer, void **out, void *options) {
	return NEXT(nixl_capi_create_xfer_req)(agent, operation = op, local, remote, peer, out, options);
}

int nixl_capi_post_xfer_req(void *agent, void *request, void *options) {
	hang_while("hang_in_post");
	if (on("abort_in_post")) fputs("Check failed: the fault is wanted\n", stderr), abort();
	if (on("never_end")) return record("hang"), 1;
	if (on("move_nothing")) return 0;
	if (operation == 1 && on("fail_write")) return fputs("postXferReq: the fault is wanted\n", stderr), -2;
	if (operation == 1) flip("flip_write");
	return finish(NEXT(nixl_capi_post_xfer_req)(agent, request, options));
}

int nixl_capi_get_xfer_status(void *agent, void *request) {
	return on("never_end") ? 1 : finish(NEXT(nixl_capi_get_xfer_status)(agent, request));
}

int nixl_capi_get_notifs(void *agent, void *map, void *options) {
	if (on("abort_in_notifications")) abort();
	return NEXT(nixl_capi_get_notifs)(agent, map, options);
}

int nixl_capi_destroy_agent(void *agent) {
	hang_while("hang_at_end");
	return NEXT(nixl_capi_destroy_agent)(agent);
}
