// Reads NIXL's arguments, as libstdc++ lays them out on 64 bits.
#pragma once

#include "maps.h"

enum { NIXL_SUCCESS = 0, NIXL_NOT_FOUND = -4, NIXL_REMOTE_DISCONNECT = -10 };

struct vector {
	u64 begin, end;
};

struct string {
	u64 data, length;
};

struct list {
	u64 vtable;
	u32 memory_type;
	struct vector items;
};

#define LAST_MEMORY_TYPE 4
#define INDEX_SIZE 4
#define BASIC_DESCRIPTOR_SIZE 24

// As a backend gets it.
struct descriptor {
	u64 address, length, device, metadata;
};

struct telemetry {
	u64 start_ns, post_us, transfer_us, bytes, descriptors;
};

// A chunk is on the stack: a probe can be preempted, so a buffer per CPU would not be safe.
#define CHUNK 8
#define BLOCK (128 * CHUNK)
#define MAX_LIST (2048 * BLOCK)
#define NO_VALUE (~0ULL)

GLOBAL u64 sum_chunk(u64 address, u64 count)
{
	struct descriptor chunk[CHUNK];
	u64 sum = 0;

	if (count >= CHUNK) {
		if (read_user(chunk, sizeof(chunk), address))
			return NO_VALUE;
#pragma unroll
		for (int i = 0; i < CHUNK; i++)
			sum += chunk[i].length;
		return sum;
	}
	for (u64 i = 0; i < CHUNK && i < count; i++) {
		if (read_user(chunk, sizeof(chunk[0]), address + i * sizeof(chunk[0])))
			return NO_VALUE;
		sum += chunk[0].length;
	}
	return sum;
}

// Nested global functions reach millions of descriptors without bpf_loop, which needs Linux 5.17.
#define SUM(name, part, step, limit)                                                     \
	GLOBAL u64 name(u64 address, u64 count)                                          \
	{                                                                                \
		u64 sum = 0;                                                             \
		_Pragma("nounroll") for (u64 i = 0; i < (limit); i += (step)) {          \
			if (i >= count)                                                  \
				break;                                                   \
			u64 bytes = part(address + i * sizeof(struct descriptor), count - i); \
			if (bytes == NO_VALUE)                                           \
				return NO_VALUE;                                         \
			sum += bytes;                                                    \
		}                                                                        \
		return sum;                                                              \
	}

SUM(sum_block, sum_chunk, CHUNK, BLOCK)
SUM(sum_blocks, sum_block, BLOCK, 32 * BLOCK)
SUM(sum_list, sum_blocks, 32 * BLOCK, MAX_LIST)

// measure fills in a transfer's size. It returns DROPS, or why it cannot.
INLINE enum drop measure(struct transfer *t, u64 local_at, u64 remote_at)
{
	struct list local, remote;
	if (read_user(&local, sizeof(local), local_at) || read_user(&remote, sizeof(remote), remote_at))
		return DROP_UNREADABLE;
	u64 size = local.items.end - local.items.begin, count = size / sizeof(struct descriptor);
	if (local.memory_type > LAST_MEMORY_TYPE || size % sizeof(struct descriptor) ||
	    size != remote.items.end - remote.items.begin)
		return DROP_LAYOUT;
	if (count > MAX_LIST)
		return DROP_LONG_LIST;
	if (count) {
		// Both sides have the same lengths. Were descriptors of another size, these would not be lengths.
		u64 ours, theirs, back = sizeof(struct descriptor) - __builtin_offsetof(struct descriptor, length);
		if (read_user(&ours, sizeof(ours), local.items.end - back) ||
		    read_user(&theirs, sizeof(theirs), remote.items.end - back))
			return DROP_UNREADABLE;
		if (ours != theirs)
			return DROP_LAYOUT;
	}
	t->merged = count;
	t->bytes = sum_list(local.items.begin, count);
	return t->bytes == NO_VALUE ? DROP_UNREADABLE : DROPS;
}

// identify fills in an empty key, but for a name that is too long. It returns DROPS, or why it cannot.
INLINE enum drop identify(struct flow_key *key, u64 operation_at, u64 name_at)
{
	struct string name;
	if (read_user(&key->write, sizeof(key->write), operation_at) || read_user(&name, sizeof(name), name_at))
		return DROP_UNREADABLE;
	if (key->write > 1)
		return DROP_LAYOUT;
	u64 length = name.length;
	if (length > MAX_NAME)
		return DROPS;
	key->length = length;
	return read_user(key->name, length, name.data) ? DROP_UNREADABLE : DROPS;
}

#define MAX_REQUEST_SIZE 512
#define CLOCK_SLACK_NS 1000000

GLOBAL u64 post_time_at(u64 address, u64 bytes, u64 merged, u64 posted)
{
	struct telemetry found;
	if (read_user(&found, sizeof(found), address) || found.bytes != bytes || found.descriptors != merged ||
	    found.start_ns + CLOCK_SLACK_NS < posted || found.start_ns > monotonic_ns() + CLOCK_SLACK_NS)
		return NO_VALUE;
	return found.post_us * 1000;
}

// find_post_time reads NIXL's own timing, from the telemetry inside a request. Its place
// varies by release, so it is known by its bytes, descriptors and start, which all must match.
GLOBAL u64 find_post_time(u64 request, u64 bytes, u64 merged, u64 posted)
{
	struct totals *all = get_totals();
	if (!all)
		return NO_VALUE;
	u64 ns = post_time_at(request + all->telemetry_offset, bytes, merged, posted);
#pragma nounroll
	for (u64 offset = 0; ns == NO_VALUE && offset < MAX_REQUEST_SIZE; offset += 8) {
		ns = post_time_at(request + offset, bytes, merged, posted);
		if (ns != NO_VALUE)
			all->telemetry_offset = offset;
	}
	return ns;
}
