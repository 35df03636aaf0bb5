package canary

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Bounds on a plan.
const (
	MaxSize        = 16 << 30
	maxDescriptors = 1 << 16
	maxRepeats     = 1000
)

// Plan is what a round moves: each size in each number of descriptors, in both directions.
type Plan struct {
	Sizes, Descriptors []int64
	Repeats            int
	// NotificationWait is how long a notification may trail its transfer.
	NotificationWait time.Duration
}

// Validate says what is wrong with the plan.
func (p Plan) Validate() error {
	switch {
	case slices.ContainsFunc(p.Sizes, func(n int64) bool { return n < 1 || n > MaxSize }):
		return fmt.Errorf("a size must be from 1 byte to %s", formatSize(MaxSize))
	case slices.ContainsFunc(p.Descriptors, func(n int64) bool { return n < 1 || n > maxDescriptors }):
		return fmt.Errorf("a descriptor count must be from 1 to %d", maxDescriptors)
	case p.Repeats < 1 || p.Repeats > maxRepeats:
		return fmt.Errorf("the repeats must be from 1 to %d", maxRepeats)
	case len(p.shapes()) == 0:
		return errors.New("every size has fewer bytes than descriptors")
	}
	return nil
}

func (p Plan) shapes() (shapes []shape) {
	ordered := func(values []int64) []int64 { return slices.Compact(slices.Sorted(slices.Values(values))) }
	for _, size := range ordered(p.Sizes) {
		for _, descriptors := range ordered(p.Descriptors) {
			if s := (shape{size, descriptors}); s.valid() {
				shapes = append(shapes, s)
			}
		}
	}
	return shapes
}

// largest returns a shape whose span holds that of every other.
func (p Plan) largest() (largest shape) {
	for _, s := range p.shapes() {
		largest = shape{max(largest.Bytes, s.Bytes), max(largest.Descriptors, s.Descriptors)}
	}
	return largest
}
