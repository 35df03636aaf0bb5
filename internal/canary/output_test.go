package canary

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

// The headings are of one line before UCX 1.22, and of two since.
const tables = `[1.5] [node:7 :0]   | ucp_context_0 inter-node cfg#1 | remote memory read by ucp_get*(multi) into cuda/GPU0 from cuda/dev[0] |
[1.5] [node:7 :0]   |   0..inf | software emulation | tcp/eth0 |
[1.5] [node:7 :0]   | ucp_context_0 inter-node cfg#2 | remote memory read by ucp_get*(multi) into cuda/GPU0 from cuda/dev[0] |
[1.5] [node:7 :1]   | ucp_context_0 inter-node cfg#2 |
[1.5] [node:7 :0]   +----------+-----------+-----+
[1.5] [node:7 :0]   |  1..8191 | copy-out  | rc_mlx5/mlx5_0:1 50% on path0 and 50% on path1 |
[1.5] [node:7 :1]   | active message by ucp_am_send* from host memory |
[1.5] [node:7 :1]   |   0..inf | short     | tcp/eth0 |
[1.5] [node:7 :0]   |  8K..inf | zero-copy | 50% on rc_mlx5/mlx5_1:1 and 50% on rc_mlx5/mlx5_0:1 |
[1.5] [node:7 :0]   | ucp_context_0 self cfg#0 |
[1.5] [node:7 :0]   | remote memory write by ucp_put* from host memory to cuda |
[1.5] [node:7 :0]   |   0..inf | zero-copy | cuda_copy/cuda |
`

func TestTransportIsThatOfTheDescriptorsSize(t *testing.T) {
	var o output
	for part := range slices.Chunk([]byte(tables+"a warning"), 7) {
		_, _ = o.Write(part)
	}
	transfers := []model.ProbeTransfer{
		{Operation: "read", Bytes: 8192, Descriptors: 1}, {Operation: "read", Bytes: 8192, Descriptors: 2}, {Operation: "write", Bytes: 1, Descriptors: 1},
	}
	o.nameTransports(transfers)
	for i, want := range []string{"zero-copy rc_mlx5/mlx5_0:1,rc_mlx5/mlx5_1:1", "copy-out rc_mlx5/mlx5_0:1", " "} {
		if got := transfers[i].Protocol + " " + transfers[i].Transport; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := o.last(); !slices.Equal(got, []string{"a warning"}) {
		t.Errorf("kept %q", got)
	}
}

func TestOutputIsBounded(t *testing.T) {
	var o output
	for i := range 200 {
		fmt.Fprintln(&o, tables, i, strings.Repeat("x", 10_000))
	}
	if got := o.last(); len(got) != maxLines || len(got[0]) > 4*maxLineBytes || !strings.HasPrefix(got[maxLines-1], "199 ") || len(o.routes.rows) > maxRoutes {
		t.Errorf("kept %d lines and %d routes", len(got), len(o.routes.rows))
	}
}
