package recording

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kvscope/kvscope/internal/model"
)

// maxLineBytes is for the .tsv and .jsonl files.
const maxLineBytes = 16 << 20

// eachLine gives parse each line that is not blank, until the recording is too large. The error says what was damaged.
func (r *reader) eachLine(content io.Reader, parse func(line []byte) error) error {
	var damaged int
	var first error
	lines := bufio.NewScanner(decoded(content))
	lines.Buffer(nil, maxLineBytes)
	for number := 1; lines.Scan() && r.tooLarge() == nil; number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if err := parse(lines.Bytes()); err != nil {
			damaged++
			first = cmp.Or(first, fmt.Errorf("line %d: %w", number, err))
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("a line is longer than %d MiB", maxLineBytes>>20)
	case err == nil && damaged > 0:
		return fmt.Errorf("%d of its lines cannot be read; the first is %w", damaged, first)
	default:
		return err
	}
}

// decoded takes text as editors and Windows shells save it, with a byte order mark.
func decoded(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// decodeClean cleans every text on the way. kvscope writes them clean, but a recording may come from anyone.
func decodeClean(text []byte, into any) error {
	if bytes.ContainsFunc(text, func(r rune) bool { return r == '\\' || r > '~' }) {
		text = jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
			var plain string
			if json.Unmarshal(quoted, &plain) != nil {
				return quoted
			}
			clean, _ := json.Marshal(model.CleanText(plain, maxLineBytes))
			return clean
		})
	}
	return json.Unmarshal(text, into)
}
