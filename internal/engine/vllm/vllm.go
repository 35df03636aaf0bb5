// Package vllm is the adapter for vLLM 0.11 and later, whether it runs by itself or under Dynamo or Ray Serve.
package vllm

import (
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/vllm/checks"
	"github.com/kvscope/kvscope/internal/engine/vllm/logrules"
	"github.com/kvscope/kvscope/internal/engine/vllm/meter"
	"github.com/kvscope/kvscope/internal/model"
)

// Name is the adapter's name.
const Name = "vllm"

// Adapter is all that kvscope knows of vLLM.
var Adapter = &engine.Adapter{
	Name: Name,

	Syntax:      syntax,
	Describe:    describe,
	SideChannel: engine.SideChannel{Variable: envSidePort, DefaultPort: model.Setup{}.FirstSideChannelPort()},
	Titled:      titled,

	Series: series,
	Memory: engine.Memory{Sought: "a NIXL or Mooncake worker", NewChain: newChain},
	Log:    logrules.New(IsCache),

	NewMeter:  func() detector.Meter { return &meter.Meter{} },
	NewChecks: func() detector.Detector { return &checks.Detector{} },
}
