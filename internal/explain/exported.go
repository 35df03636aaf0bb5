package explain

import (
	"bufio"
	"bytes"
	"errors"
	"html"
	"io"
	"regexp"
	"strings"
)

// This file undoes what log stores and web pages do to the logs that they export.

// surveyBytes is how much of an export is looked at. One traceback from each rank can fill a smaller head.
const surveyBytes = 256 << 10

// unexport returns the text with a record on each line, unescaped, and oldest first. The note says what became of its order.
func unexport(text io.Reader) (_ io.Reader, note string) {
	text, head := survey(text)
	if listStart.Match(head) {
		text, head = survey(&listSplitter{input: text})
	}
	// A plain log may quote some HTML, but has more quotes of its own.
	if len(entity.FindAllIndex(head, -1)) > bytes.Count(head, []byte(`'`))+bytes.Count(head, []byte(`"`)) {
		text = &unescaper{input: bufio.NewReaderSize(text, surveyBytes)}
	}
	if newestFirst(head) {
		return reversed(text)
	}
	return text, ""
}

func survey(text io.Reader) (io.Reader, []byte) {
	buffered := bufio.NewReaderSize(text, surveyBytes)
	head, err := buffered.Peek(surveyBytes)
	if err != nil {
		return io.MultiReader(bytes.NewReader(head), ended{err}), head
	}
	return buffered, head
}

// ended gives the error that ended an input, after what was read of it.
type ended struct{ err error }

func (e ended) Read([]byte) (int, error) { return 0, e.err }

var listStart = regexp.MustCompile(`^\[ ?\{"`)

// listSplitter puts a line's end in the place of a JSON list's brackets and commas, since a list may be far longer than a line may.
type listSplitter struct {
	input           io.Reader
	depth           int
	quoted, escaped bool
	// over is set at the end of the first line, after which nothing is known to be JSON.
	over bool
}

func (s *listSplitter) Read(into []byte) (int, error) {
	n, err := s.input.Read(into)
	for i := 0; i < n && !s.over; i++ {
		outermost := s.depth == 1
		switch b := into[i]; {
		case b == '\n':
			s.over = true
		case s.quoted:
			s.quoted, s.escaped = s.escaped || b != '"', !s.escaped && b == '\\'
		case b == '"':
			s.quoted = true
		case b == '[', b == '{':
			if s.depth++; s.depth == 1 {
				into[i] = '\n'
			}
		case b == ']', b == '}':
			if s.depth--; outermost {
				into[i] = '\n'
			}
		case b == ',' && outermost:
			into[i] = '\n'
		}
	}
	return n, err
}

var entity = regexp.MustCompile(`&(?:quot|apos|nbsp|#0?3[49]|#x2[27]);`)

var spaces = strings.NewReplacer("\u00a0", " ", "\n", " ")

// unescaper reads HTML's entities a line at a time.
type unescaper struct {
	input   *bufio.Reader
	pending string
	err     error
}

func (u *unescaper) Read(into []byte) (int, error) {
	if u.pending == "" && u.err == nil {
		line, err := u.input.ReadSlice('\n')
		// An entity must not end the line: it may be a client's, and what follows would have no prefix.
		text, whole := strings.CutSuffix(string(line), "\n")
		u.pending = spaces.Replace(html.UnescapeString(text))
		if whole {
			u.pending += "\n"
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			u.err = err
		}
	}
	if u.pending == "" {
		return 0, u.err
	}
	n := copy(into, u.pending)
	u.pending = u.pending[n:]
	return n, nil
}
