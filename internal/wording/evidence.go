package wording

import (
	"fmt"
	"strings"
)

// Requests words a number of requests.
func Requests(n float64) string { return Count(n, "request") }

// About words an estimated share. "Under 1%" needs no such word.
func About(share float64) string {
	percent := Percent(share)
	if strings.Contains(percent, " ") {
		return percent
	}
	return "about " + percent
}

// Times words how often something happened.
func Times(n int) string {
	if n == 1 {
		return "once"
	}
	return Number(float64(n)) + " times"
}

// Latency words a span in seconds, which may be well under one.
func Latency(seconds float64) string {
	switch {
	case seconds < 0.01:
		return fmt.Sprintf("%.1f ms", 1000*seconds)
	case seconds < 10:
		return Number(1000*seconds) + " ms"
	default:
		return Number(seconds) + " s"
	}
}

// Bytes words a size in kB or MB.
func Bytes(bytes float64) string {
	if bytes < 10e6 {
		return Number(bytes/1e3) + " kB"
	}
	return Number(bytes/1e6) + " MB"
}
