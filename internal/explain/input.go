package explain

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

const (
	// sniffBytes is how much of the start of an input tells its form.
	sniffBytes = 8 << 10
	// maxRecordBytes is far more than a log store allows in one record.
	maxRecordBytes = 16 << 20
)

var listStart = regexp.MustCompile(`^[\s>]*\[ ?\{"`)

// lineReader cuts an input into lines.
type lineReader struct {
	input *bufio.Reader
	// end is what ends a line: LF, or CR where that stands alone.
	end byte
	// midLine is set after a piece of a line that is too long.
	midLine bool
	// list is set within a JSON list on one line, which may have any length. It has yet to read
	// unread, and may read room bytes more for its next record.
	list   *json.Decoder
	unread string
	room   int
	// err is what ended the input.
	err error
}

// newLineReader reads a log that may be gzipped, or have a byte-order mark.
func newLineReader(raw io.Reader) (*lineReader, error) {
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
	r := &lineReader{input: bufio.NewReaderSize(input, 2*unwrap.MaxLineBytes), end: '\n'}
	if bytes.Contains(head, []byte("\r")) && !bytes.Contains(head, []byte("\n")) {
		r.end = '\r'
	}
	return r, nil
}

// lines yields the lines that have not been read yet, each with its LF. One that is too long comes in pieces.
func (r *lineReader) lines(yield func(string) bool) {
	for r.err == nil || r.list != nil {
		if line := r.next(); line != "" && !yield(line) {
			return
		}
	}
}

// next gives each record of a JSON list a line of its own.
func (r *lineReader) next() string {
	if r.list == nil {
		line := r.readLine()
		if !listStart.MatchString(line) {
			return line
		}
		r.unread, r.room, r.list = line[strings.IndexByte(line, '['):], maxRecordBytes, json.NewDecoder(r)
		_, _ = r.list.Token() // it is the bracket
	}
	var record json.RawMessage
	r.room = maxRecordBytes
	if err := r.list.Decode(&record); err != nil {
		r.list = nil // it has ended, or is cut short
		return ""
	}
	return string(record) + "\n"
}

func (r *lineReader) readLine() string {
	line, err := r.input.ReadSlice(r.end)
	r.midLine = errors.Is(err, bufio.ErrBufferFull)
	if err == nil {
		line[len(line)-1] = '\n'
	} else if !r.midLine {
		r.err = err
	}
	return retyped(string(line))
}

// Read gives the list's decoder the rest of its line.
func (r *lineReader) Read(into []byte) (int, error) {
	if r.unread == "" && r.midLine {
		r.unread = r.readLine()
	}
	if r.unread == "" || r.room <= 0 {
		return 0, io.EOF
	}
	n := copy(into, r.unread)
	r.unread, r.room = r.unread[n:], r.room-n
	return n, nil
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
	const mostPercent = 4 // random bytes have twice as many
	return 100*controls > mostPercent*len(head)
}
