package discover

import (
	"fmt"
	"strings"
	"testing"
)

func TestAVariableBehindAMebibyteOfOthersIsRead(t *testing.T) {
	r := newRig(t)
	for i := range 1100 {
		r.Env = append(r.Env, fmt.Sprintf("SERVICE_%d=%s", i, strings.Repeat("x", 1000)))
	}
	r.Env = append(r.Env, "VLLM_NIXL_SIDE_CHANNEL_HOST=10.0.0.7")
	r.Start("vllm serve m")
	if setup := r.scan()[0].Settings.Setup; setup.SideChannelHost != "10.0.0.7" {
		t.Errorf("got %+v", setup)
	}
}
