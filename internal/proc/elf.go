package proc

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	// MaxELFHeaders bounds an image's segments or sections, of which it has a few dozen.
	MaxELFHeaders = 256
	// maxTableBytes is several times the symbols, or their names, of NIXL, UCX or CPython.
	maxTableBytes = 8 << 20
)

// Errors of an ELF, besides those of its reader.
var (
	ErrMalformedELF = errors.New("malformed ELF")
	ErrForeignELF   = errors.New("not a 64-bit little-endian program")
)

// ELF reads a program or library of an engine's, in a file or in memory: https://man7.org/linux/man-pages/man5/elf.5.html.
// debug/elf would allocate and decompress whatever the image asks it to.
//
// After the first error every read gives zero, so Err need only be checked before a result is used.
type ELF struct {
	Header   elf.Header64
	Segments []elf.Prog64
	Err      error

	from io.ReaderAt
}

// ReadELF reads the headers of the image that begins at start.
func ReadELF(from io.ReaderAt, start uint64) *ELF {
	e := &ELF{from: from}
	e.Header = ReadValue[elf.Header64](e, start)
	switch ident := e.Header.Ident; {
	case !bytes.HasPrefix(ident[:], []byte(elf.ELFMAG)):
		e.Fail("no header")
	case elf.Class(ident[elf.EI_CLASS]) != elf.ELFCLASS64, elf.Data(ident[elf.EI_DATA]) != elf.ELFDATA2LSB:
		e.Err = ErrForeignELF
	}
	e.Segments = ReadTable[elf.Prog64](e, start+e.Header.Phoff, min(uint64(e.Header.Phnum), MaxELFHeaders))
	return e
}

// Fail records that the image is malformed, unless an earlier error explains that.
func (e *ELF) Fail(why string) {
	if e.Err == nil {
		e.Err = fmt.Errorf("%w: %s", ErrMalformedELF, why)
	}
}

// ReadTable returns count values from a position in the ELF's reader, or none after an error.
func ReadTable[T any](e *ELF, at, count uint64) []T {
	var one T
	size := uint64(binary.Size(one))
	if count > maxTableBytes/size || int64(at+count*size) < 0 || int64(at) < 0 {
		e.Fail(fmt.Sprintf("a table is misplaced, or larger than %d MiB", maxTableBytes>>20))
	}
	if e.Err != nil {
		return nil
	}
	table := make([]T, count)
	e.Err = binary.Read(io.NewSectionReader(e.from, int64(at), int64(count*size)), binary.LittleEndian, table)
	if e.Err != nil {
		return nil
	}
	return table
}

// ReadValue is ReadTable for one value.
func ReadValue[T any](e *ELF, at uint64) (value T) {
	if table := ReadTable[T](e, at, 1); table != nil {
		return table[0]
	}
	return value
}
