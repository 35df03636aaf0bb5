package testenv

import (
	"context"
	"testing"
	"time"
)

// Briefly returns a context that ends soon, for a call that is meant to hang.
func Briefly(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
