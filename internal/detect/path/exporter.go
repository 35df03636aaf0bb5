package path

import (
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// exporterRates sets KV against dcgm-exporter's rates, which show a transfer only after the next
// refresh, and for NVLink often only as a sum of both directions. So it gives a bound: all that
// the link has lately carried, over the KV that is old enough to be in it.
type exporterRates struct{ rounds []exporterRound }

type exporterRound struct {
	at    time.Time
	kv    float64
	bytes map[model.Path]float64
}

const (
	// A refresh brings the mean of one interval, and the page shows that for the next.
	// DCGM's own sampling may be a further interval behind.
	lateBy     = 3 * model.ExporterRefresh
	lateWindow = 5 * time.Minute
)

func (l *exporterRates) observe(gpus []model.GPU, kv float64, transmit bool, now time.Time) {
	if len(gpus) == 0 || slices.ContainsFunc(gpus, func(gpu model.GPU) bool { return gpu.Source != model.SourceDCGMExporter }) {
		l.rounds = nil
		return
	}
	var elapsed float64
	if len(l.rounds) > 0 {
		elapsed = now.Sub(l.rounds[len(l.rounds)-1].at).Seconds()
	} else {
		kv = 0 // the time in which it moved is not known
	}
	round := exporterRound{at: now, kv: kv, bytes: map[model.Path]float64{model.PathNVLink: 0, model.PathPCIe: 0}}
	for _, gpu := range gpus {
		for path, traffic := range map[model.Path]model.Traffic{model.PathNVLink: gpu.NVLink, model.PathPCIe: gpu.PCIe} {
			_, allSoFar := round.bytes[path]
			if rate := rateAtMost(traffic, transmit); rate != nil && allSoFar {
				round.bytes[path] += *rate * elapsed
			} else {
				delete(round.bytes, path)
			}
		}
	}
	l.rounds = append(slices.DeleteFunc(l.rounds, func(r exporterRound) bool { return now.Sub(r.at) > lateWindow }), round)
}

func rateAtMost(traffic model.Traffic, transmit bool) *float64 {
	switch {
	case traffic.CombinedRate != nil:
		return traffic.CombinedRate
	case transmit:
		return traffic.TransmitRate
	default:
		return traffic.ReceiveRate
	}
}

// bound is the most that a link has carried for a byte of KV, if its rate was known throughout.
func (l *exporterRates) bound(path model.Path) (share float64, known bool) {
	var kv, bytes float64
	for _, round := range l.rounds {
		carried, read := round.bytes[path]
		if !read {
			return 0, false
		}
		bytes += carried
		if l.rounds[len(l.rounds)-1].at.Sub(round.at) >= lateBy {
			kv += round.kv
		}
	}
	if kv == 0 {
		return 0, false
	}
	return bytes / kv, true
}
