package launch

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var stringOrOddNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\bInfinity\b|\bNaN\b|\b\d+(?:\.\d+)?[kKmMgGtT]\b`)

// standardJSON rewrites the numbers that an engine takes and the standard does not: Python's NaN and Infinity, and sizes such as 80G and 1.5k.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/engine/arg_utils.py#L272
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
