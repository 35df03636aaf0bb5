package model

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestReadingIsUpOnlyWhenCurrent(t *testing.T) {
	read := time.Unix(1, 0)
	for reading, want := range map[Reading[int]]bool{{}: false, {Time: read}: true, {Time: read, Failure: &Failure{}}: false} {
		if got := reading.Up(); got != want {
			t.Errorf("%+v is up: %v", reading, got)
		}
	}
}

func TestAsFailure(t *testing.T) {
	for err, want := range map[error]Failure{
		errors.New("bad\nnews"):                              {ReasonUnreachable, "bad\ufffdnews"},
		fmt.Errorf("wrapped: %w", Failf(ReasonTLS, "inner")): {ReasonTLS, "inner"},
	} {
		if got := AsFailure(err, ReasonUnreachable); *got != want {
			t.Errorf("AsFailure(%q) = %+v, want %+v", err, *got, want)
		}
	}
}
