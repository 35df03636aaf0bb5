package detect

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/wording"
)

// This file has the phrases that only evidence needs.

func requests(n float64) string { return wording.Count(n, "request") }

func transfers(n float64) string { return wording.Count(n, "transfer") }

// about words an estimated share. "Under 1%" needs no such word.
func about(share float64) string {
	percent := wording.Percent(share)
	if strings.Contains(percent, " ") {
		return percent
	}
	return "about " + percent
}

func since(span *traffic) string {
	if span.inherited {
		return "since the engine started"
	}
	return "since " + wording.Clock(span.from)
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return wording.Number(float64(n)) + " times"
}

// moment words a span in seconds, which may be well under one.
func moment(s float64) string {
	switch {
	case s < 0.01:
		return fmt.Sprintf("%.1f ms", 1000*s)
	case s < 10:
		return wording.Number(1000*s) + " ms"
	default:
		return wording.Number(s) + " s"
	}
}

func size(bytes float64) string {
	if bytes < 10e6 {
		return wording.Number(bytes/1e3) + " kB"
	}
	return wording.Number(bytes/1e6) + " MB"
}
