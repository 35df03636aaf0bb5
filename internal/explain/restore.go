package explain

import (
	"html"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file undoes what terminals, web pages and log stores do to a log that is copied out of them.

// surveyBytes is how much of a log shows how it was exported. One traceback from each rank can fill a smaller head.
const surveyBytes = 256 << 10

// restore returns the lines as they were written, oldest first. The note says what became of
// their order. Like input, they can be read once, and a second loop goes on where the first stopped.
func restore(input iter.Seq[string]) (_ iter.Seq[string], note string) {
	head := take(input, surveyBytes)
	if width := foldWidth(take(slices.Values(head), sniffBytes)); width > 0 {
		input = unfolded(prepend(head, input), width)
		head = take(input, surveyBytes)
	}
	lines := prepend(head, input)
	// A plain log may quote some HTML, but has more quotes of its own.
	if text := strings.Join(head, ""); len(entity.FindAllStringIndex(text, -1)) > strings.Count(text, `'`)+strings.Count(text, `"`) {
		lines = unescaped(lines)
	}
	if newestFirst(head) {
		return reversed(lines)
	}
	return lines, ""
}

// take returns the first lines, up to the one that reaches so many bytes.
func take(lines iter.Seq[string], bytes int) (head []string) {
	for line := range lines {
		head, bytes = append(head, line), bytes-len(line)
		if bytes <= 0 {
			break
		}
	}
	return head
}

// prepend yields each line of head once, however often it is ranged over, and then the rest.
func prepend(head []string, rest iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		for len(head) > 0 {
			line := head[0]
			head = head[1:]
			if !yield(line) {
				return
			}
		}
		rest(yield)
	}
}

// typed has the plain forms of what chats, web pages and word processors put in pasted text, and of the border of a pane, as in k9s.
var typed = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u200b", "", "\ufeff", "", "‘", "'", "’", "'", "‑", "-", "│", " ")

var curlyQuotes = strings.NewReplacer("“", `"`, "”", `"`)

// retyped spares a line of ASCII the replacer.
func retyped(line string) string {
	if utf8.RuneCountInString(line) == len(line) {
		return line
	}
	// In JSON that still has its straight quotes, a curly one is text, and must not end a string.
	if !strings.Contains(line, `":`) {
		line = curlyQuotes.Replace(line)
	}
	return typed.Replace(line)
}

var (
	entity = regexp.MustCompile(`&(?:quot|apos|nbsp|#0?3[49]|#x2[27]);`)
	// An entity must not end a line: it may be a client's, and what follows would have no prefix.
	spaces = strings.NewReplacer("\u00a0", " ", "\n", " ")
)

func unescaped(lines iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		lines(func(line string) bool {
			text := strings.TrimSuffix(line, "\n")
			return yield(spaces.Replace(html.UnescapeString(text)) + line[len(text):])
		})
	}
}

// foldWidth returns the width of the terminal that folded the lines, or zero if none did.
func foldWidth(head []string) (width int) {
	// Few terminals are narrower or wider, and one or two long lines may be of equal length by chance.
	const minWidth, maxWidth, minFolds = 60, 400, 3
	for _, line := range head {
		width = max(width, columns(line))
	}
	joined := strings.Join(slices.Collect(unfolded(slices.Values(head), width)), "")
	if width < minWidth || width > maxWidth || strings.Count(strings.Join(head, ""), "\n")-strings.Count(joined, "\n") < minFolds {
		return 0
	}
	return width
}

// recordStart matches a line that is no continuation of the one before.
var recordStart = regexp.MustCompile(`^(?:\([^()]*pid=\d|(?:DEBUG|INFO|WARNING|ERROR)[ :]|[IWEF]\d{4} \d|\[\d{10}\.|\[pod/|\d{4}-\d\d-\d\d[T ]\d|\{"|` +
	`Traceback |Exception in thread | +File ")`)

// unfolded takes the end off each row that reaches the terminal's edge, if the next goes on with it.
func unfolded(rows iter.Seq[string], width int) iter.Seq[string] {
	// held is the row before, which waits for the next. first is the row with which its line began.
	var held, first string
	return func(yield func(string) bool) {
		for row := range rows {
			before := held
			held = row
			// Lines of equal length are common, but those begin alike.
			if columns(before) == width && shape(row) != shape(first) && !recordStart.MatchString(row) {
				before = strings.TrimRight(before, "\r\n")
			} else {
				first = row
			}
			if before != "" && !yield(before) {
				return
			}
		}
		if last := held; last != "" {
			held = ""
			yield(last)
		}
	}
}

func columns(line string) int { return utf8.RuneCountInString(strings.TrimRight(line, "\r\n")) }

// shape returns how a line begins, whatever its numbers.
func shape(line string) string {
	const bytes = 8
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return '0'
		}
		return r
	}, line[:min(len(line), bytes)])
}
