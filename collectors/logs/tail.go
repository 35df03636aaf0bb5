package logs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/model"
)

// limits bound the work of one Poll on one file, in bytes.
type limits struct {
	// read is how much new text is read, and backlog how much may then be left for later.
	read, backlog int64
	// old is how much is read from each end of the text that was there before.
	old int64
}

// defaultLimits let a poll read far more than an engine writes in a round, and a backlog last four polls.
var defaultLimits = limits{read: 16 << 20, backlog: 64 << 20, old: 4 << 20}

// tail reads what is added to one open file.
type tail struct {
	// places are the last two where it was found: stdout and stderr often share a file.
	places  [2]place
	file    *os.File
	info    fs.FileInfo
	stream  *unwrap.Stream
	skipped *model.LogSkips
	offset  int64
	// last is the text just before offset. If it changes, the file was truncated and has grown again.
	last []byte
	// Old text was written before kvscope could have seen it. oldEnd is where it ends; zero once it has been read.
	oldEnd int64
	// foundEnd is where the file ended when it was found. What comes later is no earlier
	// run's, whatever its time says: the clock may have been set back.
	foundEnd int64
	// oldHead is whether the start of the old text is this engine's.
	oldHead bool
	// replaced is set once another file is at its place. Its writer may not know yet.
	replaced bool
	// grew is when it last had new text.
	grew time.Time
}

func (t *tail) foundAt(p place) {
	if p != t.places[0] {
		t.places = [2]place{p, t.places[0]}
	}
}

func (t *tail) isAt(p place) bool { return slices.Contains(t.places[:], p) && !t.replaced }

// read reads what is new, and reports whether it reached the end.
func (t *tail) read(ctx context.Context, buffer []byte, bounds limits, now time.Time) (caughtUp bool, err error) {
	info, err := t.file.Stat()
	if err != nil {
		return false, err
	}
	size := info.Size()
	if t.truncated(size) {
		t.skipped.Truncations++
		t.stream.End()
		t.offset, t.last, t.oldEnd, t.foundEnd = 0, nil, 0, 0
	}
	if size > t.offset {
		t.grew = now
	}
	if t.oldEnd > 0 {
		if err := t.readOld(ctx, buffer, bounds.old, min(t.oldEnd, size)); err != nil {
			return false, err
		}
	}
	err = t.readTo(ctx, buffer, min(size, t.offset+bounds.read))
	// A storm is skipped even if the time ran out, or a slow node would fall ever further behind.
	if size-t.offset > bounds.backlog {
		t.skipped.BacklogBytes += t.jump(size - bounds.read/2)
	}
	return err == nil && t.offset >= size, err
}

func (t *tail) truncated(size int64) bool {
	if size < t.offset {
		return true
	}
	now := make([]byte, len(t.last))
	if _, err := t.file.ReadAt(now, t.offset-int64(len(now))); err != nil {
		return false
	}
	// A writer that does not append goes on where it was, and leaves zeros behind it.
	return !bytes.Equal(now, t.last) && len(bytes.Trim(now, "\x00")) > 0
}

// readOld reads both ends of the old text: the start-up, whose faults last as long as the process, and the latest lines.
func (t *tail) readOld(ctx context.Context, buffer []byte, each, end int64) error {
	t.stream.Old = true
	defer func() { t.stream.Old = false }()
	if t.oldHead {
		if err := t.readTo(ctx, buffer, min(end, each)); err != nil {
			return err
		}
	}
	if end-each > t.offset {
		t.skipped.BacklogBytes += t.jump(end - each)
	}
	err := t.readTo(ctx, buffer, end)
	if err == nil {
		t.oldEnd = 0
	}
	return err
}

// jump goes on from the first line that begins at or after offset, and returns the distance.
func (t *tail) jump(offset int64) int64 {
	distance := offset - t.offset
	t.stream.Jump()
	t.offset, t.last = offset-1, nil
	return distance
}

func (t *tail) readTo(ctx context.Context, buffer []byte, end int64) error {
	const remembered = 256 // a line or two, with their times, which other text will not repeat
	for t.offset < end {
		if err := ctx.Err(); err != nil {
			return err
		}
		if t.offset >= t.foundEnd {
			t.stream.Admits = nil
		}
		n, err := t.file.ReadAt(buffer[:min(int64(len(buffer)), end-t.offset)], t.offset)
		if n > 0 {
			t.stream.Feed(buffer[:n])
			t.offset += int64(n)
			t.last = append(t.last[:0], buffer[max(0, n-remembered):n]...)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
