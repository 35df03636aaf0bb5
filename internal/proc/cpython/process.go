package cpython

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/proc"
)

// Process is a running interpreter. It is not safe for concurrent use.
//
// Its open files are bound to one address space, not to a PID. After an exit or
// an exec it gives ErrGone, and never what another program holds.
type Process struct {
	procPath string
	folder   *os.Root
	file     *os.File
	started  uint64

	memory *memory
	interpreter
	// A class stays in types for one attempt, as it can be freed too. A built-in type cannot.
	types   map[uint64]typeInfo
	modules map[string]moduleSearch
	// names are the addresses at which the names that callers ask for were last found.
	names map[string]uint64
	// clockAhead is as of clockRead.
	clockAhead time.Duration
	clockRead  time.Time
	// pause is the step by which the wait between attempts grows.
	pause time.Duration
}

// Open finds the interpreter in a process of the procfs at procPath.
func Open(ctx context.Context, procPath string, pid int) (*Process, error) {
	process := proc.Process{Mount: procPath, PID: pid}
	folder, err := os.OpenRoot(process.Path(""))
	if err != nil {
		return nil, orGone(err)
	}
	p := &Process{procPath: procPath, folder: folder, modules: map[string]moduleSearch{}, names: map[string]uint64{}, pause: time.Millisecond}
	err = p.open(ctx, process)
	if err != nil {
		// The files of a dying process fail in many ways, a refusal among them.
		if _, stillThere := startTime(folder); errors.Is(stillThere, ErrGone) {
			err = ErrGone
		}
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Process) open(ctx context.Context, process proc.Process) (err error) {
	p.started, err = startTime(p.folder)
	if err != nil {
		return err
	}
	p.file, err = p.folder.Open("mem")
	if err != nil {
		return orGone(err)
	}
	program, err := p.folder.Readlink("exe")
	if err != nil {
		return orGone(err)
	}
	mappings, err := readMappings(p.folder)
	if err != nil {
		return err
	}
	file, images := memFile(p.file.Fd()), pythonImages(mappings, proc.TrimDeleted(program))
	p.memory = &memory{
		source:  newSource(file, process),
		regions: objectRegions(mappings, images),
		mapped:  time.Now(),
		remap: func() ([]region, error) {
			mappings, err := readMappings(p.folder)
			// After an exec the map is the new program's, which only the memory gives away.
			return objectRegions(mappings, images), cmp.Or(file.check(), err)
		},
	}
	return p.identify(ctx, images)
}

// Close releases the process's files.
func (p *Process) Close() {
	if p.file != nil {
		p.file.Close()
	}
	p.folder.Close()
}

// Started returns when the process started, in clock ticks since boot. An exec
// keeps it; another process with the same PID has another.
func (p *Process) Started() uint64 { return p.started }

// startTime gives ErrGone as soon as the process has lost its memory.
func startTime(folder *os.Root) (uint64, error) {
	text, err := folder.ReadFile("stat")
	if err != nil {
		return 0, orGone(err)
	}
	stat, _ := proc.ParseStat(text)
	if !stat.HasMemory {
		return 0, ErrGone
	}
	return stat.Start, nil
}

func orGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return ErrGone
	}
	return err
}
