package wording

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestFiguresArePutIntoWords(t *testing.T) {
	for want, got := range map[string]string{
		"1,234,568":               Number(1234567.8),
		"0":                       Number(-3),
		"999":                     Short(999.4),
		"1k":                      Short(999.6),
		"6.85M":                   Short(6.851e6),
		"1 request":               Count(1.2, "request"),
		"1,000 engines":           Count(1000, "engine"),
		"0%":                      Percent(0),
		"under 1%":                Percent(0.005),
		"over 99%":                Percent(0.996),
		"100%":                    Percent(1),
		"9 s":                     Duration(8600 * time.Millisecond),
		"3 minutes":               Duration(3 * time.Minute),
		"48 hours":                Duration(48 * time.Hour),
		"1970-01-01 00:01:00 UTC": Clock(time.Unix(60, 0).In(time.FixedZone("CET", 3600))),
		"a, b, c":                 Some(strings.Fields("a b c")),
		"a, b and 2 more":         Some(strings.Fields("a b c d")),
		"[[b B] [a]]":             fmt.Sprint(GroupBy(strings.Fields("b a B"), strings.ToLower)),
		"[b a]":                   fmt.Sprint(Distinct(strings.Fields("b a B"), strings.ToLower)),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
