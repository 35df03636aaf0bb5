package detect_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

// quoted matches the request ids of these tests, and any log line.
var quoted = regexp.MustCompile(`\b(simulated|queued|lost|stuck|cancelled)-\d|cmpl-|From its log: [^\[]`)

// wantIDsMarked checks that evidence quotes nothing without model.Quote.
func wantIDsMarked(t *testing.T, finding *model.Finding) {
	t.Helper()
	public := finding.Unquoted
	if public == nil {
		public = finding.Evidence
	}
	if text := strings.Join(public, " "); quoted.MatchString(text) {
		t.Errorf("every client would see %q in: %s", quoted.FindString(text), text)
	}
}
