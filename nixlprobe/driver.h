// The part of the CUDA driver's ABI that this package calls.
#include "bind.h"

#define DRIVER(F, T, P) \
	F(T, P, Init, (unsigned flags), (flags)) \
	F(T, P, GetErrorName, (int status, char **name), (status, name)) \
	F(T, P, DeviceGet, (int *device, int ordinal), (device, ordinal)) \
	F(T, P, DevicePrimaryCtxRetain, (void **context, int device), (context, device)) \
	F(T, P, DevicePrimaryCtxRelease_v2, (int device), (device)) \
	F(T, P, CtxPushCurrent_v2, (void *context), (context)) \
	F(T, P, CtxPopCurrent_v2, (void **context), (context)) \
	F(T, P, StreamSynchronize, (void *stream), (stream)) \
	F(T, P, MemAlloc_v2, (uint64_t *address, size_t n), (address, n)) \
	F(T, P, MemFree_v2, (uint64_t address), (address)) \
	F(T, P, MemsetD8_v2, (uint64_t address, unsigned char value, size_t n), (address, value, n)) \
	F(T, P, MemcpyHtoD_v2, (uint64_t to, const void *from, size_t n), (to, from, n)) \
	F(T, P, MemcpyDtoH_v2, (void *to, uint64_t from, size_t n), (to, from, n))

BIND(driver, cu, DRIVER)
