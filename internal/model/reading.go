package model

import (
	"errors"
	"fmt"
	"time"
)

// Names of the sources, as in kvscope_source_up.
const (
	SourceVLLM      = "vllm"
	SourceConnector = "connector"
	SourceDiscovery = "discovery"
)

// Reading is the last value that a source gave, and how the source is now.
type Reading[T any] struct {
	Value T
	// Time is when Value was read; zero if it never was.
	Time time.Time
	// Failure is set when the latest attempt failed. Value is then stale.
	Failure *Failure
}

// Up reports whether Value is current.
func (r Reading[T]) Up() bool { return r.Failure == nil && !r.Time.IsZero() }

// Down returns why Value is not current, or nil if it is.
func (r Reading[T]) Down() *Failure {
	if r.Failure == nil && r.Time.IsZero() {
		return Failf(ReasonStarting, "it has not been read yet")
	}
	return r.Failure
}

// Update takes the outcome of an attempt. After a failure the last value stays.
func (r *Reading[T]) Update(got Reading[T]) {
	if got.Failure != nil {
		r.Failure = got.Failure
		return
	}
	*r = got
}

// Reason says, in a word fit for a label, why a source gave nothing.
type Reason string

// Reasons for which a source can be down.
const (
	ReasonStarting    Reason = "starting"
	ReasonNoHTTP      Reason = "no_http"
	ReasonMetricsOff  Reason = "metrics_off"
	ReasonDisabled    Reason = "disabled"
	ReasonDenied      Reason = "denied"
	ReasonHidden      Reason = "hidden"
	ReasonUnreachable Reason = "unreachable"
	ReasonTimeout     Reason = "timeout"
	ReasonTLS         Reason = "tls"
	ReasonRedirect    Reason = "redirect"
	ReasonHTTPStatus  Reason = "http_status"
	ReasonTooLarge    Reason = "too_large"
	ReasonTruncated   Reason = "truncated"
	ReasonMalformed   Reason = "malformed"
	ReasonNotVLLM     Reason = "not_vllm"
	ReasonNoProcess   Reason = "no_process"
	ReasonNoConnector Reason = "no_connector"
	ReasonNoDriver    Reason = "no_driver"
	ReasonUnsupported Reason = "unsupported"
	ReasonUnstable    Reason = "unstable"
)

// ExpectedReasons are those for which a source is down with nothing wrong.
var ExpectedReasons = []Reason{ReasonStarting, ReasonNoHTTP, ReasonMetricsOff, ReasonDisabled, ReasonNoProcess, ReasonNoConnector, ReasonNoDriver, ReasonNoDevice}

// Failure is why a source gave nothing.
type Failure struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
}

// Failf returns a Failure. The detail may quote an engine, so it is cleaned.
func Failf(reason Reason, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Detail: CleanText(WithoutCredentials(fmt.Sprintf(format, args...)), maxDetailBytes)}
}

// AsFailure returns the Failure inside err, or else a new one for reason.
func AsFailure(err error, reason Reason) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return Failf(reason, "%v", err)
}

func (f *Failure) Error() string { return f.Detail }
