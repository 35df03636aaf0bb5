// What the probes keep. Each traced process has its own copy of every map, so
// no key holds a PID, and no process can crowd out another.
#pragma once

#include "kernel.h"

#define MAX_NAME 64
#define MAX_FLOWS 256
#define MAX_OPEN 4096
#define MAX_CALLS 1024
#define SIZE_CLASSES 9
#define BUCKETS 17
#define STATUSES 16

enum constant {
	// Each bucket is twice as wide as the one before, and the last has no end.
	FIRST_DURATION_NS = 500000,
	FIRST_DESCRIPTORS = 16,
	// A window of sampling ends after this many hits.
	HIT_BUDGET = 2000,
};

enum drop {
	DROP_TABLE_FULL,
	DROP_PEER,
	DROP_UNREADABLE,
	DROP_LAYOUT,
	DROP_LONG_LIST,
	DROP_BACKEND,
	DROP_UNCONFIRMED,
	DROP_DESCRIPTORS,
	DROP_POST_TIME,
	DROPS,
};

enum transport { VIA_TCP, VIA_SHARED_MEMORY, VIA_CUDA_IPC, VIA_CUDA_COPY, VIA_RDMA, VIAS };

// A name of no length stands for the peers beyond the cap.
struct flow_key {
	u8 name[MAX_NAME];
	u32 length;
	u32 write;
};

struct size_class {
	u64 transfers, bytes, ns;
};

struct flow {
	struct size_class sizes[SIZE_CLASSES];
	u64 descriptors, merged, post_ns;
	u64 failures, disconnects;
	u64 last_used;
	// Set from a disconnect until the next success.
	u64 peer_dead;
};

enum state {
	// Posted, but no traced backend has seen it.
	STATE_POSTED,
	STATE_OPEN,
	// Counted, or dropped, and waiting for its release.
	STATE_ENDED,
};

struct transfer {
	struct flow_key flow;
	u64 posted, post_ns;
	u64 list, bytes;
	u32 descriptors, merged;
	enum state state;
	s32 error;
};

struct totals {
	u64 durations[BUCKETS], descriptors[BUCKETS];
	u64 duration_sum, descriptor_sum;
	u64 dropped[DROPS];
	// By negated status. The first has those that are out of range.
	u64 errors[STATUSES];
	u64 handshakes, failed_handshakes, handshake_ns;
	u64 transports[VIAS];
	u64 posts, open;
	u64 asks_telemetry, telemetry_offset;
};

// A call carries a value from one probe to a later one on the same thread.
enum call_kind { CALL_MAKE, CALL_POST, CALL_POST_RETURN, CALL_STATUS, CALL_HANDSHAKE };

struct call_key {
	u64 thread, kind;
};

struct call {
	u64 value, began;
};

MAP(flows, MAP_HASH, MAX_FLOWS + 2, struct flow_key, struct flow);
// By the address of the request.
MAP(transfers, MAP_HASH, MAX_OPEN, u64, struct transfer);
// Descriptors before merging, by the address of a request's local list.
MAP(prepared, MAP_HASH, MAX_OPEN, u64, u64);
MAP(calls, MAP_HASH, MAX_CALLS, struct call_key, struct call);
MAP(totals, MAP_ARRAY, 1, u32, struct totals);
// The hits of this window of sampling.
MAP(window, MAP_ARRAY, 1, u32, u64);

// Wakes the sampler when the budget is spent. The size is that of the largest page.
struct {
	int (*type)[MAP_RINGBUF];
	int (*max_entries)[65536];
} spent SEC(".maps");

// These put the enumerations into the object, for bpf2go.
const enum constant *export_constant __attribute__((unused));
const enum drop *export_drop __attribute__((unused));
const enum transport *export_transport __attribute__((unused));

INLINE struct totals *get_totals(void)
{
	u32 only = 0;
	return map_lookup(&totals, &only);
}

INLINE int drop(u32 why)
{
	struct totals *all = get_totals();
	if (all && why < DROPS)
		ADD(all->dropped[why], 1);
	return 0;
}

INLINE int begin_call(enum call_kind kind, u64 value)
{
	struct call_key key = {current_thread(), kind};
	struct call call = {value, monotonic_ns()};
	if (map_update(&calls, &key, &call, UPDATE_ANY))
		drop(DROP_TABLE_FULL);
	return 0;
}

INLINE int take_call(enum call_kind kind, struct call *into)
{
	struct call_key key = {current_thread(), kind};
	struct call *call = map_lookup(&calls, &key);
	if (!call)
		return 0;
	*into = *call;
	map_delete(&calls, &key);
	return 1;
}
