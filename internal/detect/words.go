package detect

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// This file words the numbers in evidence.

// number rounds, and groups thousands.
func number(n float64) string {
	digits := strconv.FormatFloat(math.Round(max(0, n)), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func requests(n float64) string {
	if math.Round(n) == 1 {
		return "1 request"
	}
	return number(n) + " requests"
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func since(span *traffic) string {
	if span.inherited {
		return "since the engine started"
	}
	return "since " + clock(span.from)
}

// duration words a duration in the one unit that suits it.
func duration(d time.Duration) string {
	switch {
	case d < 3*time.Minute:
		return number(d.Seconds()) + " s"
	case d < 3*time.Hour:
		return number(d.Minutes()) + " minutes"
	default:
		return number(d.Hours()) + " hours"
	}
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return number(float64(n)) + " times"
}

// moment words a span in seconds, which may be well under one.
func moment(s float64) string {
	switch {
	case s < 0.01:
		return fmt.Sprintf("%.1f ms", 1000*s)
	case s < 10:
		return number(1000*s) + " ms"
	default:
		return number(s) + " s"
	}
}

func size(bytes float64) string {
	if bytes < 10e6 {
		return number(bytes/1e3) + " kB"
	}
	return number(bytes/1e6) + " MB"
}
