// Package sglang is the adapter for SGLang 0.5.5 and later, whether it runs by itself or under Dynamo.
package sglang

import (
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/sglang/checks"
	"github.com/kvscope/kvscope/internal/engine/sglang/logrules"
	"github.com/kvscope/kvscope/internal/engine/sglang/meter"
)

// Name is the adapter's name.
const Name = "sglang"

// Adapter is all that kvscope knows of SGLang. It has no SideChannel: its
// schedulers listen on random ports, so no port is dialled unless it is known to be the launcher's.
var Adapter = &engine.Adapter{
	Name: Name,

	Syntax:   syntax,
	Describe: describe,
	Titled:   titled,

	Series: series,
	Memory: engine.Memory{Sought: "a scheduler's hand-over queues", NewChain: newChain},

	Log: logrules.Set,

	// It never asks for a transfer's telemetry, and keeps the handles of its last chunk until the next comes:
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/nixl/conn.py#L1332
	HidesSuccess: true,

	NewMeter:  func() detector.Meter { return &meter.Meter{} },
	NewChecks: func() detector.Detector { return &checks.Detector{} },
}
