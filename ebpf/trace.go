package ebpf

import (
	"fmt"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// maxUnknownBytes leaves a note room for a mangled name.
const maxUnknownBytes = 400

// dropNames say why a transfer, or a detail of it, was not kept. A transfer with peer_name counts for the peer "other".
// One is unconfirmed, neither a success nor a failure, if its process has never asked NIXL for telemetry:
// without return probes, that call is the only sign of success.
var dropNames = [bpfDropDROPS]string{
	bpfDropDROP_TABLE_FULL:  "table_full",
	bpfDropDROP_PEER:        "peer_name",
	bpfDropDROP_UNREADABLE:  "unreadable",
	bpfDropDROP_LAYOUT:      "layout",
	bpfDropDROP_LONG_LIST:   "long_list",
	bpfDropDROP_BACKEND:     "backend",
	bpfDropDROP_UNCONFIRMED: "unconfirmed",
	bpfDropDROP_DESCRIPTORS: "descriptors",
	bpfDropDROP_POST_TIME:   "post_time",
}

var transportNames = [bpfTransportVIAS]model.Transport{
	bpfTransportVIA_TCP:           model.TransportTCP,
	bpfTransportVIA_SHARED_MEMORY: model.TransportSharedMemory,
	bpfTransportVIA_CUDA_IPC:      model.TransportCUDAIPC,
	bpfTransportVIA_CUDA_COPY:     model.TransportCUDACopy,
	bpfTransportVIA_RDMA:          model.TransportRDMA,
}

// statusNames are by the negated nixl_status_t of
// https://github.com/ai-dynamo/nixl/blob/v1.4.0/src/api/cpp/nixl_types.h.
var statusNames = [len(bpfTotals{}.Errors)]string{
	"other", "not_posted", "invalid_param", "backend", "not_found", "mismatch", "not_allowed", "repost_active",
	"unknown", "not_supported", "remote_disconnect", "canceled", "no_telemetry", "other", "other", "other",
}

func (s *session) totals() (totals bpfTotals, err error) {
	err = s.loaded.Maps[bpfMapTotals].Lookup(uint32(0), &totals)
	return totals, err
}

func (s *session) read(pid int) (*model.Trace, error) {
	totals, err := s.totals()
	if err != nil {
		return nil, fmt.Errorf("reading the totals: %w", err)
	}
	open, err := s.openTransfers(&totals)
	if err != nil {
		return nil, fmt.Errorf("reading the open transfers: %w", err)
	}
	flows, err := s.readFlows(open)
	if err != nil {
		return nil, fmt.Errorf("reading the flows: %w", err)
	}
	return &model.Trace{
		PID: pid, Since: s.since, Flows: flows,
		Durations:   histogram(totals.Durations[:], totals.DurationSum, bpfConstantFIRST_DURATION_NS, float64(time.Second)),
		Descriptors: histogram(totals.Descriptors[:], totals.DescriptorSum, bpfConstantFIRST_DESCRIPTORS, 1),
		Transports:  byName(transportNames[:], totals.Transports[:]),
		Dropped:     byName(dropNames[:], totals.Dropped[:]),
		Unknown:     s.unknown(&totals, s.sampler.sample(s, totals.Posts)),
		Errors:      byName(statusNames[:], totals.Errors[:]),
		Handshakes:  totals.Handshakes, FailedHandshakes: totals.FailedHandshakes, HandshakeTime: time.Duration(totals.HandshakeNs),
	}, nil
}

func (s *session) unknown(totals *bpfTotals, sampling error) []string {
	var notes []string
	note := func(text string) { notes = append(notes, model.CleanText(text, maxUnknownBytes)) }
	for _, o := range s.objects {
		for _, text := range o.unknown {
			note(text)
		}
	}
	// NIXL loads backends that it never uses, so being loaded is not enough.
	if totals.Dropped[bpfDropDROP_BACKEND] > 0 && len(s.otherBackends) > 0 {
		note("transfers may have gone through a backend that is not traced: " + strings.Join(s.otherBackends, ", "))
	}
	if totals.Dropped[bpfDropDROP_LAYOUT] > 0 {
		note("unknown layout of the arguments of the backend's postXfer")
	}
	if totals.Dropped[bpfDropDROP_UNCONFIRMED] > 0 && totals.AsksTelemetry == 0 {
		note("no call of getXferTelemetry was seen: either every transfer fails, or only return probes can tell this engine's successes")
	}
	if sampling != nil {
		note("transports are not sampled: " + sampling.Error())
	}
	return notes
}

// histogram takes counts whose bounds double from the first. The last count has no bound.
func histogram(counts []uint64, sum uint64, first bpfConstant, unit float64) model.Histogram {
	h := model.Histogram{Sum: float64(sum) / unit}
	for i, count := range counts {
		h.Count += float64(count)
		if i < len(counts)-1 {
			h.Buckets = append(h.Buckets, model.Bucket{Bound: float64(uint64(first)<<i) / unit, Count: h.Count})
		}
	}
	return h
}

// byName leaves out what is zero.
func byName[Name comparable](names []Name, counts []uint64) map[Name]uint64 {
	var named map[Name]uint64
	for i, count := range counts {
		if count == 0 {
			continue
		}
		if named == nil {
			named = map[Name]uint64{}
		}
		named[names[i]] += count
	}
	return named
}
