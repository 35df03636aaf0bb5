// Adds a transfer to the counts of its flow and its process.
#pragma once

#include "layout.h"

// Set by the loader.
const volatile u32 return_probes = 0;

static const struct flow no_flow;

GLOBAL u64 bucket_of(u64 value, u64 bound, u64 shift, u64 last)
{
	u64 i = 0;
#pragma nounroll
	for (; i < BUCKETS && i < last && value > bound; i++)
		bound <<= shift;
	return i;
}

// use_flow returns a flow, new if need be. Beyond the cap it turns the key into that of the other peers.
INLINE struct flow *use_flow(struct flow_key *key, u64 now)
{
	struct flow *flow = map_lookup(&flows, key);
	if (!flow) {
		map_update(&flows, key, &no_flow, UPDATE_NEW);
		flow = map_lookup(&flows, key);
	}
	if (!flow) {
		*key = (struct flow_key){.write = key->write};
		flow = map_lookup(&flows, key);
	}
	if (flow)
		flow->last_used = now;
	return flow;
}

INLINE void succeed(struct totals *all, struct transfer *t, u64 request)
{
	u64 now = monotonic_ns(), ns = now - t->posted;
	t->state = STATE_ENDED;
	ADD(all->open, -1);
	struct flow *flow = use_flow(&t->flow, now);
	if (!flow)
		return;
	flow->peer_dead = 0;

	u64 i = bucket_of(t->bytes, 64 << 10, 2, SIZE_CLASSES - 1);
	if (i < SIZE_CLASSES) {
		struct size_class *size = &flow->sizes[i];
		ADD(size->transfers, 1);
		ADD(size->bytes, t->bytes);
		ADD(size->ns, ns);
	}
	ADD(flow->merged, t->merged);

	i = bucket_of(ns, FIRST_DURATION_NS, 1, BUCKETS - 1);
	if (i < BUCKETS)
		ADD(all->durations[i], 1);
	ADD(all->duration_sum, ns);

	if (t->descriptors) {
		i = bucket_of(t->descriptors, FIRST_DESCRIPTORS, 1, BUCKETS - 1);
		if (i < BUCKETS)
			ADD(all->descriptors[i], 1);
		ADD(all->descriptor_sum, t->descriptors);
		ADD(flow->descriptors, t->descriptors);
	} else {
		ADD(all->dropped[DROP_DESCRIPTORS], 1);
	}

	u64 post_ns = t->post_ns ?: find_post_time(request, t->bytes, t->merged, t->posted);
	if (post_ns == NO_VALUE)
		ADD(all->dropped[DROP_POST_TIME], 1);
	else
		ADD(flow->post_ns, post_ns < ns ? post_ns : ns);
}

// give_up ends a transfer that was not seen to succeed.
INLINE void give_up(struct totals *all, struct transfer *t)
{
	t->state = STATE_ENDED;
	ADD(all->open, -1);
	// Silence means failure only from a caller that is known to speak of success.
	if (!return_probes && !all->asks_telemetry) {
		ADD(all->dropped[DROP_UNCONFIRMED], 1);
		return;
	}
	struct flow *flow = use_flow(&t->flow, monotonic_ns());
	if (!flow)
		return;
	ADD(flow->failures, 1);
	// NIXL tells one transfer of the disconnect, and forgets the peer; the others find it missing.
	if (t->error == NIXL_REMOTE_DISCONNECT || (t->error == NIXL_NOT_FOUND && flow->peer_dead))
		ADD(flow->disconnects, 1);
}

INLINE void count_error(struct totals *all, s32 status)
{
	u64 i = -(long long)status;
	// Keeps the compiler from checking one register and using another.
	asm volatile("" : "+r"(i));
	if (i < STATUSES)
		ADD(all->errors[i], 1);
	else
		ADD(all->errors[0], 1);
}

// note_status takes what postXferReq or getXferStatus returned.
INLINE int note_status(u64 request, s32 status, u64 post_ns)
{
	struct totals *all = get_totals();
	if (!all)
		return 0;
	struct transfer *t = map_lookup(&transfers, &request);
	if (!t)
		return 0;
	if (post_ns && !t->post_ns)
		t->post_ns = post_ns;
	if (status == NIXL_SUCCESS && t->state == STATE_OPEN)
		succeed(all, t, request);
	if (status >= 0 || t->error)
		return 0;
	t->error = status;
	count_error(all, status);
	struct flow *flow = map_lookup(&flows, &t->flow);
	if (flow && status == NIXL_REMOTE_DISCONNECT)
		flow->peer_dead = 1;
	return 0;
}
