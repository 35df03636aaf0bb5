package model

import (
	"slices"
	"strings"
)

// Withheld stands in evidence for what not every reader may see.
const Withheld = "[withheld]"

// quoteMark cannot come from an engine, whose text is cleaned.
const quoteMark = "\x00"

// Quote marks request ids or log text within a verdict's evidence. SetEvidence takes the marks out.
func Quote(text string) string {
	return quoteMark + strings.ReplaceAll(text, quoteMark, "") + quoteMark
}

// SetEvidence takes a verdict's evidence, and keeps it with and without what it quotes.
func (f *Finding) SetEvidence(marked []string) {
	f.Evidence, f.Unquoted = slices.Clone(marked), slices.Clone(marked)
	for i, line := range marked {
		parts := strings.Split(line, quoteMark)
		f.Evidence[i] = strings.Join(parts, "")
		for quoted := 1; quoted < len(parts); quoted += 2 {
			parts[quoted] = Withheld
		}
		f.Unquoted[i] = strings.Join(parts, "")
	}
	if slices.Equal(f.Evidence, f.Unquoted) {
		f.Unquoted = nil
	}
}
