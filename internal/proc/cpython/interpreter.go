package cpython

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/proc"
)

// Version is sys.hexversion.
type Version uint32

const (
	finalRelease = 0xf0
	// some310 stands in until the exact version is known: 3.10 has no Py_Version.
	some310 Version = 3<<24 | 10<<16 | finalRelease
)

func (v Version) minor() uint8 { return uint8(v >> 16) }

func (v Version) String() string {
	text := fmt.Sprintf("%d.%d.%d", v>>24, v.minor(), uint8(v>>8))
	if level, ok := map[Version]string{0xa0: "a", 0xb0: "b", 0xc0: "rc"}[v&0xf0]; ok {
		text += fmt.Sprintf("%s%d", level, v&0xf)
	}
	return text
}

// interpreter is what stays the same for the life of a process.
type interpreter struct {
	version Version
	layout  layout
	// The addresses of _PyRuntime, None and the built-in types.
	runtime, none                                            uint64
	typeType, strType, intType, boolType, floatType, setType uint64
	methodType, functionType, cellType, tupleType            uint64
}

// Version returns the interpreter's version.
func (p *Process) Version() Version { return p.version }

// identify finds the interpreter, and refuses it unless its layout is known.
func (p *Process) identify(ctx context.Context, images []image) error {
	symbols, err := p.findSymbols(images)
	if err != nil {
		return err
	}
	p.interpreter = interpreter{
		runtime: symbols["_PyRuntime"], none: symbols["_Py_NoneStruct"],
		typeType: symbols["PyType_Type"], strType: symbols["PyUnicode_Type"], intType: symbols["PyLong_Type"],
		boolType: symbols["PyBool_Type"], floatType: symbols["PyFloat_Type"], setType: symbols["PySet_Type"],
		methodType: symbols["PyMethod_Type"], functionType: symbols["PyFunction_Type"], cellType: symbols["PyCell_Type"], tupleType: symbols["PyTuple_Type"],
	}
	switch {
	case symbols["Py_Version"] != 0:
		p.version = Version(p.memory.word(symbols["Py_Version"]))
	case symbols["Py_NewRef"] != 0: // New in 3.10.
		p.version = some310
	default:
		return unsupported("%s is older than 3.10", images[len(images)-1].name)
	}
	p.layout, err = layoutOf(p.version)
	p.memory.fail(err)
	if symbols["_Py_NegativeRefcount"] != 0 {
		p.refuseBuild("a debug build")
	}
	p.readDebugOffsets()
	state := p.memory.word(p.runtime + p.layout.mainInterpreter)
	if state == 0 {
		return cmp.Or(p.memory.err, ErrNotPython)
	}
	p.checkTypes()
	if p.version == some310 && !p.memory.failed() {
		return p.readHexVersion(ctx, state)
	}
	return p.memory.err
}

var wantedSymbols = []string{
	"_PyRuntime", "_Py_NoneStruct", "Py_Version", "Py_NewRef", "_Py_NegativeRefcount",
	"PyType_Type", "PyUnicode_Type", "PyLong_Type", "PyBool_Type", "PyFloat_Type", "PySet_Type",
	"PyMethod_Type", "PyFunction_Type", "PyCell_Type", "PyTuple_Type",
}

// findSymbols takes each symbol from the first image that has it: a program that
// embeds libpython holds the live copy of every object that it names itself.
func (p *Process) findSymbols(images []image) (map[string]uint64, error) {
	symbols := map[string]uint64{}
	for _, image := range images {
		if strings.HasPrefix(strings.TrimPrefix(image.name, "lib"), "pypy") {
			return nil, unsupported("%s is PyPy", image.name)
		}
		table := readSymbolTable(p.memory, image.header)
		for _, name := range wantedSymbols {
			if symbols[name] == 0 {
				symbols[name] = table.lookup(name)
			}
		}
		switch err := table.Err; {
		case errors.Is(err, proc.ErrForeignELF) && namedLikePython(image.name):
			return nil, unsupported("%s is %v", image.name, err)
		case errors.Is(err, proc.ErrForeignELF), errors.Is(err, proc.ErrMalformedELF), errors.Is(err, ErrCorrupt):
			// Another kind of program, or a library that is still being loaded.
		case err != nil:
			return nil, err
		}
	}
	if symbols["PyType_Type"] == 0 {
		return nil, ErrNotPython
	}
	return symbols, nil
}

func layoutOf(version Version) (layout, error) {
	known, ok := layouts[version.minor()]
	switch {
	case !ok || version>>24 != 3:
		return layout{}, unsupported("%v is not between 3.10 and 3.14", version)
	case version&0xf0 != finalRelease:
		return layout{}, unsupported("%v is a pre-release", version)
	}
	return known, nil
}

// readDebugOffsets takes the offsets that vary with the platform and the build
// from the table that the interpreter keeps for debuggers.
func (p *Process) readDebugOffsets() {
	if p.layout.debugModules == 0 {
		return
	}
	offsets := p.memory.read(p.runtime, p.layout.debugModules+wordSize)
	switch {
	case string(offsets[:len(debugCookie)]) != debugCookie || offsets.word(debugVersion) != uint64(p.version):
		p.refuseBuild("a build without debug offsets")
	case offsets.word(debugFreeThreaded) != 0:
		p.refuseBuild("a free-threaded build")
	}
	// The main interpreter's pointer follows that of the list's head.
	p.layout.mainInterpreter = offsets.word(debugInterpreters) + wordSize
	p.layout.modules = offsets.word(p.layout.debugModules)
}

// checkTypes compares the layout with what the built-in types say of themselves.
// That catches builds which no symbol gives away, such as one that traces references.
func (p *Process) checkTypes() {
	for _, fact := range []struct{ address, want uint64 }{
		{p.typeType + objectType, p.typeType},
		{p.typeType + typeBasicSize, p.layout.heapTypeSize},
		{p.strType + typeBasicSize, p.layout.compactSize + wordSize},
		{p.floatType + typeBasicSize, floatValue + wordSize},
		{p.intType + typeItemSize, digitSize},
	} {
		got := p.memory.word(fact.address)
		if errors.Is(p.memory.err, ErrCorrupt) {
			p.memory.err = nil // a type that is not where its symbol says is a sign of another layout, too
		}
		if got != fact.want {
			p.refuseBuild("a build with another object layout")
		}
	}
}

func (p *Process) readHexVersion(ctx context.Context, state uint64) error {
	sys := p.memory.word(state + sysDict310)
	if sys == 0 {
		return cmp.Or(p.memory.err, ErrNotPython)
	}
	found, err := p.Lookup(ctx, Value{Kind: Dict, address: sys}, "hexversion")
	if err != nil {
		return err
	}
	if found["hexversion"].Kind != Int {
		return ErrNotPython
	}
	p.version = Version(found["hexversion"].Int())
	_, err = layoutOf(p.version)
	return err
}

func (p *Process) refuseBuild(build string) {
	version := p.version.String()
	if p.version == some310 {
		version = "3.10"
	}
	p.memory.fail(unsupported("%s is %s", version, build))
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}
