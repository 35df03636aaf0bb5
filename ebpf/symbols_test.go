package ebpf

import (
	"slices"
	"testing"
)

func TestScatterGatherWritesAreSampled(t *testing.T) {
	if !slices.Contains(transportProbes[bpfTransportVIA_RDMA].symbols, "uct_ib_mlx5_ext_ep_put_sgl_zcopy") {
		t.Error("UCX's function for a list of buffers is not among the probes on RDMA")
	}
}
