package ebpf

import (
	"slices"
	"strings"
)

// Parts of mangled names. A name spells out the arguments, so only a whole one is matched.
// The agent's functions are declared in https://github.com/ai-dynamo/nixl/blob/v1.4.0/src/api/cpp/nixl.h,
// and a backend's in https://github.com/ai-dynamo/nixl/blob/v1.4.0/src/plugins/ucx/ucx_backend.h.
// The makeXferReq that takes spans came after that release.
const (
	cxxString  = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
	cxxRequest = "RP12nixlXferReqHPK21nixlAgentOptionalArgs"
	cxxBackend = "ERK14nixl_xfer_op_tRK12nixlDescListI12nixlMetaDescES7_RK" + cxxString + "RP15nixlBackendReqHPK23nixlBackendOptionalArgs"

	symbolMake      = "_ZNK9nixlAgent11makeXferReqERK14nixl_xfer_op_tPK10nixlDlistHRKSt6vectorIiSaIiEES5_SA_" + cxxRequest
	symbolMakeSpan  = "_ZNK9nixlAgent11makeXferReqE14nixl_xfer_op_tRK10nixlDlistHSt4spanIKiLm18446744073709551615EES3_S6_" + cxxRequest
	symbolCreate    = "_ZNK9nixlAgent13createXferReqERK14nixl_xfer_op_tRK12nixlDescListI13nixlBasicDescES7_RK" + cxxString + cxxRequest
	symbolPost      = "_ZNK9nixlAgent11postXferReqEP12nixlXferReqHPK21nixlAgentOptionalArgs"
	symbolStatus    = "_ZNK9nixlAgent13getXferStatusEP12nixlXferReqH"
	symbolTelemetry = "_ZNK9nixlAgent16getXferTelemetryEPK12nixlXferReqHR17nixlXferTelemetry"
	symbolRelease   = "_ZNK9nixlAgent14releaseXferReqEP12nixlXferReqH"
	symbolHandshake = "_ZN9nixlAgent12loadRemoteMDERK" + cxxString + "RS5_"
)

// probe is a program and the functions that it is put on.
type probe struct {
	program string
	symbols []string
	// optional probes are used only with Options.ReturnProbes.
	optional, onReturn bool
}

// transferProbes are attached in this order, from the end of a transfer back
// to its start, so that one whose start is seen is seen to its end.
var transferProbes = []probe{
	{program: bpfProgOnRelease, symbols: []string{symbolRelease}},
	{program: bpfProgOnTelemetry, symbols: []string{symbolTelemetry}},
	{program: bpfProgAfterStatus, symbols: []string{symbolStatus}, optional: true, onReturn: true},
	{program: bpfProgOnStatus, symbols: []string{symbolStatus}, optional: true},
	{program: bpfProgAfterPost, symbols: []string{symbolPost}, optional: true, onReturn: true},
	{program: bpfProgOnBackend, symbols: combine("_ZNK", "13nixlUcxEngine 19nixlLibfabricEngine", "8postXfer"+cxxBackend)},
	{program: bpfProgOnPost, symbols: []string{symbolPost}},
	{program: bpfProgAfterMake, symbols: []string{symbolMake, symbolMakeSpan, symbolCreate}, optional: true, onReturn: true},
	{program: bpfProgOnPrepare, symbols: combine("_ZNK", "13nixlUcxEngine 23nixlUcxThreadPoolEngine 19nixlLibfabricEngine", "8prepXfer"+cxxBackend)},
	{program: bpfProgOnMake, symbols: []string{symbolMake}},
	{program: bpfProgOnMakeSpan, symbols: []string{symbolMakeSpan}},
	{program: bpfProgOnCreate, symbols: []string{symbolCreate}},
	{program: bpfProgAfterHandshake, symbols: []string{symbolHandshake}, optional: true, onReturn: true},
	{program: bpfProgOnHandshake, symbols: []string{symbolHandshake}, optional: true},
}

// transportProbes are on the functions with which UCX hands data to a transport.
var transportProbes = [bpfTransportVIAS]probe{
	bpfTransportVIA_TCP:           {program: bpfProgViaTcp, symbols: sendFunctions("tcp")},
	bpfTransportVIA_SHARED_MEMORY: {program: bpfProgViaSharedMemory, symbols: sendFunctions("scopy sm mm")},
	bpfTransportVIA_CUDA_IPC:      {program: bpfProgViaCudaIpc, symbols: sendFunctions("cuda_ipc")},
	bpfTransportVIA_CUDA_COPY:     {program: bpfProgViaCudaCopy, symbols: sendFunctions("cuda_copy")},
	bpfTransportVIA_RDMA:          {program: bpfProgViaRdma, symbols: sendFunctions("rc_verbs rc_mlx5 rc_mlx5_base dc_mlx5 ib_mlx5_ext srd")},
}

func sendFunctions(transports string) []string {
	return combine("uct_", transports, "_ep_", "get put am", "_short _bcopy _zcopy _sgl_zcopy")
}

// combine returns every way to join one word of each part.
func combine(parts ...string) []string {
	names := []string{""}
	for _, part := range parts {
		var longer []string
		for _, name := range names {
			for word := range strings.FieldsSeq(part) {
				longer = append(longer, name+word)
			}
		}
		names = longer
	}
	return names
}

var knownSymbols = func() map[string]bool {
	known := map[string]bool{}
	for _, p := range slices.Concat(transferProbes, transportProbes[:]) {
		for _, symbol := range p.symbols {
			known[symbol] = true
		}
	}
	return known
}()

// overloads are how the names of the probed functions begin, whatever their arguments.
var overloads = slices.Concat(
	combine("_ZN _ZNK", "9nixlAgent",
		"11makeXferReqE 13createXferReqE 11postXferReqE 13getXferStatusE 16getXferTelemetryE 14releaseXferReqE 12loadRemoteMDE"),
	combine("_ZN _ZNK", "13nixlUcxEngine 23nixlUcxThreadPoolEngine 19nixlLibfabricEngine", "8postXferE 8prepXferE"),
)
