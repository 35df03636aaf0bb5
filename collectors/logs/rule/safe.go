package rule

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// This file decides what of a line may be logged, served or recorded. Nobody can list the ways in which a
// prompt or a key may be printed, so nothing is kept but what a rule vouches for: its fixed words, its named
// groups, and an exception's class. What is kept matches the same rule again, so that a recording replays.

const (
	// Omitted stands for what is left out.
	Omitted       = "…"
	wildcardGroup = "wildcard"
)

// markWildcards returns the expression with a group around each part that can match words of any kind.
func markWildcards(expression string) (*regexp.Regexp, error) {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	marked := false
	var mark func(*syntax.Regexp) *syntax.Regexp
	mark = func(node *syntax.Regexp) *syntax.Regexp {
		switch {
		case node.Op == syntax.OpCapture && node.Name != "", !matchesWords(node):
			return node
		case node.Op == syntax.OpCapture, node.Op == syntax.OpConcat, node.Op == syntax.OpAlternate, node.Op == syntax.OpQuest:
			for i, part := range node.Sub {
				node.Sub[i] = mark(part)
			}
			return node
		default:
			marked = true
			return &syntax.Regexp{Op: syntax.OpCapture, Name: wildcardGroup, Sub: []*syntax.Regexp{node}}
		}
	}
	tree = mark(tree)
	if marked { // printing a tree is slow
		expression = tree.String()
	}
	return regexp.Compile(expression)
}

// matchesWords is false for fixed text, digits and punctuation.
func matchesWords(node *syntax.Regexp) bool {
	switch node.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	case syntax.OpCharClass:
		for span := range slices.Chunk(node.Rune, 2) {
			if span[1] > unicode.MaxASCII || span[1] > span[0] && (span[0] <= 'Z' && span[1] >= 'A' || span[0] <= 'z' && span[1] >= 'a') {
				return true
			}
		}
		return false
	default:
		return slices.ContainsFunc(node.Sub, matchesWords)
	}
}

// Redact returns what may be passed on of a message: the bytes from start to end, which are an exception's
// class, and what the matches vouch for. Each match is nil, or of the message or an end of it.
func Redact(message string, start, end int, m, ending *Match) string {
	kept := make([]bool, len(message))
	keep := func(start, end int) {
		for i := start; i < end; i++ {
			kept[i] = true
		}
	}
	keep(start, end)
	// matchedTo is where the last match ends. A wildcard before that needs something to match.
	matchedTo := 0
	for _, known := range slices.DeleteFunc([]*Match{m, ending}, func(m *Match) bool { return m == nil }) {
		offset, from := len(message)-len(known.Line.Message), known.Start()
		for i, name := range known.regex().SubexpNames() {
			start, end := known.spans[2*i], known.spans[2*i+1]
			if start >= from && (name == wildcardGroup || (name == "peer" || name == "address") && Name(known.Line.Message[start:end]) == "") {
				keep(offset+from, offset+start)
				from = end
			}
		}
		keep(offset+from, offset+known.spans[1])
		matchedTo = max(matchedTo, offset+known.spans[1])
	}
	rest := ""
	if m != nil && m.Rest != nil {
		kept, rest = kept[:m.spans[1]], m.Rest(message[m.spans[1]:])
	}
	text := render(message, kept, matchedTo, func(string) string { return Omitted })
	if m != nil && !m.regex().MatchString(text) {
		text = render(message, kept, matchedTo, blanked)
	}
	return text + rest
}

// render begins at the first byte that is kept, and puts filler in the place of the words that are not.
func render(message string, kept []bool, matchedTo int, filler func(string) string) string {
	var text strings.Builder
	for start := max(0, slices.Index(kept, true)); start < len(kept); {
		end := len(kept)
		if length := slices.Index(kept[start:], !kept[start]); length >= 0 {
			end = start + length
		}
		stretch := message[start:end]
		words := strings.Trim(stretch, " :.,;")
		before, after, _ := strings.Cut(stretch, words)
		switch {
		case kept[start] || words == "":
			text.WriteString(stretch)
		case end < len(kept) || end <= matchedTo:
			text.WriteString(before + filler(words) + after)
		default:
			// The space keeps the mark out of a group at the end of the match.
			return strings.TrimRight(text.String()+before, " ") + " " + Omitted
		}
		start = end
	}
	return text.String()
}

// blanked keeps only the shape of a text, for a wildcard such as \w+ that takes no ellipsis.
func blanked(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsDigit(r):
			return '0'
		case unicode.IsUpper(r):
			return 'A'
		case unicode.IsLetter(r), r > unicode.MaxASCII:
			return 'a'
		default:
			return r
		}
	}, text)
}

var nameForm = regexp.MustCompile(`^[\w.:/\[\]%-]{1,200}$`)

// Name returns a copy of text if it can be an engine's id or an address, and otherwise
// nothing. A client may have chosen it, and it becomes a label.
func Name(text string) string { return strings.Clone(nameForm.FindString(text)) }
