package path

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// staging finds RDMA without GPUDirect. The transport library then copies each fragment between the GPU and a buffer
// on the host, and sends it as a message. The card carries every byte, so only the probes' samples show it.
type staging struct {
	// agreeing counts the comparisons in a row that saw it.
	agreeing int
	evidence string
}

// observe takes the samples of a comparison in which the path was known.
func (d *staging) observe(path model.Path, hits map[model.Transport]float64) {
	// A fragment is one copy and at most one send, while zero-copy makes no copies at all.
	const leastShare = 0.4
	copies := hits[model.TransportCUDACopy]
	all := copies + hits[model.TransportRDMA]
	switch {
	case path == model.PathRDMA && all < leastHits:
		// The probes have not sampled lately.
	case path != model.PathRDMA || copies < leastShare*all:
		*d = staging{}
	default:
		d.agreeing++
		d.evidence = fmt.Sprintf("Its KV takes RDMA, but %s of the probes' samples are copies between the GPU and host memory (cuda_copy): GPUDirect RDMA is not in use.", wording.Percent(copies/all))
	}
}

func (d *staging) verdict() model.Verdict {
	if d.agreeing < comparisonsToSettle {
		return model.Verdict{}
	}
	verdict := detector.Fault(catalogue.EmulatedDataPath, model.Warning, d.evidence)
	verdict.Circumstances = model.StagesOnHost
	return verdict
}
