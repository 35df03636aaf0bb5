package procnet

import (
	"bufio"
	"encoding/hex"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Limits on a routing table, which the engine's container may fill.
const maxTableBytes, maxAddresses = 1 << 20, 256

var errTooLarge = errors.New("the table of addresses is too large")

// Addresses returns the IPv4 or the IPv6 addresses of a process's network
// namespace. With an error, it returns those that it had come to.
func Addresses(folder string, v4 bool) ([]netip.Addr, error) {
	table := "net/if_inet6"
	if v4 {
		table = "net/fib_trie"
	}
	file, err := os.Open(filepath.Join(folder, table))
	if err != nil {
		return nil, err
	}
	defer file.Close()

	var addresses []netip.Addr
	var leaf netip.Addr
	limited := &io.LimitedReader{R: file, N: maxTableBytes}
	lines := bufio.NewScanner(limited)
	for len(addresses) < maxAddresses && lines.Scan() {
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
		if address.IsValid() && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if limited.N == 0 || len(addresses) == maxAddresses {
		return addresses, errTooLarge
	}
	return addresses, lines.Err()
}
