package soak

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// fault is a way to break an engine, and the finding that it must give.
type fault struct {
	order order
	role  model.Role
	kind  model.Kind
	cause model.Cause
}

var (
	hashesDiffer  = fault{failHandshakes, model.RoleDecode, model.HandshakeFailed, catalogue.CompatHashMismatch}
	deviceMissing = fault{loseDevice, model.RolePrefill, model.Misconfigured, catalogue.UCXDeviceUnavailable}

	faults = []fault{
		{dropParameters, model.RoleDecode, model.TransferStopped, model.Undetermined},
		{failTransfers, model.RoleDecode, model.TransferFailed, model.Undetermined},
		{hangTransfers, model.RoleDecode, model.TransferFailed, catalogue.TransferHung},
		hashesDiffer,
		{strandRequests, model.RolePrefill, model.BlocksStranded, catalogue.ExpiryBlocked},
		{dropSideChannel, model.RolePrefill, model.HandshakeFailed, catalogue.SideChannelListenerDied},
		deviceMissing,
	}
)

func (s *soak) accountsFor(engine string, kind model.Kind) bool {
	open, _ := s.openFaults.Load(engine)
	kinds, _ := open.([]model.Kind)
	return slices.Contains(kinds, kind)
}

func (e *engine) anyFault() fault {
	fitting := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.role != e.Role })
	return fitting[e.random.IntN(len(fitting))]
}

// loggedFault is one that only the engine's log shows.
func (e *engine) loggedFault() fault {
	if e.Role == model.RoleDecode {
		return hashesDiffer
	}
	return deviceMissing
}

func (e *engine) inject(f fault) {
	e.openFaults.Store(e.name, []model.Kind{f.kind})
	e.tell(f.order)
	e.count("fault: " + string(f.order))
}

func (e *engine) awaitFinding(f fault) {
	e.t.Helper()
	e.await(fmt.Sprint("to have ", f.kind, "/", f.cause), func(r *round) bool {
		return r.has(e.name, f.kind) && slices.ContainsFunc(r.Findings, func(got finding) bool { return got.Engine == e.name && got.Cause == f.cause })
	})
	series := fmt.Sprintf("kvscope_finding{cause=%q,engine=%q,kind=%q", f.cause, e.name, f.kind)
	e.eventually(e.t, series, func() bool {
		page, _ := get("/metrics")
		return strings.Contains(page, series)
	})
}

// mend ends a fault, and waits for its finding to clear.
func (e *engine) mend(f fault) {
	e.t.Helper()
	e.awaitRounds(e.t, 2)
	e.await(fmt.Sprint("to keep its ", f.kind), func(r *round) bool { return r.has(e.name, f.kind) })
	if f == deviceMissing { // it lasts as long as the process
		e.restartUnseen()
	} else {
		e.tell(mend)
	}
	e.awaitQuiet()
	e.awaitClear(f)
}

func (e *engine) awaitClear(f fault) {
	e.t.Helper()
	e.await(fmt.Sprint("to be rid of ", f.kind), func(r *round) bool { return !r.has(e.name, f.kind) })
	e.openFaults.Delete(e.name)
	e.count("finding raised and cleared")
}

func (e *engine) suffer(f fault) {
	e.t.Helper()
	e.inject(f)
	e.awaitFinding(f)
	e.mend(f)
}
