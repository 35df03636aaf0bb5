package alertstest

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// mutes gives an engine the series of a mute for some kinds and a cause, or for every cause if that is empty, and lowers the findings that it covers.
func mutes(cause model.Cause, kinds ...model.Kind) func(*Engine) {
	causes := []model.Cause{cause}
	if cause == "" {
		causes = []model.Cause{model.Undetermined, catalogue.ParamsNotIssued, catalogue.ParamsNotForwarded}
	}
	return func(e *Engine) {
		for _, kind := range kinds {
			for _, cause := range causes {
				e.Mutes = append(e.Mutes, string(kind)+"/"+string(cause))
			}
		}
		for i, finding := range e.Findings {
			muted := finding[:strings.LastIndex(finding, "/")]
			if slices.Contains(e.Mutes, muted) {
				e.Findings[i] = muted + "/info"
			}
		}
	}
}

// mutedStop has two decodes lose every hand-over to params_not_issued from minute 2. From another minute, so many of them have the mute.
func mutedStop(name string, mute func(*Engine), decodes int, from float64, fires ...Firing) scenario {
	return scenario{name: name, minutes: 12, fires: fires, fleet: func(m float64) []Engine {
		p, d := pool(1, 2)
		if m >= 2 {
			each(d, goesWithout(m-2))
		}
		if m >= from {
			each(d[:decodes], mute)
		}
		return slices.Concat(p, d)
	}}
}

var stopPages = Firing{Alert: "KVTransferStopped", By: 3, Until: 12}

// muteScenarios have verdicts, which come from no finding that could carry a mute.
var muteScenarios = []scenario{
	mutedStop("a stop is silent where every decode mutes its kind", mutes("", model.TransferStopped), 2, 0),
	mutedStop("a stop is silent where every decode mutes its cause", mutes(catalogue.ParamsNotIssued, model.TransferStopped, model.TransferPartial), 2, 0),
	mutedStop("a stop pages where another cause is muted", mutes(catalogue.ParamsNotForwarded, model.TransferStopped, model.TransferPartial), 2, 0, stopPages),
	mutedStop("a stop pages where only partial losses are muted", mutes("", model.TransferPartial), 2, 0, stopPages),
	mutedStop("a stop pages where one decode of two mutes it", mutes("", model.TransferStopped, model.TransferPartial), 1, 0, stopPages),
	mutedStop("a mute ends a proved page", mutes("", model.TransferStopped), 2, 8, Firing{Alert: "KVTransferStopped", By: 3, Until: 7.5, Over: 8}),
	{
		name: "a muted loss of half does not come back as another ticket", minutes: 20,
		fleet: func(float64) []Engine {
			p, d := pool(1, 2)
			return slices.Concat(p, each(d, recomputes(0.5), mutes("", model.TransferPartial)))
		},
	},
	{
		name: "a mute ends a suspicion's page", minutes: 12,
		fleet: func(m float64) []Engine {
			p, d := bypassed(m - 1)
			if m >= 9 {
				each(d, mutes("", model.TransferStopped))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 6.5, Until: 8.5, Over: 9}},
	},
}
