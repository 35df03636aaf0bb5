package ebpf

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

// retryAfter is the wait before a search that failed is made again, as its cause may have been mended.
const retryAfter = time.Minute

// process follows one PID, whether or not it uses NIXL.
type process struct {
	proc.Process
	tracer *Tracer

	// status stays with the process that had the PID when it was opened.
	status *os.File
	// code is the size of the loaded code at the last search, and err how that ended.
	code     string
	searched time.Time
	err      error
	// usesNIXL is set if it is known to be a rank, whose failure is then the whole server's.
	usesNIXL bool
	session  *session
}

// read returns neither a trace nor an error for a process that does not use NIXL. look asks for its libraries to be checked first.
func (p *process) read(look bool) (*model.Trace, error) {
	if look {
		if err := p.followLibraries(); err != nil {
			return nil, err
		}
	}
	if p.err != nil || p.session == nil {
		return nil, p.err
	}
	return p.session.read(p.PID)
}

// followLibraries searches anew if the process has loaded code since the last search.
func (p *process) followLibraries() error {
	code, err := p.codeSize()
	if errors.Is(err, errGone) {
		// Another may have its PID by now.
		p.reset()
		code, err = p.codeSize()
	}
	if err != nil {
		return err
	}
	// A worker's memory map is long, and reading it holds up the worker's own mmap.
	if code != p.code || p.err != nil && time.Since(p.searched) > retryAfter {
		p.code, p.searched = code, time.Now()
		p.err = p.search()
		// If it ended meanwhile, errors mean nothing, and probes may have gone to another.
		if _, err := p.codeSize(); errors.Is(err, errGone) {
			p.reset()
			return err
		}
	}
	return nil
}

var statusBuffers bufferpool.Slot[bytes.Buffer]

// codeSize returns the size of the process's loaded code, which changes when it loads a library.
func (p *process) codeSize() (string, error) {
	// With room for a usual status, the kernel writes the text once. Many groups make it longer.
	const usualBytes, maxBytes = 3 << 10, 1 << 20
	if p.status == nil {
		file, err := os.Open(p.Path("status"))
		if errors.Is(err, fs.ErrNotExist) {
			return "", errGone
		} else if err != nil {
			return "", failed(err, "read its status", grantInspect)
		}
		p.status = file
	}
	buffer := statusBuffers.Take()
	defer statusBuffers.Keep(buffer)
	buffer.Reset()
	buffer.Grow(usualBytes)
	_, err := buffer.ReadFrom(io.NewSectionReader(p.status, 0, maxBytes))
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return "", err
	}
	size := proc.Field(buffer.Bytes(), "VmExe") + proc.Field(buffer.Bytes(), "VmLib")
	if size == "" {
		return "", errGone // a zombie has no memory
	}
	return size, nil
}

// search brings the probes into line with the libraries that are loaded.
func (p *process) search() error {
	mapped, err := readLibraries(p.Process)
	if err != nil {
		return failed(err, "read its memory map", grantInspect)
	}
	if p.session != nil && !p.session.stillIn(mapped) {
		p.detach()
	}
	p.usesNIXL = slices.ContainsFunc(mapped, func(l library) bool { return l.kind == coreLibrary })
	if !p.usesNIXL {
		return nil
	}

	var held []*object
	if p.session != nil {
		held = p.session.objects
	}
	added, err := openObjects(p.Process, mapped, held)
	if err != nil {
		return err
	}
	all := slices.Concat(held, added)
	if p.session == nil {
		err := p.begin(mapped, all)
		if p.session == nil {
			closeObjects(added)
			return err
		}
	}
	p.session.otherBackends = otherBackends(mapped, all)
	if err := p.session.add(added); err != nil {
		p.detach()
		return err
	}
	return nil
}

// begin starts a session if there is anything to trace yet.
func (p *process) begin(mapped []library, objects []*object) error {
	// An API server imports NIXL without making an agent, and so loads no backend.
	if !slices.ContainsFunc(mapped, func(l library) bool { return l.kind == backendLibrary }) && !offers(objects, bpfProgOnBackend) {
		return nil
	}
	if err := checkTraceable(mapped, objects); err != nil {
		// Only a process with a backend for transfers between engines is a rank.
		p.usesNIXL = slices.ContainsFunc(mapped, library.tracedBackend)
		return err
	}
	pid, ok := p.LocalPID()
	if !ok {
		return model.Failf(model.ReasonUnsupported,
			"probes cannot be limited to it from kvscope's PID namespace: share the host's (hostPID), and give that namespace's procfs")
	}
	var err error
	p.session, err = newSession(p.tracer, pid)
	return err
}

func (p *process) detach() {
	if p.session != nil {
		p.tracer.detaching.Go(p.session.close)
		p.session = nil
	}
}

func (p *process) reset() {
	p.detach()
	if p.status != nil {
		p.status.Close()
	}
	*p = process{tracer: p.tracer, Process: p.Process}
}
