package ebpf

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"runtime"
	"slices"

	"github.com/kvscope/kvscope/internal/proc"
)

// maxSymbolBytes is twice the longest name that is probed.
const maxSymbolBytes = 512

var ownMachine = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]

// eachFunction visits the functions that a library exports, with their offsets in the file.
func eachFunction(file io.ReaderAt, visit func(name []byte, offset uint64)) error {
	image := proc.ReadELF(file, 0)
	if image.Err == nil && elf.Machine(image.Header.Machine) != ownMachine {
		return errors.New("not a library for this processor")
	}
	sections := proc.ReadTable[elf.Section64](image, image.Header.Shoff, min(uint64(image.Header.Shnum), proc.MaxELFHeaders))
	i := slices.IndexFunc(sections, func(s elf.Section64) bool { return elf.SectionType(s.Type) == elf.SHT_DYNSYM })
	if i < 0 || uint64(sections[i].Link) >= uint64(len(sections)) {
		image.Fail("no table of dynamic symbols")
		return image.Err
	}
	table, text := sections[i], sections[sections[i].Link]
	symbols := proc.ReadTable[elf.Sym64](image, table.Off, table.Size/elf.Sym64Size)
	names := proc.ReadTable[byte](image, text.Off, text.Size)
	segments := slices.DeleteFunc(image.Segments, func(s elf.Prog64) bool {
		return elf.ProgType(s.Type) != elf.PT_LOAD || elf.ProgFlag(s.Flags)&elf.PF_X == 0
	})

	for _, symbol := range symbols {
		if elf.ST_TYPE(symbol.Info) != elf.STT_FUNC || elf.SectionIndex(symbol.Shndx) == elf.SHN_UNDEF || uint64(symbol.Name) >= uint64(len(names)) {
			continue
		}
		name := names[symbol.Name:]
		name, _, _ = bytes.Cut(name[:min(len(name), maxSymbolBytes)], []byte{0})
		for _, s := range segments {
			// Offset 0 is the ELF header; the loader would take it for "look the name up".
			if offset := symbol.Value - s.Vaddr + s.Off; symbol.Value-s.Vaddr < s.Filesz && offset > 0 {
				visit(name, offset)
				break
			}
		}
	}
	return image.Err
}

// cheapestSite returns where to probe the function at offset. The kernel emulates a push, but
// steps over most other instructions at ten times the cost, such as the endbr64 that may come first.
func cheapestSite(file io.ReaderAt, offset uint64) uint64 {
	const endbr64, extendedRegister, push, anyRegister = "\xf3\x0f\x1e\xfa", "\x41", 0x50, 0x07
	code := make([]byte, len(endbr64)+2)
	_, err := file.ReadAt(code, int64(offset))
	if err != nil || ownMachine != elf.EM_X86_64 {
		return offset
	}
	if next, found := bytes.CutPrefix(code, []byte(endbr64)); found && bytes.TrimPrefix(next, []byte(extendedRegister))[0]&^anyRegister == push {
		return offset + uint64(len(endbr64))
	}
	return offset
}
