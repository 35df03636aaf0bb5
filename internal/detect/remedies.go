package detect

import (
	"cmp"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// circumstances are what the engine's log and settings show that changes a remedy.
func (e *engine) circumstances() model.Circumstances {
	known, setup := e.journal.totals.Facts.Circumstances, e.setup()
	if setup.Libfabric {
		known |= model.UsesLibfabric
	}
	if setup.Libfabric && setup.UCX {
		known |= model.UsesUCX
	}
	if e.multiNodeGPU() != "" && setup.UCX && setup.AllArguments && !setup.MultiNodeNVLink {
		known |= model.LacksFabricMemory
	}
	return known
}

// withFittedRemedy leaves a verdict that has a remedy of its own as it is.
func (e *engine) withFittedRemedy(verdict model.Verdict) model.Verdict {
	if verdict.Judgement == model.Faulty {
		verdict.Remedy = cmp.Or(verdict.Remedy, catalogue.RemedyUnder(e.circumstances(), verdict.Kind, verdict.Cause))
	}
	return verdict
}
