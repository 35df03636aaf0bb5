package cpython

import (
	"debug/elf"
	"slices"

	"github.com/kvscope/kvscope/internal/proc"
)

// Bounds on an image's dynamic section and on one bucket of its hash table, which both have a few dozen entries.
const maxDynamicTags, maxHashChain = 1024, 256

// symbolTable is an image's dynamic symbols, as the dynamic linker sees them in
// memory. They survive stripping, and the file's deletion or replacement.
type symbolTable struct {
	*proc.ELF
	// bias is what loading added to the addresses in the file.
	bias              uint64
	symbols, names    uint64
	gnuHash, sysvHash uint64
}

func readSymbolTable(m *memory, address uint64) *symbolTable {
	t := &symbolTable{ELF: proc.ReadELF(m, address)}
	first := func(kind elf.ProgType) int {
		return slices.IndexFunc(t.Segments, func(s elf.Prog64) bool { return elf.ProgType(s.Type) == kind })
	}
	load, dynamic := first(elf.PT_LOAD), first(elf.PT_DYNAMIC)
	if load < 0 || dynamic < 0 {
		t.Fail("no dynamic section")
		return t
	}

	// The header is at file offset 0, so this needs no page size.
	t.bias = address - (t.Segments[load].Vaddr - t.Segments[load].Off)
	fields := map[elf.DynTag]*uint64{
		elf.DT_SYMTAB: &t.symbols, elf.DT_STRTAB: &t.names,
		elf.DT_GNU_HASH: &t.gnuHash, elf.DT_HASH: &t.sysvHash,
	}
	count := min(t.Segments[dynamic].Memsz/(2*wordSize), maxDynamicTags)
	for _, tag := range proc.ReadTable[elf.Dyn64](t.ELF, t.bias+t.Segments[dynamic].Vaddr, count) {
		if elf.DynTag(tag.Tag) == elf.DT_NULL {
			break
		}
		// glibc relocates the addresses in place; musl does not.
		if tag.Val < address {
			tag.Val += t.bias
		}
		if field := fields[elf.DynTag(tag.Tag)]; field != nil {
			*field = tag.Val
		}
	}
	return t
}

// lookup returns the address of a symbol, or zero if the image does not define it or cannot be read.
func (t *symbolTable) lookup(name string) uint64 {
	chain := t.gnuChain
	if t.gnuHash == 0 {
		chain = t.sysvChain
	}
	for _, index := range chain(name) {
		symbol := proc.ReadValue[elf.Sym64](t.ELF, t.symbols+uint64(index)*elf.Sym64Size)
		if elf.SectionIndex(symbol.Shndx) == elf.SHN_UNDEF {
			continue
		}
		if text := proc.ReadTable[byte](t.ELF, t.names+uint64(symbol.Name), uint64(len(name))+1); string(text) == name+"\x00" {
			return t.bias + symbol.Value
		}
	}
	return 0
}

// gnuChain returns the indexes of the symbols that hash like name. The table is a header
// of four numbers, a Bloom filter, the buckets, and a hash for each symbol, odd at a chain's end.
func (t *symbolTable) gnuChain(name string) (candidates []uint32) {
	const headerSize = 16
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}
	bucketCount, firstHashed, filterWords := t.element(t.gnuHash, 0), t.element(t.gnuHash, 1), t.element(t.gnuHash, 2)
	if bucketCount == 0 {
		return nil
	}
	buckets := t.gnuHash + headerSize + uint64(filterWords)*wordSize
	first := t.element(buckets, hash%bucketCount)
	for index := first; first != 0 && index-first < maxHashChain; index++ {
		link := t.element(buckets+4*uint64(bucketCount), index-firstHashed)
		if link|1 == hash|1 {
			candidates = append(candidates, index)
		}
		if link&1 != 0 {
			break
		}
	}
	return candidates
}

// sysvChain is gnuChain for the older table: two counts, the buckets, and each symbol's successor.
func (t *symbolTable) sysvChain(name string) (candidates []uint32) {
	const headerSize = 8
	var hash uint32
	for _, c := range []byte(name) {
		hash = hash<<4 + uint32(c)
		hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
	}
	bucketCount := t.element(t.sysvHash, 0)
	if bucketCount == 0 {
		return nil
	}
	buckets := t.sysvHash + headerSize
	index := t.element(buckets, hash%bucketCount)
	for index != 0 && len(candidates) < maxHashChain {
		candidates = append(candidates, index)
		index = t.element(buckets+4*uint64(bucketCount), index)
	}
	return candidates
}

func (t *symbolTable) element(array uint64, index uint32) uint32 {
	return proc.ReadValue[uint32](t.ELF, array+4*uint64(index))
}
