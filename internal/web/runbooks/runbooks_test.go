package runbooks

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestRunbooksLeadOnlyToWhatExists(t *testing.T) {
	page := Markdown()
	anchors := markdownAnchors(page)
	for _, match := range regexp.MustCompile(`\]\(#([^)]+)\)`).FindAllStringSubmatch(page, -1) {
		if !slices.Contains(anchors, match[1]) {
			t.Errorf("no section has the anchor %s", match[1])
		}
	}
	declared := map[string]bool{}
	for _, m := range metrics.All() {
		declared[m.Name], declared[m.Name+"_count"] = true, m.Type == metrics.Histogram
	}
	for _, match := range regexp.MustCompile(`[^:](kvscope_\w+)|(\$[a-z]\w*)`).FindAllStringSubmatch(page, -1) {
		if !declared[match[1]] {
			t.Errorf("the runbooks name%s, which is no series", match[0])
		}
	}
}

// markdownAnchors are those that GitHub makes of the headings.
func markdownAnchors(page string) (anchors []string) {
	seen := map[string]int{}
	for _, match := range regexp.MustCompile(`(?m)^#+ (\w+)\n\n`).FindAllStringSubmatch(page, -1) {
		anchor := strings.ToLower(match[1])
		seen[anchor]++
		if seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func served(t *testing.T, node string) string {
	reply := httptest.NewRecorder()
	if err := Write(reply, httptest.NewRequest(http.MethodGet, "/runbooks", nil), node); err != nil {
		t.Fatal(err)
	}
	return reply.Body.String()
}

func TestPageHasTheManualsAnchorsAndOneForEveryCause(t *testing.T) {
	var anchors []string
	for _, match := range regexp.MustCompile(` id="([^"]+)"`).FindAllStringSubmatch(served(t, ""), -1) {
		anchors = append(anchors, match[1])
	}
	if diff := cmp.Diff(markdownAnchors(Markdown()), anchors); diff != "" {
		t.Errorf("anchors (-manual +page):\n%s", diff)
	}
	for _, entry := range catalogue.Entries {
		for _, cause := range entry.Causes {
			if !slices.Contains(anchors, string(cause.Cause)) || !slices.Contains(anchors, Anchor(entry.Kind, cause.Cause)) {
				t.Errorf("%s / %s has no anchor", entry.Kind, cause.Cause)
			}
		}
		if got := Anchor(entry.Kind, "from_the_config_file"); got != string(entry.Kind) {
			t.Errorf("an operator's own cause of %s leads to %s", entry.Kind, got)
		}
	}
}

func TestEveryRunbookHasCommandsThatOnlyRead(t *testing.T) {
	var all []string
	harmful := regexp.MustCompile(`(?m)^[^#]*\b(delete|undo|cordon)\b`)
	for _, s := range sections("gpu-7") {
		if s.Level != 2 && !strings.Contains(s.Commands, "kubectl ") || harmful.MatchString(s.Commands) {
			t.Errorf("%s has the commands %q", s.Title, s.Commands)
		}
		all = append(all, s.Commands)
	}
	if output, err := exec.CommandContext(t.Context(), testenv.Program(t, "sh"), "-n", "-c", lines(all...)).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func TestOnlyAPlainNameOfTheNodeGoesIntoCommands(t *testing.T) {
	for node, want := range map[string]string{"gpu-7.example": "NODE=gpu-7.example ", "$(reboot)": "NODE=my-node ", "": "NODE=my-node "} {
		if !strings.Contains(served(t, node), want) {
			t.Errorf("on %q the page lacks %q", node, want)
		}
	}
}
