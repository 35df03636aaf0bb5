package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/metrics"
)

func TestRunbooksLeadOnlyToWhatExists(t *testing.T) {
	page := runbooks()
	for _, match := range regexp.MustCompile(`\]\(#(\w+)\)`).FindAllStringSubmatch(page, -1) {
		if count := strings.Count(strings.ToLower(page), "# "+match[1]+"\n"); count != 1 {
			t.Errorf("%d sections are headed %s", count, match[1])
		}
	}
	declared := map[string]bool{}
	for _, m := range metrics.All() {
		declared[m.Name], declared[m.Name+"_count"] = true, m.Type == metrics.Histogram
	}
	for _, match := range regexp.MustCompile(`[^:](kvscope_\w+)|(\$\w+)`).FindAllStringSubmatch(page, -1) {
		if !declared[match[1]] {
			t.Errorf("the runbooks name%s, which is no series", match[0])
		}
	}
}
