package engine

import (
	"context"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// Memory says how to find a connector in the memory of an engine's processes.
type Memory struct {
	// Sought names the object in messages, such as "a NIXL worker".
	Sought string
	// NewChain returns the way through one process.
	NewChain func(*cpython.Process) Chain
}

// Chain leads from an interpreter to its connector. It may keep what it has read for the next reading.
type Chain interface {
	// Start returns the first object on the way. An error here does not show that the process holds a connector.
	Start(ctx context.Context) (cpython.Value, error)
	// Follow returns nil if the way leads to no connector. An error may be a *model.Failure, to give its reason.
	Follow(ctx context.Context, start cpython.Value, title string) (*Rank, error)
}

// Glancer is a Chain that can read again only what changes with traffic, which is a small part of the work.
type Glancer interface {
	// Glance takes the way and the settings as the last Follow found them. It returns nil
	// if it sees any other change, or fails: a whole reading then tells what has happened.
	Glance(ctx context.Context) *Rank
}

// Rank is what one process holds.
type Rank struct {
	// Place is its rank along each kind of parallelism, outermost first.
	Place []int
	// State must have Details.
	State model.RankState
}
