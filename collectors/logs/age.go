package logs

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// markOld decides how much of a file that is seen for the first time is news. Text is skipped if an
// earlier run wrote it, old if this run may have written it before kvscope started, and otherwise new.
func (f *Follower) markOld(t *tail, o opened) {
	// A process's start is known to a hundredth of a second, and a file's times little better.
	const precision = 50 * time.Millisecond
	// The start-up at the head of an appended file is taken for this run's only if the file is about as old as the run.
	const sameRun = time.Hour
	started, now := startOf(f.engine, f.options.Now), f.options.Now()
	beforeStart, startedAfterUs := started.Add(-precision), started.After(f.options.Since)
	if o.timed && !started.IsZero() {
		// A line stamped in the future was written before the clock was set back. A run that
		// began after kvscope is found within seconds, so such a line is taken for an earlier run's.
		t.stream.Admits = func(stamp time.Time) bool {
			return !stamp.Before(beforeStart) && (!startedAfterUs || !stamp.After(now))
		}
		t.foundEnd = t.info.Size()
	}
	born := birth(t.file)
	olderThanRun := o.appended && !born.IsZero() && born.Before(beforeStart)
	clockSet, mayHoldOtherRuns := clockWasSet(f.options.Since, now), o.appended || o.timed
	switch written := t.info.ModTime(); {
	case written.Before(beforeStart) && !o.timed, clockSet && mayHoldOtherRuns && startedAfterUs && written.After(now):
		// It is all an earlier run's.
		t.offset = t.info.Size()
	case olderThanRun || !startedAfterUs:
		t.oldEnd, t.oldHead = t.info.Size(), !olderThanRun || born.After(started.Add(-sameRun))
	case mayHoldOtherRuns && (clockSet || born.After(now)):
		// What an earlier run wrote may seem to be from after this one's start.
		t.oldEnd, t.oldHead = t.info.Size(), true
	}
}

// clockWasSet reports whether the wall clock has been set between two readings, and so parted from the monotonic one.
func clockWasSet(from, to time.Time) bool {
	return (to.Round(0).Sub(from.Round(0)) - to.Sub(from)).Abs() > time.Second
}

// birth returns when a file was made, or the zero time if its filesystem does not say.
func birth(file *os.File) time.Time {
	var stat unix.Statx_t
	err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat)
	if err != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
