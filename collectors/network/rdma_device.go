package network

import (
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// maxPorts is above what any card has.
const maxPorts = 8

// device has at most one read under way, which owns ports until it closes done.
type device struct {
	name  string
	ports map[int]*portHistory
	done  chan struct{}
}

func (d *device) busy() bool {
	select {
	case <-d.done:
		return false
	default:
		return d.done != nil
	}
}

// begin starts a read, and returns a function that waits for it. An answer that comes too late is dropped.
func (d *device) begin(tree proc.Sysfs, now time.Time) (wait func(context.Context) []model.RDMAPort) {
	numbers := d.portNumbers(tree)
	var silent, read []model.RDMAPort
	for _, number := range numbers {
		silent = append(silent, model.RDMAPort{Device: d.name, Port: number,
			Failure: model.Failf(model.ReasonTimeout, "%s does not answer: its firmware or driver may be stuck", d.name)})
	}
	if d.busy() {
		return func(context.Context) []model.RDMAPort { return silent }
	}

	done := make(chan struct{})
	d.done = done
	go func() {
		defer close(done)
		maps.DeleteFunc(d.ports, func(number int, _ *portHistory) bool { return !slices.Contains(numbers, number) })
		for _, number := range numbers {
			if d.ports[number] == nil {
				d.ports[number] = &portHistory{failed: map[string]pause{}}
			}
			read = append(read, readPort(tree, d.name, number, d.ports[number], now))
		}
	}()
	return func(ctx context.Context) []model.RDMAPort {
		select {
		case <-done:
		case <-ctx.Done():
		}
		if d.busy() {
			return silent
		}
		return read
	}
}

// portNumbers asks nothing of the driver.
func (d *device) portNumbers(tree proc.Sysfs) []int {
	var numbers []int
	names, _ := tree.List(path.Join(rdmaClass, d.name, "ports"))
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil && number >= 0 && strconv.Itoa(number) == name {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers[:min(len(numbers), maxPorts)]
}
