package unwrap

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
)

// csvRow begins with a time. A digit after the comma would be Python's milliseconds.
var csvRow = regexp.MustCompile(`^"?\d{4}-\d\d-\d\d[T ]` + ClockPattern + `[^\s",]*"?,\D`)

// parseCSV returns the message in a row that a log viewer exported, which is its longest field.
func parseCSV(text string) (message string, ok bool) {
	if !csvRow.MatchString(text) {
		return "", false
	}
	row := csv.NewReader(strings.NewReader(text))
	row.LazyQuotes = true
	fields, err := row.Read()
	if err != nil || len(fields) < 2 {
		return "", false
	}
	return slices.MaxFunc(fields[1:], func(a, b string) int { return len(a) - len(b) }), true
}
