//go:build cgo

package dcgm

import (
	"maps"
	"slices"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// session is one connection's watches. Any of its methods may hang.
type session struct {
	interval time.Duration
	// began is before the first watch, and watched after the last.
	began, watched time.Time
	devices        []*device
	fields         []dcgm.Short
	// These are nil where the watch was refused.
	xidField, pidField *dcgm.FieldHandle
	xids               map[string]*xidLog
}

// device is one GPU of a session.
type device struct {
	id uint
	// group holds this GPU alone, since one GPU's error ends a request for the history of a group.
	group  dcgm.GroupHandle
	links  []dcgm.GroupEntityPair
	last   model.GPU
	errors gpulib.ErrorTotals[dcgm.Short]
}

type reading struct {
	gpus []model.GPU
	// withoutStates gives DCGM's id, by index in gpus, of those whose links must be asked about.
	withoutStates map[int]uint
	// outdated is set if the session must be replaced.
	outdated *model.Failure
}

func newSession(options Options, xids map[string]*xidLog) (*session, *model.Failure) {
	s := &session{interval: options.Interval, began: time.Now(), xids: xids}
	ids, err := dcgm.GetSupportedDevices()
	if err == nil && len(ids) == 0 {
		return nil, model.Failf(model.ReasonNoDriver, "DCGM sees no GPU")
	}
	if err == nil {
		err = s.watch(ids, options.Profiling)
	}
	if err != nil {
		return nil, model.Failf(model.ReasonUnreachable, "DCGM: %v", err)
	}
	s.watched = time.Now()
	return s, nil
}

func (s *session) watch(ids []uint, profiling bool) error {
	all, err := groupOf(ids...)
	if err != nil {
		return err
	}
	for _, id := range ids {
		own, err := groupOf(id)
		if err != nil {
			return err
		}
		s.devices = append(s.devices, &device{id: id, group: own})
	}
	s.fields = known(slices.Concat(identityFields, deviceFields, slices.Concat(slices.Collect(maps.Values(errorFields))...)))
	// Before 4.5.3 these bytes are link 0's alone. The nearest sign of a later host engine is a field of 4.6.
	if knows(dcgm.DCGM_FI_DEV_NVLINK_TX_THROUGHPUT_PER_LINK) {
		s.fields = append(s.fields, nvlinkByteFields...)
	}
	if _, err := watch(all, s.interval, s.fields...); err != nil {
		return err
	}

	// What follows may be refused, and is then missing.
	if handle, err := watch(all, s.interval, dcgm.DCGM_FI_DEV_XID_ERROR); err == nil {
		s.xidField = &handle
	}
	if handle, err := watch(all, s.interval, computePIDs); err == nil {
		s.pidField = &handle
	}
	s.watchLinks()
	if profiling {
		for _, fields := range profilingFields {
			if _, err := watch(all, s.interval, fields...); err == nil {
				s.fields = append(s.fields, fields...)
			}
		}
	}
	return nil
}

func (s *session) read() reading {
	active, err := dcgm.GetSupportedDevices()
	if err != nil {
		return reading{outdated: model.Failf(model.ReasonUnreachable, "DCGM: %v", err)}
	}
	read := reading{withoutStates: map[int]uint{}}
	for _, d := range s.devices {
		gpu := gpulib.Failed(d.last, model.Failf(model.ReasonUnreachable, "DCGM has lost it"))
		if i := slices.Index(active, d.id); i >= 0 {
			active = slices.Delete(active, i, i+1)
			gpu = s.readGPU(d)
		}
		if gpu.UUID == "" {
			continue
		}
		gpu.XIDs = s.readXIDs(d, gpu.UUID)
		if gpu.Failure == nil && gpu.Links == nil {
			read.withoutStates[len(read.gpus)] = d.id
		}
		d.last, read.gpus = gpu, append(read.gpus, gpu)
	}
	if len(active) > 0 {
		read.outdated = model.Failf(model.ReasonStarting, "DCGM has a new GPU, and is being joined again")
	}
	return read
}
