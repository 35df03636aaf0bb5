package statuspage

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// mark is a moment that a chart draws a line at.
type mark struct {
	at time.Time
	// class is the line's in the style sheet.
	class, text string
}

// marksOf returns where each engine's findings began and ended. One that goes on is marked at its other end too.
func marksOf(entries []entry) map[string][]mark {
	marks := map[string][]mark{}
	for _, e := range entries {
		for _, c := range e.Faults {
			if c.Lead.Severity == model.Info {
				continue
			}
			for _, f := range append([]findingView{c.Lead}, c.Others...) {
				marks[f.Engine] = append(marks[f.Engine], mark{f.RaisedAt, "began", string(f.Kind) + " began"})
				if f.ClearedAt != nil && !f.EngineLeft {
					marks[f.Engine] = append(marks[f.Engine], mark{*f.ClearedAt, "ended", string(f.Kind) + " cleared"})
				}
			}
			for _, name := range c.OtherEnd.Engines {
				marks[name] = append(marks[name], mark{c.Lead.RaisedAt, "began", fmt.Sprintf("%s began on %s", c.Lead.Kind, c.Lead.Engine)})
			}
		}
	}
	return marks
}
