package ebpf

import (
	"errors"
	"fmt"
	"slices"
	"time"

	cilium "github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/kvscope/kvscope/internal/proc"
)

// session is the programs, maps and probes of one process.
type session struct {
	tracer *Tracer
	method method
	// pid is in kvscope's namespace.
	pid    int
	since  time.Time
	loaded *cilium.Collection

	objects       []*object
	links         []link.Link
	otherBackends []string
	sampler       sampler
	// flowCount is how full the table of flows was at the last reading.
	flowCount int
}

func newSession(tracer *Tracer, pid int) (*session, error) {
	method, err := tracer.method()
	if err != nil {
		return nil, err
	}
	loaded, err := load(method, tracer.options.ReturnProbes)
	if rejected, ok := errors.AsType[*cilium.VerifierError](err); ok && len(rejected.Log) > 0 {
		// The verifier says EACCES too, but no capability would help.
		return nil, fmt.Errorf("this kernel rejects the probes: %s", rejected.Error())
	} else if err != nil {
		return nil, failed(err, "load eBPF programs", grantBPF)
	}
	return &session{tracer: tracer, method: method, pid: pid, since: time.Now(), loaded: loaded}, nil
}

func load(m method, returnProbes bool) (*cilium.Collection, error) {
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	for _, p := range transferProbes {
		if p.optional && !returnProbes {
			delete(spec.Programs, p.program)
		}
	}
	if m == multiLinks {
		for _, program := range spec.Programs {
			program.AttachType = cilium.AttachTraceUprobeMulti
		}
	}
	if returnProbes {
		if err := spec.Variables[bpfVarReturnProbes].Set(uint32(1)); err != nil {
			return nil, err
		}
	}
	// Peers that find the table full are counted under the empty name, so its two flows are made first.
	spec.Maps[bpfMapFlows].Contents = []cilium.MapKV{
		{Key: bpfFlowKey{}, Value: bpfFlow{}},
		{Key: bpfFlowKey{Write: 1}, Value: bpfFlow{}},
	}
	return cilium.NewCollection(spec)
}

// add takes over the objects, and probes them.
func (s *session) add(objects []*object) error {
	s.objects = append(s.objects, objects...)
	for _, p := range transferProbes {
		if p.optional && !s.tracer.options.ReturnProbes {
			continue
		}
		links, err := s.attach(p, objects)
		s.links = append(s.links, links...)
		if err != nil {
			return err
		}
	}
	return nil
}

// attach returns the links that it made even if it fails.
func (s *session) attach(p probe, objects []*object) ([]link.Link, error) {
	var all []link.Link
	for _, o := range objects {
		if offsets := o.sites(p); len(offsets) > 0 {
			links, err := s.method.attach(s.loaded.Programs[p.program], proc.PathOf(o.file), offsets, s.pid, p.onReturn)
			all = append(all, links...)
			if err != nil {
				return all, err
			}
		}
	}
	return all, nil
}

// stillIn reports whether the NIXL that is probed is still loaded. After an exec it is not.
func (s *session) stillIn(mapped []library) bool {
	return slices.ContainsFunc(s.objects, func(o *object) bool {
		return o.kind == coreLibrary && slices.ContainsFunc(mapped, func(l library) bool { return l.File == o.File })
	})
}

func (s *session) close() {
	s.sampler.stop()
	detach(s.links)
	s.loaded.Close()
	closeObjects(s.objects)
}
