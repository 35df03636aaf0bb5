package vllm

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file reads the JSON that vLLM takes, which is more than the standard allows.

var stringOrOddNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\bInfinity\b|\bNaN\b|\b\d+(?:\.\d+)?[kKmMgGtT]\b`)

// standardJSON rewrites numbers such as 80G, 1.5k and NaN.
func standardJSON(text string) string {
	if json.Valid([]byte(text)) {
		return text
	}
	return stringOrOddNumber.ReplaceAllStringFunc(text, func(found string) string {
		if found[0] == '"' {
			return found
		}
		digits, suffix := found[:len(found)-1], found[len(found)-1:]
		n, err := strconv.ParseFloat(digits, 64)
		if err != nil {
			return "null"
		}
		base, power := 1000.0, strings.Index("kmgt", suffix)
		if power < 0 {
			base, power = 1024, strings.Index("KMGT", suffix)
		}
		return jsonText(math.Trunc(n * math.Pow(base, float64(power+1))))
	})
}

func jsonText(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		return invalid
	}
	return string(text)
}

// boolean is a field that vLLM declares as one, and so also takes as a word.
type boolean bool

func (b *boolean) UnmarshalJSON(text []byte) error {
	*b = boolean(slices.Contains([]string{"true", "t", "yes", "y", "on", "1", "1.0"}, strings.ToLower(strings.Trim(string(text), `"`))))
	return nil
}
