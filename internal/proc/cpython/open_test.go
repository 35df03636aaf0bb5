package cpython

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/proc/cpython/cpythontest"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestLayoutsMatchTheHeaders(t *testing.T) {
	for _, version := range testenv.PythonVersions {
		t.Run(version, func(t *testing.T) {
			l := start(t, testenv.Python(t, version)).process.layout
			ours := map[string]uint64{
				"objectType": objectType, "objectSize": objectSize, "floatValue": floatValue, "bytesValue": bytesValue, "listItems": listItems,
				"setUsed": setUsed, "strLength": strLength, "strState": strState, "dictUsed": dictUsed,
				"dictKeys": dictKeys, "dictValues": dictValues, "typeFlags": typeFlags, "typeDictOffset": typeDictOffset,
				"heapTypeSize": l.heapTypeSize, "sharedKeys": l.sharedKeys, "asciiSize": l.asciiSize,
				"compactSize": l.compactSize, "mainInterpreter": l.mainInterpreter, "modules": l.modules,
				"valuesStart": l.valuesStart, "sysDict310": sysDict310, "debugFreeThreaded": debugFreeThreaded,
				"debugInterpreters": debugInterpreters, "debugModules": l.debugModules,
				"setMask": setMask, "setTable": setTable, "methodFunction": methodFunction, "methodSelf": methodSelf,
				"functionName": functionName, "functionClosure": functionClosure, "cellContent": cellContent,
			}
			output, err := exec.Command(compile(t, "offsets.c", version)).Output()
			if err != nil || len(output) == 0 {
				t.Fatalf("no offsets: %v", err)
			}
			for line := range strings.Lines(string(output)) {
				if name, want, _ := strings.Cut(strings.TrimSpace(line), " "); strconv.FormatUint(ours[name], 10) != want {
					t.Errorf("%s is %d, but %s in the headers", name, ours[name], want)
				}
			}
		})
	}
}

// checkReadable follows a chain that needs every symbol.
func checkReadable(t *testing.T, g target) {
	t.Helper()
	var version string
	g.Eval(&version, "sys.version.split()[0]")
	if got := g.process.Version().String(); got != version {
		t.Errorf("version %s, want %s", got, version)
	}
	got, err := g.process.Lookup(t.Context(), g.value(`{"a": 1.5, "b": None, "c": True, "d": {1}}`), "a", "b", "c", "d")
	if err != nil || got["a"].Kind != Float || got["b"].Kind != None || got["c"].Kind != Bool || got["d"].Kind != Set {
		t.Errorf("got %v, %v", got, err)
	}
}

func embedded(t *testing.T, version string, flags ...string) []string {
	t.Helper()
	lib := filepath.Join(prefix(t, version), "lib")
	program := compile(t, "embed.c", version, append(flags, "-L", lib, "-lpython"+version)...)
	return []string{"env", "PYTHONHOME=" + prefix(t, version), "LD_LIBRARY_PATH=" + lib, program}
}

func TestOpensEveryKindOfBuild(t *testing.T) {
	t.Run("static", func(t *testing.T) { onEveryVersion(t, checkReadable) })
	for _, version := range testenv.PythonVersions {
		t.Run("shared "+version, func(t *testing.T) { checkReadable(t, start(t, embedded(t, version)...)) })
	}
	for name, flags := range map[string][]string{
		"no PIE":    {"-fno-pie", "-no-pie"},
		"old hash":  {"-fno-pie", "-no-pie", "-Wl,--hash-style=sysv"},
		"64K pages": {"-Wl,-z,max-page-size=65536,-z,noseparate-code"},
	} {
		t.Run(name, func(t *testing.T) { checkReadable(t, start(t, embedded(t, "3.12", flags...)...)) })
	}
	t.Run("the system's", func(t *testing.T) {
		python := testenv.Program(t, "/usr/bin/python3")
		if exec.Command(python, "-c", "import sys; assert (3, 10) <= sys.version_info < (3, 15)").Run() != nil {
			t.Skip("the system's Python is of an unsupported version")
		}
		checkReadable(t, start(t, python))
	})
}

func TestOpensAProgramThatWasReplacedOnDisk(t *testing.T) {
	original, err := os.ReadFile(testenv.Python(t, "3.12"))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "an engine")
	if err := os.WriteFile(path, original, 0o700); err != nil {
		t.Fatal(err)
	}
	python := cpythontest.Start(t, "env", "PYTHONHOME="+prefix(t, "3.12"), path)
	if err := errors.Join(os.Remove(path), os.WriteFile(path, []byte("another"), 0o700)); err != nil {
		t.Fatal(err)
	}
	process, err := Open(t.Context(), "/proc", python.PID)
	if err != nil {
		t.Fatal(err)
	}
	defer process.Close()
	checkReadable(t, target{python, t, process})
}

func TestRefusesWhatItDoesNotKnow(t *testing.T) {
	// Builds that cannot be installed are imitated by changing what gives them away.
	const poke = `
import ctypes, mmap
def poke(symbol, offset, value):
    address = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, symbol)) + offset
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(address & -mmap.PAGESIZE), mmap.PAGESIZE, 7)
    ctypes.c_uint64.from_address(address).value = value`
	for _, test := range []struct{ version, change, want string }{
		{"3.9", "pass", "python3.9 is older than 3.10"},
		{"3.14t", "pass", "is a free-threaded build"},
		{"3.14", `poke("Py_Version", 0, 0x030f00f0)`, "3.15.0 is not between 3.10 and 3.14"},
		{"3.14", `poke("Py_Version", 0, 0x030e00c2)`, "3.14.0rc2 is a pre-release"},
		{"3.10", `sys.hexversion = 0x030a00b1`, "3.10.0b1 is a pre-release"},
		{"3.13", `poke("_PyRuntime", 0, 0)`, "without debug offsets"},
		{"3.12", `poke("PyFloat_Type", 32, 40)`, "another object layout"},
	} {
		t.Run(test.want, func(t *testing.T) {
			python := cpythontest.Start(t, testenv.Python(t, test.version))
			python.Run("%s\n%s", poke, test.change)
			if _, err := Open(t.Context(), "/proc", python.PID); !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v", err)
			}
		})
	}
	t.Run("debug", func(t *testing.T) {
		python := cpythontest.Start(t, embedded(t, "3.12", "-rdynamic", "-Wl,--defsym,_Py_NegativeRefcount=main")...)
		if _, err := Open(t.Context(), "/proc", python.PID); !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), "debug build") {
			t.Errorf("got %v", err)
		}
	})
}

func TestRefusesOtherInterpretersByTheirImages(t *testing.T) {
	header := make(flatMemory, 64)
	copy(header, "\x7fELF\x01\x01")
	for name, want := range map[string]error{"python3.12": ErrUnsupported, "libpypy3.10-c.so": ErrUnsupported, "sh": ErrNotPython} {
		if err := header.process().identify(t.Context(), []image{{name: name, header: flatStart}}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestAProcessThatIsNotPython(t *testing.T) {
	g := start(t, testenv.Python(t, "3.12"))
	dict := g.value("{}")
	g.Begin(`import os; os.execvp("cat", ["cat"])`)
	testenv.Eventually(t, "the exec", func() bool {
		process, err := Open(t.Context(), "/proc", g.PID)
		if err == nil {
			process.Close()
		}
		return errors.Is(err, ErrNotPython)
	})
	for _, age := range []time.Duration{0, 2 * maxMapAge} {
		g.process.memory.mapped = time.Now().Add(-age)
		if _, err := g.process.Contents(t.Context(), dict, 1); !errors.Is(err, ErrGone) {
			t.Errorf("with a map of age %v, the old program gives %v", age, err)
		}
	}
}

func TestOnlyTheHeapAndTheInterpreterAreRead(t *testing.T) {
	mappings, err := parseMappings(strings.NewReader(`1000-2000 r--p 00000000 08:01 7        /bin/my python (deleted)
2000-3000 r-xp 00001000 08:01 7        /bin/my python (deleted)
3000-4000 rw-p 00000000 00:00 0        [heap]
3000-5000 rw-p 00000000 00:00 0        [heap]
6000-7000 rw-s 00000000 00:05 8        /dev/nvidia0
7000-8000 rwxp 00000000 00:05 9        /dev/nvidiactl
8000-9000 rw-p 00000000 08:01 10       /models/weights.safetensors
9000-a000 r-xp 00000000 08:01 11       /lib/libtorch.so
a000-b000 rw-p 00001000 08:01 11       /lib/libtorch.so
b000-c000 ---p 00000000 00:00 0 
c000-d000 rw-s 00000000 00:01 12       /dev/shm/psm_1
d000-e000 rw-p 00000000 00:00 0 
e000-f000 r--p 00000000 00:00 0        [vvar]
ffffffffff600000-ffffffffff601000 r-xp 00000000 00:00 0 [vsyscall]
`))
	if err != nil {
		t.Fatal(err)
	}
	images := pythonImages(mappings, "/bin/my python")
	if len(images) != 1 || images[0].header != 0x1000 {
		t.Errorf("images: %v", images)
	}
	if diff := cmp.Diff("[{1000 5000} {a000 b000} {d000 e000}]", fmt.Sprintf("%x", objectRegions(mappings, images))); diff != "" {
		t.Error(diff)
	}
}
