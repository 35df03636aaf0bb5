package proc

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
)

// Limits on a routing table, which the engine's container may fill. Under IPVS a node has an address for each Service.
const maxRoutesBytes, maxAddresses = 4 << 20, 10_000

var errTooLarge = fmt.Errorf("it has %d addresses or %d MiB of routes, or more", maxAddresses, maxRoutesBytes>>20)

// Addresses returns the IPv4 or the IPv6 addresses of the process's network
// namespace. With an error, it returns those that it had come to.
func (p Process) Addresses(v4 bool) ([]netip.Addr, error) {
	table := "net/if_inet6"
	if v4 {
		table = "net/fib_trie"
	}
	file, err := os.Open(p.Path(table))
	if err != nil {
		return nil, err
	}
	defer file.Close()

	var addresses []netip.Addr
	var leaf netip.Addr
	seen := map[netip.Addr]bool{}
	limited := &io.LimitedReader{R: file, N: maxRoutesBytes}
	lines := bufio.NewScanner(limited)
	for len(addresses) < maxAddresses && lines.Scan() {
		// fib_trie has an address on one line and its routes on the next; if_inet6 begins each line with one in hex.
		var address netip.Addr
		line := strings.TrimSpace(lines.Text())
		if text, isLeaf := strings.CutPrefix(line, "|-- "); isLeaf {
			leaf, _ = netip.ParseAddr(text)
		} else if line == "/32 host LOCAL" {
			address = leaf
		} else if digits, _, _ := strings.Cut(line, " "); !v4 {
			raw, _ := hex.DecodeString(digits)
			address, _ = netip.AddrFromSlice(raw)
		}
		if address.IsValid() && !seen[address] {
			addresses = append(addresses, address)
			seen[address] = true
		}
	}
	if limited.N == 0 || len(addresses) == maxAddresses {
		return addresses, errTooLarge
	}
	return addresses, lines.Err()
}
