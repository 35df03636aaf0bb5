package network

import (
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// wordBytes is the unit of the standard data counters, whatever the link's width.
const wordBytes = 4

func readPort(tree proc.Sysfs, device string, number int, m *portHistory, now time.Time) model.RDMAPort {
	f := &portFiles{portHistory: m, tree: tree, folder: path.Join(rdmaClass, device, "ports", strconv.Itoa(number)), now: now, listed: map[string][]string{}}
	port := model.RDMAPort{Device: device, Port: number, Software: isSoftware(tree, device)}
	port.State, _ = readValue(f, "state", parseState)
	if port.State != "" && port.State != m.state {
		// What failed on a port that was down may work now.
		m.state = port.State
		clear(m.failed)
	}
	port.PhysicalState, _ = readValue(f, "phys_state", parseState)
	port.Rate, _ = readValue(f, "rate", parseRate)
	port.Fabric = fabric(f, device)
	port.Traffic.TransmitBytes = carried(f, &port, "port_xmit_data", "tx_bytes")
	port.Traffic.ReceiveBytes = carried(f, &port, "port_rcv_data", "rx_bytes")

	for _, counter := range model.RDMACounters {
		if !f.has(counter.Folder) {
			// Soft RoCE has no standard set, and keeps a wide link_downed among its own.
			counter.Folder, counter.Bits = model.RDMADriver, 64
		}
		count, ok := readValue(f, path.Join(counter.Folder, counter.Name), parseCount)
		if !ok {
			continue
		}
		if port.Counters == nil {
			port.Counters = map[string]uint64{}
		}
		port.Counters[counter.Name] = count
		if counter.Full(count) {
			port.Saturated = append(port.Saturated, counter.Name)
		}
	}
	port.Unreadable = f.unreadable
	slices.Sort(port.Saturated)
	slices.Sort(port.Unreadable)
	return port
}

func fabric(f *portFiles, device string) string {
	layer, _ := readValue(f, "link_layer", func(text string) (string, bool) { return text, true })
	switch {
	// Ethernet cards of other makers have tx_bytes too.
	case isEFA(f.tree, device), layer != "Ethernet" && f.has("hw_counters/tx_bytes") && !f.has(model.RDMAStandard):
		return model.FabricEFA
	case layer == "InfiniBand":
		return model.FabricInfiniBand
	case layer != "Ethernet":
		return ""
	}
	if kind, _ := f.tree.Text(path.Join(rdmaClass, device, "node_type")); strings.HasSuffix(kind, " RNIC") {
		return model.FabricIWARP
	}
	return model.FabricRoCE
}

// carried returns the bytes in one direction. A counter that has stopped gives
// none, since it would pass for an idle port, and so for a fallback to TCP.
func carried(f *portFiles, port *model.RDMAPort, inWords, inBytes string) *uint64 {
	standard, extended := path.Join(model.RDMAStandard, inWords), "counters_ext/"+inWords+"_64"
	if !f.has(standard) && !f.has(extended) {
		if count, ok := readValue(f, path.Join(model.RDMADriver, inBytes), parseCount); ok {
			return &count
		}
		return nil
	}
	words, ok := readValue(f, standard, parseCount)
	stopped := ok && words == math.MaxUint32
	if f.has(extended) && (stopped || !f.has(standard)) {
		words, ok = readValue(f, extended, parseCount)
		stopped = false
	}
	if stopped || ok && words > math.MaxUint64/wordBytes {
		port.Saturated = append(port.Saturated, inWords)
	} else if ok {
		return new(words * wordBytes)
	}
	return nil
}
