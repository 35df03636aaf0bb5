package ebpf

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
)

// A probe that is not hit costs nothing, so a window can wait this long for a rare transfer.
const longestWindow = 10 * time.Second

// sampler runs the windows in which UCX's transports are probed. They are hit
// for every descriptor, or more often, which is too costly to leave on.
type sampler struct {
	running sync.WaitGroup
	cancel  context.CancelFunc
	// posts is the count of transfers when the last window began.
	posts uint64

	mutex sync.Mutex
	open  bool
	ended time.Time
	err   error
}

// sample opens a window if one is due, and returns at once with the error of the last.
func (w *sampler) sample(s *session, posts uint64) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	first := w.cancel == nil
	if first || !w.open && posts != w.posts && time.Since(w.ended) >= s.tracer.options.SamplePause {
		ctx, cancel := context.WithTimeout(context.Background(), longestWindow)
		w.open, w.posts, w.cancel = true, posts, cancel
		objects := slices.Clone(s.objects)
		w.running.Go(func() {
			defer cancel()
			err := s.runWindow(ctx, objects)
			w.mutex.Lock()
			defer w.mutex.Unlock()
			w.open, w.ended, w.err = false, time.Now(), err
		})
	}
	return w.err
}

func (w *sampler) stop() {
	if w.cancel != nil {
		w.cancel()
	}
	w.running.Wait()
}

// runWindow probes the transports until the budget is spent, or the context ends.
func (s *session) runWindow(ctx context.Context, objects []*object) error {
	spent, err := ringbuf.NewReader(s.loaded.Maps[bpfMapSpent])
	if err != nil {
		return err
	}
	defer spent.Close()
	// Several threads may have announced the end of the last window.
	for spent.AvailableBytes() > 0 {
		if _, err := spent.Read(); err != nil {
			return err
		}
	}
	defer context.AfterFunc(ctx, func() { spent.Close() })()

	// Counting starts once all are attached, or the first would get more than its share.
	setHits := func(hits bpfConstant) error { return s.loaded.Maps[bpfMapWindow].Put(uint32(0), uint64(hits)) }
	if err := setHits(bpfConstantHIT_BUDGET + 1); err != nil {
		return err
	}
	var links [bpfTransportVIAS][]link.Link
	defer func() {
		_ = setHits(bpfConstantHIT_BUDGET + 1)
		for _, transport := range s.busiestFirst() {
			detach(links[transport])
		}
	}()
	for _, transport := range slices.Backward(s.busiestFirst()) {
		links[transport], err = s.attach(transportProbes[transport], objects)
		if err != nil {
			return err
		}
	}
	if err := setHits(0); err != nil {
		return err
	}
	if _, err := spent.Read(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

// busiestFirst orders the transports. A probe costs until it is removed, counting
// or not, so the busiest is the last to get its probes and the first to lose them.
func (s *session) busiestFirst() []int {
	totals, _ := s.totals()
	order := make([]int, len(totals.Transports))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(totals.Transports[b], totals.Transports[a]) })
	return order
}
