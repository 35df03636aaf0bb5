// Stands in for libnixl_capi.so. Agents talk over Unix sockets, so they may be in different
// processes. It aborts on misuse, and records each thing that it makes and frees.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "standin.h"

enum { IN_PROGRESS = 1, INVALID = -1, BACKEND = -2, BAD_STATE = -3, READ = 0, WRITE = 1, NOTIFY = 2, VRAM = 1, MAX_NOTES = 16 };

// cuda.c marks its addresses with this bit, so that Go would crash if it touched one.
#define ON_GPU (1ul << 62)

struct segment { uintptr_t at; size_t n; uint64_t device; };
struct list { int memory; size_t n; struct segment segments[1 << 16]; };
struct note { char from[64], text[128]; size_t n; };
struct notes { size_t n; struct note notes[MAX_NOTES]; };
struct options { bool has; struct note note; };
struct message { int op, memory; struct segment segment; struct note note; };
struct agent {
	char name[64], peer[64];
	int listener, memory, described;
	bool backend;
	struct segment registered;
	pthread_t thread;
	pthread_mutex_t lock;
	struct notes notes;
};
struct request { int op, polls; bool released; struct list *local, *remote; struct options options; char peer[64]; };

static int make(void *out, size_t n) { return record("make"), *(void **)out = calloc(1, n), 0; }
static int drop(void *thing) { return assert(thing), record("drop"), free(thing), 0; }

static struct sockaddr_un address_of(const char *name) {
	struct sockaddr_un address = {AF_UNIX};
	snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "kvscope-stand-in-%s", name);
	return address;
}

static int dial(const char *name) {
	struct sockaddr_un address = address_of(name);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return connect(fd, (void *)&address, sizeof address) ? close(fd), -1 : fd;
}

static bool get(int fd, void *to, size_t n) { return recv(fd, to, n, MSG_WAITALL) == (ssize_t)n; }
static bool put(int fd, const void *from, size_t n) { return send(fd, from, n, MSG_NOSIGNAL) == (ssize_t)n; }

static void *registered(struct agent *a, int memory, struct segment s) {
	assert(memory == a->memory && s.device == a->registered.device && s.n > 0);
	assert(s.at >= a->registered.at && s.at + s.n <= a->registered.at + a->registered.n);
	return (void *)(s.at & ~ON_GPU);
}

static void *serve(void *agent) {
	struct agent *a = agent;
	for (int fd; (fd = accept(a->listener, NULL, NULL)) >= 0; close(fd)) {
		for (struct message m; get(fd, &m, sizeof m); put(fd, "", 1)) {
			pthread_mutex_lock(&a->lock);
			if (m.op == READ) put(fd, registered(a, m.memory, m.segment), m.segment.n);
			if (m.op == WRITE) get(fd, registered(a, m.memory, m.segment), m.segment.n);
			if (m.op == NOTIFY && a->notes.n < MAX_NOTES) a->notes.notes[a->notes.n++] = m.note;
			pthread_mutex_unlock(&a->lock);
		}
	}
	return NULL;
}

int nixl_capi_create_configured_agent(const char *name, const uint8_t *config, struct agent **out) {
	// By offset, so as not to share a mistake with the bindings' struct.
	assert(config[0] == 1 && config[1] == 0 && *(int32_t *)(config + 8) == 1 && *(uint64_t *)(config + 16) > 0);
	assert(!strcmp(getenv("UCX_DEBUG_SIGNO"), "0") && !*getenv("UCX_ERROR_SIGNALS"));
	make(out, sizeof **out);
	struct agent *a = *out;
	snprintf(a->name, sizeof a->name, "%s", name);
	struct sockaddr_un address = address_of(name);
	a->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (bind(a->listener, (void *)&address, sizeof address) || listen(a->listener, 8)) abort();
	return pthread_create(&a->thread, NULL, serve, a);
}

int nixl_capi_destroy_agent(struct agent *a) {
	assert(!a->backend && !a->registered.n);
	shutdown(a->listener, SHUT_RDWR);
	pthread_join(a->thread, NULL);
	close(a->listener);
	return drop(a);
}

int nixl_capi_get_plugin_params(struct agent *a, const char *plugin, void **memories, void **params) {
	return strcmp(plugin, "UCX") ? BACKEND : make(memories, 1) + make(params, 1);
}

int nixl_capi_create_backend(struct agent *a, const char *plugin, void *params, struct agent ***out) {
	const char *transports = getenv("UCX_TLS");
	if (transports && !strcmp(transports, "bogus")) return fputs("UCX  ERROR no usable transports/devices\n", stderr), BACKEND;
	make(out, sizeof a);
	return (**out = a)->backend = true, 0;
}

int nixl_capi_destroy_backend(struct agent **backend) { return (*backend)->backend = false, drop(backend); }
int nixl_capi_destroy_mem_list(void *list) { return drop(list); }
int nixl_capi_destroy_params(void *params) { return drop(params); }

int nixl_capi_create_xfer_dlist(int memory, struct list **out) { return make(out, sizeof **out), (*out)->memory = memory, 0; }
int nixl_capi_destroy_xfer_dlist(struct list *list) { return drop(list); }

static int add(struct list *list, uintptr_t at, size_t n, uint64_t device) {
	assert((list->memory == VRAM) == !!(at & ON_GPU) && list->n < 1 << 16);
	return list->segments[list->n++] = (struct segment){at, n, device}, 0;
}

int nixl_capi_xfer_dlist_add_desc(struct list *list, uintptr_t at, size_t n, uint64_t device) { return add(list, at, n, device); }
int nixl_capi_create_reg_dlist(int memory, struct list **out) { return nixl_capi_create_xfer_dlist(memory, out); }
int nixl_capi_reg_dlist_add_desc(struct list *list, uintptr_t at, size_t n, uint64_t device, void *tag, size_t tag_n) { return add(list, at, n, device); }
int nixl_capi_destroy_reg_dlist(struct list *list) { return drop(list); }

int nixl_capi_register_mem(struct agent *a, struct list *list, void *options) {
	assert(a->backend && list->n == 1 && !a->registered.n);
	return a->memory = list->memory, a->registered = list->segments[0], 0;
}

int nixl_capi_deregister_mem(struct agent *a, struct list *list, void *options) { return a->registered.n = 0; }

int nixl_capi_get_local_md(struct agent *a, void **out, size_t *n) {
	assert(a->registered.n);
	return *out = memcpy(malloc(sizeof a->name), a->name, sizeof a->name), *n = sizeof a->name, 0;
}

int nixl_capi_load_remote_md(struct agent *a, const char *blob, size_t n, char **name) {
	int fd = n == sizeof a->peer ? dial(blob) : -1;
	if (fd < 0) return fputs("UCX endpoint create failed\n", stderr), BACKEND;
	return close(fd), *name = strdup(strcpy(a->peer, blob)), 0;
}

int nixl_capi_invalidate_remote_md(struct agent *a, const char *name) { return *a->peer = 0; }

int nixl_capi_create_opt_args(struct options **out) { return make(out, sizeof **out); }
int nixl_capi_opt_args_set_has_notif(struct options *o, bool has) { return o->has = has, 0; }
int nixl_capi_destroy_opt_args(struct options *o) { return drop(o); }

int nixl_capi_opt_args_set_notif_msg(struct options *o, const void *text, size_t n) {
	return n > sizeof o->note.text ? INVALID : (memcpy(o->note.text, text, o->note.n = n), 0);
}

int nixl_capi_create_xfer_req(struct agent *a, int op, struct list *local, struct list *remote, const char *peer, struct request **out, struct options *o) {
	if (strcmp(peer, a->peer) || local->n != remote->n) return BACKEND;
	make(out, sizeof **out);
	**out = (struct request){op, .local = local, .remote = remote, .options = o ? *o : (struct options){}};
	if (getenv("UCX_PROTO_INFO") && !(a->described & 1 << op)) {
		a->described |= 1 << op;
		const char *lead = "[1700000000.000000] [node:1 :0]  ";
		fprintf(stderr, "%s | ucp_context_0 inter-node cfg#1 |\n%s | remote memory %s |\n%s | 0..inf | copy | tcp/lo |\n",
			lead, lead, op == READ ? "read by ucp_get*" : "write by ucp_put*", lead);
	}
	return 0;
}

int nixl_capi_post_xfer_req(struct agent *a, struct request *r, struct options *o) {
	if (o) r->options = *o;
	return IN_PROGRESS;
}

// Nothing moves until the third poll, so a caller that does not wait finds nothing.
int nixl_capi_get_xfer_status(struct agent *a, struct request *r) {
	if (++r->polls < 3) return IN_PROGRESS;
	int fd = dial(a->peer);
	bool ok = fd >= 0;
	char done;
	for (size_t i = 0; ok && i < r->local->n; i++) {
		struct message m = {r->op, r->remote->memory, r->remote->segments[i]};
		void *here = registered(a, r->local->memory, r->local->segments[i]);
		ok = put(fd, &m, sizeof m) && (r->op == READ ? get(fd, here, m.segment.n) : put(fd, here, m.segment.n)) && get(fd, &done, 1);
	}
	if (ok && r->options.has) {
		struct message m = {NOTIFY, .note = r->options.note};
		strcpy(m.note.from, a->name);
		ok = put(fd, &m, sizeof m) && get(fd, &done, 1);
	}
	return close(fd), ok ? 0 : BACKEND;
}

int nixl_capi_release_xfer_req(struct agent *a, struct request *r) { return r->released = true, 0; }
int nixl_capi_destroy_xfer_req(struct request *r) { return r->released ? drop(r) : BAD_STATE; }

int nixl_capi_create_notif_map(struct notes **out) { return make(out, sizeof **out); }
int nixl_capi_destroy_notif_map(struct notes *map) { return drop(map); }

int nixl_capi_get_notifs(struct agent *a, struct notes *map, void *options) {
	pthread_mutex_lock(&a->lock);
	*map = a->notes;
	a->notes.n = 0;
	return pthread_mutex_unlock(&a->lock);
}

// An agent has one sender at most.
int nixl_capi_notif_map_size(struct notes *map, size_t *n) { return *n = map->n > 0, 0; }
int nixl_capi_notif_map_get_agent_at(struct notes *map, size_t i, const char **name) { return *name = map->notes[0].from, 0; }
int nixl_capi_notif_map_get_notifs_size(struct notes *map, const char *name, size_t *n) { return *n = map->n, 0; }

int nixl_capi_notif_map_get_notif(struct notes *map, const char *name, size_t i, const void **text, size_t *n) {
	return *text = map->notes[i].text, *n = map->notes[i].n, 0;
}
