package classify

import (
	"iter"
	"regexp"
	"strings"
)

// dictItems yields the keys of a Python dict literal, with those values that are
// strings or numbers. It steps over strings, so that a request id cannot pose as a key.
func dictItems(text string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for {
			start := strings.IndexAny(text, `'"`)
			if start < 0 {
				return
			}
			key, rest, _ := cutQuoted(text[start:])
			var isKey bool
			if text, isKey = strings.CutPrefix(rest, ": "); !isKey {
				continue
			}
			value := leadingNumber(text)
			if strings.HasPrefix(text, "'") || strings.HasPrefix(text, `"`) {
				value, text, _ = cutQuoted(text)
			}
			if !yield(key, value) {
				return
			}
		}
	}
}

func leadingNumber(text string) string {
	return text[:len(text)-len(strings.TrimLeft(text, "0123456789."))]
}

// exception is the line that ends a traceback.
type exception struct {
	class string
	// start is where the class begins in the message, and text where its own words do.
	start, text int
}

var (
	// namedException is known by its name, also behind an unknown prefix, and as a repr.
	namedException = regexp.MustCompile(`(?:^|[\s\a|:\]=+>])((?:\w+\.)*(?:\w*Error|\w*Exception|zmq\.error\.\w+))(?::\s|:?$|\(+['"])`)
	// anyException is known only by its place in a traceback: StopIteration, _queue.Empty, or pydantic's account of one that it caught.
	anyException = regexp.MustCompile(`^((?:\w+\.)+(?:[A-Z]\w+|\w*error|timeout)|(?:[A-Z][a-z]+){2,}|Value error|Assertion failed)(?:[:,]\s|:?$)`)
)

// findException returns the exception that a line is; its class is empty if it is none.
func findException(l line, inTraceback bool) exception {
	message := l.message
	head := message[:min(len(message), maxPrefixBytes)]
	var at []int
	if strings.Contains(head, "rror") || strings.Contains(head, "Exception") {
		at = namedException.FindStringSubmatchIndex(head)
	}
	if inTraceback && (at == nil || at[2] > 0) {
		if other := anyException.FindStringSubmatchIndex(head); other != nil {
			at = other
		}
	}
	if at == nil {
		return exception{}
	}
	lead := message[:at[2]]
	// vLLM's logger is followed by the exception itself, or by the margin of a group.
	if l.voice() == python && strings.Trim(lead, "|+ ") != "" {
		return exception{}
	}
	// The source lines in a traceback mention exceptions too.
	if echoes(lead) || namesRequest(lead) || strings.Contains(lead, "raise ") || strings.Contains(lead, "except ") {
		return exception{}
	}
	return exception{class: message[at[2]:at[3]], start: at[2], text: at[1]}
}

// quotesException reports whether the end of text is inside an exception's own words.
func quotesException(text string) bool {
	return strings.Contains(text, "Error: ") || strings.Contains(text, "Exception: ") || anyException.MatchString(text)
}
