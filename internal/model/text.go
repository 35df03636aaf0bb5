package model

import (
	"strings"
	"unicode"
)

const (
	maxLabelBytes  = 200
	maxDetailBytes = 500
)

// CleanText makes an engine's text safe for a terminal or a label: valid
// UTF-8, printable, and cut after maxBytes.
func CleanText(text string, maxBytes int) string {
	var clean strings.Builder
	clean.Grow(min(len(text), maxBytes))
	for _, r := range text {
		if clean.Len() >= maxBytes {
			clean.WriteRune('…')
			break
		}
		if !unicode.IsPrint(r) {
			r = unicode.ReplacementChar
		}
		clean.WriteRune(r)
	}
	return clean.String()
}

// CleanLabel is CleanText at the length allowed in a label value.
func CleanLabel(text string) string { return CleanText(text, maxLabelBytes) }
