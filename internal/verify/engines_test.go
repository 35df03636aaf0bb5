package verify_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/verify"
	vt "github.com/kvscope/kvscope/internal/verify/verifytest"
)

func expectNoWord(t *testing.T, result *verify.Result, words string) {
	t.Helper()
	var text strings.Builder
	result.Print(&text)
	if word := regexp.MustCompile(words).FindString(text.String()); word != "" {
		t.Errorf("it says %q:\n%s", word, &text)
	}
}

func TestSGLangIsVerifiedThroughItsRouter(t *testing.T) {
	t.Parallel()
	const banned, unreachable = "[transfer] transfer_failed/peer_banned", "[handshake] handshake_failed/side_channel_timeout"
	const unpaired = "[router] misconfigured/invalid_transfer_params"
	for name, c := range map[string]struct {
		vt.Config
		idle, busy string
	}{
		"healthy":          {vt.Config{}, passed, passed},
		"replicas":         {vt.Config{Decodes: 3}, passed, passed},
		"no chat":          {vt.Config{NoChat: true}, passed, passed},
		"a decode unused":  {vt.Config{Decodes: 2, Sticky: true}, inconclusive, inconclusive},
		"fake backend":     {vt.Config{Fault: vt.FakeBackend}, inconclusive, ""},
		"prefill leg lost": {vt.Config{Fault: vt.PrefillLegLost}, "[router] transfer_failed/prefill_leg_lost", hung},
		"decode leg lost":  {vt.Config{Fault: vt.DecodeLegLost}, "[router] transfer_failed/decode_leg_lost", inconclusive},
		"listener dead":    {vt.Config{Fault: vt.ListenerDead}, hung, hung},
		"one banned":       {vt.Config{Fault: vt.Banned, Decodes: 2}, banned, banned},
		"wrong port":       {vt.Config{Fault: vt.WrongPort}, unreachable, unreachable},
		"unpaired":         {vt.Config{Fault: vt.Unpaired}, unpaired, unpaired},
		"no reason":        {vt.Config{Fault: vt.SaysNoReason}, eitherStep, eitherStep},
	} {
		for traffic, want := range map[vt.Traffic]string{"": c.idle, vt.Routed: c.busy} {
			if want == "" {
				continue
			}
			t.Run(name+"/"+string(traffic), func(t *testing.T) {
				t.Parallel()
				config := c.Config
				config.Traffic = traffic
				d := vt.StartSGLang(t, config)
				o := options(d)
				o.ExpireOn(d.Hung)
				expectNoWord(t, expect(t, o, want), `vLLM|VLLM|NIXL|kv_transfer_params|lease`)
			})
		}
	}
}

func TestSGLangNeedsItsPrefillsInTheirPlace(t *testing.T) {
	t.Parallel()
	d := vt.StartSGLang(t, vt.Config{})
	without, swapped := options(d), options(d)
	without.Prefill, swapped.Prefill, swapped.Decode = nil, d.Decode, d.Prefill
	for want, o := range map[string]verify.Options{"name every prefill": without, "its role is prefill": swapped} {
		if _, err := verify.Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMooncakeIsVerifiedThroughItsRouter(t *testing.T) {
	t.Parallel()
	for fault, want := range map[vt.Fault]string{
		"": passed, vt.RouterDrops: dropped, vt.RouterBypasses: bypassed, vt.TransferHangs: hung, vt.Corrupt: "[router] transfer_failed/kv_corrupt",
	} {
		each(t, string(fault), vt.Config{Mooncake: true, Fault: fault}, []vt.Traffic{vt.Routed}, func(t *testing.T, d *vt.Deployment) {
			expectNoWord(t, expect(t, options(d), want), `NIXL`)
		})
	}
}
