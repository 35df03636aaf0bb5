// The little of the kernel's interface that the probes use. With no system
// header, the objects depend on nothing but these files and the compiler.
#pragma once

typedef unsigned char u8;
typedef int s32;
typedef unsigned int u32;
typedef unsigned long long u64;

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// The verifier checks a global function once, however often it is called.
#define GLOBAL __attribute__((noinline))
#define ADD(counter, n) __sync_fetch_and_add(&(counter), n)

enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_RINGBUF = 27 };
enum { UPDATE_ANY = 0, UPDATE_NEW = 1 };

#define MAP(name, kind, entries, key_type, value_type) \
	struct {                                       \
		int (*type)[kind];                     \
		int (*max_entries)[entries];           \
		key_type *key;                         \
		value_type *value;                     \
	} name SEC(".maps")

static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const map_delete)(void *map, const void *key) = (void *)3;
static u64 (*const monotonic_ns)(void) = (void *)5;
static u64 (*const current_thread)(void) = (void *)14;
static long (*const read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const ringbuf_output)(void *map, void *data, u64 size, u64 flags) = (void *)130;

// The start of struct pt_regs. Argument 0 of a method is its object.
#if defined(__TARGET_ARCH_x86)
struct registers {
	u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
};
#define ARG1(r) ((r)->si)
#define ARG2(r) ((r)->dx)
#define ARG3(r) ((r)->cx)
#define ARG4(r) ((r)->r8)
#define STATUS(r) ((s32)(r)->ax)
#elif defined(__TARGET_ARCH_arm64)
struct registers {
	u64 x0, x1, x2, x3, x4;
};
#define ARG1(r) ((r)->x1)
#define ARG2(r) ((r)->x2)
#define ARG3(r) ((r)->x3)
#define ARG4(r) ((r)->x4)
#define STATUS(r) ((s32)(r)->x0)
#endif
