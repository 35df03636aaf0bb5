package connector

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// maxHeld is how many of a rank's entries are read, at most. The rest are only counted.
const maxHeld = 20_000

func readHeld(ctx context.Context, python *cpython.Process, dict cpython.Value) (model.RankState, error) {
	// Read before the entries, the clock can make none look overdue too early.
	// Without it they are still worth having.
	var state model.RankState
	if now, err := python.Monotonic(); err == nil {
		state.Clock = now.Seconds()
	}
	contents, err := python.Contents(ctx, dict, maxHeld)
	if err != nil {
		return model.RankState{}, fmt.Errorf("%s: %w", attrHeld, err)
	}

	state.HeldCount = contents.Len
	state.Held = make([]model.HeldRequest, len(contents.Keys))
	for i, id := range contents.Keys {
		deadline, ok := contents.Values[i].Number()
		if id.Kind != cpython.Str || !ok || math.IsNaN(deadline) || math.IsInf(deadline, 0) {
			return model.RankState{}, errors.New(attrHeld + " does not map ids to deadlines")
		}
		state.Held[i] = model.HeldRequest{ID: label(id), Deadline: deadline}
		if state.Clock != 0 && deadline < state.Clock {
			state.Overdue++
		}
	}
	return state, nil
}

func label(value cpython.Value) string { return model.CleanLabel(value.Text()) }
