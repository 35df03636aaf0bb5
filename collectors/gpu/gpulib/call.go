package gpulib

import "context"

// Call runs work that cannot be cancelled, one piece at a time. Whatever the work
// touches belongs to it until Busy reports false. It is not safe for concurrent use.
type Call[T any] struct {
	running chan T
}

// Do returns the result of work, or false when ctx ends first. While earlier work
// still hangs it returns false at once, so that a hang costs one thread and one wait.
func (c *Call[T]) Do(ctx context.Context, work func() T) (result T, done bool) {
	if c.Busy() || ctx.Err() != nil {
		return result, false
	}
	c.start(work)
	return c.wait(ctx)
}

// Busy reports whether work is still running. A result that came late is stale, and dropped.
func (c *Call[T]) Busy() bool {
	if len(c.running) > 0 {
		<-c.running
		c.running = nil
	}
	return c.running != nil
}

func (c *Call[T]) start(work func() T) {
	running := make(chan T, 1)
	c.running = running
	go func() { running <- work() }()
}

func (c *Call[T]) wait(ctx context.Context) (result T, done bool) {
	select {
	case result = <-c.running:
		c.running = nil
		return result, true
	case <-ctx.Done():
		return result, false
	}
}
