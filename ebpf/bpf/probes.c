// The probes on NIXL and UCX. symbols.go says which function each is put on.
//
// vLLM makes a request and posts it on one thread. Later, in push mode on another,
// it polls the request, asks for its telemetry if it succeeded, and releases it.

#include "count.h"

// The kernel lets only a program under a GPL-compatible licence read user memory. The
// files of this folder may therefore also be used under the MIT licence or the GPL, version 2.
char licence[] SEC("license") = "Dual MIT/GPL";

// A request has no address yet while it is made. But the backend's prepXfer, which is
// called meanwhile, gets the same list as its postXfer will: that ties the two together.

SEC("uprobe") int on_make(struct registers *r)
{
	struct vector indexes;
	if (read_user(&indexes, sizeof(indexes), ARG3(r)))
		return begin_call(CALL_MAKE, 0);
	return begin_call(CALL_MAKE, (indexes.end - indexes.begin) / INDEX_SIZE);
}

SEC("uprobe") int on_make_span(struct registers *r)
{
	return begin_call(CALL_MAKE, ARG4(r));
}

SEC("uprobe") int on_create(struct registers *r)
{
	struct list list;
	if (read_user(&list, sizeof(list), ARG2(r)))
		return begin_call(CALL_MAKE, 0);
	return begin_call(CALL_MAKE, (list.items.end - list.items.begin) / BASIC_DESCRIPTOR_SIZE);
}

SEC("uprobe") int on_prepare(struct registers *r)
{
	struct call make;
	u64 list = ARG2(r);
	if (take_call(CALL_MAKE, &make))
		map_update(&prepared, &list, &make.value, UPDATE_ANY);
	return 0;
}

SEC("uprobe") int on_post(struct registers *r)
{
	u64 request = ARG1(r);
	// A request that is posted again keeps its entry for now, as NIXL may refuse.
	struct transfer posted = {.state = STATE_POSTED};
	map_update(&transfers, &request, &posted, UPDATE_NEW);
	if (return_probes)
		begin_call(CALL_POST_RETURN, request);
	return begin_call(CALL_POST, request);
}

SEC("uprobe") int on_backend(struct registers *r)
{
	struct call post;
	struct totals *all = get_totals();
	if (!all || !take_call(CALL_POST, &post))
		return 0;
	struct transfer *t = map_lookup(&transfers, &post.value);
	if (!t)
		return drop(DROP_TABLE_FULL);
	if (t->state == STATE_OPEN)
		give_up(all, t);

	u64 list = ARG2(r);
	*t = (struct transfer){.state = STATE_ENDED, .posted = post.began, .list = list};
	enum drop why = identify(&t->flow, ARG1(r), ARG4(r));
	if (why == DROPS)
		why = measure(t, list, ARG3(r));
	if (why != DROPS)
		return drop(why);
	u64 *descriptors = map_lookup(&prepared, &list);
	if (descriptors && *descriptors >= t->merged)
		t->descriptors = *descriptors;

	use_flow(&t->flow, post.began);
	if (!t->flow.length)
		ADD(all->dropped[DROP_PEER], 1);
	ADD(all->posts, 1);
	ADD(all->open, 1);
	t->state = STATE_OPEN;
	return 0;
}

SEC("uprobe") int on_telemetry(struct registers *r)
{
	u64 request = ARG1(r);
	struct totals *all = get_totals();
	if (!all)
		return 0;
	all->asks_telemetry = 1;
	struct transfer *t = map_lookup(&transfers, &request);
	if (t && t->state == STATE_OPEN && !return_probes)
		succeed(all, t, request);
	return 0;
}

SEC("uprobe") int on_release(struct registers *r)
{
	u64 request = ARG1(r);
	struct totals *all = get_totals();
	struct transfer *t = map_lookup(&transfers, &request);
	// One that is not there was posted before the probes came, or never.
	if (!all || !t)
		return 0;
	if (t->state == STATE_POSTED)
		ADD(all->dropped[DROP_BACKEND], 1);
	else if (t->state == STATE_OPEN)
		give_up(all, t);
	map_delete(&prepared, &t->list);
	map_delete(&transfers, &request);
	return 0;
}

// These are loaded only with return probes. The kernel may run a return probe for
// another process that has one too, so each needs a call that its own entry probe began.

SEC("uprobe") int after_make(struct registers *r)
{
	struct call make;
	struct totals *all = get_totals();
	// A request that was refused never reached prepXfer, so its call is still there.
	if (all && take_call(CALL_MAKE, &make) && STATUS(r) < 0)
		count_error(all, STATUS(r));
	return 0;
}

SEC("uprobe") int after_post(struct registers *r)
{
	struct call post;
	if (!take_call(CALL_POST_RETURN, &post))
		return 0;
	return note_status(post.value, STATUS(r), monotonic_ns() - post.began);
}

SEC("uprobe") int on_status(struct registers *r)
{
	return begin_call(CALL_STATUS, ARG1(r));
}

SEC("uprobe") int after_status(struct registers *r)
{
	struct call status;
	if (!take_call(CALL_STATUS, &status) || STATUS(r) > 0)
		return 0;
	return note_status(status.value, STATUS(r), 0);
}

SEC("uprobe") int on_handshake(struct registers *r)
{
	return begin_call(CALL_HANDSHAKE, 0);
}

SEC("uprobe") int after_handshake(struct registers *r)
{
	struct call load;
	struct totals *all = get_totals();
	if (!all || !take_call(CALL_HANDSHAKE, &load))
		return 0;
	if (STATUS(r) < 0) {
		ADD(all->failed_handshakes, 1);
		count_error(all, STATUS(r));
		return 0;
	}
	ADD(all->handshakes, 1);
	ADD(all->handshake_ns, monotonic_ns() - load.began);
	return 0;
}

// These are attached only during a window of sampling.

INLINE int hit(enum transport transport)
{
	u32 only = 0;
	u64 *hits = map_lookup(&window, &only);
	struct totals *all = get_totals();
	if (!hits || !all || *hits > HIT_BUDGET)
		return 0;
	// With no transfer open, this is a heartbeat or another control message.
	if (all->open)
		ADD(all->transports[transport], 1);
	ADD(*hits, 1);
	if (*hits > HIT_BUDGET)
		ringbuf_output(&spent, &only, sizeof(only), 0);
	return 0;
}

SEC("uprobe") int via_tcp(struct registers *r) { return hit(VIA_TCP); }
SEC("uprobe") int via_shared_memory(struct registers *r) { return hit(VIA_SHARED_MEMORY); }
SEC("uprobe") int via_cuda_ipc(struct registers *r) { return hit(VIA_CUDA_IPC); }
SEC("uprobe") int via_cuda_copy(struct registers *r) { return hit(VIA_CUDA_COPY); }
SEC("uprobe") int via_rdma(struct registers *r) { return hit(VIA_RDMA); }
