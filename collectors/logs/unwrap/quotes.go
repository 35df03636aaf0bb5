package unwrap

import (
	"regexp"
	"slices"
	"strings"
)

// Engines echo their clients' prompts, model names and request ids, and people do ask models
// about errors. This file tells from the start of a message, its lead, whose words come next.

// Quotes reports whether what follows lead is a client's text, or any other quotation.
func (p *Parser) Quotes(lead string) bool {
	if slices.ContainsFunc(p.Echoes, func(mark string) bool { return strings.Contains(lead, mark) }) {
		return true
	}
	for _, opening := range p.Relays {
		lead = strings.TrimSuffix(lead, opening)
	}
	for i := 0; i < len(lead); i++ {
		if !opensQuote(lead, i) {
			continue
		}
		_, rest, closed := CutQuoted(lead[i:])
		if !closed {
			return true
		}
		i = len(lead) - len(rest) - 1
	}
	return false
}

// NamesRequest reports whether what follows lead may be part of a request's id, which a client chooses and nobody quotes.
func NamesRequest(lead string) bool {
	return strings.Contains(lead, "equest ") || strings.Contains(lead, "cmpl-")
}

// OddException matches the start of an exception whose name does not end in Error or
// Exception: StopIteration, _queue.Empty, or pydantic's account of one that it caught.
var OddException = regexp.MustCompile(`^((?:\w+\.)+(?:[A-Z]\w+|\w*error|timeout)|(?:[A-Z][a-z]+){2,}|Value error|Assertion failed)(?:[:,]\s|:?$)`)

// inException reports whether what follows lead is the text of a Python exception.
func inException(lead string) bool {
	return strings.Contains(lead, "Error: ") || strings.Contains(lead, "Exception: ") || OddException.MatchString(lead)
}

func opensQuote(text string, i int) bool {
	// An apostrophe follows a letter, but so does the quote of b'bytes'.
	apostrophe := i > 0 && 'c' <= text[i-1] && text[i-1] <= 'z'
	return text[i] == '"' || text[i] == '`' || text[i] == '\'' && !apostrophe
}

// CutQuoted splits text, which begins with a quote, after the quote that closes it.
func CutQuoted(text string) (inside, rest string, closed bool) {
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
