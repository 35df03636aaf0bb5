package metrics

import (
	"slices"
	"strconv"

	"github.com/kvscope/kvscope/internal/model"
)

var rdmaSection = &Section{Title: "RDMA ports"}

// perPort avoids the label namespace, which Kubernetes targets have.
func perPort(kind Type, name, help string, labels ...string) *Metric {
	return rdmaSection.declare(kind, "rdma_"+name, help, append([]string{"device", "port", "netns"}, labels...)...)
}

// What the RDMA ports say.
var (
	RDMAInfo = perPort(Gauge, "port_info",
		"1 for each RDMA port that answers. netns is empty for the node's own, and else names the namespace of the pod that holds it.",
		"fabric", "software", "state", "physical_state")
	RDMAAnswering   = perPort(Gauge, "port_answering", "0 while the port's device does not answer in time. It then has no other series.")
	RDMAActive      = perPort(Gauge, "port_active", "1 if the port can carry traffic. EFA always says so.")
	RDMARate        = perPort(Gauge, "rate_bytes_per_second", "The link's nominal rate, in one direction.")
	RDMATransmitted = perPort(Counter, "transmit_bytes_total", "Bytes sent by all users of the port. From port_xmit_data times 4, or EFA's tx_bytes.")
	RDMAReceived    = perPort(Counter, "receive_bytes_total", "Bytes received by all users of the port. From port_rcv_data times 4, or EFA's rx_bytes.")
	RDMAEvents      = perPort(Counter, "events_total",
		"The port's counters of trouble, by their names in sysfs. The class is link_error, congestion, loss, failed_work or discard.", "counter", "class")
	RDMASaturated  = perPort(Gauge, "saturated", "1 for a counter that has stopped at its maximum, and shows nothing more until it is cleared.", "counter")
	RDMAUnreadable = perPort(Gauge, "unreadable", "1 for a counter, or another of the port's files, that is there but gives no value.", "counter")
)

// rdma exports a port once, though each server of a pod reports it.
func (out sink) rdma(ports []model.RDMAPort) {
	seen := map[[3]string]bool{}
	for _, port := range ports {
		if id := [3]string{port.Device, strconv.Itoa(port.Port), port.Namespace}; !seen[id] {
			seen[id] = true
			out.rdmaPort(port, id[:])
		}
	}
}

func (out sink) rdmaPort(port model.RDMAPort, id []string) {
	with := func(labels ...string) []string { return slices.Concat(id, labels) }
	out.flag(RDMAAnswering, port.Failure == nil, id...)
	if port.Failure != nil {
		return
	}
	out.value(RDMAInfo, 1, with(port.Fabric, strconv.FormatBool(port.Software), port.State, port.PhysicalState)...)
	if port.State != "" {
		out.flag(RDMAActive, port.State == model.RDMAActive, id...)
	}
	out.ifPositive(RDMARate, port.Rate, id...)
	ifPresent(out, RDMATransmitted, port.Traffic.TransmitBytes, id...)
	ifPresent(out, RDMAReceived, port.Traffic.ReceiveBytes, id...)
	for _, counter := range model.RDMACounters {
		if count, present := port.Counters[counter.Name]; present {
			out.value(RDMAEvents, float64(count), with(counter.Name, string(counter.Class))...)
		}
	}
	for metric, names := range map[*Metric][]string{RDMASaturated: port.Saturated, RDMAUnreadable: port.Unreadable} {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			out.value(metric, 1, with(name)...)
		}
	}
}
