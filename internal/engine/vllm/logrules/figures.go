package logrules

import (
	"math"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file judges vLLM's periodic line, which has the means of an interval's transfers.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/stats.py#L97

// interval is the figures of one line. One that the line lacks is NaN, and so meets no condition.
type interval struct {
	transfers, failed, expired, megabytes, speed, transferMillis, postMillis, descriptors float64
}

type namedFigure struct {
	name  string
	value *float64
}

func (i *interval) named() []namedFigure {
	return []namedFigure{
		{"Num successful transfers", &i.transfers}, {"Avg xfer time (ms)", &i.transferMillis}, {"Avg post time (ms)", &i.postMillis},
		{"Avg MB per transfer", &i.megabytes}, {"Throughput (MB/s)", &i.speed}, {"Avg number of descriptors", &i.descriptors},
		{"Num failed transfers", &i.failed}, {"Num KV expired reqs", &i.expired},
	}
}

func readInterval(message string) (i interval) {
	for _, f := range i.named() {
		// JSON may escape the slash.
		name, _, _ := strings.Cut(f.name, "/")
		*f.value = figure(message, name)
	}
	return i
}

// figure reads "name=1.5", or "'name': 1.5" under MultiConnector. The start of the name is enough.
func figure(message, name string) float64 {
	_, rest, _ := strings.Cut(message, name)
	rest = rest[strings.IndexAny(rest, ":=")+1:]
	value, err := strconv.ParseFloat(leadingNumber(strings.TrimPrefix(strings.TrimLeft(rest, " "), "np.float64(")), 64)
	if err != nil {
		return math.NaN()
	}
	return value
}

// knownFigures keeps the figures that are judged.
func knownFigures(rest string) string {
	var kept []string
	i := readInterval(rest)
	for _, f := range i.named() {
		if !math.IsNaN(*f.value) {
			kept = append(kept, f.name+"="+strconv.FormatFloat(*f.value, 'f', -1, 64))
		}
	}
	return strings.Join(kept, ", ")
}

// slow tells TCP from RDMA and NVLink. Small transfers are slow on any of them.
func (i interval) slow() bool {
	// A transfer's time runs until the engine next looks, which is up to one of its steps after the end.
	const largeMB, slowMBPerSecond, stepSeconds = 64, 1000, 0.05
	return i.megabytes >= largeMB && i.megabytes/i.speed-stepSeconds > i.megabytes/slowMBPerSecond
}

func (i interval) inflated() bool {
	return model.PostingHarms(i.descriptors, i.postMillis/1000, i.transferMillis/1000)
}

func (i interval) failing() bool {
	return i.failed > 0 && i.failed >= model.DefaultThresholds().FailedShare*(i.failed+i.transfers)
}

// empty is an interval with nothing but failures or expiries, as vLLM 0.15 to 0.30 prints it.
func (i interval) empty() bool { return i.transfers == 0 && !(i.failed > 0) }

func (i interval) healthy() bool {
	return !i.slow() && !i.inflated() && !i.failing() && !i.empty() && !(i.expired > 0)
}

// streak counts the transfers of an engine's last intervals that each showed a fault, since a few prove nothing.
type streak struct{ inflated, failed float64 }

// streaks has only the engines whose last interval showed a fault.
type streaks map[unwrap.Source]streak

// maxStreaks is far more than the engines of one log.
const maxStreaks = 1 << 10

// routineFigures spares the parsing of a healthy line, which an engine prints all day, unless it may end a streak.
func routineFigures(text string, known *rule.Memory) bool {
	return len(*rule.StateOf[streaks](known)) == 0 && readInterval(text).healthy()
}

func readFigures(m *rule.Match, f *rule.Failure, known *rule.Memory) rule.Verdict {
	// The detector of descriptors_inflated wants three rounds of the fewest requests that count.
	const rounds = 3
	enough, i := model.DefaultThresholds().MinRequests, readInterval(m.Line.Message)
	run := rule.StateOf[streaks](known).extend(m.Line.Source, i)
	switch {
	case run.failed >= enough:
		f.Kind, f.Cause, f.Aftermath, f.Times = transfer, undetermined, true, int(min(i.failed, math.MaxUint16))
	case run.inflated >= rounds*enough:
		f.Kind, f.Cause = model.TransportDegraded, catalogue.DescriptorsInflated
	case i.slow() && !i.inflated():
		f.Kind, f.Cause = model.TransportDegraded, catalogue.LowThroughput
	case i.expired > 0 && known.Pasted: // a running engine's are judged from its metrics
		f.Kind, f.Cause, f.Times = stranded, catalogue.LeaseExpired, int(min(i.expired, math.MaxUint16))
	case i.healthy():
		return rule.Noted
	default:
		return rule.Unjudged
	}
	return rule.Failed
}

// extend adds an interval to an engine's streak, or ends it.
func (s *streaks) extend(engine unwrap.Source, i interval) (run streak) {
	if *s == nil {
		*s = streaks{}
	}
	if i.inflated() {
		run.inflated = (*s)[engine].inflated + i.transfers
	}
	if i.failing() {
		run.failed = (*s)[engine].failed + i.failed
	}
	delete(*s, engine)
	if run != (streak{}) && len(*s) < maxStreaks {
		(*s)[engine] = run
	}
	return run
}
