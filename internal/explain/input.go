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

// decode returns the text of a log that may be gzipped, have a byte-order mark, or be changed by pasting.
func decode(raw io.Reader) (io.Reader, error) {
	input, head, err := sniff(raw)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		input, err = gzip.NewReader(input)
		if err != nil {
			return nil, fmt.Errorf("it begins as gzip does, but is damaged: %w", err)
		}
	}
	input, head, err = sniff(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if binary(head) {
		return nil, errors.New("it is not text: give a log in UTF-8, or in UTF-16 with a byte-order mark. Only gzip is unpacked")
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
