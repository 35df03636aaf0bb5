package rule

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// The sieve looks at four bytes in every four. Any text of minKeyword bytes
// holds one whole sample, wherever it begins.
const (
	sampleBytes = 4
	minKeyword  = 2*sampleBytes - 1
)

// sieve tells which rules may match a line, from the keywords in it. It spares
// nearly all lines the regular expressions, which are a hundred times slower.
// It ignores case.
type sieve struct {
	// known has a bit for the hash of each key of keywords.
	known    [1 << 16 / 64]uint64
	keywords map[uint32][]keyword
	// always lists the rules that have no keyword.
	always []int
}

// keyword is a text that has a certain sample at offset.
type keyword struct {
	text         []byte
	offset, rule int
}

// sampleOf folds case by setting the bit in which the ASCII cases differ.
func sampleOf(text []byte) uint32 { return binary.LittleEndian.Uint32(text) | 0x20202020 }

// hashOf is Knuth's multiplicative hash.
func hashOf(sample uint32) uint16 { return uint16(sample * 2654435761 >> 16) }

func (s *sieve) add(rule int, keywords []string) {
	if len(keywords) == 0 {
		s.always = append(s.always, rule)
	}
	if s.keywords == nil {
		s.keywords = map[uint32][]keyword{}
	}
	for _, word := range keywords {
		text := []byte(word)
		for offset := range sampleBytes {
			sample := sampleOf(text[offset:])
			hash := hashOf(sample)
			s.known[hash/64] |= 1 << (hash % 64)
			s.keywords[sample] = append(s.keywords[sample], keyword{text, offset, rule})
		}
	}
}

// candidates returns the rules that may match the line, in their order.
func (s *sieve) candidates(line []byte) []int {
	found := slices.Clone(s.always)
	for i := 0; i+sampleBytes <= len(line); i += sampleBytes {
		sample := sampleOf(line[i:])
		if hash := hashOf(sample); s.known[hash/64]&(1<<(hash%64)) == 0 {
			continue
		}
		for _, k := range s.keywords[sample] {
			start := i - k.offset
			end := start + len(k.text)
			if start >= 0 && end <= len(line) && bytes.EqualFold(line[start:end], k.text) && !slices.Contains(found, k.rule) {
				found = append(found, k.rule)
			}
		}
	}
	slices.Sort(found)
	return found
}
