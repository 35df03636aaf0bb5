package logs

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// argumentsMark begins the line in which vLLM prints all its arguments, keys too.
const argumentsMark = "non-default args:"

var (
	secretHints = []string{"key", "token", "secret", "passw", "bearer"}
	// namedSecret leaves alone what is only like one: num_tokens=, rkey=, KeyError:.
	namedSecret = regexp.MustCompile(`(?i)((?:(?:api|access|account|private)[-_]?key(?:[-_]?id)?|secret(?:[-_]?key)?|passw(?:or)?d|token)` +
		`(?:\\?['"])? ?[:=] ?|--[\w-]*(?:key|token) |bearer )('[^']*'|"[^"]*"|\[[^\]]*\]|\\?['"]?[^\s'",})]+)`)
)

// withoutSecrets runs before any rule, since an exception may quote a setting, and an operator's pattern may match any line.
func withoutSecrets(message string) string {
	if at := strings.Index(message, argumentsMark); at >= 0 {
		message = message[:at+len(argumentsMark)]
	}
	message = model.WithoutCredentials(message)
	lower := strings.ToLower(message)
	if !slices.ContainsFunc(secretHints, func(hint string) bool { return strings.Contains(lower, hint) }) {
		return message
	}
	return namedSecret.ReplaceAllStringFunc(message, func(found string) string {
		name := namedSecret.FindStringSubmatch(found)[1]
		// The quotes stay, since they tell a client's text from the engine's.
		return name + betweenQuotes.ReplaceAllString(found[len(name):], "…")
	})
}

var betweenQuotes = regexp.MustCompile("[^'\"`\\\\\\[\\]]+")
