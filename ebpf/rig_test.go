package ebpf

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
)

type (
	transfers = ebpftest.Transfers
	counts    = map[string]uint64
)

// rig is a Reader and the processes that it is given.
type rig struct {
	*Reader
	t       testing.TB
	workers []model.Worker
}

func newRig(t testing.TB, options Options, processes ...*ebpftest.Process) *rig {
	tracer := New(options)
	t.Cleanup(tracer.Close)
	r := &rig{Reader: tracer.NewReader(), t: t}
	for _, p := range processes {
		r.workers = append(r.workers, p.Worker())
	}
	return r
}

// traced returns a stand-in that has its probes.
func traced(t testing.TB, options Options) (*ebpftest.Process, *rig) {
	t.Helper()
	p := ebpftest.Start(t, ebpftest.Options{})
	r := newRig(t, options, p)
	r.one()
	return p, r
}

func (r *rig) use(m method) *rig {
	r.tracer.method = func() (method, error) { return m, nil }
	return r
}

func (r *rig) all() []model.Trace {
	r.t.Helper()
	traces, failure := r.Read(r.t.Context(), r.workers)
	if failure != nil {
		r.t.Fatalf("%s: %s", failure.Reason, failure.Detail)
	}
	return traces
}

func (r *rig) one() model.Trace {
	r.t.Helper()
	traces := r.all()
	if len(traces) != 1 {
		r.t.Fatalf("got %d traces, want one", len(traces))
	}
	return traces[0]
}

func (r *rig) fails(reason model.Reason) string {
	r.t.Helper()
	traces, failure := r.Read(r.t.Context(), r.workers)
	if failure == nil || failure.Reason != reason {
		r.t.Fatalf("got %+v and %+v, want the reason %s", traces, failure, reason)
	}
	return failure.Detail
}

// flow returns what the transfers should add up to if they succeed.
func flow(x transfers) model.Flow {
	n, descriptors, adjacent := uint64(max(x.Count, 1)), uint64(max(x.Descriptors, 1)), uint64(max(x.Adjacent, 1))
	f := model.Flow{Agent: "peer", Operation: model.Read, Transfers: n, Descriptors: n * descriptors}
	if x.Peer != "" {
		f.Agent = x.Peer
	}
	if x.Operation != "" {
		f.Operation = x.Operation
	}
	if x.Size == 0 {
		x.Size = 4096
	}
	if x.Call == ebpftest.Create {
		adjacent = 1
	}
	f.Bytes, f.Merged = f.Descriptors*uint64(x.Size), n*((descriptors+adjacent-1)/adjacent)
	f.BySize[model.SizeClassOf(f.Bytes/n)] = model.SizeClass{Transfers: n, Bytes: f.Bytes}
	return f
}

// expect compares all but times.
func expect(t testing.TB, got model.Trace, dropped counts, flows ...model.Flow) {
	t.Helper()
	equal(t, "flows", got.Flows, flows)
	equal(t, "dropped", got.Dropped, dropped)
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(time.Duration(0)), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func eachMethod(t *testing.T, test func(*testing.T, method)) {
	for m, name := range slices.All([]string{multiLinks: "multi", perfEvents: "perf"}) {
		t.Run(name, func(t *testing.T) {
			ebpftest.NeedRoot(t)
			if best, err := bestMethod(); err == nil && best == perfEvents && method(m) == multiLinks {
				t.Skip("this kernel has no uprobe_multi that sees all threads")
			}
			test(t, method(m))
		})
	}
}
