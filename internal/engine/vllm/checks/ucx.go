package checks

import (
	"slices"
	"strings"
)

// ucxList is the value of UCX_TLS or UCX_NET_DEVICES, without ports and qualifiers.
// https://openucx.readthedocs.io/en/master/faq.html#selecting-networks-and-transports
type ucxList struct {
	names   []string
	negated bool
}

func (s site) transports() ucxList { return s.parseUCX(s.UCXTransports) }
func (s site) devices() ucxList    { return s.parseUCX(s.UCXDevices) }

func (s site) parseUCX(text string) (list ucxList) {
	if !s.UCX {
		return list
	}
	text, list.negated = strings.CutPrefix(text, "^")
	for entry := range strings.SplitSeq(text, ",") {
		if name, _, _ := strings.Cut(strings.Trim(entry, ` \`), ":"); name != "" {
			list.names = append(list.names, name)
		}
	}
	return list
}

func (l ucxList) restricts() bool { return len(l.names) > 0 && !l.has("all") }

func (l ucxList) has(names ...string) bool {
	return slices.ContainsFunc(l.names, func(name string) bool { return slices.Contains(names, name) })
}

// allow reports whether a transport, which goes by any of the names, may be used.
func (l ucxList) allow(names ...string) bool { return !l.restricts() || l.has(names...) != l.negated }

func (l ucxList) allowRDMA() bool {
	if l.negated {
		return !l.has("ib") && (!l.has("rc") || !l.has("dc"))
	}
	return !l.restricts() || slices.ContainsFunc(l.names, func(name string) bool {
		family, _, _ := strings.Cut(name, "_")
		return slices.Contains([]string{"ib", "rc", "dc", "ud", "srd"}, family)
	})
}

// allowControl is false if the list has nothing but ways to copy a GPU's memory.
func (l ucxList) allowControl() bool {
	return !l.restricts() || l.negated || slices.ContainsFunc(l.names, func(name string) bool {
		family, _, _ := strings.Cut(name, "_")
		return !slices.Contains([]string{"cuda", "rocm", "gdr", "self"}, family)
	})
}
