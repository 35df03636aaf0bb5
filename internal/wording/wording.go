// Package wording puts numbers, times and lists into words, the same way wherever a person reads them.
// It does no I/O, and reads no clock.
package wording

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Number rounds, and groups thousands.
func Number(n float64) string {
	digits := strconv.FormatFloat(math.Round(max(0, n)), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Short gives three digits at most, as in 6.85k.
func Short(n float64) string {
	for _, unit := range []string{"", "k", "M", "G"} {
		if n < 999.5 {
			return fmt.Sprintf("%.3g%s", n, unit)
		}
		n /= 1000
	}
	return fmt.Sprintf("%.3gT", n)
}

// Count gives a number of things, whose plural ends in s.
func Count[N int | float64](n N, noun string) string {
	number := Number(float64(n))
	if number != "1" {
		noun += "s"
	}
	return number + " " + noun
}

// Percent rounds a share, but never to none or to all.
func Percent(share float64) string {
	switch {
	case share > 0 && share <= 0.005:
		return "under 1%"
	case share < 1 && share >= 0.995:
		return "over 99%"
	default:
		return fmt.Sprintf("%.0f%%", 100*share)
	}
}

// Clock gives a time to the second, in UTC.
func Clock(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// Duration uses the one unit that suits.
func Duration(d time.Duration) string {
	switch {
	case d < 3*time.Minute:
		return Number(d.Seconds()) + " s"
	case d < 3*time.Hour:
		return Number(d.Minutes()) + " minutes"
	default:
		return Number(d.Hours()) + " hours"
	}
}

// Some names the first few.
func Some(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}
