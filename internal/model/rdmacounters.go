package model

import "slices"

// RDMAClass is the kind of trouble that a counter of an RDMA port counts.
type RDMAClass string

// Classes of counter. Only a link error points at the port itself: the others also rise with load, or when a peer goes away.
const (
	RDMALinkError  RDMAClass = "link_error"
	RDMACongestion RDMAClass = "congestion"
	RDMALoss       RDMAClass = "loss"
	RDMAFailedWork RDMAClass = "failed_work"
	RDMADiscard    RDMAClass = "discard"
)

// The folders of a port that hold counters: InfiniBand's standard set, and the driver's own.
const (
	RDMAStandard = "counters"
	RDMADriver   = "hw_counters"
)

// RDMACounter says what one of RDMAPort.Counters means.
type RDMACounter struct {
	Folder, Name string
	Class        RDMAClass
	Bits         int
	// Meaning reads well after a number.
	Meaning string
}

// Full reports whether a value is the most that the counter holds.
func (c RDMACounter) Full(value uint64) bool { return value == ^uint64(0)>>(64-c.Bits) }

// RDMACounters are all the counters that are read.
var RDMACounters = []RDMACounter{
	{RDMAStandard, "link_downed", RDMALinkError, 8, "times that the link failed to recover and went down"},
	{RDMAStandard, "link_error_recovery", RDMALinkError, 8, "times that the link retrained after errors"},
	{RDMAStandard, "symbol_error", RDMALinkError, 16, "bit errors on the cable"},
	{RDMAStandard, "port_rcv_errors", RDMALinkError, 16, "packets that arrived damaged"},
	{RDMAStandard, "local_link_integrity_errors", RDMALinkError, 4, "bursts of physical errors above the port's threshold"},
	{RDMAStandard, "excessive_buffer_overrun_errors", RDMALinkError, 4, "runs of receive buffer overruns"},
	{RDMAStandard, "port_rcv_remote_physical_errors", RDMALoss, 16, "packets that an earlier link had damaged"},
	{RDMAStandard, "port_xmit_wait", RDMACongestion, 32, "ticks in which the port had data but could not send"},
	{RDMAStandard, "port_xmit_discards", RDMADiscard, 16, "outgoing packets dropped because the port was down or congested"},
	{RDMAStandard, "port_xmit_constraint_errors", RDMADiscard, 8, "outgoing packets refused, as for a wrong partition key"},
	{RDMAStandard, "port_rcv_constraint_errors", RDMADiscard, 8, "incoming packets refused, as for a wrong partition key"},

	// mlx5
	{RDMADriver, "rx_icrc_encapsulated", RDMALinkError, 64, "RoCE packets that arrived with a bad checksum"},
	{RDMADriver, "np_ecn_marked_roce_packets", RDMACongestion, 64, "packets that arrived marked as congested"},
	{RDMADriver, "np_cnp_sent", RDMACongestion, 64, "requests to a sender to slow down"},
	{RDMADriver, "rp_cnp_handled", RDMACongestion, 64, "requests to slow down that this port obeyed"},
	{RDMADriver, "rp_cnp_ignored", RDMACongestion, 64, "requests to slow down that this port ignored"},
	{RDMADriver, "packet_seq_err", RDMALoss, 32, "reports from a peer of a missing packet"},
	{RDMADriver, "out_of_sequence", RDMALoss, 32, "packets that arrived out of order"},
	{RDMADriver, "implied_nak_seq_err", RDMALoss, 32, "gaps in the answers to reads"},
	{RDMADriver, "duplicate_request", RDMALoss, 32, "requests that arrived twice"},
	{RDMADriver, "local_ack_timeout_err", RDMALoss, 32, "acknowledgements that did not come in time"},
	{RDMADriver, "rnr_nak_retry_err", RDMALoss, 32, "replies that the peer was not ready to receive"},
	{RDMADriver, "roce_adp_retrans", RDMALoss, 32, "adaptive retransmissions"},
	{RDMADriver, "roce_adp_retrans_to", RDMALoss, 32, "timeouts of adaptive retransmission"},
	{RDMADriver, "roce_slow_restart", RDMALoss, 32, "slow restarts"},
	{RDMADriver, "roce_slow_restart_cnps", RDMALoss, 32, "congestion notices caused by slow restarts"},
	{RDMADriver, "roce_slow_restart_trans", RDMALoss, 32, "changes into slow restart"},
	{RDMADriver, "out_of_buffer", RDMADiscard, 32, "packets dropped because no receive buffer was posted"},
	{RDMADriver, "req_cqe_error", RDMAFailedWork, 32, "requests of this port that ended in an error"},
	{RDMADriver, "resp_cqe_error", RDMAFailedWork, 32, "receives that ended in an error"},
	{RDMADriver, "req_cqe_flush_error", RDMAFailedWork, 32, "requests cancelled when a connection broke or closed"},
	{RDMADriver, "resp_cqe_flush_error", RDMAFailedWork, 32, "receives cancelled when a connection broke or closed"},
	{RDMADriver, "req_remote_access_errors", RDMAFailedWork, 32, "requests for memory to which the peer denied access"},
	{RDMADriver, "resp_remote_access_errors", RDMAFailedWork, 32, "requests of a peer for memory to which access was denied"},
	{RDMADriver, "req_remote_invalid_request", RDMAFailedWork, 32, "requests that the peer found invalid"},
	{RDMADriver, "req_transport_retries_exceeded", RDMAFailedWork, 32, "requests given up because the peer never answered"},
	{RDMADriver, "req_rnr_retries_exceeded", RDMAFailedWork, 32, "requests given up because the peer was never ready"},

	// EFA
	{RDMADriver, "retrans_pkts", RDMALoss, 64, "packets sent again"},
	{RDMADriver, "retrans_timeout_events", RDMALoss, 64, "timeouts that led to sending again"},
	{RDMADriver, "unresponsive_remote_events", RDMALoss, 64, "times that a peer did not answer"},
	{RDMADriver, "impaired_remote_conn_events", RDMALoss, 64, "times that a connection became impaired"},
	{RDMADriver, "rx_drops", RDMADiscard, 64, "packets received and then dropped"},
	{RDMADriver, "rdma_read_wr_err", RDMAFailedWork, 64, "reads that ended in an error"},
	{RDMADriver, "rdma_write_wr_err", RDMAFailedWork, 64, "writes that ended in an error"},

	// Soft RoCE
	{RDMADriver, "rcvd_seq_err", RDMALoss, 64, "reports from a peer of a missing packet"},
	{RDMADriver, "out_of_seq_request", RDMALoss, 64, "requests that arrived out of order"},
	{RDMADriver, "completer_retry_err", RDMALoss, 64, "times that requests were sent again"},
	{RDMADriver, "rcvd_rnr_err", RDMALoss, 64, "replies that the peer was not ready to receive"},
	{RDMADriver, "send_rnr_err", RDMADiscard, 64, "requests refused because no receive buffer was posted"},
	{RDMADriver, "send_err", RDMADiscard, 64, "packets that could not be sent"},
	{RDMADriver, "retry_exceeded_err", RDMAFailedWork, 64, "requests given up because the peer never answered"},
	{RDMADriver, "retry_rnr_exceeded_err", RDMAFailedWork, 64, "requests given up because the peer was never ready"},
}

// RDMACounterNamed looks a counter up. A recording may hold names that this version does not know.
func RDMACounterNamed(name string) (RDMACounter, bool) {
	if i := slices.IndexFunc(RDMACounters, func(c RDMACounter) bool { return c.Name == name }); i >= 0 {
		return RDMACounters[i], true
	}
	return RDMACounter{}, false
}
