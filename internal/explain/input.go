package explain

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// sniffBytes is how much of the start of an input tells its form.
const sniffBytes = 8 << 10

// otherFormats are what logs come in that has to be unpacked first.
var otherFormats = []struct {
	offset        int
	magic, advice string
}{
	{0, "PK\x03\x04", "a zip archive: pipe it through `unzip -p`"},
	{0, "\xfd7zXZ\x00", "compressed with xz: pipe it through `xz -dc`"},
	{0, "\x28\xb5\x2f\xfd", "compressed with zstd: pipe it through `zstd -dc`"},
	{4, "1AY&SY", "compressed with bzip2: pipe it through `bzip2 -dc`"},
	{257, "ustar", "a tar archive: unpack it, or give a recording to `kvscope replay`"},
	{0, "LPKSHHRH", "a systemd journal: pipe it through `journalctl --file`"},
	{0, "\xff\xfe\x00\x00", "in UTF-32: save it as UTF-8"},
	{0, "\x00\x00\xfe\xff", "in UTF-32: save it as UTF-8"},
}

// decode returns the text of a log that may be gzipped, in UTF-16, or changed by pasting.
func decode(raw io.Reader) (io.Reader, error) {
	input, head, err := sniff(raw)
	if err == nil && bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		var unpacked io.Reader
		if unpacked, err = gzip.NewReader(input); err != nil {
			return nil, fmt.Errorf("it begins as gzip does, but is damaged: %w", err)
		}
		input, head, err = sniff(unpacked)
	}
	if err != nil {
		return nil, err
	}
	for _, format := range otherFormats {
		if bytes.HasPrefix(head[min(len(head), format.offset):], []byte(format.magic)) {
			return nil, errors.New("it is " + format.advice)
		}
	}
	if order, wide := utf16Order(head); wide {
		if input, head, err = sniff(transform.NewReader(input, unicode.UTF16(order, unicode.UseBOM).NewDecoder())); err != nil {
			return nil, err
		}
	}
	if binary(head) {
		return nil, errors.New("it is not text: give a log in UTF-8 or UTF-16, gzipped or not")
	}
	carriageReturns := bytes.Contains(head, []byte("\r")) && !bytes.Contains(head, []byte("\n"))
	if input, head, err = sniff(transform.NewReader(input, unpaste{carriageReturns: carriageReturns})); err != nil {
		return nil, err
	}
	return unfold(input, head), nil
}

// sniff returns the start of an input, and a reader of all of it. An input that
// breaks off early is read as far as it goes, and fails there.
func sniff(input io.Reader) (io.Reader, []byte, error) {
	head, err := io.ReadAll(io.LimitReader(input, sniffBytes))
	if err != nil && len(head) == 0 {
		return nil, nil, err
	}
	return io.MultiReader(bytes.NewReader(head), input), head, nil
}

// utf16Order recognises UTF-16 by its mark, or by the zero in every other byte of ASCII text.
func utf16Order(head []byte) (order unicode.Endianness, wide bool) {
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	mostly := func(at int) bool { return zeros[at] > len(head)/4 && zeros[1-at] <= zeros[at]/10 }
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")), mostly(1):
		return unicode.LittleEndian, true
	default:
		return unicode.BigEndian, bytes.HasPrefix(head, []byte("\xfe\xff")) || mostly(0)
	}
}

// binary reports whether too many bytes are controls that no terminal output has.
func binary(head []byte) bool {
	// A log that was truncated under its writer begins with zeros.
	head = bytes.TrimLeft(head, "\x00")
	controls := 0
	for _, b := range head {
		if b < '\a' || b > '\r' && b < ' ' && b != 0x1b {
			controls++
		}
	}
	return controls > len(head)/25
}
