package classify

import (
	"regexp"
	"strings"
)

// The engines of a data-parallel server share its log, and one can fail alone.
var (
	// Before vLLM 0.10.2 the title is EngineCore_<n>.
	rankedTitle    = regexp.MustCompile(`(?:_DP|^EngineCore_)(\d{1,4})(?:[_ ]|$)`)
	rankedEngineID = regexp.MustCompile(`_dp(\d{1,4})$`)
)

// rankIn returns the data-parallel rank in a name, or nothing.
func rankIn(form *regexp.Regexp, name string) string {
	if found := form.FindStringSubmatch(name); found != nil {
		return strings.Clone(found[1])
	}
	return ""
}

// agree reports whether two things, either of which may be unknown, can be the same.
func agree(a, b string) bool { return a == b || a == "" || b == "" }
