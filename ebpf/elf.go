package ebpf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
)

const (
	maxHeaders     = 256
	maxTableBytes  = 8 << 20
	maxSymbolBytes = 512
)

var ownMachine = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]

// eachFunction visits the functions that a library exports, with their offsets in
// the file. debug/elf would allocate and decompress whatever the file asks it to.
func eachFunction(file io.ReaderAt, visit func(name []byte, offset uint64)) error {
	headers, err := readTable[elf.Header64](file, 0, 1)
	if err != nil {
		return err
	}
	header := headers[0]
	if !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG)) ||
		elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Machine(header.Machine) != ownMachine {
		return errors.New("not a library for this processor")
	}
	segments, err := readTable[elf.Prog64](file, header.Phoff, min(uint64(header.Phnum), maxHeaders))
	if err != nil {
		return err
	}
	segments = slices.DeleteFunc(segments, func(s elf.Prog64) bool {
		return elf.ProgType(s.Type) != elf.PT_LOAD || elf.ProgFlag(s.Flags)&elf.PF_X == 0
	})
	symbols, names, err := readDynamicSymbols(file, header)
	if err != nil {
		return err
	}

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
	return nil
}

// cheapestSite returns where to probe the function at offset. The kernel emulates a push, but
// steps over most other instructions at ten times the cost, such as the endbr64 that may come first.
func cheapestSite(file io.ReaderAt, offset uint64) uint64 {
	const endbr64, extendedRegister, push, anyRegister = "\xf3\x0f\x1e\xfa", "\x41", 0x50, 0x07
	code, err := readTable[byte](file, offset, uint64(len(endbr64))+2)
	if err != nil || ownMachine != elf.EM_X86_64 {
		return offset
	}
	if next, found := bytes.CutPrefix(code, []byte(endbr64)); found && bytes.TrimPrefix(next, []byte(extendedRegister))[0]&^anyRegister == push {
		return offset + uint64(len(endbr64))
	}
	return offset
}

func readDynamicSymbols(file io.ReaderAt, header elf.Header64) (symbols []elf.Sym64, names []byte, err error) {
	sections, err := readTable[elf.Section64](file, header.Shoff, min(uint64(header.Shnum), maxHeaders))
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(sections, func(s elf.Section64) bool { return elf.SectionType(s.Type) == elf.SHT_DYNSYM })
	if i < 0 || uint64(sections[i].Link) >= uint64(len(sections)) {
		return nil, nil, errors.New("no table of dynamic symbols")
	}
	table, text := sections[i], sections[sections[i].Link]
	if symbols, err = readTable[elf.Sym64](file, table.Off, table.Size/elf.Sym64Size); err != nil {
		return nil, nil, err
	}
	names, err = readTable[byte](file, text.Off, text.Size)
	return symbols, names, err
}

func readTable[T any](file io.ReaderAt, offset, count uint64) ([]T, error) {
	var one T
	if count > maxTableBytes/uint64(binary.Size(one)) || int64(offset) < 0 {
		return nil, fmt.Errorf("a table is misplaced, or larger than %d MiB", maxTableBytes>>20)
	}
	table := make([]T, count)
	return table, binary.Read(io.NewSectionReader(file, int64(offset), maxTableBytes), binary.LittleEndian, table)
}
