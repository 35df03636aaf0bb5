// Go cannot call a function pointer, so each function of a loaded library gets a
// wrapper. A list gives each one's name, parameters and arguments; all return an int.
#pragma once
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define SPREAD(...) __VA_ARGS__
#define POINTER(table, prefix, name, parameters, arguments) int (*name) parameters;
#define WRAPPER(table, prefix, name, parameters, arguments) \
	static inline int table##_##name(struct table *self, SPREAD parameters) { return self->name arguments; }
#define LOOK_UP(table, prefix, name, parameters, arguments) \
	if (!(self->name = dlsym(handle, #prefix #name))) return snprintf(why, size, "%s lacks " #prefix #name, path), NULL;

// BIND defines struct table, its wrappers, and table_load, which returns the library's
// handle or says why not. The reason is copied here because dlerror is per thread.
#define BIND(table, prefix, LIST) \
	struct table { LIST(POINTER, table, prefix) }; \
	LIST(WRAPPER, table, prefix) \
	static inline void *table##_load(struct table *self, const char *path, char *why, size_t size) { \
		void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL); \
		if (!handle) return snprintf(why, size, "%s", dlerror()), NULL; \
		LIST(LOOK_UP, table, prefix) \
		return handle; \
	}
