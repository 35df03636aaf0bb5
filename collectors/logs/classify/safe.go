package classify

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
	omitted       = "…"
	wildcardGroup = "wildcard"
)

// markWildcards returns the expression with a group around each part that can match words of any kind.
func markWildcards(expression string) *regexp.Regexp {
	tree, _ := syntax.Parse(expression, syntax.Perl) // it has been compiled before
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
			return &syntax.Regexp{Op: syntax.OpCapture, Name: wildcardGroup, Sub: []*syntax.Regexp{node}}
		}
	}
	return regexp.MustCompile(mark(tree).String())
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

// safeText is a message, with a mark on each byte that may be passed on.
type safeText struct {
	message string
	kept    []bool
	// endsInMatch is set if a wildcard reaches to the end.
	endsInMatch bool
}

func newSafeText(message string) *safeText {
	return &safeText{message: message, kept: make([]bool, len(message))}
}

func (s *safeText) keep(start, end int) {
	for i := start; i < end; i++ {
		s.kept[i] = true
	}
}

// keepMatch keeps what the rule vouches for. Its message must be the end of s's.
func (s *safeText) keepMatch(m *match) {
	marked, offset := m.marked(), len(s.message)-len(m.message)
	spans := marked.FindStringSubmatchIndex(m.message)
	if spans == nil {
		return
	}
	from := spans[0]
	for i, name := range marked.SubexpNames() {
		start, end := spans[2*i], spans[2*i+1]
		if start >= from && (name == wildcardGroup || (name == "peer" || name == "address") && !isName(m.message[start:end])) {
			s.keep(offset+from, offset+start)
			from = end
		}
	}
	s.keep(offset+from, offset+spans[1])
	s.endsInMatch = s.endsInMatch || spans[1] == len(m.message)
}

// render puts filler in the place of each stretch that is not kept. It drops the one before, and marks the one after.
func (s *safeText) render(filler func(string) string) string {
	var text strings.Builder
	for start := max(0, slices.Index(s.kept, true)); start < len(s.message); {
		end := len(s.message)
		if length := slices.Index(s.kept[start:], !s.kept[start]); length >= 0 {
			end = start + length
		}
		stretch := s.message[start:end]
		words := strings.Trim(stretch, " :.,;")
		before, after, _ := strings.Cut(stretch, words)
		switch {
		case s.kept[start] || words == "":
			text.WriteString(stretch)
		case end < len(s.message) || s.endsInMatch:
			text.WriteString(before + filler(words) + after)
		default:
			// The space keeps it out of a field at the end of the match.
			return strings.TrimRight(text.String()+before, " ") + " " + omitted
		}
		start = end
	}
	return text.String()
}

// text returns what is kept, in a form that m's rule matches too. m may be nil.
func (s *safeText) text(m *match) string {
	text := s.render(func(string) string { return omitted })
	if m != nil && !m.regex.MatchString(text) {
		return s.render(blanked)
	}
	return text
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

// safeMessage returns what may be passed on of a line that matched a rule.
func safeMessage(l line, m *match, raised exception) string {
	if l.voice() == transport {
		return l.message
	}
	s := newSafeText(l.message)
	s.keepMatch(m)
	s.keep(raised.start, raised.text)
	if m.fields == nil {
		return s.text(m)
	}
	s.message, s.kept = s.message[:m.spans[1]], s.kept[:m.spans[1]]
	return s.text(m) + m.fields(l.message[m.spans[1]:])
}

// safeException returns what may be passed on of a traceback's last line. Any of the matches may be nil.
func safeException(message string, raised exception, m, ending *match) string {
	s := newSafeText(message)
	s.keep(raised.start, raised.text)
	for _, known := range []*match{m, ending} {
		if known != nil {
			s.keepMatch(known)
		}
	}
	return s.text(m)
}

// isName reports whether text has the form of an engine's id or of an address.
var isName = regexp.MustCompile(`^[\w.:/\[\]%-]{1,200}$`).MatchString

// contextFields keeps those fields of a failure's context that are read.
func contextFields(rest string) string {
	_, dict, found := strings.Cut(rest, contextMark)
	if !found {
		return ""
	}
	var fields []string
	for key, value := range dictItems(dict) {
		isID := key == "request_id" || key == "remote_request_id"
		isPeer := slices.Contains([]string{"engine_id", "remote_engine_id", "dst_engine_id", "remote_host", "remote_port"}, key)
		if isID && value != "" || isPeer && isName(value) {
			// The value is still escaped as Python left it, which took the other quote if it has an apostrophe.
			quote := "'"
			if inside, _, _ := cutQuoted(quote + value + quote); inside != value {
				quote = `"`
			}
			fields = append(fields, "'"+key+"': "+quote+value+quote)
		}
	}
	return " " + contextMark + strings.Join(fields, ", ") + "}"
}

// transferParams are the keys that vLLM's connectors read. A client chooses the values, and any other key.
var transferParams = []string{
	"do_remote_prefill", "do_remote_decode", "remote_block_ids", "remote_engine_id", "remote_request_id",
	"remote_host", "remote_port", "remote_num_tokens", "remote_bootstrap_addr", "tp_size", "pp_size", "transfer_id",
}

// paramKeys keeps which of kv_transfer_params came.
func paramKeys(rest string) string {
	var keys []string
	for key := range dictItems(rest) {
		if slices.Contains(transferParams, key) {
			keys = append(keys, "'"+key+"': "+omitted)
		}
	}
	return ": {" + strings.Join(keys, ", ") + "}"
}
