package realpair

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// exporter is kvscope with no flag but its address.
type exporter struct {
	testing.TB
	router
	url  string
	stop func()
}

// watch returns once kvscope reads and traces both engines.
func watch(t testing.TB, binary string, r router) exporter {
	address := testenv.FreeAddress(t)
	e := exporter{t, r, "http://" + address, testenv.Start(t, binary, "--web.listen-address="+address)}
	testenv.Eventually(t, "kvscope to read and trace both engines, which takes root", func() bool {
		page := e.page()
		for _, engine := range []string{r.prefill, r.decode} {
			for _, source := range []string{model.SourceVLLM, model.SourceConnector, model.SourceLogs, model.SourceTrace} {
				if sum(page, "kvscope_source_up", label(engine), `source="`+source+`"`) != 1 {
					return false
				}
			}
		}
		return true
	})
	return e
}

// in reports to a subtest.
func (e exporter) in(t testing.TB) exporter {
	e.TB = t
	return e
}

func (e exporter) hashesMatch() bool {
	return len(slices.Compact(regexp.MustCompile(`compat_hash="\w+"`).FindAllString(e.page(), -1))) == 1
}

func (e exporter) page() string { return get(e, e.url+"/metrics") }

// label matches the engine that discovery names after the port in its URL.
func label(url string) string { return url[strings.LastIndex(url, ":"):] + `"` }

// findings returns those of warning or above, each as "role kind/cause".
func (e exporter) findings() (all []string) {
	var reply struct{ Findings []model.Finding }
	if err := json.Unmarshal([]byte(get(e, e.url+"/api/v1/findings")), &reply); err != nil {
		e.Fatal(err)
	}
	for _, f := range reply.Findings {
		if role := "decode"; f.Severity != model.Info {
			if label(f.Engine) == label(e.prefill) {
				role = "prefill"
			}
			all = append(all, fmt.Sprintf("%s %s/%s", role, f.Kind, f.Cause))
		}
	}
	return all
}

// values returns those of a metric's series that have all the parts.
func values(page, name string, parts ...string) (found []float64) {
lines:
	for line := range strings.Lines(page) {
		for _, part := range parts {
			if !strings.Contains(line, part) {
				continue lines
			}
		}
		if fields := strings.Fields(line); strings.HasPrefix(line, name+"{") {
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			found = append(found, value)
		}
	}
	return found
}

func sum(page, name string, parts ...string) (total float64) {
	for _, value := range values(page, name, parts...) {
		total += value
	}
	return total
}
