package cpython

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/kvscope/kvscope/internal/proc/cpython/cpythontest"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestCorruptDictsGiveAnError(t *testing.T) {
	// The collector is off, and each dict is kept for ever, so that Python never meets the damage.
	const tools = `
import ctypes, gc, mmap, tempfile
gc.disable()
kept = []
def word(address): return ctypes.c_uint64.from_address(address)
def fresh():
    kept.append({"key-%d" % len(kept): len(kept) + 0.5})
    return kept[-1]
def slot():
    start = word(id(subject) + 32).value
    return next(word(a) for a in range(start, start + 200, 8) if word(a).value == id(value))
with tempfile.TemporaryFile() as file:
    file.truncate(4096)
    weights = mmap.mmap(file.fileno(), 4096, access=mmap.ACCESS_COPY)
shared = mmap.mmap(-1, 4096)
def fake_float(area):
    area[:24] = ctypes.string_at(id(value), 24)
    return ctypes.addressof(ctypes.c_char.from_buffer(area))`
	onEveryVersion(t, func(t *testing.T, g target) {
		g.Run("%s", tools)
		g.process.pause = 0
		for damage, want := range map[string]error{
			"word(id(subject) + 32).value = 0":                         ErrCorrupt,
			"word(id(subject) + 32).value = 2**64 - 8":                 ErrCorrupt,
			"word(id(subject) + 8).value = id(subject)":                ErrCorrupt,
			"word(word(id(subject) + 32).value + 8).value = 2**64 - 1": ErrCorrupt,
			"word(id(subject) + 16).value = 2**62":                     ErrUnstable,
			"slot().value = 0xdead0000":                                ErrCorrupt,
			"slot().value += 1":                                        ErrCorrupt,
			"slot().value = fake_float(weights)":                       ErrCorrupt,
			"slot().value = fake_float(shared)":                        ErrCorrupt,
			"word(id(value) + 8).value = id(value)":                    ErrCorrupt,
			"word(id(key) + 16).value = 2**63":                         ErrCorrupt,
		} {
			dict := g.value("fresh()")
			g.Run("[(key, value)] = subject.items()\n%s", damage)
			if got, err := g.process.Contents(t.Context(), dict, 10); !errors.Is(err, want) {
				t.Errorf("after %s: got %v, %v", damage, got, err)
			}
		}
	})
}

func TestAHoleCostsOnlyTheObjectsInIt(t *testing.T) {
	g := start(t, testenv.Python(t, "3.12"))
	g.Run(`
import ctypes, mmap
area = mmap.mmap(-1, 8 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
base, number = ctypes.addressof(ctypes.c_char.from_buffer(area)), 1.5
# Each float ends where its page does, so what is read of it reaches into the next.
ends = range(mmap.PAGESIZE, len(area) + 1, mmap.PAGESIZE)
for end in ends: area[end - 24:end] = ctypes.string_at(id(number), 24)`)
	var addresses []uint64
	g.Eval(&addresses, "[base + end - 24 for end in ends]")
	g.process.beginAttempt()
	g.process.decode(t.Context(), addresses)
	if err := g.process.memory.err; err != nil {
		t.Fatal(err)
	}
	// The map that the reader has kept does not show this.
	g.Run("ctypes.CDLL(None).munmap(ctypes.c_void_p(base + 3 * mmap.PAGESIZE), mmap.PAGESIZE)")
	for _, source := range []source{g.process.memory.source, memFile(g.process.file.Fd())} {
		g.process.memory.source = source
		values := g.process.decode(t.Context(), addresses)
		if err := g.process.memory.err; err != nil {
			t.Fatal(err)
		}
		for i, value := range values {
			if number, _ := value.Number(); (value.Kind == Invalid) != (i == 3) || i != 3 && number != 1.5 {
				t.Errorf("%T, page %d: got %+v", source, i, value)
			}
		}
	}
}

func TestABatchIsNeverOfTheNextProcessWithThePID(t *testing.T) {
	g := start(t, testenv.Python(t, "3.12"))
	next := start(t, testenv.Python(t, "3.12"))
	kill(t, g.Python)
	span := region{next.process.none, next.process.none + wordSize}
	source := vectorSource{memFile(g.process.file.Fd()), next.PID}
	if n, err := source.read(make([]byte, 4*wordSize), span, span, span, span); n != 0 || !errors.Is(err, ErrGone) {
		t.Errorf("got %d bytes, %v", n, err)
	}
}

func TestAnExitAtAnyPointIsAnError(t *testing.T) {
	for survived := 0; ; survived++ {
		g := start(t, testenv.Python(t, "3.12"))
		dict := g.value("{str(i): i / 2 for i in range(1000)}")
		calls := 0
		g.watch(func(uint64, int) {
			calls++
			if calls == survived+1 {
				kill(t, g.Python)
			}
		})
		_, err := g.process.Contents(t.Context(), dict, 1000)
		if calls <= survived {
			return
		}
		if !errors.Is(err, ErrGone) {
			t.Errorf("after %d calls: got %v", survived, err)
		}
	}
}

func kill(t *testing.T, python *cpythontest.Python) {
	python.Kill()
	testenv.Eventually(t, "the exit", func() bool {
		process, err := Open(t.Context(), "/proc", python.PID)
		if err == nil {
			process.Close()
		}
		return errors.Is(err, ErrGone)
	})
}

func TestACancelledReadStops(t *testing.T) {
	g := start(t, testenv.Python(t, "3.12"))
	dict := g.value("{str(i): i / 2 for i in range(20000)}")
	ctx, cancel := context.WithCancel(t.Context())
	calls := 0
	g.watch(func(uint64, int) { calls++; cancel() })
	if _, err := g.process.Contents(ctx, dict, 20000); !errors.Is(err, context.Canceled) || calls > 10 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

// flatMemory is an address space with one region, at flatStart.
type flatMemory []byte

const flatStart = 0x1000

// read panics outside the region, where nothing may be read.
func (m flatMemory) read(buffer []byte, spans ...region) (total int, _ error) {
	for _, span := range spans {
		total += copy(buffer[total:], m[span.start-flatStart:span.end-flatStart])
	}
	return total, nil
}

func (m flatMemory) process() *Process {
	regions := []region{{flatStart, flatStart + uint64(len(m))}}
	return &Process{
		names:   map[string]uint64{},
		memory:  &memory{source: slices.Clip(m), regions: regions, remap: func() ([]region, error) { return regions, nil }},
		modules: map[string]moduleSearch{},
	}
}

func (m flatMemory) put(address uint64, words ...uint64) {
	for i, word := range words {
		binary.LittleEndian.PutUint64(m[address-flatStart+uint64(i)*wordSize:], word)
	}
}

// Where the fuzzer's seeds have their objects. The built-in types are known by address alone.
const (
	fakeTypeType, fakeStrType, fakeFloatType, fakeIntType = 1, 2, 3, 4

	fakeRuntime, fakeDict, fakeKeys, fakeKey, fakeFloat = 0x1000, 0x1040, 0x1080, 0x1100, 0x1160
	fakeInstance, fakeList, fakeInt                     = 0x11a0, 0x11c0, 0x11e0
	fakeDictType, fakeClass, fakeListType, fakeEnd      = 0x1200, 0x1330, 0x1460, 0x1600
)

// fakeHeap holds {"a": 1.5}, which is also sys.modules and an instance's dict, and a list that holds itself.
func fakeHeap(l layout) flatMemory {
	m := make(flatMemory, fakeEnd-flatStart)
	m.put(fakeRuntime, fakeRuntime+wordSize, fakeDict)
	m.put(fakeDict, 1, fakeDictType, 1, 0, fakeKeys, 0)
	if l.wideKeys {
		m.put(fakeKeys, 1, 8, 0, 4, 1, 0, 0, fakeKey, fakeFloat)
	} else {
		m.put(fakeKeys, 1, 0x010303, 4, 1, 0, fakeKey, fakeFloat)
	}
	m.put(fakeKey, 1, fakeStrType, 1, 0, 0x64)
	m.put(fakeKey+l.asciiSize, 'a')
	m.put(fakeFloat, 1, fakeFloatType, 0x3ff8<<48)
	m.put(fakeInstance-3*wordSize, fakeDict, 0, 0, 1, fakeClass, fakeDict)
	m.put(fakeList, 1, fakeListType, 1, fakeList+listItems+wordSize, fakeList, fakeIntType, 1, 7)
	for class, flags := range map[uint64]uint64{fakeDictType: flagDict, fakeClass: flagManagedDict, fakeListType: flagList} {
		m.put(class, 1, fakeTypeType)
		m.put(class+typeFlags, flags)
	}
	m.put(fakeClass+typeDictOffset, 2*wordSize)
	return m
}

// readAll tries every way of reading on a memory, and returns the errors.
func readAll(ctx context.Context, m flatMemory, l layout) []error {
	p := m.process()
	l.mainInterpreter, l.modules = 0, 0
	p.interpreter = interpreter{
		layout: l, runtime: fakeRuntime,
		typeType: fakeTypeType, strType: fakeStrType, floatType: fakeFloatType, intType: fakeIntType,
	}
	errorOf := func(_ any, err error) error { return err }
	return []error{
		errorOf(p.Module(ctx, "a")),
		errorOf(p.Contents(ctx, Value{Kind: Dict, address: fakeDict}, 100)),
		errorOf(p.Attributes(ctx, Value{Kind: Other, address: fakeInstance}, "a")),
		errorOf(p.Elements(ctx, Value{Kind: List, address: fakeList}, 100)),
		errorOf(p.Len(ctx, Value{Kind: List, address: fakeList})),
	}
}

func FuzzObjects(f *testing.F) {
	for minor, l := range layouts {
		if err := errors.Join(readAll(f.Context(), fakeHeap(l), l)...); err != nil {
			f.Fatalf("the seed for 3.%d is malformed: %v", minor, err)
		}
		f.Add(minor, []byte(fakeHeap(l)))
		// Each word of the objects in turn is huge, or points at something else.
		for address := uint64(flatStart); address < fakeDictType; address += wordSize {
			for _, word := range []uint64{1<<64 - 1, 1 << 40, address, fakeInt} {
				m := fakeHeap(l)
				m.put(address, word)
				f.Add(minor, []byte(m))
			}
		}
	}
	f.Fuzz(func(t *testing.T, minor uint8, data []byte) {
		for _, err := range readAll(t.Context(), data, layouts[10+minor%5]) {
			if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrUnstable) {
				t.Error(err)
			}
		}
	})
}

func FuzzSymbols(f *testing.F) {
	for _, hashTag := range []uint64{4, 0x6ffffef5} {
		// A header, a loaded and a dynamic segment, the tags, and a hash table whose chain is a loop.
		m := make(flatMemory, 0x200)
		copy(m, "\x7fELF\x02\x01")
		m.put(flatStart+32, 64, 0, 0, 2)
		m.put(flatStart+64, 1, 0, 0, 0, 0, 0, 0, 2, 0, 0x100, 0, 0, 48)
		m.put(flatStart+0x100, 5, 0x180, 6, 0x180, hashTag, 0x140)
		m.put(flatStart+0x140, 1<<32|1, 1<<32|1, 1, 1)
		f.Add([]byte(m))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p := flatMemory(data).process()
		p.beginAttempt()
		if err := p.identify(t.Context(), []image{{name: "python3", header: flatStart}}); err == nil {
			t.Error("took it for an interpreter")
		}
	})
}
