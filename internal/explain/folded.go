package explain

import (
	"bufio"
	"bytes"
	"io"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"
)

// recordStart matches a line that is no continuation of the one before.
var recordStart = regexp.MustCompile(`^(?:\([^()]*pid=\d|(?:DEBUG|INFO|WARNING|ERROR)[ :]|[IWEF]\d{4} \d|\[\d{10}\.|\[pod/|\d{4}-\d\d-\d\d[T ]\d|\{"|` +
	`Traceback |Exception in thread | +File ")`)

// unfolder joins the lines that a terminal folded at its edge.
type unfolder struct {
	input *bufio.Reader
	width int
	// record is the shape of the line being joined.
	record  []byte
	pending []byte
}

// unfold returns the input as it is, unless head shows that it was copied from a terminal.
func unfold(input io.Reader, head []byte) io.Reader {
	const minWidth, maxWidth, minFolds = 60, 400, 3
	width := 0
	for line := range bytes.Lines(head) {
		width = max(width, columns(line))
	}
	if width < minWidth || width > maxWidth {
		return input
	}
	trial, _ := io.ReadAll(&unfolder{input: bufio.NewReader(bytes.NewReader(head)), width: width})
	if bytes.Count(head, []byte("\n"))-bytes.Count(trial, []byte("\n")) < minFolds {
		return input
	}
	return &unfolder{input: bufio.NewReader(input), width: width}
}

func columns(line []byte) int { return utf8.RuneCount(bytes.TrimRight(line, "\r\n")) }

// shape returns how a line begins, whatever its numbers.
func shape(line []byte) []byte {
	return bytes.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return '0'
		}
		return r
	}, line[:min(len(line), 8)])
}

func (u *unfolder) Read(into []byte) (int, error) {
	if len(u.pending) == 0 {
		line, err := u.input.ReadSlice('\n')
		if len(line) == 0 {
			return 0, err
		}
		u.pending = slices.Clone(line)
		if u.record == nil {
			u.record = shape(line)
		}
		// Lines of equal length are common, but those begin alike.
		next, _ := u.input.Peek(100)
		if columns(u.pending) == u.width && len(next) > 0 && !bytes.Equal(shape(next), u.record) && !recordStart.Match(next) {
			u.pending = bytes.TrimRight(u.pending, "\r\n")
		} else {
			u.record = nil
		}
	}
	n := copy(into, u.pending)
	u.pending = u.pending[n:]
	return n, nil
}
