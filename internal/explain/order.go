package explain

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
)

var (
	// lineTime sorts as text. It has no year, since vLLM's has none.
	lineTime = regexp.MustCompile(`\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?`)
	frame    = regexp.MustCompile(`, line \d+, in `)
)

// newestFirst goes by the times, and by which side of "Traceback" the frames are on.
// A few steps back in time prove nothing: people paste one pod's log after another's.
func newestFirst(head []byte) bool {
	var later, earlier, same, framesBelow, framesAbove int
	var last []byte
	lines := slices.Collect(bytes.Lines(head))
	isFrame := func(i int) bool { return i >= 0 && i < len(lines) && frame.Match(lines[i]) }
	for i, line := range lines {
		if at := lineTime.Find(line); at != nil {
			// Times of unlike length come from different writers.
			switch order := bytes.Compare(at, last); {
			case len(at) != len(last):
			case order > 0:
				later++
			case order < 0:
				earlier++
			default:
				same++
			}
			last = at
		}
		if bytes.Contains(line, []byte("Traceback (most recent call last)")) {
			if isFrame(i + 1) {
				framesBelow++
			} else if isFrame(i - 1) {
				framesAbove++
			}
		}
	}
	if framesBelow+framesAbove > 0 {
		return framesAbove > 2*framesBelow && earlier >= later
	}
	return earlier > 4*later && (earlier >= 3 || earlier == len(lines)-1)
}

const maxReversedBytes = 64 << 20

func reversed(text io.Reader) (_ io.Reader, note string) {
	all, err := io.ReadAll(io.LimitReader(text, maxReversedBytes+1))
	if len(all) > maxReversedBytes {
		return io.MultiReader(bytes.NewReader(all), text),
			fmt.Sprintf("is newest first and larger than %d MiB, so a cause may be vague: pipe it through tac", maxReversedBytes>>20)
	}
	turned := bytes.NewBuffer(make([]byte, 0, len(all)+1))
	for len(all) > 0 {
		all = bytes.TrimSuffix(all, []byte("\n"))
		start := bytes.LastIndexByte(all, '\n') + 1
		turned.Write(all[start:])
		turned.WriteByte('\n')
		all = all[:start]
	}
	return io.MultiReader(turned, ended{cmp.Or(err, io.EOF)}), "is newest first, so it was read from its end"
}
