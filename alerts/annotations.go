package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// findingAnnotations look up the engines and the cause as the alert is
// evaluated, since neither is among its labels.
func findingAnnotations(entry model.KindEntry) map[string]string {
	top := func(count int, label, matchers string) string {
		return fmt.Sprintf("printf `topk(%d, count by (%s) (%s{kind=%q, severity!=%q, %scluster=%%q, pool=%%q}))` $labels.cluster $labels.pool | query",
			count, label, metrics.Finding, entry.Kind, model.Info, matchers)
	}
	lines := []string{
		fmt.Sprintf("{{ with %s -}}", top(5, "engine", "")),
		`Seen on{{ range sortByLabel "engine" . }} {{ .Labels.engine }}{{ end }}{{ if gt $value 5.0 }}, of {{ $value }} engines{{ end }}.`,
	}
	var undetermined string
	var named []string
	for _, cause := range entry.Causes {
		if cause.Cause == model.Undetermined {
			undetermined = "Next: " + cause.Remedy
			continue
		}
		named = append(named, fmt.Sprintf("{{ if eq .Labels.cause %q -}}", cause.Cause),
			fmt.Sprintf("Cause: %s (%s).", cause.Meaning, cause.Cause), "Next: "+cause.Remedy, "{{ end -}}")
	}
	if len(named) == 0 {
		lines = append(lines, undetermined)
	} else {
		// Any named cause leads, however many engines cannot tell.
		lines = append(lines, fmt.Sprintf("{{ range %s -}}", top(1, "cause", fmt.Sprintf("cause!=%q, ", model.Undetermined))))
		lines = append(append(lines, named...), "{{ else -}}", undetermined, "{{ end -}}")
	}
	lines = append(lines,
		"The evidence is at /api/v1/findings of the kvscope on the engine's node.",
		"{{- else -}}",
		"No engine shows the fault now, but its end is not confirmed: an engine or kvscope may be restarting.",
		"{{- end }}")

	return map[string]string{"summary": "Pool {{ $labels.pool }}: " + entry.Meaning + ".", "description": strings.Join(lines, "\n")}
}
