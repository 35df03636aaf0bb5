package cpython

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"
)

const (
	maxSegments, maxDynamicTags = 64, 1024
	maxHashChain                = 256
)

var errForeignELF = errors.New("not a 64-bit little-endian program")

// symbolTable is an image's dynamic symbols, as the dynamic linker sees them in
// memory. They survive stripping, and the file's deletion or replacement.
type symbolTable struct {
	memory *memory
	// bias is what loading added to the addresses in the file.
	bias              uint64
	symbols, names    uint64
	gnuHash, sysvHash uint64
}

func readSymbolTable(m *memory, address uint64) (*symbolTable, error) {
	headers, err := readStructs[elf.Header64](m, address, 1)
	if err != nil {
		return nil, err
	}
	header := headers[0]
	if !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG)) {
		return nil, corrupt("no ELF header at %#x", address)
	}
	if elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(header.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, errForeignELF
	}
	segments, err := readStructs[elf.Prog64](m, address+header.Phoff, min(uint64(header.Phnum), maxSegments))
	if err != nil {
		return nil, err
	}
	first := func(kind elf.ProgType) int {
		return slices.IndexFunc(segments, func(s elf.Prog64) bool { return elf.ProgType(s.Type) == kind })
	}
	load, dynamic := first(elf.PT_LOAD), first(elf.PT_DYNAMIC)
	if load < 0 || dynamic < 0 {
		return nil, corrupt("no dynamic section")
	}

	// The header is at file offset 0, so this needs no page size.
	table := &symbolTable{memory: m, bias: address - (segments[load].Vaddr - segments[load].Off)}
	count := min(segments[dynamic].Memsz/(2*wordSize), maxDynamicTags)
	tags, err := readStructs[elf.Dyn64](m, table.bias+segments[dynamic].Vaddr, count)
	if err != nil {
		return nil, err
	}
	fields := map[elf.DynTag]*uint64{
		elf.DT_SYMTAB: &table.symbols, elf.DT_STRTAB: &table.names,
		elf.DT_GNU_HASH: &table.gnuHash, elf.DT_HASH: &table.sysvHash,
	}
	for _, tag := range tags {
		if elf.DynTag(tag.Tag) == elf.DT_NULL {
			break
		}
		if field := fields[elf.DynTag(tag.Tag)]; field != nil {
			// glibc relocates these in place; musl does not.
			if *field = tag.Val; tag.Val < address {
				*field += table.bias
			}
		}
	}
	return table, nil
}

// lookup returns the address of a symbol, or zero if the image does not define it.
func (t *symbolTable) lookup(name string) (uint64, error) {
	chain := t.gnuChain
	if t.gnuHash == 0 {
		chain = t.sysvChain
	}
	candidates, err := chain(name)
	if err != nil {
		return 0, err
	}
	for _, index := range candidates {
		symbols, err := readStructs[elf.Sym64](t.memory, t.symbols+uint64(index)*elf.Sym64Size, 1)
		if err != nil {
			return 0, err
		}
		if elf.SectionIndex(symbols[0].Shndx) == elf.SHN_UNDEF {
			continue
		}
		text, err := t.memory.read(t.names+uint64(symbols[0].Name), uint64(len(name))+1)
		if err != nil {
			return 0, err
		}
		if string(text) == name+"\x00" {
			return t.bias + symbols[0].Value, nil
		}
	}
	return 0, nil
}

// gnuChain returns the indexes of the symbols that hash like name.
func (t *symbolTable) gnuChain(name string) ([]uint32, error) {
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}
	header, err := t.memory.read(t.gnuHash, 16)
	if err != nil || header.half(0) == 0 {
		return nil, err
	}
	bucketCount, firstHashed, filterWords := header.half(0), header.half(4), header.half(8)
	buckets := t.gnuHash + 16 + uint64(filterWords)*wordSize
	index, err := t.element(buckets, hash%bucketCount)
	if err != nil || index == 0 {
		return nil, err
	}
	var candidates []uint32
	for i := range uint32(maxHashChain) {
		link, err := t.element(buckets+4*uint64(bucketCount), index+i-firstHashed)
		if err != nil {
			return nil, err
		}
		if link|1 == hash|1 {
			candidates = append(candidates, index+i)
		}
		if link&1 != 0 {
			break
		}
	}
	return candidates, nil
}

// sysvChain is gnuChain for the older kind of table.
func (t *symbolTable) sysvChain(name string) ([]uint32, error) {
	var hash uint32
	for _, c := range []byte(name) {
		hash = hash<<4 + uint32(c)
		hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
	}
	bucketCount, err := t.element(t.sysvHash, 0)
	if err != nil || bucketCount == 0 {
		return nil, err
	}
	buckets := t.sysvHash + 8
	var candidates []uint32
	index, err := t.element(buckets, hash%bucketCount)
	for err == nil && index != 0 && len(candidates) < maxHashChain {
		candidates = append(candidates, index)
		index, err = t.element(buckets+4*uint64(bucketCount), index)
	}
	return candidates, err
}

func (t *symbolTable) element(array uint64, index uint32) (uint32, error) {
	data, err := t.memory.read(array+4*uint64(index), 4)
	if err != nil {
		return 0, err
	}
	return data.half(0), nil
}

func readStructs[T any](m *memory, address, count uint64) ([]T, error) {
	structs := make([]T, count)
	data, err := m.read(address, uint64(binary.Size(structs)))
	if err != nil {
		return nil, err
	}
	_, err = binary.Decode(data, binary.LittleEndian, structs)
	return structs, err
}
