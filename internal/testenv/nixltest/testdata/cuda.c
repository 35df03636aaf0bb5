// Stands in for libcuda.so.1, with two GPUs. Like the driver, it keeps a context per thread,
// and may leave a write undone until the stream is synchronized.
#include <stdint.h>

#include "standin.h"

enum { OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };

#define ON_GPU (1ul << 62)
#define HOST(address) ((void *)((address) ^ ON_GPU))
#define NEEDS_CONTEXT if (!depth) return INVALID_CONTEXT

static __thread int depth;
static __thread struct { void *to, *from; size_t n; } pending;

int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, ordinal < 2 ? 0 : INVALID_DEVICE; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return record("make context %d", device), *context = state, 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return record("drop context"), 0; }
int cuCtxPushCurrent_v2(void *context) { return depth++, 0; }
int cuCtxPopCurrent_v2(void **context) { return depth--, 0; }

int cuGetErrorName(int status, const char **name) {
	return *name = status == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : status == INVALID_DEVICE ? "CUDA_ERROR_INVALID_DEVICE" : NULL, !*name;
}

int cuMemAlloc_v2(uint64_t *address, size_t n) {
	NEEDS_CONTEXT;
	if (n > 1 << 26) return OUT_OF_MEMORY;
	return record("make memory"), *address = (uint64_t)memset(malloc(n), 0xee, n) | ON_GPU, 0;
}

int cuMemFree_v2(uint64_t address) { NEEDS_CONTEXT; return record("drop memory"), free(HOST(address)), 0; }
int cuMemsetD8_v2(uint64_t address, unsigned char value, size_t n) { NEEDS_CONTEXT; return memset(HOST(address), value, n), 0; }
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t n) { NEEDS_CONTEXT; return memcpy(to, HOST(from), n), 0; }

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t n) {
	NEEDS_CONTEXT;
	return pending.to = HOST(to), pending.from = memcpy(malloc(n), from, n), pending.n = n, 0;
}

int cuStreamSynchronize(void *stream) {
	NEEDS_CONTEXT;
	if (pending.n) memcpy(pending.to, pending.from, pending.n), free(pending.from);
	return pending.n = 0;
}
