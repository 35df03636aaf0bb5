package explain

import (
	"fmt"
	"iter"
	"regexp"
	"strings"
)

var (
	// lineTime sorts as text. It has no year, since vLLM's has none.
	lineTime = regexp.MustCompile(`\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?`)
	frame    = regexp.MustCompile(`, line \d+, in `)
)

// newestFirst goes by the times, and by which side of "Traceback" the frames are on.
// A few steps back in time prove nothing: people paste one pod's log after another's.
func newestFirst(lines []string) bool {
	var later, earlier, framesBelow, framesAbove int
	var last string
	isFrame := func(i int) bool { return i >= 0 && i < len(lines) && frame.MatchString(lines[i]) }
	for i, line := range lines {
		if at := lineTime.FindString(line); at != "" {
			// Times of unlike length come from different writers.
			switch {
			case len(at) != len(last):
			case at > last:
				later++
			case at < last:
				earlier++
			}
			last = at
		}
		if strings.Contains(line, "Traceback (most recent call last)") {
			if isFrame(i + 1) {
				framesBelow++
			} else if isFrame(i - 1) {
				framesAbove++
			}
		}
	}
	// Writers interleave, so some lines go the other way in any log. Times are the weaker sign, and need the larger majority.
	const frameMajority, timeMajority, minSteps = 2, 4, 3
	if framesBelow+framesAbove > 0 {
		return framesAbove > frameMajority*framesBelow && earlier >= later
	}
	return earlier > timeMajority*later && (earlier >= minSteps || earlier == len(lines)-1)
}

// maxReversedBytes is far more than a log store exports at once.
const maxReversedBytes = 64 << 20

// reversed goes on reading lines where it stopped, if they are too many to turn.
func reversed(lines iter.Seq[string]) (_ iter.Seq[string], note string) {
	var all strings.Builder
	for line := range lines {
		all.WriteString(line)
		if all.Len() > maxReversedBytes {
			return prepend([]string{all.String()}, lines),
				fmt.Sprintf("is newest first and larger than %d MiB, so a cause may be vague: pipe it through tac", maxReversedBytes>>20)
		}
	}
	return func(yield func(string) bool) {
		for rest := strings.TrimSuffix(all.String(), "\n"); rest != ""; {
			start := strings.LastIndexByte(rest, '\n') + 1
			if !yield(rest[start:] + "\n") {
				return
			}
			rest = rest[:max(0, start-1)]
		}
	}, "is newest first, so it was read from its end"
}
