package canary

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/nixlprobe"
)

// gap is the bytes around every segment. They show a write that strays, and keep the segments apart should NIXL merge adjacent ones:
// https://github.com/ai-dynamo/nixl/blob/v1.4.0/src/core/nixl_agent.cpp#L996
const gap = 256

// shape is how a transfer lies in both buffers. The last segment takes the remainder.
type shape struct {
	Bytes, Descriptors int64
}

func (s shape) valid() bool {
	return 1 <= s.Descriptors && s.Descriptors <= min(s.Bytes, maxDescriptors) && s.Bytes <= MaxSize
}

func (s shape) span() int64   { return s.Bytes + (s.Descriptors+1)*gap }
func (s shape) length() int64 { return s.Bytes / s.Descriptors }

// gapAt returns the start of the gap before segment i, or of the last one.
func (s shape) gapAt(i int64) int64 {
	if i == s.Descriptors {
		return s.span() - gap
	}
	return i * (gap + s.length())
}

func (s shape) segments() []nixlprobe.Segment {
	segments := make([]nixlprobe.Segment, s.Descriptors)
	for i := range s.Descriptors {
		start := s.gapAt(i) + gap
		segments[i] = nixlprobe.Segment{Local: start, Remote: start, Length: s.gapAt(i+1) - start}
	}
	return segments
}

// content is what a buffer holds. The source has random bytes, and a blank buffer their complement, so that
// every byte that does not arrive is wrong. Once it has received them, only its gaps are still blank.
type content string

const (
	source   content = "source"
	blank    content = "blank"
	received content = "received"
)

// chunks yields the content and its offsets, a little at a time.
func (s shape) chunks(seed string, c content) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		random := rand.NewChaCha8(sha256.Sum256([]byte(seed)))
		const chunkBytes = 1 << 20 // so that a large buffer needs no copy of its size
		space := make([]byte, min(s.span(), chunkBytes))
		ones := bytes.Repeat([]byte{0xff}, len(space))
		invert := func(part []byte) { subtle.XORBytes(part, part, ones) }
		for start := int64(0); start < s.span(); start += int64(len(space)) {
			end := min(start+int64(len(space)), s.span())
			chunk := space[:end-start]
			_, _ = random.Read(chunk)
			if c == blank {
				invert(chunk)
			}
			for i := min(start/(gap+s.length()), s.Descriptors); c == received && i <= s.Descriptors && s.gapAt(i) < end; i++ {
				invert(chunk[max(s.gapAt(i), start)-start : max(min(s.gapAt(i)+gap, end), start)-start])
			}
			if !yield(start, chunk) {
				return
			}
		}
	}
}

func (s shape) fill(buffer io.WriterAt, seed string, c content) error {
	for offset, chunk := range s.chunks(seed, c) {
		if _, err := buffer.WriteAt(chunk, offset); err != nil {
			return err
		}
	}
	return nil
}

func (s shape) check(buffer io.ReaderAt, seed string, c content) error {
	var got []byte
	var wrong int64
	var first string
	for offset, want := range s.chunks(seed, c) {
		got = append(got[:0], want...)
		if _, err := buffer.ReadAt(got, offset); err != nil {
			return err
		}
		if bytes.Equal(got, want) {
			continue
		}
		for i := range want {
			if got[i] == want[i] {
				continue
			}
			wrong++
			if wrong == 1 {
				first = fmt.Sprintf("%s is 0x%02x, not 0x%02x", s.place(offset+int64(i)), got[i], want[i])
			}
		}
	}
	if wrong > 0 {
		return failf(model.ProbeCorrupt, "%s; wrong bytes in all: %d", first, wrong)
	}
	return nil
}

func (s shape) place(offset int64) string {
	i := min(offset/(gap+s.length()), s.Descriptors-1)
	if start := s.gapAt(i) + gap; start <= offset && offset < s.gapAt(i+1) {
		return fmt.Sprintf("byte %d of descriptor %d", offset-start, i)
	}
	return fmt.Sprintf("a byte outside the transfer, beside descriptor %d,", i)
}
