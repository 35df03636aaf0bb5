package ebpf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
)

func TestLibrariesAreKnownByName(t *testing.T) {
	kindOf := func(line string) libraryKind {
		found, err := parseLibraries(strings.NewReader(line))
		must(t, err)
		if len(found) == 0 {
			return 0
		}
		return found[0].kind
	}
	for path, want := range map[string]libraryKind{
		"/venv/.nixl_cu12.mesonpy.libs/libnixl.so":       coreLibrary,
		"/with space/libnixl.so.1.4 (deleted)":           coreLibrary,
		"/venv/nixl_cu12.libs/nixl/libplugin_UCX.so":     backendLibrary,
		"/venv/nixl_cu12.libs/libuct-0a1b2c3d.so.0.0.0":  transportLibrary,
		"/venv/nixl_cu12.libs/ucx/libuct_ib_mlx5.so.0.0": transportLibrary,
		"/lib/libnixl_common.so":                         0,
		"/lib/libnixl.so/libucp.so.0":                    0,
		"":                                               0,
	} {
		equal(t, path, kindOf("7f00-7f10 r-xp 00001000 08:01 42     "+path), want)
	}
	if kindOf("7f00-7f10 r--p 00001000 08:01 42 /lib/libnixl.so") != 0 {
		t.Error("a file that is only read passed for a library")
	}

	var maps strings.Builder
	for inode := range maxLibraries + 1 {
		fmt.Fprintf(&maps, "7f00-7f10 r-xp 00001000 08:01 %d /lib/libnixl.so\n", inode)
	}
	if _, err := parseLibraries(strings.NewReader(maps.String())); err == nil {
		t.Error("there is no limit on libraries")
	}
}

func standIn(t testing.TB) []byte {
	library, err := os.ReadFile(filepath.Join(ebpftest.Build(t, ""), "libnixl.so"))
	must(t, err)
	return library
}

// The dynamic linker needs no section headers, so a process runs on whatever they say.
func TestLibraryThatCannotBeReadIsUnsupported(t *testing.T) {
	ebpftest.NeedRoot(t)
	sections := func(library []byte) []byte { return library[binary.LittleEndian.Uint64(library[0x28:]):] }
	const sectionSize, typeAt, sizeAt = 64, 4, 32
	for want, size := range map[string]uint64{"larger than": 1 << 40, "known arguments": 0} {
		library := standIn(t)
		for s := sections(library); len(s) >= sectionSize; s = s[sectionSize:] {
			if elf.SectionType(binary.LittleEndian.Uint32(s[typeAt:])) == elf.SHT_DYNSYM {
				binary.LittleEndian.PutUint64(s[sizeAt:], size)
			}
		}
		folder := t.TempDir()
		must(t, os.CopyFS(folder, os.DirFS(ebpftest.Build(t, ""))))
		must(t, os.WriteFile(filepath.Join(folder, "libnixl.so"), library, 0o755))
		broken, sound := ebpftest.Start(t, ebpftest.Options{Folder: folder}), ebpftest.Start(t, ebpftest.Options{})
		mentions(t, []string{newRig(t, Options{}, sound, broken).fails(model.ReasonUnsupported)}, want)
	}
}

func TestProbeGoesOnThePushAfterEndbr64(t *testing.T) {
	if ownMachine != elf.EM_X86_64 {
		t.Skip("only amd64 has it")
	}
	const endbr64 = "\xf3\x0f\x1e\xfa"
	for code, want := range map[string]uint64{
		endbr64 + "\x55\x48": 4, endbr64 + "\x41\x57": 4, endbr64 + "\x41\x5f": 0, endbr64 + "\x48\x83": 0, endbr64: 0, "\x55\x55\x55\x55\x55\x55": 0,
	} {
		equal(t, fmt.Sprintf("site in %x", code), cheapestSite(strings.NewReader(code), 0), want)
	}
}

func FuzzEachFunction(f *testing.F) {
	library := standIn(f)
	f.Add(library)
	f.Add(library[:len(library)/2])
	f.Add([]byte(elf.ELFMAG))
	f.Fuzz(func(t *testing.T, file []byte) {
		_ = eachFunction(bytes.NewReader(file), func(name []byte, offset uint64) {
			if len(name) > maxSymbolBytes || offset == 0 {
				t.Errorf("got %q at %d", name, offset)
			}
		})
	})
}
