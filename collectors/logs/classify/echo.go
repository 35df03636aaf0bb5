package classify

import "strings"

// Engines echo their clients' prompts, model names and request ids, and people
// do ask models about errors. This file judges the text before a match, within
// one line; author.go judges who wrote the line.

var (
	echoMarks = []string{"Received request", "Generated response", "prompt:", "prompt=", `prompt"`, `content"`, `"text"`, "input_value="}
	// quotedErrors are how Python and vLLM pass on an exception's own text.
	quotedErrors = []string{`Error('`, `Error("`, `Error: ('`, `failed with error '`}
)

// ownWords reports whether a rule that matches from start on is in the writer's own words, and not in some that it quotes.
func (e *entry) ownWords(l line, raised exception, start int) bool {
	lead := l.message[:start]
	switch {
	case e.native && l.voice() == python, e.role == router && (l.voice() != plain || l.tags.engine):
		return false
	case e.role == router && start > 0 && (l.message[start] == '"' || l.logged && strings.Contains(lead, "=")):
		return false // it is the value of a field
	case echoes(lead):
		return false
	case e.pattern != nil:
		return true // the operator's pattern may well begin after a request's id
	case namesRequest(lead):
		return false
	case l.voice() == transport:
		return true
	case raised.class != "" && start >= raised.start:
		// After a colon comes the value that the exception complains of.
		value := start > raised.text && strings.Contains(lead[raised.text:], ": ")
		return !value && (e.role == fault || e.role == aftermath || e.role == router)
	default:
		// The loggers of vLLM and Dynamo are followed by the message itself. Any other line may have a prefix that is not known.
		ofDynamo := l.logged && l.source.site == "" && l.clock == "" && e.role != router
		return start == 0 || l.voice() != python && !ofDynamo
	}
}

// echoes reports whether what follows lead is a client's text, or any other quotation.
func echoes(lead string) bool {
	for _, mark := range echoMarks {
		if strings.Contains(lead, mark) {
			return true
		}
	}
	for _, opening := range quotedErrors {
		lead = strings.TrimSuffix(lead, opening)
	}
	for i := 0; i < len(lead); i++ {
		if !opensQuote(lead, i) {
			continue
		}
		_, rest, closed := cutQuoted(lead[i:])
		if !closed {
			return true
		}
		i = len(lead) - len(rest) - 1
	}
	return false
}

// namesRequest reports whether what follows lead may be part of a request's id, which is not quoted.
func namesRequest(lead string) bool {
	return strings.Contains(lead, "equest ") || strings.Contains(lead, "cmpl-")
}

func opensQuote(text string, i int) bool {
	// An apostrophe follows a letter, but so does the quote of b'bytes'.
	apostrophe := i > 0 && 'c' <= text[i-1] && text[i-1] <= 'z'
	return text[i] == '"' || text[i] == '`' || text[i] == '\'' && !apostrophe
}

// cutQuoted splits text, which begins with a quote, after the quote that closes it.
func cutQuoted(text string) (inside, rest string, closed bool) {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0]:
			return text[1:i], text[i+1:], true
		}
	}
	return "", "", false
}
