// What a stand-in library is to say is in the file STATE, a "key value" a line,
// which the test replaces at will. What it was asked to do goes to the file CALLS.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static __thread char state[1 << 17];

static void load_state(void) {
	FILE *file = fopen(STATE, "r");
	state[file ? fread(state, 1, sizeof state - 1, file) : 0] = 0;
	if (file) fclose(file);
}

// find returns the rest of the line of a key, or NULL.
static const char *find(const char *format, ...) {
	char key[128] = "\n";
	va_list args;
	va_start(args, format);
	vsnprintf(key + 1, sizeof key - 2, format, args);
	va_end(args);
	const char *line = strstr(state, strcat(key, " "));
	return line ? line + strlen(key) : NULL;
}

static unsigned long long to_number(const char *text) { return text ? strtoull(text, NULL, 10) : 0; }

#define number(...) to_number(find(__VA_ARGS__))

static void copy_line(char *to, size_t size, const char *text) {
	snprintf(to, size, "%.*s", text ? (int)strcspn(text, "\n") : 0, text ? text : "");
}

static void record(const char *format, ...) {
	FILE *file = fopen(CALLS, "a");
	if (!file) return;
	va_list args;
	va_start(args, format);
	vfprintf(file, format, args);
	va_end(args);
	fputc('\n', file);
	fclose(file);
}

// hang_while loads the state, and returns once a key is not set in it.
static void hang_while(const char *key) {
	load_state();
	if (number("%s", key)) record("hang");
	for (; number("%s", key); load_state()) usleep(5000);
}
